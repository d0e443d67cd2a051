"""Each CPU's catalogue, missing counters and permissions, on the x86 PMU model."""

import csv
import os
import time
from pathlib import Path

import pytest
from pytest import approx
from rig import BUILD, CPUS, CYCLES, INSTRUCTIONS, ROOT, Client, preload, wait_for
from sysfs import hybrid_pmus, lay_out, pmu

CHAIN = {"rx": "", "acl": f"{CYCLES}=3200 {INSTRUCTIONS}=6400"}
MODELLED = [
    "bdx",
    "skx",
    "skx+smt",
    "clx",
    "icx",
    "spr",
    "emr",
    "gnr",
    "glm",
    "snr",
    "grt",
    "srf",
    "cwf",
]
MODELLED += [f"zen{n}" for n in range(1, 7)]
MODELLED += [f"neoverse-{line}{n}" for line in "nv" for n in (1, 2, 3)]
MODELLED += ["cortex-a72", "cortex-a78", "cortex-a78ae", "ampereone", "armv8", "generic"]
PORTABLE = {"clocks", "inst-and-clock", "cache-hierarchy", "branch-mispred"}
NO_WALKS, NO_STALLS = {"glm", "cortex-a72"}, {"glm", "zen1", "cortex-a72"}
NO_TOP_DOWN = NO_STALLS | {"zen2", "zen3", "neoverse-n1", "cortex-a78", "cortex-a78ae"}
NO_TOP_DOWN |= {"armv8", "generic"}


def vendor_codes(cpu):
    codes = set()
    for table in ("encodings.tsv", "more-encodings.tsv"):
        with (ROOT / "tests/data" / table).open() as lines:
            rows = csv.DictReader(lines, delimiter="\t")
            codes |= {row["expected_config_hex"] for row in rows if cpu in row["uarch"].split()}
    return codes


@pytest.mark.parametrize("cpu", MODELLED)
def test_every_available_bundle_starts_with_the_vendors_codes(lab, tmp_path, cpu):
    env = {"PMU_MODEL_LOG": str(tmp_path / "opens"), **lay_out(tmp_path / "sys", {})}
    dataplane = lab(CHAIN, model="watchdog", cpu=cpu, env=env)
    bundles = dataplane.json("show perfmon bundle")["rows"]
    available = {bundle["name"] for bundle in bundles if bundle["available"]}
    assert all(bundle["reason"] for bundle in bundles if not bundle["available"])
    assert available >= PORTABLE and ("tlb" in available) == (cpu not in NO_WALKS)
    assert ("topdown" in available) == ("topdown-lvl1" in available) == (cpu not in NO_TOP_DOWN)
    if cpu in NO_TOP_DOWN:
        other = "inst-and-clock" if cpu in NO_STALLS else "stall"
        assert other in available and f"`{other}`" in dataplane.refusal(
            "perfmon start bundle topdown"
        )
    unpublished = cpu in ("cortex-a78ae", "armv8", "generic")
    assert (
        "only architectural events" in dataplane.ctl("show perfmon events cycles")
    ) == unpublished
    script = "".join(
        f"perfmon start bundle {name}\nperfmon stop\n" for name in [*available, "auto"]
    )
    dataplane.ctl(input=script)
    opened = [line.split() for line in (tmp_path / "opens").read_text().splitlines()]
    raw = {config for kind, config, *_ in opened if kind == "4"}
    assert not raw - vendor_codes(cpu.removesuffix("+smt")) and bool(raw) == (cpu != "generic")


@pytest.mark.parametrize(
    "name",
    [
        "TOPDOWN:BACKEND_BOUND_SLOTS",
        "spr::TOPDOWN:BACKEND_BOUND_SLOTS",
        "topdown.backend_bound_slots",
        "TOPDOWN:BACKEND_BOUND_SLOTS:e=0",
        "r2a4",
    ],
)
def test_the_right_code_reaches_the_kernel_when_a_user_types_the_name(lab, name):
    dataplane = lab({"rx": "", "acl": "0x2a4=64"}, model="")
    dataplane.ctl(f"perfmon start events {name} every 1")
    dataplane.do("walk 10")
    assert list(dataplane.nodes()["acl"]["counts"].values()) == [640]


