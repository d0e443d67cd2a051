"""show perfmon stalls, against stalls that the dataplane planted and timed itself."""

import os
import shutil
import subprocess
import sys
import time
from datetime import datetime

import pytest
from pytest import approx
from rig import BUILD, CPUS, PLUGIN, ROOT, rival, wait_for

SHAPES = ["graph", "loop"]
LOADED = "rate=2000000"
SOURCE = (ROOT / "tests/rigs/offered.c").read_text().splitlines()
LINE = f"offered.c:{next(n for n, text in enumerate(SOURCE, 1) if 'planted line' in text)}"
RIVAL = """
import os, time
os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
for _ in range(10):
    time.sleep(0.05)
    start = time.time()
    while time.time() < start + 0.002: pass
    print(int(start * 1e6))
"""
pytestmark = [pytest.mark.alone, pytest.mark.usefixtures("quiet_worker")]


def matches(dataplane, starts, microseconds=2000):
    """For each planted stall, the logged one of that time and length, if any."""
    time.sleep(0.02)
    rows = [r for r in dataplane.stalls() if r["microseconds"] == approx(microseconds, rel=0.3)]
    near = (row for at in starts for row in rows if abs(row["unix_microseconds"] - at) < 700)
    return list(near)


def planted(dataplane, kind, place, count=10, **options):
    first = dataplane.do("planted")
    node = dataplane.plant(kind, place, **options)
    wait_for(lambda: dataplane.do("planted") >= first + count)
    dataplane.do("kind 0")
    starts = [dataplane.do(f"planted_at {first + n}") for n in range(count)]
    return node, matches(dataplane, starts, options.get("length", 2000))


def assert_nine_in_ten(measure, **wanted):
    """This machine's own hiccups can spoil a stall or two, so a round of ten gets three tries."""
    for _ in range(3):
        node, rows = measure()
        keys = {"node": node, **wanted} if node else wanted
        if sum(keys.items() <= row.items() for row in rows) >= 9:
            return rows
    raise AssertionError(f"{keys} is not in 9 of {rows}")


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("load", ["", LOADED, "rate=50000"])
def test_planted_stalls_have_their_time_node_cause_and_line(offered, perf_events, shape, load):
    dataplane = offered(shape, load)
    dataplane.ctl("perfmon monitor start")
    spins = {"cause": "running", "function": "sweep_table", "source": LINE, "thread": "worker-1"}
    cases = [("spin", place, spins) for place in ("app", "outside")]
    cases += [("sleep", "app", {"cause": "blocked", "detail": "clock_nanosleep"})]
    cases += [("fault", "app", {"cause": "page-faults"})]
    if not load:
        cases += [("spin", "rx", spins), ("spin", "tx", spins)]
    cases += [("sleep", "outside", {"cause": "blocked"})]
    for kind, place, wanted in cases:
        rows = assert_nine_in_ten(
            lambda kind=kind, place=place: planted(dataplane, kind, place, period=15000), **wanted
        )
    moment = datetime.fromisoformat(rows[0]["time"].replace("Z", "+00:00"))
    assert moment.timestamp() * 1e6 == approx(rows[0]["unix_microseconds"], abs=2)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_rival_is_named(offered, perf_events, root, shape):
    dataplane = offered(shape, LOADED)
    dataplane.ctl("perfmon monitor start")

    def measure():
        command = ["taskset", "-c", str(CPUS[-1]), sys.executable, "-Sc", RIVAL]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as rival:
            starts = list(map(int, rival.stdout))
        if not starts:
            pytest.skip("real-time priorities are not allowed here")
        rows = matches(dataplane, starts)
        return None, [{**r, "named": f"(pid {rival.pid})" in (r["detail"] or "")} for r in rows]

    assert_nine_in_ten(measure, cause="preempted", named=True)


