"""Right figures from programs with awkward habits. test_harmless.py has the harmful cases."""

import signal
import struct
import time
from pathlib import Path
from statistics import median

import pytest
from pytest import approx
from rig import rival, wait_for
from wire import DUMP_ALL, Raw

pytestmark = pytest.mark.uninstrumented


def true_cost(program):
    return float(program.says(r"work costs (\S+)"))


def cost_of_work(program, options="clocks", seconds=0.3):
    program.timed(options, seconds)
    return program.metric("clocks_per_packet")["work"]


def cpu_seconds(program):
    """Of the worker, by the kernel."""
    return int(Path(f"/proc/{program.pid}/schedstat").read_text().split()[0]) / 1e9


def seconds_of_work(program):
    stats = program.stats("node work")
    return stats["rows"][0]["counts"]["ticks"] / stats["ticks_per_second"]


@pytest.mark.alone
@pytest.mark.parametrize("multiplies", [50, 100])
def test_a_small_batch_keeps_its_own_work(awkward, multiplies):
    program = awkward("chain", multiplies=multiplies)
    truth = true_cost(program)
    # The truth is for the multiplies alone; calling the node and passing the batch on take up to
    # 20 cycles more. docs/accuracy.md says why rare samples can take 60.
    bounds = {"clocks": 60, "clocks every 16": 60, "clocks every 1": 20}
    # The rates take turns, so that a few noisy seconds cannot decide any median.
    rounds = [{rate: cost_of_work(program, rate, 0.1) for rate in bounds} for _ in range(15)]
    for options, more in bounds.items():
        costs = [each[options] for each in rounds]
        assert 0.85 * truth < median(costs) < 1.15 * truth + more, options


@pytest.mark.alone
@pytest.mark.parametrize("options", ["clocks", "clocks every 16", "clocks every 1"])
def test_system_calls_on_a_shared_core_cost_their_cpu_time(awkward, options):
    program = awkward("syscalls")
    with rival():
        program.start(options)
        before = cpu_seconds(program)
        time.sleep(1)
        truth = cpu_seconds(program) - before
        program.ctl("perfmon stop")
    assert seconds_of_work(program) == approx(truth, rel=0.08) and truth < 0.6
    assert program.metric("preempted_batches")["work"] > 30
    assert program.shares()["(waiting-for-cpu)"] == approx(100 - 100 * truth, abs=8)


@pytest.mark.alone
def test_a_pause_is_charged_to_no_node(awkward):
    program = awkward("syscalls")
    program.start("clocks")
    before = cpu_seconds(program)
    for number, seconds in ((signal.SIGCONT, 0.3), (signal.SIGSTOP, 1), (signal.SIGCONT, 0.3)):
        program.signal(number)
        time.sleep(seconds)
    truth = cpu_seconds(program) - before
    program.ctl("perfmon stop")
    assert seconds_of_work(program) == approx(truth, rel=0.08)
    assert program.shares()["(asleep)"] > 55


@pytest.mark.alone
def test_a_rare_chore_on_a_shared_core_is_in_the_cost_and_in_max(awkward):
    program = awkward("chore", multiplies=0)
    with rival():
        program.start("clocks")
        for number in (1, 2, 3):
            program.signal()
            program.says(f"chore ({number})")
        time.sleep(0.05)
        program.ctl("perfmon stop")
    longest = program.metric("batch_max")["work"] / program.stats()["ticks_per_second"]
    assert (seconds_of_work(program), longest) == approx((0.3, 0.1), rel=0.1)


def test_no_stop_loses_a_row_on_a_shared_core(awkward):
    program = awkward(nodes=8, multiplies=0)
    client = Raw(program)
    with rival():
        for _ in range(150):
            client.cli("perfmon start bundle clocks")
            program.let_run(0.01)
            client.cli("perfmon stop")
            assert client.cli("show perfmon statistics").count(" 32.00 ") >= 8


def test_all_nodes_of_an_interval_are_cut_at_one_instant(awkward):
    program, intervals = awkward(nodes=8, multiplies=0), {}
    with rival():
        program.start("clocks interval 0.02")
        program.await_history("work", 101)
        program.ctl("perfmon stop")
    for row in program.json("show perfmon history")["rows"]:
        intervals.setdefault(row["interval"], []).append(row["calls"])
    assert len(intervals) > 100
    for calls in intervals.values():
        assert len(calls) == 8 and max(calls) - min(calls) <= 1


