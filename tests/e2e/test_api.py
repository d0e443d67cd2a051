"""The binary API, with VPP's own Python client."""

import importlib.util
import queue
import subprocess
import sys

import pytest
from pytest import approx
from rig import CYCLES, INSTRUCTIONS, LIBDIR, PREFIX, ROOT, preload

CHAIN = {"rx": "", "acl": f"spin=2000 {CYCLES}=3200 {INSTRUCTIONS}=4800", "tx": ""}
BUNDLE = "[bundle]\nname = mine\n[events]\nt = ticks\n[metric half]\nformula = t / packets / 2\n"


@pytest.fixture
def papi(need):
    need(importlib.util.find_spec("vpp_papi"), "vpp-papi from PyPI")
    from vpp_papi import VPPApiClient

    clients = []

    def connect(dataplane, bootstrap=True):
        files = (
            None if bootstrap else [str(f) for f in (PREFIX / "share/perfmon").glob("*.api.json")]
        )
        client = VPPApiClient(
            server_address=str(dataplane.run_dir / "api.sock"),
            apifiles=files,
            bootstrapapi=bootstrap,
        )
        client.connect("test")
        clients.append(client)
        return client

    yield connect
    for client in clients:
        client.disconnect()


def values(row):
    return {v.key: (v.value if v.kind else v.count) if v.valid else None for v in row.values}


@pytest.mark.parametrize("bootstrap", [False, True])
def test_vpp_papi_lists_loads_runs_listens_and_dumps(lab, papi, bootstrap):
    dataplane = lab(CHAIN)
    dataplane.do("run")
    client = papi(dataplane, bootstrap)
    api, events = client.api, queue.Queue()
    bundles = {bundle.name: bundle for bundle in api.perfmon_bundles_dump()}
    assert bundles["clocks"].available and bundles["iio-bandwidth-pci"].reason
    assert api.perfmon_load_bundle(text=BUNDLE).name == "mine"
    client.register_event_callback(lambda _, event: events.put(event))
    api.want_perfmon_events(enable_disable=True, pid=42)
    started = api.perfmon_start(bundle="clocks,mine", interval=0.1, duration=0.4, wait=True)
    assert (started.retval, api.perfmon_status().running) == (0, False)
    heard = [events.get(timeout=5)]
    while not heard[-1].run_ended:
        heard.append(events.get(timeout=5))
    assert [event.interval for event in heard[:3]] == [1, 2, 3]
    assert {(event.run, event.pid) for event in heard} == {(started.run, 42)}
    stats = dataplane.stats()
    for row, shown in zip(
        api.perfmon_stats_dump(), stats["rows"] + stats["remainder"], strict=True
    ):
        assert (row.thread, row.node, row.calls, row.packets) == tuple(
            shown[key] for key in ("thread", "node", "calls", "packets")
        )
        assert row.coverage == approx(shown["coverage"] or 0)
        assert values(row) == approx(shown["counts"] | shown["metrics"])
    assert {row.interval for row in api.perfmon_history_dump(interval_number=2)} == {2}
    health = {row.name: row.count for row in api.perfmon_health_dump()}
    assert health["batches_seen"] == sum(row["calls"] for row in stats["rows"])
    assert api.cli_inband(cmd="show perfmon statistics").reply == dataplane.ctl(
        "show perfmon statistics"
    )


def test_every_other_message_answers(lab, papi, perf_events):
    dataplane = lab(CHAIN, model="")
    dataplane.do("run")
    api = papi(dataplane).api
    assert api.show_version().program == "perfmon"
    assert api.control_ping().vpe_pid == dataplane.process.pid
    assert api.perfmon_start(event_names="instructions,cycles", type=1, every=3).retval == 0
    assert api.perfmon_profile_start(event="cpu-clock").retval == 0
    assert api.cli_inband(cmd="wait 0.3").retval == 0
    status = api.perfmon_status()
    assert (status.bundle, status.every, status.type, status.profiling) == ("events", 3, 1, True)
    assert status.seconds >= 0.3
    assert api.perfmon_profile_stop().retval == api.perfmon_stop().retval == 0
    assert sum(row.percent for row in api.perfmon_profile_dump()) == approx(100)
    assert "linux" in {source.name for source in api.perfmon_sources_dump()}
    assert "TOPDOWN.SLOTS" in {event.name for event in api.perfmon_events_dump(names="slots")}
    assert [(edge.source, edge.target) for edge in api.perfmon_graph_dump()] == [
        ("rx", "acl"),
        ("acl", "tx"),
    ]
    assert api.perfmon_findings_dump() == []
    assert api.perfmon_reset().retval == 0 and api.perfmon_stats_dump() == []


