"""show perfmon load, drops and placement, against what the dataplane itself counted."""

import os
import subprocess
import time

import pytest
import stock
from pytest import approx
from rig import CPUS, PLUGIN, rival, wait_for

SHAPES = ["graph", "loop"]
pytestmark = [pytest.mark.alone, pytest.mark.usefixtures("quiet_worker")]


def rate_of(dataplane, count, seconds):
    before, start = dataplane.do(count), time.monotonic()
    time.sleep(seconds)
    return (dataplane.do(count) - before) / (time.monotonic() - start)


def watch(dataplane, count="received", seconds=0.6):
    """The rate of one of its own counts while the monitor was on."""
    dataplane.ctl("perfmon monitor start interval 0.1")
    rate = rate_of(dataplane, count, seconds)
    dataplane.ctl("perfmon monitor stop")
    return rate


def median_round(dataplane, key, seconds=0.35):
    """So short a watch has few samples, and one pause of the machine can spoil it."""
    rounds = [(watch(dataplane, seconds=seconds), dataplane.load()) for _ in range(3)]
    return sorted(rounds, key=lambda each: each[1][key])[1]


@pytest.mark.uninstrumented
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    "costs", ["fixed=2000 each=200", "fixed=600 each=600", "fixed=8000 each=50"]
)
def test_capacity_at_30_percent_load_is_the_rate_at_saturation(offered, shape, costs):
    dataplane = offered(shape, costs)
    saturated = max(rate_of(dataplane, "received", 0.15) for _ in range(2))
    dataplane.do(f"rate {int(0.3 * saturated)}")
    received, load = median_round(dataplane, "capacity_packets_per_second")
    assert load["packets_per_second"] == approx(received, rel=0.03)
    assert load["capacity_packets_per_second"] == approx(saturated, rel=0.1)
    assert (
        load["least_capacity_packets_per_second"]
        < load["capacity_packets_per_second"]
        < load["most_capacity_packets_per_second"]
    )
    assert load["full_batch"] == 32 > 3 * load["mean_batch"]


@pytest.mark.uninstrumented
@pytest.mark.parametrize("shape", SHAPES)
def test_shares_and_cycles_follow_the_known_costs(offered, shape):
    dataplane = offered(shape, "fixed=20000 each=4000 rate=20000")
    _, load = median_round(dataplane, "clocks_per_packet")
    ticks = dataplane.json("show perfmon status")["ticks_per_second"]
    assert load["clocks_per_packet"] == approx(36000, rel=0.1)
    assert load["busy_percent"] == approx(100 * 20000 * 36000 / ticks, rel=0.1)
    assert load["busy_percent"] + load["idle_percent"] + load["off_cpu_percent"] == approx(100)
    assert load["batch_1_percent"] > 95
    dataplane.do("rate 0")
    with rival():
        received = watch(dataplane)
    load = dataplane.load()
    assert load["off_cpu_percent"] == approx(50, abs=12) and load["batch_32_percent"] == 100
    assert load["capacity_packets_per_second"] == approx(received, rel=0.1)


@pytest.mark.uninstrumented
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("pause", [20, 300])
def test_a_pause_after_empty_polls_is_idle_time(offered, shape, pause):
    dataplane = offered(shape, f"fixed=100 each=100 pause={pause}")
    saturated = max(rate_of(dataplane, "received", 0.1) for _ in range(2))
    dataplane.do("rate 1000000")
    _, load = median_round(dataplane, "capacity_packets_per_second", 0.6)
    assert load["capacity_packets_per_second"] == approx(saturated, rel=0.15)
    assert load["busy_percent"] < 15
    assert len([row for row in dataplane.stalls() if row["cause"] == "running"]) < 3


def test_history_has_each_interval_and_an_idle_worker_has_no_capacity(offered):
    dataplane = offered("loop", "rate=500000")
    watch(dataplane)
    rows = dataplane.json("show perfmon load history")["rows"]
    assert len(rows) in (6, 7) and rows[-2:] == [
        approx(row, abs=50) for row in dataplane.json("show perfmon load last 2")["rows"]
    ]
    assert sorted(row["packets_per_second"] for row in rows)[3] == approx(500000, rel=0.02)
    dataplane.do("rate 1")
    dataplane.do("ring 0")
    watch(dataplane, seconds=0.1)
    assert (
        dataplane.load()["packets_per_second"],
        dataplane.load()["capacity_packets_per_second"],
    ) == (0, None)


