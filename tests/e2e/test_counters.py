"""Reading counters, on the x86 PMU model: the truth is known, and the real rdpmc executes."""

import time

import pytest
from pytest import approx
from rig import CYCLES, INSTRUCTIONS, wait_for

ACL = f"{CYCLES}=3200 {INSTRUCTIONS}=6400 0xc4=640 0xc5=32 0x20c4=320"
ACL += " 0x1d1=960 0x8d1=96 0x10d1=64 0x20d1=16"
CHAIN = {"rx": f"{CYCLES}=320 {INSTRUCTIONS}=160 0xc4=32 0x1d1=32", "acl": ACL, "tx": ""}
TRUTH = {
    "inst-and-clock": {"clocks_per_packet": 100, "instructions_per_packet": 200, "ipc": 2},
    "branch-mispred": {"branches_per_packet": 20, "taken_per_call": 320, "mispredict_percent": 5},
    "cache-hierarchy": {
        "l1_hits_per_packet": 30,
        "l1_misses_per_packet": 3,
        "l2_hits_per_packet": 1,
        "l3_hits_per_packet": 1.5,
        "l3_misses_per_packet": 0.5,
    },
}
SHARES = ("retiring", "bad_speculation", "frontend_bound", "backend_bound")


def topdown(*percents):
    """A 2,000-cycle node of Sapphire Rapids, for general counters and PERF_METRICS alike."""
    retiring, bad, frontend, backend = (120 * percent for percent in percents)
    general = f"0x400=12000 0x1a4=12000 0x2c2={retiring} 0x19c={frontend} 0x2a4={backend}"
    metrics = f"0x8000={retiring} 0x8100={bad} 0x8200={frontend} 0x8300={backend}"
    return f"{general} {metrics} 0x10a4={backend // 2} 0x8700={backend // 2}"


TWO_KINDS = {"rx": "0x400=60", "memory": topdown(14, 2, 4, 80), "compute": topdown(60, 12, 5, 23)}


def assert_true_figures(dataplane, bundles, tolerance=0.005):
    metrics = dataplane.nodes()["acl"]["metrics"]
    for bundle in bundles.split(","):
        assert {key: metrics[key] for key in TRUTH[bundle]} == approx(TRUTH[bundle], rel=tolerance)


def assert_two_kinds(dataplane):
    rows = dataplane.nodes()
    assert [rows["memory"]["metrics"][key] for key in SHARES] == approx([14, 2, 4, 80], abs=1)
    assert [rows["compute"]["metrics"][key] for key in SHARES] == approx([60, 12, 5, 23], abs=1)


def assert_health(dataplane, batches, attempted):
    """Both are known from the rig. Returns how many were dropped."""
    health = dataplane.health()
    dropped = sum(count for key, count in health.items() if key.startswith("dropped_"))
    assert health["batches_seen"] == batches
    assert health["measured"] + dropped == health["attempted"] == attempted
    assert health["thinned"] == batches - health["attempted"]
    return dropped


@pytest.mark.parametrize("bundle", TRUTH)
@pytest.mark.parametrize("width", [32, 48])
def test_known_counts_come_out_through_wraps_moves_and_read_costs(lab, bundle, width):
    dataplane = lab(CHAIN, model=f"width={width},headroom=5000,move_every=101,read_cost=37")
    dataplane.measure(f"{bundle} every 1", 1000)
    assert_true_figures(dataplane, bundle)
    assert assert_health(dataplane, 3000, 3000) > 20
    assert 0.8 < dataplane.nodes()["acl"]["coverage"] < 1
    assert dataplane.do("model reads") > 8000


def test_the_cost_of_a_reading_is_subtracted_and_shown(lab):
    dataplane = lab(CHAIN, model="read_cost=500")
    dataplane.measure("inst-and-clock every 1", 100)
    rows = dataplane.nodes()
    assert rows["rx"]["counts"] == {"cycles": 32000, "instructions": 16000}
    assert rows["tx"]["counts"] == {"cycles": 0, "instructions": 0}
    assert dataplane.health()["subtracted_cycles"] == 1000


