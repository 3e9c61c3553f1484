import pytest
from random_actions import INTERRUPTIONS, VOLUME_ACTIONS, RandomActionDriver, create_soak_project


@pytest.mark.usefixtures("minimal_2d_training")
def test_random_actions_raise_no_error_and_misplace_no_result(create_driver, tmp_path, monkeypatch):
    monkeypatch.setattr("wormtrail.core.workflows.propagation._TEMPORARY_PRIOR_TRAINING_SCALE", 0.05)
    driver = RandomActionDriver(create_soak_project(tmp_path), seed=0)
    try:
        for interruption in INTERRUPTIONS:
            # On a slow machine, the task may finish before it is interrupted.
            for _ in range(10):
                if not driver.interruption_counts[interruption]:
                    driver.perform_action(interruption)
            for _ in range(8):
                driver.perform_action()
        for action_name in VOLUME_ACTIONS * 2:
            driver.perform_action(action_name)
    finally:
        driver.close_window()
    assert (driver.errors, driver.result_tracker.mismatch_count) == ([], 0)
    assert driver.result_tracker.checked_count and driver.result_tracker.reformat_count
    assert all(driver.interruption_counts[name] for name in INTERRUPTIONS)