@pytest.mark.uninstrumented
@pytest.mark.parametrize("shape", SHAPES)
def test_causes_are_known_where_perf_events_are_denied(offered, shape):
    dataplane = offered(
        shape, LOADED, launcher=[BUILD / "tests/without-perf"], libraries=[PLUGIN], attach=False
    )
    dataplane.ctl("perfmon monitor start")
    for kind, cause in {"spin": "running", "sleep": "blocked", "fault": "page-faults"}.items():
        assert_nine_in_ten(lambda k=kind: planted(dataplane, k, "app", period=15000), cause=cause)
    assert "gets no function" in dataplane.ctl("show perfmon stalls")
    assert dataplane.load()["capacity_packets_per_second"] > 2e6


@pytest.mark.uninstrumented
def test_a_user_without_privileges_gets_the_function(offered, perf_events, root, need):
    need(shutil.which("setpriv"), "setpriv")
    launcher = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
    dataplane = offered("loop", LOADED, launcher=launcher, libraries=[PLUGIN], attach=False)
    dataplane.ctl("perfmon monitor start")
    if "gets no function" in dataplane.ctl("show perfmon stalls"):
        pytest.skip("kernel.perf_event_paranoid is above 2")
    assert_nine_in_ten(lambda: planted(dataplane, "spin", "app"), function="sweep_table")
    assert_nine_in_ten(lambda: planted(dataplane, "fault", "app"), cause="page-faults")


@pytest.mark.parametrize("shape", SHAPES)
def test_stalls_are_found_beside_a_run_and_a_profile(offered, perf_events, shape):
    dataplane = offered(shape, LOADED)
    dataplane.start("clocks,noise")
    dataplane.ctl("perfmon monitor start")
    dataplane.ctl("perfmon profile start")
    assert_nine_in_ten(lambda: planted(dataplane, "spin", "app", period=15000), cause="running")
    dataplane.ctl("perfmon reset")
    assert_nine_in_ten(lambda: planted(dataplane, "spin", "tx", period=15000), cause="running")


def own_stalls(dataplane):
    causes = ("running", "blocked", "page-faults")
    return [row for row in dataplane.stalls() if row["cause"] in causes]


@pytest.mark.uninstrumented
@pytest.mark.parametrize("shape", SHAPES)
def test_short_stalls_that_recur_get_their_cause_and_line(offered, perf_events, shape):
    dataplane = offered(shape, LOADED)
    dataplane.ctl("perfmon monitor start")
    node, _ = planted(dataplane, "spin", "app", count=200, length=200, period=5000)
    named = [r for r in own_stalls(dataplane) if (r["node"], r["source"]) == (node, LINE)]
    assert len(named) > 100


def test_the_time_until_a_new_graph_is_hooked_is_no_stall(lab):
    dataplane = lab({"rx": "", "work": "spin=2000"})
    dataplane.do("run")
    dataplane.ctl("perfmon monitor start")
    for _ in range(10):
        dataplane.do("rebuild")
        dataplane.do("run")
        time.sleep(0.05)
    rows = dataplane.json("show perfmon stalls")["rows"]
    assert not [r for r in rows if r["cause"] == "running" and r["microseconds"] > 1000]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("nap", [1, 300, 3000])
def test_naps_are_no_stalls_and_hide_none(offered, shape, nap):
    dataplane = offered(shape, f"rate=20000 nap={nap}")
    dataplane.ctl("perfmon monitor start")
    time.sleep(0.4)
    assert not [row for row in dataplane.stalls() if row["cause"] == "blocked"]
    assert dataplane.load()["off_cpu_percent"] > 60
    assert_nine_in_ten(lambda: planted(dataplane, "sleep", "app", period=15000), cause="blocked")


@pytest.mark.parametrize("shape", SHAPES)
def test_naps_on_a_shared_cpu_are_not_blocked(offered, shape):
    dataplane = offered(shape, "rate=20000 nap=1 fixed=40000")
    dataplane.ctl("perfmon monitor start stall 20")
    with rival():
        time.sleep(1)
    assert not [row for row in dataplane.stalls() if row["cause"] == "blocked"]


def present_stall(dataplane):
    """Where a stuck worker is and why, or None."""
    row = next((row for row in dataplane.stalls() if row["stuck"]), None)
    return row and (row["node"], row["cause"], row["detail"] or row["source"])


