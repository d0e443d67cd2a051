"""Graphs, workers and the process itself change under a run."""

import os
import random
import resource
import signal
import socket
import subprocess
import threading
import time

import pytest
from rig import BUILD, CPUS, CYCLES, INSTRUCTIONS, PLUGIN, SANITIZER, wait_for
from wire import DUMP_ALL, Raw, text

CHAIN = {"rx": "", "acl": f"spin=500 {CYCLES}=3200 {INSTRUCTIONS}=6400", "tx": ""}


def command(client, line):
    client.send("cli_inband", text(line.encode()))
    reply = client.receive()
    return reply[6:10] == bytes(4), reply[14:].decode()


def rounds(dataplane, count, bundle):
    client = Raw(dataplane)
    for _ in range(count):
        for line in (f"perfmon start bundle {bundle}", "perfmon stop", "perfmon reset"):
            assert command(client, line) == (True, "")
    client.close()


def test_ten_thousand_rounds_leave_no_descriptor_or_mapping(lab, perf_events):
    dataplane = lab(CHAIN, model="")
    dataplane.do("run")
    before = dataplane.resources()
    # A sanitizer makes each round three times as slow, and finds a leak of memory in one.
    rounds(dataplane, 900 if SANITIZER else 9900, "noise")
    rounds(dataplane, 100, "inst-and-clock,clocks every 1")
    assert dataplane.resources() == before
    dataplane.do("park")
    assert dataplane.do("lost") == dataplane.do("model open_events") == 0


def test_workers_that_come_later_are_measured(lab):
    dataplane = lab(CHAIN, lcores=1, model="")
    dataplane.do("workers 2")
    dataplane.start("inst-and-clock every 1")
    dataplane.do("walk 100")
    assert [row["calls"] for row in dataplane.stats("node acl")["rows"]] == [100, 100]
    dataplane.do("workers 3")
    wait_for(lambda: dataplane.do("hooked") == 9)
    for _ in range(3):
        dataplane.do("walk 1")
        dataplane.ctl("show perfmon statistics")
        dataplane.do("walk 99")
        dataplane.do("leave")
    rows = dataplane.stats("node acl")["rows"]
    assert sum(row["calls"] for row in rows) == 1100 and rows[-1]["thread"].startswith("plain-")
    assert {row["metrics"]["clocks_per_packet"] for row in rows} == {100}


def test_totals_never_fall_while_graphs_are_rebuilt(lab):
    dataplane, calls = lab(CHAIN), 0
    dataplane.do("run")
    dataplane.start("clocks")
    dataplane.wait_until_measured("acl")
    for _ in range(40):
        dataplane.do("rebuild")
        time.sleep(0.015)
        now = dataplane.nodes()["acl"]
        assert now["calls"] >= calls and now["metrics"]["clocks_per_packet"] < 100
        calls = now["calls"]
    assert 1000 < 32 * calls <= dataplane.do("made")


@pytest.mark.alone
def test_a_graph_with_a_reused_name_and_id_has_nothing_of_the_old_one(lab):
    dataplane = lab(CHAIN)
    dataplane.measure("clocks", 100)
    dataplane.do("node extra spin=9000")
    dataplane.do("rebuild")
    dataplane.measure("clocks", 7)
    assert {row["calls"] for row in dataplane.nodes().values()} == {7}
    assert dataplane.do("hooked") == dataplane.do("lost") == 0


@pytest.mark.parametrize("way", ["replace", "chain"])
def test_functions_that_the_application_replaces_are_hooked_again_and_kept(lab, way):
    dataplane = lab(CHAIN)
    dataplane.start("clocks")
    dataplane.do(way)
    wait_for(lambda: dataplane.do("hooked") == 3)
    dataplane.do("walk 100")
    dataplane.ctl("perfmon stop")
    dataplane.do("walk 100")
    assert dataplane.nodes()["acl"]["calls"] == 100
    assert dataplane.do("hooked") == dataplane.do("lost") == 0


def test_the_application_may_put_back_a_hook_that_it_saw_in_an_earlier_run(lab):
    dataplane = lab(CHAIN)
    dataplane.start("clocks")
    dataplane.do("save")
    dataplane.ctl("perfmon stop")
    dataplane.do("restore")
    dataplane.measure("clocks", 100)
    assert {row["calls"] for row in dataplane.nodes().values()} == {100}
    assert dataplane.do("hooked") == dataplane.do("lost") == 0