@pytest.mark.alone
@pytest.mark.parametrize(("habit", "row"), [("sleep", "(asleep)"), ("spin", "(outside-nodes)")])
def test_sleep_and_the_programs_own_work_are_told_apart(awkward, habit, row):
    program = awkward(habit)
    program.timed("clocks", 1)
    shares = program.shares()
    assert sum(shares.values()) == approx(100, abs=0.1)
    assert (shares[row], shares["work"]) == approx((75, 24), abs=6)


@pytest.mark.alone
def test_an_idle_loop_spends_its_time_on_empty_polls_and_on_timing_them(lab):
    dataplane = lab({"rx": "empty", "tx": ""})
    dataplane.do("run")
    dataplane.timed("clocks", 0.5)
    shares = dataplane.shares()
    assert sum(shares.values()) == approx(100, abs=0.1)
    assert shares["(outside-nodes)"] < 20 < shares["(empty-polls)"] + shares["(timing)"] - 50


@pytest.mark.alone
@pytest.mark.parametrize("bundles", ["clocks", "clocks,noise"])
def test_identical_sources_cost_the_same(lab, perf_events, bundles):
    dataplane = lab({**{f"rx{n}": "source instructions=60" for n in range(8)}, "tx": ""})
    dataplane.do("run")
    # docs/accuracy.md says why rare samples can be out by 60 cycles a batch.
    for rate, cycles in (("", 60), ("every 1", 20)):
        rounds = []
        for _ in range(7):
            dataplane.timed(f"{bundles} {rate}", 0.1)
            rounds.append(dataplane.metric("clocks_per_packet", "node rx*").values())
        costs = [median(node) for node in zip(*rounds, strict=True)]
        assert costs == approx([median(costs)] * 8, rel=0.15, abs=cycles / 32), rate


@pytest.mark.alone
def test_batches_of_short_lived_threads_are_counted_or_reported_missed(awkward):
    program = awkward("threads")
    program.start("clocks")
    program.signal()
    program.says("(10000) walks")
    program.ctl("perfmon stop")
    counted = sum(row["calls"] for row in program.stats("sum")["rows"])
    missed = program.health()["batches_missed"]
    assert counted + missed == 3 * 10000 and counted > 0
    assert bool(missed) == (f"{missed} batches are in no row" in program.notes())
    assert sum(program.shares("sum").values()) == approx(100, abs=0.1)


def test_an_interval_that_does_not_exist_has_no_rows(awkward):
    program = awkward()
    program.timed("clocks interval 0.1", 0.5)
    client = Raw(program)

    def rows(interval):
        client.send("perfmon_history_dump", DUMP_ALL + struct.pack(">II", 0, interval))
        client.send("control_ping")
        return len(list(iter(lambda: client.name_of(client.receive()), "control_ping_reply")))

    assert rows(2) >= 3 and rows(99) == 0


@pytest.mark.alone
@pytest.mark.parametrize("habit", ["nested", "alternate"])
def test_two_graphs_on_one_thread_each_have_their_own_cost(awkward, habit):
    program = awkward(habit)
    program.timed("clocks", 0.5)
    rows = program.nodes()
    assert rows["work"]["calls"] == approx(rows["work-2"]["calls"], abs=1)
    for name in ("work", "work-2"):
        assert rows[name]["metrics"]["clocks_per_packet"] == approx(true_cost(program), rel=0.15)


@pytest.mark.alone
def test_a_program_may_clear_its_own_statistics(awkward):
    program = awkward("clear")
    assert cost_of_work(program) == approx(true_cost(program), rel=0.15)
    assert program.shares()["sink"] < 5 and program.metric("batch_max")["sink"] < 1e8


@pytest.mark.alone
def test_percentiles_hold_in_a_large_graph(awkward):
    program = awkward(nodes=500)
    program.timed("clocks", 0.3)
    assert program.metric("batch_p50")["work"] == approx(32 * true_cost(program), rel=0.15)


def test_names_of_graphs_that_are_gone_make_room_for_the_next_run(awkward):
    program = awkward("new-names")
    program.start("clocks")
    program.says("generation (20)")
    wait_for(lambda: "8192" in program.notes())
    program.ctl("perfmon stop")
    program.measure_for("clocks", 0.1)
    assert len(program.nodes()) == 500 and "work-g20" in program.nodes()
    assert "8192" not in program.notes()