@pytest.mark.parametrize("shape", SHAPES)
def test_a_stuck_worker_is_shown_as_that(offered, perf_events, shape):
    dataplane = offered(shape, LOADED)
    dataplane.ctl("perfmon monitor start")
    dataplane.do("lock")
    for kind, wanted in {"hang": ("running", LINE), "lock": ("blocked", "futex")}.items():
        node = dataplane.plant(kind, "tx")
        assert wait_for(lambda: present_stall(dataplane)) == (node, *wanted)
        assert dataplane.load()["state"] == "stuck"
        assert "worker-1 has been stuck" in dataplane.ctl("show perfmon findings")
        dataplane.do("kind 0")
        if kind == "lock":
            dataplane.do("unlock")
        wait_for(lambda: dataplane.load()["state"] == "polling")
    assert [row["stuck"] for row in dataplane.stalls() if row["microseconds"] > 1e5] == [False] * 2


def test_the_cause_follows_a_worker_that_stays_stuck(offered, perf_events):
    dataplane = offered("loop", f"{LOADED} lock")
    dataplane.ctl("perfmon monitor start")
    node = dataplane.plant("lock")
    assert wait_for(lambda: present_stall(dataplane)) == (node, "blocked", "futex")
    dataplane.plant("hang")
    dataplane.do("unlock")
    wait_for(lambda: present_stall(dataplane) == (node, "running", LINE), 5)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_hang_is_running_though_the_watchdog_shares_its_cpu(offered, perf_events, shape):
    dataplane = offered(shape, LOADED)
    dataplane.ctl("perfmon monitor start")
    time.sleep(0.1)
    os.sched_setaffinity(dataplane.tid("perfmon-watch"), CPUS[-1:])
    node = dataplane.plant("hang")
    assert wait_for(lambda: present_stall(dataplane)) == (node, "running", LINE)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_long_stall_on_a_shared_cpu_is_the_programs_own(offered, perf_events, shape):
    dataplane = offered(shape, LOADED)
    dataplane.ctl("perfmon monitor start")
    with rival():
        node, _ = planted(dataplane, "spin", "app", length=40000, period=60000)
    rows = [row for row in dataplane.stalls() if row["microseconds"] > 35000]
    found = [(row["node"], row["cause"], row["source"]) for row in rows]
    assert found.count((node, "running", LINE)) >= 9


@pytest.mark.parametrize("shape", SHAPES)
def test_a_deadlock_after_an_empty_poll_is_no_nap(offered, shape):
    dataplane = offered(shape, "rate=50000 lock")
    dataplane.ctl("perfmon monitor start")
    time.sleep(0.1)
    dataplane.plant("lock", "outside")
    time.sleep(0.2)
    stuck = [(row["node"], row["detail"]) for row in dataplane.stalls() if row["stuck"]]
    dataplane.do("kind 0")
    dataplane.do("unlock")
    assert stuck == [("(outside-nodes)", "futex")]


def test_a_worker_that_reads_one_byte_is_not_taken_for_one_that_has_returned(offered):
    dataplane = offered("loop")
    dataplane.ctl("perfmon monitor start")
    node = dataplane.plant("read", "outside")
    time.sleep(0.2)
    found = present_stall(dataplane)
    dataplane.do("kind 0")
    dataplane.do("feed")
    assert found == (node, "blocked", "read")


def test_a_stall_of_two_parts_gets_the_cause_of_the_longer(offered, perf_events):
    dataplane = offered("graph", f"{LOADED} lock")
    dataplane.ctl("perfmon monitor start")
    dataplane.plant("lock")
    # The watchdog looks again at 0.4 and 0.8 s.
    time.sleep(0.6)
    dataplane.plant("hang")
    dataplane.do("unlock")
    wait_for(lambda: (present_stall(dataplane) or "..")[1] == "running", 5)
    dataplane.do("kind 0")
    wait_for(lambda: not present_stall(dataplane))
    stall = max(dataplane.stalls(), key=lambda row: row["microseconds"])
    assert (stall["cause"], stall["detail"]) == ("blocked", "futex")