@pytest.mark.alone
def test_a_sleeping_worker_delays_no_command(lab):
    dataplane = lab({"rx": "", "asleep": "sleep=3000000"})
    dataplane.start("clocks")
    dataplane.do("run")
    wait_for(dataplane.nodes)
    began = time.monotonic()
    dataplane.ctl("perfmon reset")
    dataplane.start("clocks")
    dataplane.ctl("perfmon stop")
    assert dataplane.nodes() == {} and time.monotonic() - began < 2.5


def test_mcore_dispatch_charges_the_thread_that_ran_the_node(lab):
    dataplane = lab({}, lcores=2, model="")
    if dataplane.json("show perfmon status")["dataplane"] < "DPDK 23.07":
        pytest.skip("this DPDK has no mcore-dispatch model")
    dataplane.do(f"node rx lcore=1 {CYCLES}=320 {INSTRUCTIONS}=320")
    dataplane.do(f"node acl lcore=2 {CHAIN['acl']}")
    dataplane.do(f"set outside {CYCLES}=77777")
    dataplane.do("dispatch 2")
    dataplane.start("inst-and-clock every 1")
    for _ in range(20):
        dataplane.do("walk 2")
    dataplane.do("set rx empty")
    dataplane.do("walk 2")
    assert [
        (r["thread"], r["node"], r["packets"], r["metrics"]["clocks_per_packet"])
        for r in dataplane.stats()["rows"]
    ] == [
        ("worker-1", "rx", 1280, 10),
        ("worker-2", "acl", 1280, 100),
    ]


def test_a_forked_child_can_walk_a_hooked_graph(lab, perf_events):
    dataplane = lab(CHAIN)
    dataplane.start("noise")
    dataplane.ctl("perfmon profile start event cpu-clock")
    dataplane.do("walk 10")
    assert dataplane.do("fork") == 0
    dataplane.do("walk 10")
    assert dataplane.nodes()["acl"]["calls"] == 20


@pytest.mark.parametrize("ending", ["cleanup", "exit"])
def test_the_process_may_end_in_mid_run(lab, ending):
    dataplane = lab(CHAIN)
    dataplane.start("clocks interval 0.01")
    dataplane.do("run")
    client = Raw(dataplane)
    dataplane.process.stdin.write(ending + "\n")
    dataplane.process.stdin.flush()
    if ending == "cleanup":
        dataplane.answer()
        assert "shutting down" in command(client, "perfmon start bundle clocks")[1]
        assert "shutting down" in command(client, "show runtime")[1]
        assert command(client, "show perfmon statistics")[0]
    dataplane.process.stdin.close()
    assert dataplane.process.wait(20) == 0 and not list(dataplane.run_dir.iterdir())


def test_with_no_descriptor_left_it_refuses_and_recovers(lab, perf_events):
    dataplane = lab(CHAIN)
    dataplane.do("run")
    client, pid = Raw(dataplane), dataplane.process.pid
    limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (8, limits[1]))
    assert "ulimit -n" in command(client, "perfmon start bundle noise")[1]
    waiting = Raw(dataplane, handshake=False)
    assert client.ping() == "control_ping_reply"
    resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)
    waiting.close()
    dataplane.start("noise")


@pytest.mark.uninstrumented
@pytest.mark.parametrize(
    "line",
    [
        "perfmon start bundle clocks,noise interval 0.01",
        "perfmon start events page-faults type thread",
        "perfmon profile start",
        "show perfmon statistics sum sort calls",
        "show perfmon history",
        "show perfmon findings",
        "show perfmon bundle clocks",
        "show perfmon profile",
        "perfmon start ?",
    ],
)
def test_each_allocation_of_a_command_may_fail(lab, perf_events, line, tmp_path):
    dial = tmp_path / "dial"
    dial.write_bytes(bytes(8))
    dataplane = lab(
        CHAIN,
        libraries=[BUILD / "tests/libfailing-memory.so", PLUGIN],
        env={"FAILING_MEMORY": str(dial)},
    )
    dataplane.do("run")
    dataplane.ctl("perfmon profile start")
    dataplane.timed("clocks interval 0.02", 0.05)
    dataplane.ctl("perfmon profile stop")
    before = dataplane.resources()
    with dial.open("r+b", buffering=0) as file:
        for nth in range(1, 2000):
            client = Raw(dataplane)
            os.pwrite(file.fileno(), nth.to_bytes(8, "little"), 0)
            client.send("cli_inband", text(line.encode()))
            client.receive()
            left = int.from_bytes(os.pread(file.fileno(), 8, 0), "little", signed=True)
            os.pwrite(file.fileno(), bytes(8), 0)
            client.close()
            if "start" in line:
                dataplane.ctl("perfmon reset")
            if left > 0:
                break
    assert 3 < nth < 1999
    dataplane.do("park")
    assert dataplane.resources() == before and dataplane.do("lost") == dataplane.do("hooked") == 0