def test_reals_and_large_counts_arrive_intact(lab, papi):
    step = 2**45 + 2
    dataplane = lab({"rx": "", "acl": f"{CYCLES}={step} {INSTRUCTIONS}={step * 3 // 2}"}, model="")
    dataplane.measure("inst-and-clock every 1", 1001)
    (acl,) = papi(dataplane).api.perfmon_stats_dump(node="acl")
    assert values(acl)["cycles"] == 1001 * step and values(acl)["ipc"] == approx(1.5, abs=1e-12)


def test_errors_carry_a_code_and_the_text(lab, papi):
    dataplane = lab({"rx": "", "caf\u00e9\x1b": ""})
    api = papi(dataplane).api
    reply = api.perfmon_start(bundle="clokcs")
    assert reply.retval == -2 and "did you mean clocks" in reply.error
    assert "budget must be" in api.perfmon_start(bundle="clocks", budget=float("nan")).error
    assert "valid type" in api.perfmon_start(bundle="clocks", type=9).error
    assert "not running" in api.perfmon_stop().error
    assert api.perfmon_load_bundle(file="a.ini", text="[bundle]\nnom = x").error.startswith(
        "a.ini:2: "
    )
    assert "no bundle selected" in api.perfmon_stats_get()[0].error
    dataplane.measure("clocks", 5)
    reply, rows = api.perfmon_stats_get(node="caf*")
    assert (reply.retval, rows[0].node) == (0, r"caf\xc3\xa9\x1b")


def test_the_python_example_runs(lab, papi):
    dataplane = lab(CHAIN)
    dataplane.do("run")
    command = [sys.executable, ROOT / "examples/client.py", dataplane.run_dir / "api.sock"]
    assert "worker-1 acl {'packets_per_call': 32.0, 'clocks_per_packet'" in subprocess.check_output(
        command, text=True
    )


def test_the_c_example_runs(lab, example):
    dataplane = lab(CHAIN)
    dataplane.do("run")
    env = {**dataplane.env, "LD_LIBRARY_PATH": str(LIBDIR), "LD_PRELOAD": preload()}
    lines = subprocess.check_output(
        [example("client", "perfmon-client")], env=env, text=True
    ).splitlines()
    assert [line.split()[1] for line in lines] == list(CHAIN)


@pytest.mark.alone
def test_the_monitor_has_typed_messages_and_a_subscription(offered, papi, quiet_worker):
    dataplane = offered("graph", "rate=1000000")
    client = papi(dataplane)
    api, events = client.api, queue.Queue()
    client.register_event_callback(lambda _, event: events.put(event))
    api.want_perfmon_stalls(enable_disable=True, pid=42)
    assert "microseconds" in api.perfmon_monitor_start(stall=1).error
    assert api.perfmon_monitor_start(stall=1000, interval=0.05).retval == 0
    dataplane.plant("sleep", length=3000)
    heard = []
    while sum(event.detail == "clock_nanosleep" for event in heard) < 4:
        heard.append(events.get(timeout=5))
    assert api.perfmon_monitor_stop().retval == 0
    assert [event.number for event in heard] == list(range(1, len(heard) + 1))
    shown = dataplane.stalls()
    for event, dumped, row in zip(heard, api.perfmon_stalls_dump(), shown, strict=False):
        for message in (event, dumped):
            assert message.cause.name.endswith(row["cause"].upper().replace("-", "_"))
            assert (message.node, message.microseconds) == (row["node"], row["microseconds"])
            assert message.unix_microseconds == row["unix_microseconds"] and event.pid == 42
    group = api.perfmon_stall_groups_dump(node="work")[0]
    assert group.has_period_microseconds and group.period_microseconds == approx(50000, rel=0.1)
    load = api.perfmon_load_dump()[0]
    assert load.has_clocks_per_packet and load.thread == "worker-1"
    assert load.capacity_packets_per_second == approx(
        dataplane.load()["capacity_packets_per_second"]
    )
    assert len(api.perfmon_load_dump(last=2)) == 2
    port = api.perfmon_drops_dump()[0]
    assert port.missed_per_second > 0 and port.loss_cause == "stalls"
    assert all(row.remedy for row in api.perfmon_placement_dump())
    assert "stalls in work" in api.perfmon_findings_dump()[0].text