def test_batches_off_the_pmu_are_dropped_and_counted(lab):
    dataplane = lab(CHAIN, model="lose_every=53")
    dataplane.measure("inst-and-clock every 1", 500)
    assert_true_figures(dataplane, "inst-and-clock", 0)
    assert dataplane.nodes()["acl"]["coverage"] < 0.9
    # A loss spoils the batch that it falls in, and at most the next.
    losses = 500 * " ".join(CHAIN.values()).count("=") // 53
    assert losses <= assert_health(dataplane, 1500, 1500) <= 2 * losses


def test_no_rdpmc_while_the_index_is_zero(lab):
    dataplane = lab(CHAIN, model="off=1")
    dataplane.start("inst-and-clock every 1")
    dataplane.do("walk 10")
    acl = dataplane.nodes()["acl"]
    assert (acl["calls"], acl["coverage"], acl["metrics"]["ipc"]) == (10, 0, None)
    assert "too few counters" in dataplane.notes()
    dataplane.do("model off 0")
    dataplane.do("walk 30")
    assert dataplane.nodes()["acl"]["coverage"] == 0.75
    assert_true_figures(dataplane, "inst-and-clock", 0)
    assert dataplane.health()["dropped_counter_lost"] == 30
    assert dataplane.do("model stray_reads") == 0


def test_totals_past_2_to_the_53_are_exact(lab):
    step = 2**45 + 1
    dataplane = lab({"rx": "", "huge": f"{CYCLES}={step} {INSTRUCTIONS}=9"}, model="")
    dataplane.measure("inst-and-clock every 1", 1001)
    assert dataplane.nodes()["huge"]["counts"]["cycles"] == 1001 * step


def test_each_worker_has_its_own_counts(lab):
    dataplane = lab({"rx": "", "acl": ACL + " by_lcore"}, workers=2, model="")
    dataplane.measure("inst-and-clock every 1", 50)
    rows = dataplane.stats("node acl")["rows"]
    assert {r["thread"]: r["metrics"]["clocks_per_packet"] for r in rows} == {
        "worker-1": 100,
        "worker-2": 200,
    }
    assert dataplane.metric("clocks_per_packet", "sum")["acl"] == 150


@pytest.mark.parametrize(("bundle", "each"), [("inst-and-clock", 2), ("topdown-lvl1", 5)])
def test_a_walk_of_k_nodes_takes_k_plus_1_readings(lab, bundle, each):
    dataplane = lab({f"n{i}": "" for i in range(8)}, model="")
    dataplane.start(f"{bundle} every 1")
    dataplane.do("model reads 0")
    dataplane.do("walk 100")
    assert dataplane.do("model reads") == 100 * 9 * each
    dataplane.do("set n0 empty")
    dataplane.do("model reads 0")
    dataplane.do("walk 100")
    assert dataplane.do("model reads") == 100 * each


def test_nodes_and_empty_polls_and_remainder_make_the_thread_total(lab):
    nodes = {"rx": f"{CYCLES}=100", "quiet": f"source empty {CYCLES}=10", "acl": ACL}
    dataplane = lab(nodes, model="")
    dataplane.do(f"set outside {CYCLES}=7000")
    dataplane.measure("inst-and-clock every 1", 101)
    stats = dataplane.stats()
    assert {r["node"]: r["counts"]["cycles"] for r in stats["rows"] + stats["remainder"]} == {
        "rx": 10100,
        "acl": 323200,
        "(empty-polls)": 1010,
        "(outside-nodes)": 700000,
    }


def test_reads_fall_back_to_a_system_call_and_say_so(lab):
    dataplane = lab(CHAIN, model="no_rdpmc")
    dataplane.measure("inst-and-clock", 20000)
    assert_true_figures(dataplane, "inst-and-clock")
    assert "read() system call" in dataplane.notes() and "default is budget 2" in dataplane.notes()
    assert dataplane.do("model reads") == 0


