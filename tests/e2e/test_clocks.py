"""The bundles that need no PMU, on the real kernel."""

import os
import subprocess
import time

import pytest
from pytest import approx
from rig import BUILD, rival, wait_for

CHAIN = {"rx": "", "slow": "spin=32000", "fast": "spin=3200", "tx": ""}


@pytest.mark.alone
def test_calls_and_packets_are_exact_and_leave_out_empty_polls(lab):
    dataplane = lab({"rx": "burst=7 idle=3", "work": "", "tx": ""})
    dataplane.measure("clocks", 4000)
    stats = dataplane.stats()
    assert [(row["node"], row["calls"], row["packets"]) for row in stats["rows"]] == [
        (name, 1000, 7000) for name in ("rx", "work", "tx")
    ]
    assert stats["remainder"][0]["kind"] == "empty-polls" and stats["remainder"][0]["calls"] == 3000
    assert (stats["schema"], stats["bundle"], stats["running"], stats["simulated"]) == (
        1,
        "clocks",
        False,
        False,
    )


@pytest.mark.alone
@pytest.mark.uninstrumented
def test_clocks_works_whole_where_perf_event_open_is_denied(lab):
    dataplane = lab(CHAIN, launcher=[BUILD / "tests/without-perf"])
    assert "perf_event" in dataplane.refusal("perfmon start bundle noise")
    dataplane.measure("clocks", 20000)
    slow = dataplane.nodes()["slow"]["metrics"]
    assert slow["clocks_per_packet"] == approx(1000, rel=0.1)
    assert slow["packets_per_call"] == 32
    assert slow["batch_p50"] == approx(32000, rel=0.07)
    assert slow["batch_p50"] <= slow["batch_p99"] <= slow["batch_max"]


@pytest.mark.alone
def test_percentiles_see_a_tail(lab):
    dataplane = lab({"rx": "", "work": "spin=10000 period=20"})
    dataplane.measure("clocks", 4000)
    work = dataplane.nodes()["work"]["metrics"]
    assert (work["batch_p50"], work["batch_p99"]) == approx((10000, 100000), rel=0.1)


@pytest.mark.alone
def test_sharing_the_core_moves_clocks_by_under_5_percent(lab):
    dataplane = lab(CHAIN)
    dataplane.do("run")
    dataplane.timed("clocks", 1)
    alone = dataplane.metric("clocks_per_packet")
    with rival():
        dataplane.timed("clocks", 1)
    shared = dataplane.nodes()
    print("alone", alone, "shared", dataplane.metric("clocks_per_packet"))
    for name in ("slow", "fast"):
        assert shared[name]["metrics"]["clocks_per_packet"] == approx(alone[name], rel=0.05)
    assert shared["slow"]["metrics"]["preempted_batches"] > 20
    assert dataplane.health()["preempted"] > 20


@pytest.mark.alone
def test_a_worker_that_sleeps_after_every_walk_is_still_measured(lab):
    dataplane = lab(CHAIN)
    dataplane.do("set outside sleep=50")
    dataplane.measure("clocks", 1000)
    assert dataplane.metric("batch_p50")["slow"] == approx(32000, rel=0.1)
    assert dataplane.shares()["(asleep)"] > 30


@pytest.mark.alone
def test_a_node_that_ran_once_has_a_time(lab):
    dataplane = lab(CHAIN)
    dataplane.measure("clocks", 1)
    assert dataplane.metric("clocks_per_packet")["slow"] >= 990


@pytest.mark.alone
def test_shares_of_the_worker_add_up(lab):
    dataplane = lab({"rx": "idle=1 spin=10000", "work": "spin=20000"})
    dataplane.do("set outside spin=30000")
    dataplane.do("run")
    dataplane.timed("clocks", 0.5)
    shares = dataplane.shares()
    assert sum(shares.values()) == approx(100, abs=0.1)
    on_cpu = 1 - shares["(waiting-for-cpu)"] / 100
    truth = {"rx": 10, "(empty-polls)": 10, "work": 20, "(outside-nodes)": 60}
    assert {row: shares[row] / on_cpu for row in truth} == approx(truth, rel=0.15)


