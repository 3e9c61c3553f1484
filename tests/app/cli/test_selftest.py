import json
import subprocess
import sys

from wormtrail.app.cli.main import main
from wormtrail.app.selftest import segmentation, transfer_syntaxes

INSTRUMENTED_SELFTEST_SCRIPT = """
import json, pkgutil, sys
socket_events, pacs_events = [], []
def record_socket_event(event, arguments):
    if event in ("socket.bind", "socket.connect", "socket.sendto") and is_checking_pacs:
        pacs_events.append([event, *arguments[1][:2]])
    elif event.startswith("socket.") and not is_checking_pacs:
        socket_events.append(event)

from wormtrail.app.cli import selftest
check_pacs, is_checking_pacs = selftest._check_pacs, False
def record_pacs_check(directory):
    global is_checking_pacs
    is_checking_pacs = True
    return check_pacs(directory)

selftest._check_pacs = record_pacs_check
sys.addaudithook(record_socket_event)
from wormtrail.app.cli.main import main
exit_code = main(["selftest"])
qt_network = "PySide6.QtNetwork" in sys.modules

import wormtrail.core
from numba.core.dispatcher import Dispatcher
names = [module.name for module in pkgutil.walk_packages(wormtrail.core.__path__, "wormtrail.core.")]
values = [value for name in names for value in vars(pkgutil.resolve_name(name)).values()]
kernels = {value.__name__: value for value in values if isinstance(value, Dispatcher)}

def collect_callees(kernel):
    callees = [kernels[name] for name in kernel.py_func.__code__.co_names if name in kernels]
    return {kernel.__name__}.union(*map(collect_callees, callees))

compiled = set().union(*(collect_callees(kernel) for kernel in kernels.values() if kernel.signatures))
print(json.dumps(pacs_events))
print(json.dumps([exit_code, socket_events, qt_network, len(kernels), sorted(kernels.keys() - compiled)]))
"""


def test_selftest_passes_compiles_all_kernels_and_uses_sockets_only_for_the_loopback_pacs():
    """The bundle contains only the compiled kernels that the self-test calls."""
    output = subprocess.check_output([sys.executable, "-c", INSTRUMENTED_SELFTEST_SCRIPT], text=True)
    exit_code, socket_events, qt_network, kernel_count, uncompiled_kernels = json.loads(
        output.splitlines()[-1]
    )
    assert exit_code == 0, output
    assert set(socket_events) <= {"socket.gethostname"}
    pacs_events = json.loads(output.splitlines()[-2])
    assert {host for event, host, _ in pacs_events if event != "socket.bind"} == {"127.0.0.1"}
    # pynetdicom binds each outgoing socket to the wildcard address, without listening on it.
    bound_addresses = {(host, port) for event, host, port in pacs_events if event == "socket.bind"}
    assert {address for address in bound_addresses if address[0] not in ("127.0.0.1", "::1")} <= {
        ("0.0.0.0", 0)
    }
    assert not qt_network
    assert kernel_count > 0
    assert uncompiled_kernels == []


def test_decoding_error_fails_selftest_and_remaining_checks_run(monkeypatch, capsys):
    create_original_pattern = transfer_syntaxes.create_test_pattern
    monkeypatch.setattr(
        transfer_syntaxes, "create_test_pattern", lambda bits: create_original_pattern(bits) + 1
    )
    for slow_check in ("_check_window", "_check_pacs"):
        monkeypatch.setattr(f"wormtrail.app.cli.selftest.{slow_check}", lambda _: "skipped")
    for slow_check in ("check_methods", "check_batch"):
        monkeypatch.setattr(segmentation, slow_check, lambda *_: "skipped")
    assert main(["selftest"]) == 1
    output = capsys.readouterr().out
    assert "FAILED  compressions: The deflated sample decodes with an error of 1," in output
    assert "ok      formats" in output
