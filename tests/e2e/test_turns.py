"""Bundles share the PMU where they fit, and measuring does not interrupt the workers."""

import subprocess
import time
from pathlib import Path
from statistics import median

import pytest
from pytest import approx
from rig import CPUS, CTL

CHAIN = {"rx": "kind=light", "acl": "kind=memory", "tx": "kind=light"}
WITH_TRACEFS = [
    "unshare",
    "-m",
    "sh",
    "-c",
    'mount -t tracefs - /sys/kernel/tracing; exec "$@"',
    "-",
]


def interrupts(*kinds):
    """On the workers' CPU, by the kernel's own count."""
    heading, *lines = (line.split() for line in Path("/proc/interrupts").read_text().splitlines())
    column = 1 + heading.index(f"CPU{CPUS[-1]}")
    return sum(int(words[column]) for words in lines if words[0][:-1] in kinds)


@pytest.fixture
def off_the_workers_cpu(quiet_worker):
    if "CAL:" not in Path("/proc/interrupts").read_text():
        pytest.skip("needs x86's names in /proc/interrupts")


def coverage(dataplane):
    return dataplane.nodes()["acl"]["bundle_coverage"]


@pytest.mark.parametrize("cpu", ["skx", "spr", "zen4", "neoverse-n2"])
def test_bundles_that_fit_are_both_measured_on_every_batch(lab, cpu):
    dataplane = lab(CHAIN, model="watchdog,read_cost=9", cpu=cpu)
    dataplane.measure("inst-and-clock,branch-mispred every 1", 2000)
    assert min(coverage(dataplane).values()) >= 0.99 and "turns" not in dataplane.notes()
    metrics = dataplane.nodes()["acl"]["metrics"]
    assert (metrics["ipc"], metrics["branches_per_packet"]) == (0.25, 20)


def test_an_event_that_two_bundles_want_takes_one_counter(lab):
    dataplane = lab(CHAIN, model="counters=3", cpu="zen3")
    dataplane.measure("branch-mispred,branch-pred every 1", 500)
    assert min(coverage(dataplane).values()) >= 0.99


def test_a_dead_event_spoils_only_the_bundle_that_wants_it(lab):
    dataplane = lab(CHAIN, model="zero=0xc0")
    dataplane.measure("inst-and-clock,branch-mispred every 1", 100)
    metrics = dataplane.nodes()["acl"]["metrics"]
    assert (metrics["ipc"], metrics["branches_per_packet"]) == (None, 20)


def test_clocks_and_software_events_need_no_turn(lab, perf_events):
    dataplane = lab({**CHAIN, "acl": "kind=memory faults=1"}, model="counters=4,read_cost=9")
    dataplane.measure("clocks,noise every 1", 2000)
    assert min(coverage(dataplane).values()) >= 0.99
    for rate in ("every 1", ""):
        dataplane.start(f"noise,branch-mispred,cache-hierarchy {rate}")
        walks = 0
        while walks < 100000 and not (walks and all(coverage(dataplane).values())):
            dataplane.do("walk 4000")
            walks += 4000
        dataplane.ctl("perfmon stop")
        acl = dataplane.nodes()["acl"]
        assert acl["bundle_coverage"]["noise"] >= 0.99 > acl["bundle_coverage"]["branch-mispred"]
        assert acl["counts"]["page_faults"] == approx(walks, abs=8)
        assert acl["metrics"]["branches_per_packet"] == 20


def ipis_in(dataplane, seconds):
    dataplane.do("model ipis 0")
    time.sleep(seconds)
    return dataplane.do("model ipis")


@pytest.mark.alone
def test_a_run_without_turns_sends_no_ipi_and_one_with_turns_few(lab, perf_events):
    dataplane = lab(CHAIN, model="", cpu="zen4")
    dataplane.do("run")
    dataplane.start("inst-and-clock,branch-mispred,clocks,noise interval 0.1")
    dataplane.do("model ipis 0")
    dataplane.ctl(
        input="wait 0.3\nshow perfmon statistics\nshow perfmon bundle\nshow perfmon findings\n"
    )
    assert dataplane.do("model ipis") == 0
    dataplane.ctl("perfmon stop")
    dataplane.start("topdown-lvl1,cache-hierarchy duration 60")
    # The model counts those of the main thread too.
    assert 4 <= ipis_in(dataplane, 1) / 2 <= 30


@pytest.mark.alone
@pytest.mark.uninstrumented
def test_the_real_kernel_sees_no_ipi_of_ours_either(lab, perf_events, off_the_workers_cpu):
    dataplane = lab(CHAIN, model="")
    dataplane.do("run")
    dataplane.start("inst-and-clock,branch-mispred,clocks,noise")

    def ipis_during(command):
        before = interrupts("CAL", "TLB")
        dataplane.ctl(command)
        return interrupts("CAL", "TLB") - before

    # Other processes cause a few.
    for command in ("wait 0.3", "show perfmon bundle"):
        assert median(ipis_during(command) for _ in range(5)) <= 5, command


@pytest.mark.alone
@pytest.mark.uninstrumented
def test_noise_leaves_out_the_interrupts_of_our_turns(lab, root, off_the_workers_cpu, tmp_path):
    dataplane = lab({"rx": "", "acl": "spin=20000"}, launcher=WITH_TRACEFS)
    dataplane.ctl("load", "-", input="[bundle]\nname = timer\n[events]\nns = task-clock\n")
    dataplane.do("run")
    dataplane.start("noise events cpu-clock interval 0.05")
    if dataplane.nodes()["acl"]["counts"]["interrupts"] is None:
        pytest.skip(dataplane.notes())

    def counted():
        stats = dataplane.stats()
        return sum(row["counts"]["interrupts"] for row in stats["rows"] + stats["remainder"])

    rival = [CTL, "record", "--bundle", "timer", "--seconds", "2", "-o", tmp_path / "run.json"]
    with subprocess.Popen(rival, env=dataplane.env, stdout=subprocess.DEVNULL):
        time.sleep(0.3)
        before = counted(), interrupts("CAL"), interrupts("LOC", "RES")
        time.sleep(1)
        after = counted(), interrupts("CAL"), interrupts("LOC", "RES")
    noise, ours, others = (b - a for a, b in zip(before, after, strict=True))
    assert ours > 150 and noise == approx(others, abs=ours / 3)


def test_a_command_reserves_the_pmu_once_for_all_its_trials(lab):
    """Intel's driver maps buffers for every CPU when the first event opens, which sends IPIs."""
    dataplane = lab(CHAIN, model="")
    for command in ("show perfmon bundle", "perfmon start bundle auto"):
        dataplane.do("model reservations 0")
        dataplane.ctl(command)
        assert dataplane.do("model reservations") <= 2
