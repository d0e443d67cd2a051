"""perfmonctl doctor --verify: on this machine, and on the x86 model, sound and with faults."""

import json
import os
import time

import pytest
from rig import BUILD, CPUS, CTL, MODEL, Client, on_cpus, preload, rival
from sysfs import hybrid_pmus, lay_out, pmu

KIB = {1: 32, 2: 512, 3: 4096}
IMC = pmu("uncore_imc_0", 20, "0", event="config:0-7", umask="config:8-15")


def verify(env=None, launcher=()):
    client = Client({**os.environ, "LD_PRELOAD": preload(), **(env or {})})
    started = time.monotonic()
    result = client.attempt(*launcher, "--format", "json", "doctor", "--verify")
    report = json.loads(result.stdout)
    assert time.monotonic() - started < 20
    assert result.returncode == (0 if report["passed"] else 1), result.stderr
    return report


def bundles(report, *verdicts):
    return {row["bundle"] for row in report["rows"] if row["verdict"] in verdicts}


def misses(report):
    return [row for row in report["rows"] if row["verdict"] not in ("ok", "skipped")]


@pytest.fixture
def on_model(tmp_path, model_works):
    def run(cpu, knobs="", **files):
        for number in CPUS:
            for level, size in KIB.items():
                folder = f"devices/system/cpu/cpu{number}/cache/index{level}"
                files |= {f"{folder}/level": level, f"{folder}/size": f"{size}K"}
        env = {"LD_PRELOAD": preload(MODEL), "PERFMON_CPU": cpu, **lay_out(tmp_path, files)}
        return verify({**env, "PMU_MODEL": f"quiet_system,read_cost=30,{knobs}"})

    return run


@pytest.mark.alone
@pytest.mark.uninstrumented
def test_this_machine_passes_on_a_busy_core_and_says_what_was_skipped(perf_events):
    with on_cpus(CPUS[-1:]), rival():
        report = verify()
    assert not misses(report) and bundles(report, "ok") >= {"clocks", "noise"}
    assert all(r["detail"] for r in report["rows"] if r["check"] == "it cannot run here")
    assert report["kernel"] == os.uname().release and report["cpu_id"]
    assert {"pmu_name", "hypervisor", "smt", "nmi_watchdog"} <= set(report)


def test_without_perf_events_it_still_verifies_the_clock():
    report = verify(launcher=["run", "--", BUILD / "tests/without-perf", CTL])
    assert bundles(report, "ok") == {"clocks"} and report["passed"]


@pytest.mark.uninstrumented
@pytest.mark.parametrize(
    ("cpu", "knobs"),
    [("skx", "watchdog"), ("spr", "guest"), ("srf", ""), ("zen4", ""), ("neoverse-v2", "")],
)
def test_a_sound_model_passes(on_model, cpu, knobs):
    report = on_model(cpu, knobs, **(IMC if cpu == "spr" else {}))
    assert not misses(report)
    assert bundles(report, "ok") >= {
        "inst-and-clock",
        "branch-mispred",
        "cache-hierarchy",
        "topdown",
    }
    assert ("memory-bandwidth" in bundles(report, "ok")) == (cpu == "spr")


@pytest.mark.uninstrumented
@pytest.mark.parametrize(
    ("knobs", "verdict", "bundle"),
    [
        ("swap=0x3c,swap_with=0xc0", "FAILED", "inst-and-clock"),
        ("swap=0x10d1,swap_with=0x20d1", "FAILED", "cache-hierarchy"),
        ("swap=0x19c,swap_with=0x2a4", "FAILED", "topdown-lvl1"),
        ("zero=0xc5", "dead", "branch-mispred"),
        ("zero=0x2ec", "dead", "td-backend-core"),
    ],
)
def test_a_model_that_swaps_or_loses_an_event_fails(on_model, knobs, verdict, bundle):
    report = on_model("spr", knobs)
    assert bundle in bundles(report, verdict) and not report["passed"]
    assert "clocks" not in bundles(report, "FAILED", "dead")


def test_on_a_small_core_the_big_cores_bundles_are_skipped(on_model, two_cpus):
    with on_cpus(CPUS[-1:]):
        report = on_model("adl", **hybrid_pmus())
    assert not misses(report) and "stall" in bundles(report, "skipped")
    assert any("only grt cores" in note for note in report["notes"])
