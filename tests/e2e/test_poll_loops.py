"""Programs with no graph, against the truth that tests/rigs/poll_loop.c knows."""

import time
from statistics import median

import pytest
from pytest import approx
from rig import BUILD, PLUGIN, rival, wait_for

RX, APP, TX = "ethdev_rx-0-0", "app-0-0", "ethdev_tx-0-0"
COSTS = {RX: 19200, APP: 48000, TX: 28800}
KNOWN = "rx=19200 app=48000 tx=28800"


def counts(dataplane):
    return {name: (row["calls"], row["packets"]) for name, row in dataplane.nodes().items()}


def assert_costs(dataplane, options="clocks", costs=COSTS):
    rounds = []
    for _ in range(5):
        dataplane.timed(options, 0.2)
        rounds.append(dataplane.metric("clocks_per_packet"))
    for name, cost in costs.items():
        assert 32 * median(each[name] for each in rounds) == approx(cost, rel=0.05), name


@pytest.mark.alone
@pytest.mark.uninstrumented
@pytest.mark.parametrize("options", ["clocks", "clocks every 1"])
def test_known_costs_read_within_five_percent(loop, options):
    dataplane = loop(f"{KNOWN} run")
    assert_costs(dataplane, options)
    dataplane.do("park")
    dataplane.do("pieces 2")
    dataplane.do("run")
    assert_costs(dataplane, options, {**COSTS, TX: 2 * COSTS[TX]})


@pytest.mark.alone
@pytest.mark.uninstrumented
def test_known_costs_hold_on_a_busy_core_and_in_an_idle_loop(loop):
    dataplane = loop(f"{KNOWN} run")
    with rival():
        assert_costs(dataplane)
    dataplane.do("gaps 3000")
    assert_costs(dataplane)
    assert dataplane.shares()["(timing)"] < 10


@pytest.mark.alone
@pytest.mark.uninstrumented
def test_a_rare_long_batch_is_in_its_row_and_in_max(offered, two_cpus):
    dataplane = offered("loop", "fixed=2000 each=0")
    dataplane.start("clocks")
    time.sleep(0.05)
    dataplane.plant("spin", length=5000, period=20000)
    time.sleep(0.5)
    dataplane.do("kind 0")
    time.sleep(0.02)
    dataplane.ctl("perfmon stop")
    app, chore = dataplane.nodes()[APP], 0.005 * dataplane.stats()["ticks_per_second"]
    truth = 2000 * app["calls"] + chore * dataplane.do("planted")
    assert app["counts"]["ticks"] == approx(truth, rel=0.1)
    assert app["metrics"]["batch_max"] > 0.95 * chore


def test_counters_are_shared_among_the_queues_of_a_loop_that_gathers(loop):
    dataplane = loop(
        f"stop queues=2 start gathers=1 {KNOWN}", model="read_cost=30", libraries=[PLUGIN]
    )
    dataplane.measure("inst-and-clock every 1", 300)
    instructions = dataplane.metric("instructions_per_packet")
    assert (instructions[APP], instructions["app-0-1"]) == approx((750, 750), rel=0.05)


def test_counts_are_exact_for_each_queue_with_what_tx_refused(loop):
    dataplane = loop("stop queues=40 start pieces=2 refuse=3 gaps=2")
    dataplane.measure("clocks", 40000)
    rows = dataplane.nodes()
    assert len(rows) == 120
    for queue in range(40):
        rx, app, tx = (rows[f"{name}-0-{queue}"] for name in ("ethdev_rx", "app", "ethdev_tx"))
        assert (rx["calls"], rx["packets"]) == (app["calls"], app["packets"]) == (1000, 32000)
        assert (tx["calls"], tx["packets"], tx["refused"]) == (2000, 26000, 6000)
    assert f"refused {dataplane.do('refused')} packets" in dataplane.notes()
    remainder = {row["node"]: row["calls"] for row in dataplane.stats()["remainder"]}
    assert remainder["(empty-polls)"] == 80000
    dataplane.do("refuse 0")
    dataplane.measure("clocks", 40)
    assert dataplane.nodes()[TX]["refused"] == 0