def test_events_are_listed_for_this_cpu(lab):
    dataplane = lab(CHAIN, model="", cpu="zen4")
    assert "RETIRED_BRANCH_INSTRUCTIONS" in dataplane.ctl("show perfmon events branch")
    assert "has no event" in dataplane.refusal("perfmon start events TOPDOWN.SLOTS")
    assert "instructions" in dataplane.refusal("perfmon start events instrutions")


def test_with_no_pmu_hardware_bundles_say_why(lab, perf_events):
    if list(Path("/sys/bus/event_source/devices").glob("[ac][rp][mu]*")):
        pytest.skip("this machine has a PMU")
    dataplane = lab(CHAIN, env={"PERFMON_CPU": "spr"})
    bundles = {row["name"]: row for row in dataplane.json("show perfmon bundle")["rows"]}
    assert "no PMU" in bundles["topdown-lvl1"]["reason"] and bundles["noise"]["available"]
    assert "no PMU" in dataplane.refusal("perfmon start bundle inst-and-clock")


def test_a_group_that_never_runs_names_the_shortage(lab):
    dataplane = lab(CHAIN, model="counters=1,watchdog=1", cpu="zen3")
    refusal = dataplane.refusal("perfmon start bundle inst-and-clock")
    assert "too few counters" in refusal and "nmi_watchdog=0" in refusal


def test_a_bad_cpu_override_is_named(lab):
    dataplane = lab(CHAIN, model="", cpu="sprr")
    assert "PERFMON_CPU: unknown CPU 'sprr'; did you mean spr" in dataplane.refusal(
        "perfmon start bundle inst-and-clock"
    )


@pytest.mark.parametrize(("knob", "cause"), [("fail_open", "ulimit -n"), ("fail_mmap", "mlock_kb")])
def test_a_failure_at_any_step_changes_nothing_and_leaks_nothing(lab, knob, cause):
    dataplane = lab(CHAIN, workers=2, model="")
    dataplane.measure("clocks", 10)
    dataplane.do("run")
    before, refusals = dataplane.resources(), []
    for nth in range(1, 100):
        dataplane.do(f"model {knob} {nth}")
        result = dataplane.attempt("perfmon start bundle inst-and-clock")
        if not result.returncode:
            break
        refusals.append(result.stderr)
        assert dataplane.do("hooked") == 0
        wait_for(lambda: dataplane.do("model open_events") == 0, 2, "the grace period")
        assert dataplane.stats()["bundle"] == "clocks"
    assert dataplane.do(f"model {knob}") == 1
    assert all(cause in refusal for refusal in refusals) and "worker-2" in "".join(refusals)
    dataplane.ctl("perfmon reset")
    dataplane.do("park")
    assert dataplane.resources() == before and dataplane.do("lost") == 0


def test_every_bundle_with_every_type_starts_or_says_which_it_has(lab):
    dataplane = lab(CHAIN, model="")
    for bundle in dataplane.json("show perfmon bundle")["rows"]:
        for kind in ("node", "thread", "system"):
            result = dataplane.attempt(f"perfmon start bundle {bundle['name']} type {kind}")
            if kind not in bundle["types"]:
                assert "please specify a valid type" in result.stderr
            elif bundle["available"] and (kind != "system" or not os.geteuid()):
                assert result.returncode == 0, result.stderr
            dataplane.ctl("perfmon reset")


def test_memory_bandwidth_adds_up_the_controllers(lab, tmp_path):
    fields = {"event": "config:0-7", "umask": "config:8-15"}
    files = {**pmu("uncore_imc_0", 20, "0,1", **fields), **pmu("uncore_imc_1", 21, "0,1", **fields)}
    files |= pmu("uncore_imc_free_running_0", 22, "0,1", **fields)
    dataplane = lab(CHAIN, model="", env=lay_out(tmp_path, files))
    dataplane.timed("memory-bandwidth", 0.5)
    rows = dataplane.stats()["rows"]
    assert [row["thread"] for row in rows] == ["iMC0/0", "iMC0/1", "iMC1/0", "iMC1/1", "total"]
    # The model counts as many events a microsecond as the config's number.
    assert rows[-1]["metrics"]["read_mb_per_second"] == approx(4 * 64 * 0xCF05, rel=0.02)
    assert rows[0]["metrics"]["write_mb_per_second"] == approx(64 * 0xF005, rel=0.02)