def test_a_worker_that_is_launched_again_has_not_stalled(lab):
    dataplane = lab({"rx": "", "tx": ""})
    dataplane.ctl("perfmon monitor start")
    for command in ("run", "leave", "run"):
        dataplane.do(command)
        time.sleep(0.3)
    assert not [r for r in dataplane.json("show perfmon stalls")["rows"] if r["microseconds"] > 2e5]


def test_a_flood_of_short_stalls_leaves_the_long_ones_and_the_memory(offered):
    dataplane = offered("graph")
    dataplane.ctl("perfmon monitor start")
    _, long_ones = planted(dataplane, "spin", "app", count=3, length=20000)
    dataplane.plant("spin", length=150, period=400)
    wait_for(lambda: dataplane.do("planted") > 1300)
    before = dataplane.resident_kib()
    wait_for(lambda: dataplane.do("planted") > 3000)
    assert dataplane.resident_kib() < before + 512
    table = dataplane.json("show perfmon stalls")
    assert long_ones and all(row in table["rows"] for row in long_ones)
    assert (
        table["stalls"] > 2900
        and len(table["rows"]) == table["stalls"] - table["stalls_left_out"] < 1200
    )


def test_sum_has_count_longest_and_period(offered, perf_events):
    dataplane = offered("graph", LOADED)
    dataplane.ctl("perfmon monitor start stall 1000us")
    planted(dataplane, "spin", "app", length=3000, period=40000)
    group = dataplane.stalls("sum node work")[0]
    assert group["count"] == approx(dataplane.do("planted"), abs=1)
    assert group["period_microseconds"] == approx(40000, rel=0.02)
    assert group["longest_microseconds"] == max(
        r["microseconds"] for r in dataplane.stalls("node work") if r["cause"] == "running"
    )
    assert "every 40." in dataplane.ctl("show perfmon stalls sum") and group["source"] == LINE
    planted(dataplane, "spin", "tx", length=500, period=10000)
    assert len(dataplane.stalls("node tx")) < 3


def test_bad_settings_and_the_wrong_order_are_refused(offered):
    dataplane = offered("loop")
    for command in ("load", "stalls", "drops"):
        assert "`perfmon monitor start`" in dataplane.refusal(f"show perfmon {command}")
    assert "not running" in dataplane.refusal("perfmon monitor stop")
    assert "10 to 10000000 microseconds" in dataplane.refusal("perfmon monitor start stall 5")
    assert "takes a number" in dataplane.refusal("perfmon monitor start stall 2ms")
    assert "0.05 to 3600" in dataplane.refusal("perfmon monitor start interval 0.01")
    dataplane.ctl("perfmon monitor start")
    assert "on already" in dataplane.refusal("perfmon monitor start")


@pytest.mark.uninstrumented
def test_a_healthy_worker_is_never_interrupted(offered, perf_events):
    def calls():
        with open("/proc/interrupts") as table:
            return int(
                next(line for line in table if "Function call" in line).split()[1 + CPUS[-1]]
            )

    offered("loop").ctl("perfmon monitor start")
    counts = []
    for _ in range(5):
        before = calls()
        time.sleep(0.1)
        counts.append(calls() - before)
    assert min(counts) <= 3


def test_stopping_leaves_no_hook_thread_or_descriptor(lab):
    dataplane = lab({"rx": "", "work": "spin=2000"}, workers=3, lcores=1)
    dataplane.do("run")
    dataplane.timed("clocks", 0.05)
    before = (dataplane.resources(), dataplane.footprint()[1])
    for _ in range(5):
        dataplane.ctl("perfmon monitor start interval 0.05")
        for step in ("rebuild", "leave", "run", "fork", "run"):
            dataplane.do(step)
            dataplane.json("show perfmon load")
        dataplane.ctl("perfmon monitor stop")
    assert (dataplane.resources(), dataplane.footprint()[1]) == before
    assert dataplane.do("hooked") == 0
    assert "has stopped" in dataplane.ctl("show perfmon stalls")