@pytest.mark.uninstrumented
@pytest.mark.parametrize("shape", SHAPES)
def test_drops_are_the_ports_own_and_get_the_right_explanation(offered, shape):
    dataplane = offered(shape, "rate=1000000 ring=60000")

    def explanation():
        missed = watch(dataplane, "missed")
        table = dataplane.json("show perfmon drops")
        assert table["rows"][0]["missed_per_second"] == approx(missed, rel=0.25)
        return table["loss_cause"]

    assert explanation() == "none"
    assert dataplane.json("show perfmon drops")["rows"][0]["ring_microseconds"] == approx(
        60000, rel=0.03
    )
    dataplane.do("ring 1000")
    dataplane.plant("spin", length=5000, period=30000)
    assert explanation() == "stalls"
    assert "the ports miss" in dataplane.json("show perfmon findings")["rows"][0]["text"]
    dataplane.do("kind 0")
    dataplane.do("rate 20000000")
    assert explanation() == "overload"
    dataplane.do("rate 300000")
    dataplane.do("nap 10000")
    assert explanation() == "neither"
    assert "worker-1 sleeps after empty polls" in dataplane.ctl("show perfmon drops")


@pytest.mark.parametrize("shape", SHAPES)
def test_refusals_and_failed_allocations_add_up_over_time(offered, shape):
    dataplane = offered(shape, "rate=100000 ring=60000 starved=1000")
    dataplane.ctl("perfmon monitor start interval 0.05")
    time.sleep(0.1)
    for step in ("refuse 1", "starved 1007", "refuse 0", "starved 3"):
        dataplane.do(step)
        time.sleep(0.12)
    rows = dataplane.json("show perfmon drops history")["rows"]
    assert sum(row["refused"] for row in rows) == dataplane.do("refused") > 0
    # The count was cleared in between.
    assert sum(row["failed_allocations"] for row in rows) == 7 + 3
    assert {"tx_refused", "no_buffers"} <= {
        r["finding"] for r in dataplane.json("show perfmon findings")["rows"]
    }
    dataplane.ctl("perfmon monitor stop")
    dataplane.ctl("perfmon monitor start no-ports")
    assert dataplane.json("show perfmon drops")["rows"][0]["missed"] is None


@pytest.mark.uninstrumented
def test_testpmds_load_and_counts_agree_with_its_driver(started):
    program = started(stock.testpmd())
    wait_for(program.own_count)
    program.attach()
    program.ctl("perfmon monitor start")
    before, start = program.own_count(), time.monotonic()
    time.sleep(0.5)
    rate = (program.own_count() - before) / (time.monotonic() - start)
    program.ctl("perfmon monitor stop")
    load = program.json("show perfmon load")["rows"][0]
    assert load["packets_per_second"] == approx(rate, rel=0.05)
    assert load["capacity_packets_per_second"] == approx(rate, rel=0.1)
    assert sum(
        row["received_per_second"] for row in program.json("show perfmon drops")["rows"]
    ) == approx(rate, rel=0.05)
    assert not [
        row for row in program.json("show perfmon stalls")["rows"] if row["cause"] == "running"
    ]


def checks(dataplane):
    rows = dataplane.json("show perfmon placement")["rows"]
    assert all(row["evidence"] and row["remedy"] for row in rows)
    return {row["check"]: row["evidence"] for row in rows}


def test_placement_names_unpinned_and_crowded_workers_and_rivals(lab):
    dataplane = lab({"rx": "", "work": "spin=2000"}, workers=3, lcores=2)
    assert not checks(dataplane)
    dataplane.do("run")
    with rival():
        time.sleep(0.3)
        found = checks(dataplane)
    assert found["shared_cpu"] == f"worker-1 shares CPU {CPUS[-1]} with worker-2"
    assert "plain" in found["unpinned"] and "sh (pid" in found["other_tasks"]


