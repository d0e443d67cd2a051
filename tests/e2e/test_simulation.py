"""Counts from callgrind, and the regression gate on them."""

import os
import shutil
import time

import pytest
import stock
from pytest import approx
from rig import CTL, DEMO, X86, Client, Dataplane, wait_for

pytestmark = pytest.mark.uninstrumented
SIMULATE = [CTL, "run", "--simulate", "--"]


@pytest.fixture(autouse=True)
def valgrind(need):
    need(shutil.which("valgrind"), "valgrind")


def instructions_of_l3fwd(command):
    router = Dataplane([*SIMULATE, *command], libraries=[])
    try:
        wait_for(
            lambda: (
                "Entering main loop" in router.log() and "ip4_lookup" in router.ctl("show runtime")
            ),
            200,
        )
        router.start("inst-and-clock")
        wait_for(
            lambda: time.sleep(0.5) or router.nodes().get("ethdev_tx-0", {}).get("calls", 0) > 60,
            200,
        )
        return router.metric("instructions_per_packet")
    finally:
        router.close()


def test_two_simulated_runs_of_stock_l3fwd_graph_agree(l3fwd):
    first, second = instructions_of_l3fwd(l3fwd()), instructions_of_l3fwd(l3fwd())
    print(first, second)
    assert len(first) == 5 and second == approx(first, rel=0.005)


def test_tables_and_branches_show_as_they_are_and_say_simulated(lab, tmp_path):
    nodes = {
        "rx": "",
        "small": "table=4",
        "large": "table=65536",
        "fixed": "branches=8",
        "random": "branches=8 random",
    }
    dataplane = lab(
        {**nodes, "base": "instructions=2", "known": "instructions=6402", "tx": ""},
        launcher=SIMULATE,
        libraries=[],
    )
    dataplane.measure("cache-hierarchy", 40)
    misses = dataplane.metric("l3_misses_per_packet")
    assert misses["large"] > 0.8 and misses["small"] < 0.1
    assert dataplane.metric("l2_misses_per_packet")["large"] is None
    dataplane.measure("branch-mispred", 40)
    mispredicted = dataplane.metric("mispredicts_per_packet")
    assert mispredicted["random"] > 3 and mispredicted["fixed"] < 0.5
    dataplane.measure("inst-and-clock", 10)
    instructions = dataplane.metric("instructions_per_packet")
    assert (
        instructions["known"] - instructions["base"] == 200
        and dataplane.metric("ipc")["known"] is None
    )
    assert dataplane.stats()["simulated"]
    for form in ("text", "csv", "json", "prometheus"):
        output = dataplane.ctl("--format", form, "show perfmon statistics")
        assert "simulated" in output and "LL=8388608,16,64" in output
    assert "callgrind" in dataplane.refusal("perfmon start bundle topdown-lvl1")
    assert "callgrind" in dataplane.refusal("perfmon start bundle clocks")

    dataplane.do("run")
    for name, length in (("old", 6402), ("same", 6402), ("new", 6530)):
        dataplane.do(f"set known instructions={length}")
        dataplane.ctl("record", "-o", tmp_path / name, "--seconds", 2, "--bundle", "inst-and-clock")
    assert "simulated" in dataplane.ctl(
        "diff", "--fail-above", 1, tmp_path / "old", tmp_path / "same"
    )
    result = dataplane.attempt("diff", "--fail-above", 1, tmp_path / "old", tmp_path / "new")
    print(result.stdout)
    assert result.returncode == 1 and result.stdout.count("REGRESSION") == 1


@pytest.mark.parametrize("script", ['exec "$@"', '"$@"; exit $?'])
def test_a_stream_misses_once_a_packet_also_behind_a_script(started, tmp_path, script):
    command = [*SIMULATE, "sh", "-c", script, "sh", stock.two_nodes(tmp_path / "graph", "-DSTREAM")]
    dataplane = started(stock.TwoNodes(command, env={"ROUNDS": "0"}, libraries=[]))
    dataplane.timed("cache-hierarchy", 0.5)
    first, last = (dataplane.metric(f"l{n}_misses_per_packet")["work"] for n in (1, 3))
    assert dataplane.stats()["simulated"] and 0.99 < last < 1.06
    # In L1 a batch of 32 may also miss a few lines of the node's own, as their addresses fall.
    assert last <= first < 1 + 4 / 32


def test_the_profile_finds_the_load_that_misses(started, tmp_path):
    command = [*SIMULATE, stock.two_nodes(tmp_path / "graph", "-DSTREAM")]
    dataplane = started(stock.TwoNodes(command, env={"ROUNDS": "32"}, libraries=[]))

    def misses():
        return sum(
            row["samples"] for row in dataplane.json("show perfmon profile node work")["rows"]
        )

    dataplane.ctl("perfmon profile start event cache-misses")
    # The batch that is under way at the start counts in part, so there must be many more.
    wait_for(lambda: time.sleep(0.5) or misses() > 100 * 32, 60)
    dataplane.ctl("perfmon profile stop")
    profile = dataplane.json("show perfmon profile node work")
    load = profile["rows"][0]
    assert "(void)lines[" in stock.TWO_NODES.read_text().splitlines()[int(load["source"][12:]) - 1]
    assert profile["simulated"] and load["l3_misses_per_packet"] == approx(1, abs=0.03)
    dataplane.timed("inst-and-clock", 0.3)
    whole = sum(row["instructions_per_packet"] for row in profile["rows"])
    assert whole == approx(dataplane.metric("instructions_per_packet")["work"], rel=0.05)
    assert dataplane.ctl("flamegraph", "--folded").startswith("(simulated);")


def test_a_recording_of_the_demo_ends_within_the_default_timeout(started, tmp_path):
    router = started(Dataplane([*SIMULATE, DEMO, "--flows", 1000], libraries=[]))
    router.ctl("ready")
    router.ctl("record", "--seconds", 1, "-o", tmp_path / "run.json")
    page = router.ctl("report", tmp_path / "run.json", "-o", "-")
    assert "Instr/pkt" in page and "All figures are simulated" in page


@pytest.mark.skipif(not X86, reason="AVX-512 is x86's")
def test_an_instruction_that_valgrind_lacks_is_explained(tmp_path):
    program = stock.two_nodes(tmp_path / "graph", "-DWIDE")
    client = Client(
        {**os.environ, "PERFMON_RUN_DIR": f"{tmp_path}/run", "RUNTIME_DIRECTORY": str(tmp_path)}
    )
    refusal = client.refusal(*SIMULATE[1:], program, *stock.TwoNodes.EAL)
    assert "AVX-512" in refusal and "-march=x86-64-v3" in refusal