def test_counters_that_stand_still_are_not_data(lab):
    dataplane = lab(CHAIN, model="dead")
    for options in ("inst-and-clock every 1", "branch-mispred every 1", "cpi"):
        dataplane.measure(options, 50)
        row = dataplane.stats("thread 1")["rows"][0]
        assert row["problem"] == "not counting" and set(row["counts"].values()) == {None}
        assert "not counting" in dataplane.notes()


@pytest.mark.parametrize("bundle", ["topdown-lvl1", "topdown-level1", "topdown"])
def test_alternating_nodes_keep_their_own_top_down(lab, bundle):
    dataplane = lab(TWO_KINDS, model="read_cost=20,move_every=997")
    dataplane.do("set outside 0x400=1000000000")
    dataplane.measure(f"{bundle} every 1", 300)
    assert_two_kinds(dataplane)
    assert "PERF_METRICS" not in dataplane.notes()


def test_perf_metrics_serves_nodes_when_general_counters_are_short(lab):
    dataplane = lab(TWO_KINDS, model="taken=6,move_every=4999")
    dataplane.measure("topdown every 1", 6000)
    assert "PERF_METRICS" in dataplane.notes()
    assert_two_kinds(dataplane)
    assert dataplane.metric("memory_bound")["memory"] == approx(40, abs=1)


def test_perf_metrics_serves_threads(lab):
    dataplane = lab({"rx": "", "memory": topdown(14, 2, 4, 80)}, model="")
    dataplane.measure("topdown type thread", 1000)
    assert "PERF_METRICS.RETIRING" in dataplane.ctl("show perfmon active-bundle")
    metrics = dataplane.stats("thread worker-1")["rows"][0]["metrics"]
    assert [metrics[key] for key in SHARES] == approx([14, 2, 4, 80], abs=1)


def test_top_down_takes_turns_where_there_is_no_perf_metrics(lab):
    dataplane = lab(TWO_KINDS, model="counters=3,no_metrics")
    dataplane.do("run")
    dataplane.start("topdown-lvl1 every 1")
    for node in ("memory", "compute"):
        dataplane.wait_until_measured(node)
    assert "took turns" in dataplane.notes()
    assert_two_kinds(dataplane)


def test_inconsistent_top_down_is_flagged(lab):
    dataplane = lab(
        {"rx": "", "odd": "0x400=100 0x2c2=13273", "fine": topdown(40, 5, 20, 35)}, model=""
    )
    dataplane.measure("topdown-lvl1 every 1", 40)
    rows = dataplane.nodes()
    assert (
        rows["odd"]["problem"] == "inconsistent counts"
        and rows["odd"]["metrics"]["retiring"] is None
    )
    assert rows["odd"]["counts"]["retired"] == 40 * 13273
    assert sum(rows["fine"]["metrics"][key] for key in SHARES) == approx(100)


def test_hits_by_subtraction_never_go_negative(lab):
    dataplane = lab({"rx": "", "acl": "0x1d1=100 0x8d1=10 0x10d1=11"}, model="")
    dataplane.measure("cache-hierarchy every 1", 10)
    acl = dataplane.nodes()["acl"]
    assert (acl["metrics"]["l2_hits_per_packet"], acl["counts"]["l2_misses"]) == (0, 110)


@pytest.mark.alone
@pytest.mark.uninstrumented
def test_three_bundles_multiplexed_match_their_solo_figures(lab):
    dataplane = lab(CHAIN, model="counters=4,read_cost=11")
    dataplane.measure(",".join(TRUTH) + " every 1", 3000)
    assert_true_figures(dataplane, ",".join(TRUTH), 0.02)
    coverage = dataplane.nodes()["acl"]["bundle_coverage"]
    # The first two fit together, since cycles and instructions have counters of their own.
    assert coverage.pop("inst-and-clock") == coverage["branch-mispred"]
    assert min(coverage.values()) > 0.1 and 0.9 < sum(coverage.values()) <= 1
    assert_health(dataplane, 9000, approx(9000, rel=0.1))
    dataplane.ctl("perfmon reset")
    assert dataplane.health()["batches_seen"] == 0