@pytest.mark.uninstrumented
def test_placement_reads_the_machine(lab, tmp_path):
    """A made-up /sys, in which both CPUs are one core."""
    dataplane = lab(
        {"rx": "", "work": "spin=2000"}, workers=2, env={"PERFMON_SYSFS": str(tmp_path)}
    )
    dataplane.do("run")
    os.sched_setaffinity(dataplane.worker_tid(2), {CPUS[0]})
    time.sleep(0.05)
    assert not checks(dataplane).keys() - {"other_tasks", "interrupts"}
    files = {
        "fs/cgroup/cpu.max": "150000 100000",
        "fs/cgroup/cpu.stat": "nr_periods 9\nnr_throttled 7",
    }
    files |= {"fs/cgroup/cpu/cpu.cfs_quota_us": "-1"}
    for cpu in CPUS[0], CPUS[-1]:
        files[f"devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"] = (
            f"{CPUS[0]},{CPUS[-1]}"
        )
        files[f"devices/system/cpu/cpu{cpu}/cpufreq/scaling_governor"] = "powersave"
    write_all(tmp_path, files)
    found = checks(dataplane)
    assert "are SMT siblings" in found["smt_siblings"] and "powersave" in found["governor"]
    assert "allows 1.5 CPUs for 2 workers, and has been throttled 7 times" in found["cpu_quota"]


def write_all(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text + "\n")


@pytest.mark.uninstrumented
def test_placement_names_a_remote_port_and_pool_and_a_busy_interrupt(offered, root, tmp_path):
    if subprocess.run(["unshare", "-m", "true"], check=False).returncode:
        pytest.skip("namespaces cannot be made here")
    cpu = CPUS[-1]
    table = f"""  CPU{CPUS[0]}  CPU{cpu}
  7:  0  900000000  PCI-MSI 1-edge  nvme0q1
  8:  5  900000000  PCI-MSI  moved
LOC:  9  900000000  Local timer"""
    files = {
        "interrupts": table,
        "irq/7/effective_affinity_list": str(cpu),
        "irq/8/effective_affinity_list": str(CPUS[0]),
    }
    write_all(
        tmp_path,
        {
            **files,
            f"devices/system/cpu/cpu{cpu}/node0/x": "",
            "bus/pci/devices/net_null0/numa_node": "0",
        },
    )
    binds = f'for f in interrupts irq; do mount --bind {tmp_path}/$f /proc/$f; done; exec "$@"'
    dataplane = offered(
        "loop",
        launcher=["unshare", "-m", "sh", "-ec", binds, "sh"],
        libraries=[PLUGIN],
        attach=False,
        env={"PERFMON_SYSFS": str(tmp_path)},
    )
    found = checks(dataplane)
    assert "nvme0q1 (IRQ 7)" in found["interrupts"] and "IRQ 8" not in found["interrupts"]
    assert "numa" not in found
    (tmp_path / f"devices/system/cpu/cpu{cpu}/node0").rename(
        tmp_path / f"devices/system/cpu/cpu{cpu}/node1"
    )
    rows = dataplane.json("show perfmon placement")["rows"]
    assert {row["subject"] for row in rows if row["check"] == "numa"} == {"net_null0", "pool"}


@pytest.mark.uninstrumented
def test_the_stalls_that_outlast_the_ring_get_the_blame(offered, perf_events):
    """The sleeps take more time in all, but only one of them is longer than the ring lasts."""
    dataplane = offered("graph", "rate=500000 ring=5000")
    dataplane.ctl("perfmon monitor start")
    for length, period, count in (11000, 100000, 1), (5000, 10000, 80):
        target = dataplane.do("planted") + count
        dataplane.plant("sleep", length=length, period=period)
        wait_for(lambda target=target: dataplane.do("planted") >= target)
    dataplane.plant("spin", length=50000, period=100000)
    time.sleep(0.35)
    dataplane.do("kind 0")
    rows = dataplane.json("show perfmon findings")["rows"]
    blamed = [row["function"] for row in rows if row["finding"] == "drops_by_stalls"]
    assert blamed == ["sweep_table"]


def test_a_monitor_that_starts_during_a_profile_knows_the_full_batch(offered, perf_events):
    dataplane = offered("graph", "rate=20000 ring=4")
    dataplane.ctl("perfmon profile start")
    watch(dataplane, seconds=0.3)
    assert dataplane.load()["full_batch"] == 32