@pytest.mark.alone
def test_counts_only_rise_while_the_worker_runs(lab):
    dataplane = lab({"rx": "burst=7", "a": "", "tx": ""})
    dataplane.do("run")
    dataplane.start("clocks")
    calls = 0
    for _ in range(100):
        for row in dataplane.stats("node a")["rows"]:
            assert row["packets"] == 7 * row["calls"] >= 7 * calls
            calls = row["calls"]
    assert calls


@pytest.mark.alone
@pytest.mark.uninstrumented
def test_noise_puts_a_page_fault_on_the_node_that_took_it(lab, perf_events):
    dataplane = lab(
        {"rx": "", "before": "", "faulty": "faults=1", "after": "", "sleepy": "sleep=1"}
    )
    dataplane.do("walk 1")
    dataplane.measure("noise", 5000)
    expected = {"rx": 0, "before": 0, "faulty": 1, "after": 0, "sleepy": 0}
    assert dataplane.metric("page_faults_per_call") == expected
    switches = dataplane.metric("preemptions_per_call")
    assert switches["sleepy"] == approx(1, abs=0.05) and switches["after"] < 0.01


@pytest.mark.alone
def test_noise_counts_interrupts_where_tracefs_is_mounted(lab, perf_events, root):
    mount = 'mount -t tracefs tracefs /sys/kernel/tracing; exec "$@"'
    if subprocess.run(["unshare", "-m", "sh", "-ec", mount, "-", "true"]).returncode:
        pytest.skip("tracefs cannot be mounted here")
    dataplane = lab(
        {"rx": "", "work": "spin=100000"}, launcher=["unshare", "-m", "sh", "-c", mount, "-"]
    )
    dataplane.do("run")
    dataplane.timed("noise", 0.5)
    interrupts = dataplane.metric("interrupts_total")
    assert interrupts["work"] > 10 * (interrupts["rx"] + 1) / 2


@pytest.mark.alone
def test_thread_bundles_count_each_thread(lab, perf_events):
    dataplane = lab({"rx": "", "faulty": "faults=2 sleep=1"})
    dataplane.do("walk 1")
    dataplane.measure("page-faults,context-switches", 1000)
    threads = {row["thread"]: row for row in dataplane.stats()["rows"]}
    assert set(threads) == {"main", "worker-1"}
    assert threads["worker-1"]["counts"]["minor_faults"] == approx(2000, abs=20)
    assert threads["worker-1"]["counts"]["switches"] == approx(1000, abs=50)
    assert threads["worker-1"]["packets"] == 32000


@pytest.mark.alone
def test_system_type_has_a_row_for_each_cpu(lab, root, perf_events):
    dataplane = lab(CHAIN)
    dataplane.timed("context-switches type system", 0.2)
    *cpus, total = dataplane.stats()["rows"]
    assert len(cpus) == os.cpu_count() and total["thread"] == "total"
    assert total["counts"]["switches"] == sum(cpu["counts"]["switches"] for cpu in cpus) > 0


@pytest.mark.alone
def test_intervals_add_up_to_the_run(lab):
    dataplane = lab(CHAIN)
    dataplane.do("run")
    dataplane.timed("clocks interval 0.1", 0.5)
    history = dataplane.json("show perfmon history node slow")["rows"]
    assert [row["interval"] for row in history] == list(range(1, len(history) + 1))
    assert len(history) >= 4
    assert sum(row["calls"] for row in history) == dataplane.nodes()["slow"]["calls"]
    assert len(dataplane.json("show perfmon history node slow last 2")["rows"]) == 2
    assert dataplane.stats()["seconds"] == approx(0.5, abs=0.1)


def test_history_is_bounded(lab):
    dataplane = lab({"rx": "", "tx": "sleep=500"})
    dataplane.do("run")
    dataplane.start("clocks interval 0.01")
    time.sleep(6)
    wait_for(lambda: dataplane.json("show perfmon status")["intervals"] > 610)
    history = dataplane.json("show perfmon history node rx")
    assert 550 < len(history["rows"]) <= 600 and history["rows"][0]["interval"] > 10
    assert "no longer kept" in "".join(history["notes"])