def test_thread_counts_are_scaled_by_their_time_on_the_pmu(lab):
    dataplane = lab(CHAIN, model="counters=4")
    dataplane.measure("cache-hierarchy,branch-mispred type thread", 100000)
    row = dataplane.stats("thread worker-1")["rows"][0]
    assert row["coverage"] == approx(0.5, abs=0.05)
    assert row["metrics"]["l1_misses_per_packet"] == approx(3, rel=0.02)
    assert row["metrics"]["branches_per_packet"] == approx(21, rel=0.02)


def test_no_running_time_gives_no_value(lab):
    dataplane = lab(CHAIN, model="off=1")
    dataplane.measure("inst-and-clock type thread", 100)
    row = dataplane.stats("thread worker-1")["rows"][0]
    assert (row["counts"]["cycles"], row["metrics"]["ipc"], row["problem"]) == (
        None,
        None,
        "not measured",
    )


def test_cpi_splits_user_from_kernel(lab):
    work = f"{CYCLES}=1000 {INSTRUCTIONS}=2000 k{CYCLES}=3000 k{INSTRUCTIONS}=1000"
    dataplane = lab({"rx": "", "work": work}, model="")
    dataplane.measure("cpi", 100)
    metrics = dataplane.stats("thread worker-1")["rows"][0]["metrics"]
    assert [metrics[key] for key in ("user_cpi", "kernel_cpi", "cpi")] == approx([0.5, 3, 4 / 3])


def test_sampling_is_not_fooled_by_a_periodic_load(lab):
    dataplane = lab({"rx": "", "acl": f"{CYCLES}=3200 {INSTRUCTIONS}=3200 period=16"}, model="")
    dataplane.measure("inst-and-clock every 16", 640000)
    acl = dataplane.nodes()["acl"]
    assert (acl["calls"], acl["packets"]) == (640000, 640000 * 32)
    assert acl["coverage"] == approx(1 / 16, rel=0.03)
    assert acl["metrics"]["clocks_per_packet"] == approx(100 * 25 / 16, rel=0.03)
    assert 0 < acl["errors"]["clocks_per_packet"] < 12
    assert "one walk in 16" in dataplane.notes()
    assert_health(dataplane, 2 * 640000, approx(2 * 640000 / 16, rel=0.03))


def test_thin_data_is_marked(lab):
    dataplane = lab(CHAIN, model="")
    dataplane.measure("inst-and-clock every 100", 1000)
    assert dataplane.nodes()["acl"]["thin"] and "Thin data" in dataplane.notes()


@pytest.mark.alone
def test_a_budget_bounds_the_reads_and_keeps_the_figures(lab):
    dataplane = lab({**CHAIN, "tx": "spin=2000"}, model="read_cost=37")
    dataplane.do("run")
    dataplane.start("inst-and-clock budget 1")
    dataplane.do("model reads 0")
    time.sleep(1)
    dataplane.ctl("perfmon stop")
    stats, health = dataplane.stats(), dataplane.health()
    spent = dataplane.do("model reads") / 2 * health["reading_ticks"] / stats["ticks_per_second"]
    assert 0 < spent / stats["seconds"] < 0.01
    assert_true_figures(dataplane, "inst-and-clock", 0.02)


def test_trapped_reads_make_a_budget_the_default(lab):
    dataplane = lab(CHAIN, model="")
    dataplane.measure("inst-and-clock", 10)
    assert dataplane.stats()["budget"] == 2 and "default is budget 2" in dataplane.notes()


def test_a_late_worker_and_a_profile_leave_the_counts_exact(lab, perf_events):
    dataplane = lab(CHAIN, lcores=1, model="read_cost=500")
    dataplane.start("inst-and-clock every 1")
    dataplane.ctl("perfmon profile start event cpu-clock")
    dataplane.do("workers 2")
    wait_for(lambda: dataplane.do("hooked") == 6)
    dataplane.do("walk 1")
    dataplane.stats()
    dataplane.do("walk 100")
    rows = dataplane.stats("node acl")["rows"]
    assert [row["metrics"]["clocks_per_packet"] for row in rows] == [100, 100]