@pytest.mark.uninstrumented
def test_no_graph_is_hooked_while_a_secondary_process_is_attached(lab):
    primary = lab(CHAIN, eal=["--file-prefix=shared"])
    # Without huge pages a secondary cannot get far; what counts is its socket beside the primary's.
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as secondary:
        secondary.bind(str(primary.folder / "dpdk/shared/mp_socket_1_1"))
        assert "secondary process" in primary.refusal("perfmon start bundle clocks")
        assert primary.do("hooked") == 0
    primary.measure("clocks", 1)


@pytest.mark.uninstrumented
@pytest.mark.parametrize("name", ["dpdk-dumpcap", "dpdk-pdump", "dpdk-proc-info", "dpdk-walker"])
def test_dpdks_own_secondaries_block_no_run(lab, tmp_path, name):
    primary = lab(CHAIN, eal=["--file-prefix=shared"])
    (tmp_path / name).symlink_to("/bin/cat")
    with (
        subprocess.Popen([tmp_path / name], stdin=subprocess.PIPE) as tool,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as secondary,
    ):
        secondary.bind(str(primary.folder / f"dpdk/shared/mp_socket_{tool.pid}_1"))
        refused = primary.attempt("perfmon start bundle clocks").returncode != 0
    assert refused == (name == "dpdk-walker")


def churn(dataplane, stop):
    dice = random.Random(1)
    while not stop.wait(0.02):
        dataplane.do("rebuild")
        if dice.random() < 0.1:
            dataplane.do(dice.choice(["leave", "fork", "park", "replace"]))
            dataplane.do("run")
        if dice.random() < 0.2:
            os.sched_setaffinity(dataplane.worker_tid(1), {dice.choice(CPUS)})


def pester(dataplane, dice):
    starts = [
        "clocks",
        "noise",
        "clocks,noise interval 0.01",
        "inst-and-clock",
        "cache-hierarchy,topdown every 50",
        "page-faults",
    ]
    others = [
        "perfmon stop",
        "perfmon reset",
        "perfmon profile start event cpu-clock",
        "perfmon profile stop",
    ]
    others += [
        f"show perfmon {what}"
        for what in ("statistics", "history", "health", "findings", "profile")
    ]
    client = Raw(dataplane)
    command(client, f"perfmon start bundle {dice.choice(starts)}")
    for _ in range(5):
        time.sleep(dice.random() * 0.02)
        command(client, dice.choice(others))
    client.send("perfmon_stats_dump", DUMP_ALL)
    client.close()


def soak(dataplane, seconds):
    stop, dice, end = threading.Event(), random.Random(2), time.monotonic() + seconds
    dataplane.do("run")
    churner = threading.Thread(target=churn, args=(dataplane, stop))
    churner.start()
    try:
        while time.monotonic() < end:
            pester(dataplane, dice)
        assert churner.is_alive()
    finally:
        stop.set()
        churner.join()
    dataplane.do("park")
    dataplane.ctl("perfmon reset")
    return dataplane.resources(), dataplane.resident_kib()


def test_soak(lab, perf_events):
    """PERFMON_SOAK_SECONDS=600 makes it the long one."""
    dataplane = lab(CHAIN, workers=3, lcores=1, model="")
    # As long as the usual second part, so that as many threads have been replaced at once.
    resources, memory = soak(dataplane, 6)
    resources_after, memory_after = soak(
        dataplane, float(os.environ.get("PERFMON_SOAK_SECONDS", 6))
    )
    print(
        f"{resources} and {memory} KiB, then {resources_after} and {memory_after} KiB",
        dataplane.do("made"),
    )
    assert dataplane.do("lost") == dataplane.do("hooked") == 0 and dataplane.do("made") > 0
    assert resources_after == resources
    assert SANITIZER or memory_after < memory + 1024


@pytest.mark.parametrize("detaches", [0, 1])
def test_a_graph_that_a_sleeping_fork_may_walk_is_not_hooked(lab, detaches):
    dataplane = lab({"rx": "", "tx": ""})
    child = dataplane.do(f"prefork {detaches}")
    try:
        refusal = dataplane.refusal("perfmon start bundle clocks")
    finally:
        os.kill(child, signal.SIGKILL)
    assert f"forked process {child} could be walking" in refusal
    wait_for(lambda: not dataplane.attempt("perfmon start bundle clocks").returncode)
