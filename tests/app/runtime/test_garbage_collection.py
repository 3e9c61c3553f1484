"""The schedule of garbage collections on the GUI thread."""

import gc
import weakref

import pytest
import shiboken6
from PySide6.QtCore import QObject

from wormtrail.app.runtime import garbage_collection
from wormtrail.app.runtime.garbage_collection import GarbageCollector

SEVERAL_POLLS_MS = 250


class ReferenceCycle:
    def __init__(self):
        self.reference = self


@pytest.fixture
def create_collector(qtbot):
    parent, thresholds = QObject(), gc.get_threshold()
    yield lambda is_idle: GarbageCollector(parent, is_idle)
    shiboken6.delete(parent)
    gc.set_threshold(*thresholds)
    gc.enable()


def allocate_containers(count):
    return [ReferenceCycle() for _ in range(count)]


def test_young_cycles_are_collected_at_interpreter_threshold(qtbot, create_collector):
    create_collector(lambda: False)
    assert not gc.isenabled()
    gc.set_threshold(50_000)
    gc.collect(0)
    cycle_reference = weakref.ref(ReferenceCycle())
    allocate_containers(10_000)
    qtbot.wait(SEVERAL_POLLS_MS)
    assert cycle_reference() is not None
    allocate_containers(50_000)
    qtbot.waitUntil(lambda: cycle_reference() is None)


def test_old_cycles_are_collected_only_when_idle(qtbot, create_collector, monkeypatch):
    monkeypatch.setattr(garbage_collection, "_IDLE_DELAY_MS", 10)
    is_idle = False
    create_collector(lambda: is_idle)
    cycles = allocate_containers(2 * gc.get_threshold()[0])
    cycle_reference = weakref.ref(cycles[0])
    qtbot.waitUntil(lambda: gc.get_count()[0] < gc.get_threshold()[0])
    del cycles
    qtbot.wait(SEVERAL_POLLS_MS)
    assert cycle_reference() is not None
    is_idle = True
    qtbot.waitUntil(lambda: cycle_reference() is None)