@pytest.mark.parametrize("options", ["every 1", "every 7"])
@pytest.mark.parametrize("bundles", ["inst-and-clock", "inst-and-clock,clocks"])
def test_counters_split_the_app_from_the_bursts_inside_it(loop, bundles, options):
    dataplane = loop(f"{KNOWN} pieces=4 gaps=1", model="read_cost=30", libraries=[PLUGIN])
    dataplane.measure(f"{bundles} {options}", 300)
    instructions = dataplane.metric("instructions_per_packet")
    assert instructions == {RX: approx(600), APP: approx(1500), TX: approx(3600)}


def test_a_region_inside_the_app_shares_the_attached_plugins_core(loop):
    dataplane = loop(KNOWN, program=BUILD / "tests/poll-loop-regions", model="read_cost=30")
    dataplane.do("walk 1")
    dataplane.measure("inst-and-clock every 1", 100)
    instructions = dataplane.metric("instructions_per_packet")
    assert (instructions["lookup"], instructions[APP]) == (approx(600), approx(2100))


@pytest.mark.alone
def test_history_and_the_profile_have_the_same_rows(loop, perf_events):
    dataplane = loop(f"{KNOWN} run")
    dataplane.ctl("perfmon profile start frequency 4000")
    dataplane.timed("noise interval 0.2", 0.7)
    assert {row["node"] for row in dataplane.json("show perfmon history")["rows"]} == set(COSTS)
    samples = {
        row["node"]: row["samples"] for row in dataplane.json("show perfmon profile")["rows"]
    }
    # A profile can fall into step with so steady a loop (docs/accuracy.md).
    for name, cost in COSTS.items():
        share = samples[name] / sum(samples.values())
        assert share == approx(cost / 96000, abs=0.15)


def test_hooks_come_back_after_a_port_is_stopped_or_replaced(loop):
    dataplane = loop()
    dataplane.start("clocks")
    for change in ("stop start", "stop unplug plug start", "stop queues=2 start"):
        for command in change.split():
            assert dataplane.do(command.replace("=", " ")) >= 0
        wait_for(lambda: dataplane.do("hooked") == 2)
        time.sleep(0.05)
        dataplane.do("walk 100")
    dataplane.ctl("perfmon stop")
    assert dataplane.do("hooked") == 0
    assert (counts(dataplane)[RX], counts(dataplane)["app-0-1"]) == ((250, 8000), (50, 1600))
    assert "stopped or changed by its driver 3 times" in dataplane.notes()


@pytest.mark.alone
def test_a_stage_that_no_hook_sees_is_listed_and_measured(loop, perf_events):
    dataplane = loop("stage")
    dataplane.timed("clocks", 0.3)
    assert "is busy, but no hook sees it" in dataplane.notes() and "stage-" in dataplane.notes()
    dataplane.ctl("perfmon profile start")
    dataplane.timed("context-switches type thread", 0.3)
    assert any(row["thread"].startswith("stage-") for row in dataplane.stats()["rows"])
    assert "run_stage" in dataplane.ctl("show perfmon profile")


@pytest.mark.alone
def test_a_thread_that_handles_no_packet_is_no_packets_cost(loop, perf_events):
    dataplane = loop(f"{KNOWN} stage run")
    dataplane.ctl(input="perfmon profile start\nwait 0.5\nperfmon profile stop")
    rows = dataplane.json("show perfmon profile functions")["rows"]
    assert (rows[-1]["function"], rows[-1]["clocks_per_packet"]) == ("run_stage", None)
    assert sum(row["clocks_per_packet"] for row in rows[:-1]) == approx(3000, rel=0.15)


def test_ready_waits_for_a_loop_to_poll_and_leaves_no_run_behind(loop):
    dataplane = loop(attach=False, libraries=[PLUGIN])
    assert "polled no port" in dataplane.refusal("--timeout", 0.3, "ready")
    dataplane.do("run")
    dataplane.ctl("ready")
    assert dataplane.json("show perfmon status")["bundle"] is None


@pytest.mark.parametrize("eal", [["--no-shconf"], ["--file-prefix=own"]])
def test_a_run_outlives_eal_cleanup_without_being_told(loop, eal):
    dataplane = loop("run", eal=eal)
    dataplane.start("clocks")
    dataplane.do("cleanup")
    dataplane.finish = dataplane.process.stdin.close
    time.sleep(0.1)
    dataplane.ctl("perfmon stop")
    assert dataplane.process.poll() is None