@pytest.mark.parametrize(
    ("cpu", "bundle", "name", "fields", "expected"),
    [
        (
            "icx",
            "iio-bandwidth-pci",
            "uncore_iio_0",
            {"umask": "config:8-15", "ch_mask": "config:36-47", "fc_mask": "config:48-50"},
            {0x7001000000483, 0x7001000000183, 0x7004000000483, 0x7004000000183},
        ),
        ("skx", "memory-bandwidth", "uncore_imc_0", {"umask": "config:8-15"}, {0x304, 0xC04}),
        (
            "gnr",
            "memory-bandwidth",
            "uncore_imc_0",
            {"umask": "config:8-15"},
            {0xCF05, 0xCF06, 0xF005, 0xF006},
        ),
        ("zen4", "memory-bandwidth", "amd_umc_0", {"rdwrmask": "config:8-9"}, {0x10A, 0x20A}),
        (
            "zen3",
            "memory-bandwidth",
            "amd_df",
            {"event": "config:0-7,32-35", "umask": "config:8-15"},
            {0x3807 + low + (high << 32) for low in (0, 0x40, 0x80, 0xC0) for high in (0, 1)},
        ),
    ],
)
def test_uncore_events_follow_the_kernels_format_files(
    lab, tmp_path, cpu, bundle, name, fields, expected
):
    env = lay_out(tmp_path, pmu(name, 20, "0", **{"event": "config:0-7", **fields}))
    dataplane = lab(CHAIN, model="", cpu=cpu, env={**env, "PMU_MODEL_LOG": str(tmp_path / "opens")})
    dataplane.start(bundle)
    assert {int(line.split()[1], 16) for line in (tmp_path / "opens").open()} == expected


@pytest.fixture
def hybrid(lab, tmp_path):
    if len(CPUS) < 2:
        pytest.skip("needs two CPUs")
    work = f"{CYCLES}=2000 0x1a4=12000 0x2c2=6000 0xc2=2500"
    env = {**lay_out(tmp_path, hybrid_pmus()), "PMU_MODEL_LOG": str(tmp_path / "opens")}
    return lab({"rx": "", "acl": work}, workers=2, model="counters=6", cpu="adl", env=env)


def test_on_a_hybrid_cpu_each_worker_uses_its_own_pmu(hybrid, tmp_path):
    os.sched_setaffinity(hybrid.worker_tid(1), {CPUS[0]})
    hybrid.measure("topdown-lvl1 every 1", 50)
    rows = hybrid.stats("node acl")["rows"]
    assert {r["thread"]: r["metrics"]["retiring"] for r in rows} == {"worker-1": 50, "worker-2": 25}
    opens = (tmp_path / "opens").read_text()
    assert "10 0xc2 " in opens and "4 0x2c2 " in opens and "0x400" not in opens


def test_on_a_hybrid_cpu_an_unpinned_worker_is_left_out_and_moves_do_no_harm(hybrid):
    tid = hybrid.worker_tid(1)
    os.sched_setaffinity(tid, {CPUS[0], CPUS[-1]})
    hybrid.do("run")
    hybrid.start("topdown-lvl1 every 1")
    for turn in range(50):
        os.sched_setaffinity(hybrid.worker_tid(2), {CPUS[-(turn % 2)]})
        time.sleep(0.002)
    assert "worker-1: the thread may run on both core types" in hybrid.notes()
    assert hybrid.metric("retiring", "thread worker-1")["acl"] is None


def test_doctor_needs_no_dataplane_and_gives_the_command():
    client = Client({**os.environ, "PERFMON_RUN_DIR": "/nonexistent", "LD_PRELOAD": preload()})
    assert "Bundles that can run: " in client.ctl("doctor")
    denied = client.ctl(
        "run", "--", BUILD / "tests/without-perf", client.attempt("-V").args[0], "doctor"
    )
    assert "Bundles that can run: clocks." in denied
    assert "--cap-add PERFMON" in denied or "sysctl kernel.perf_event_paranoid=2" in denied
