"""What real kernels do that a kind one would not: guests, old kernels, Arm, uncore PMUs."""

import time

import pytest
from pytest import approx
from rig import BUILD, CYCLES, INSTRUCTIONS
from sysfs import DEVICES, arm_pmu, core_pmu, hybrid_pmus, lay_out, pmu, sockets

CHAIN = {"rx": "kind=light", "acl": "kind=memory"}
SHARES = ("retiring", "bad_speculation", "frontend_bound", "backend_bound")
EVENT = {"event": "config:0-7"}


@pytest.fixture
def opens(tmp_path):
    """The model's log: a list of words for each open, starting with the type and the config."""

    class Log:
        env = {"PMU_MODEL_LOG": str(tmp_path / "opens")}  # noqa: RUF012

        def __iter__(self):
            return (line.split() for line in (tmp_path / "opens").read_text().splitlines())

    return Log()


@pytest.mark.parametrize("options", ["topdown-lvl1 every 1", "topdown type thread"])
@pytest.mark.parametrize("cpu", ["icx", "spr"])
def test_top_down_works_in_a_kvm_guest(lab, cpu, options):
    dataplane = lab({"rx": "", "acl": "kind=memory"}, model="guest", cpu=cpu)
    dataplane.measure(options, 3000)
    metrics = dataplane.stats("thread worker-1")["rows"][-1]["metrics"]
    assert [metrics[key] for key in SHARES] == approx([20, 4, 15, 61], abs=2)


def test_perf_metrics_is_not_used_where_the_kernel_does_not_list_it(lab, tmp_path, opens):
    env = lay_out(tmp_path, core_pmu(slots="event=0x00,umask=0x4")) | opens.env
    dataplane = lab({"rx": "", "acl": "kind=memory"}, model="old_kernel", env=env)
    dataplane.measure("topdown-lvl1 type thread", 100)
    assert dataplane.stats("thread worker-1")["rows"][0]["metrics"]["retiring"] == approx(20)


def test_a_kernel_older_than_the_cpu_gets_only_architectural_events(lab, tmp_path, opens):
    env = lay_out(tmp_path, {f"{DEVICES}/cpu/caps/pmu_name": "generic_arch_v5+"}) | opens.env
    dataplane = lab(CHAIN, model="old_kernel", cpu="gnr", env=env)
    assert "kernel is older" in dataplane.refusal("perfmon start bundle topdown type thread")
    assert "kernel is older" in dataplane.refusal("perfmon start events UOPS_ISSUED.ANY")
    assert "kernel is older" in dataplane.ctl("show perfmon bundle")
    dataplane.measure("inst-and-clock every 1", 10)
    assert dataplane.metric("clocks_per_packet")["acl"] == 600
    assert "kernel is older" in dataplane.notes()
    assert {kind for kind, *_ in opens} == {"0", "3"}
    lab(CHAIN, model="", cpu="gnr+anykernel", env=env).start("topdown")


def test_an_event_that_an_arm_core_lacks_is_absent_not_zero(lab, tmp_path):
    env = lay_out(tmp_path, arm_pmu([0x3, 0x4, 0x8, 0x11, 0x17]))
    dataplane = lab(CHAIN, model="zero=0x37", cpu="neoverse-n2", env=env)
    dataplane.measure("cache-hierarchy every 1", 100)
    metrics = dataplane.nodes()["acl"]["metrics"]
    assert metrics["l3_misses_per_packet"] is None
    assert metrics["l2_misses_per_packet"] == approx(2.2, rel=0.01)
    assert "does not implement LL_CACHE_MISS_RD" in dataplane.notes()
    for event in ("r22", "r4005", "armv8_pmuv3_0/event=0x22/"):
        assert "does not implement" in dataplane.refusal(f"perfmon start events {event}")
    dataplane.ctl("perfmon start events r8162")


@pytest.mark.parametrize(("cpu", "module"), [("zen3", "amd-uncore"), ("spr", "intel-uncore")])
def test_a_missing_uncore_pmu_names_its_module(lab, tmp_path, cpu, module):
    dataplane = lab(CHAIN, model="", cpu=cpu, env=lay_out(tmp_path, {}))
    assert f"`modprobe {module}`" in dataplane.refusal("perfmon start bundle memory-bandwidth")


def test_uncore_units_are_named_by_their_real_sockets(lab, tmp_path):
    fields = {**EVENT, "rdwrmask": "config:8-9"}
    files = pmu("amd_umc_0", 20, "0", **fields) | pmu("amd_umc_1", 21, "2", **fields)
    files |= pmu("amd_l3", 22, "0-3", **EVENT) | pmu("uncore_m2m_0", 23, "0-2", **EVENT)
    dataplane = lab(CHAIN, model="", cpu="zen4", env=lay_out(tmp_path, files | sockets(0, 0, 1, 1)))

    def units(options):
        dataplane.ctl("perfmon reset")
        dataplane.ctl(f"perfmon start {options}")
        return [row["thread"] for row in dataplane.stats()["rows"][:-1]]

    assert units("bundle memory-bandwidth") == ["iMC0/0", "iMC1/1"]
    assert units("events amd_l3/event=4/") == [f"amd_l3:{s}/{n}" for s in (0, 1) for n in (0, 1)]
    assert units("events uncore_m2m/event=4/") == [
        f"uncore_m2m:{n}" for n in ("0/0", "0/0.1", "1/0")
    ]


def test_a_term_goes_into_the_word_that_its_format_names(lab, tmp_path, opens):
    fields = {**EVENT, "wp_val": "config1:0-63", "wp_mask": "config2:0-63", "odd": "config9:0-7"}
    env = lay_out(tmp_path, pmu("arm_cmn_0", 20, "0", **fields)) | opens.env
    dataplane = lab(CHAIN, model="", env=env)
    assert "config9" in dataplane.refusal("perfmon start events arm_cmn/event=1,odd=2/")
    dataplane.ctl("perfmon start events arm_cmn/event=1,wp_val=2,wp_mask=0xf0/")
    assert {(words[1], *words[3:5]) for words in opens} == {("0x1", "0x2", "0xf0")}


def test_a_team_row_adds_both_core_types(lab, tmp_path, two_cpus):
    dataplane = lab(
        {"rx": "", "phase": "team region=2 sleep=20000"},
        model="",
        cpu="adl",
        env=lay_out(tmp_path, hybrid_pmus()),
        program=BUILD / "tests/perfmon-lab-regions",
    )
    dataplane.measure("inst-and-clock type system", 10)
    (team,) = (row for row in dataplane.stats()["rows"] if row["thread"] == "team")
    # Each CPU of the model counts as many events a microsecond as the config's number.
    rates = [team["counts"][key] / team["elapsed"] / 1e6 for key in ("cycles", "instructions")]
    assert rates == approx([2 * int(CYCLES, 16), 2 * int(INSTRUCTIONS, 16)], rel=0.05)
    assert team["calls"] == 10


def test_the_profile_does_not_ask_for_a_frequency(lab, opens):
    """That would restart the tick on every nohz_full CPU."""
    dataplane = lab(CHAIN, model="", env=opens.env)
    dataplane.do("walk 1")
    for event in ("", "event branch-misses"):
        dataplane.ctl(input=f"perfmon profile start {event}\nperfmon profile stop\n")
    assert {words[-1] for words in opens} == {"precise"}


@pytest.mark.uninstrumented
def test_a_profile_on_a_rare_event_invents_none(lab, perf_events):
    dataplane = lab({"rx": "", "busy": "spin=2000000", "faulty": ""})
    dataplane.do("walk 1")
    dataplane.ctl("perfmon profile start event page-faults")
    dataplane.do("walk 500")
    dataplane.do("set faulty faults=1")
    dataplane.do("walk 200")
    dataplane.ctl("perfmon profile stop")
    row = dataplane.json("show perfmon profile")["rows"][0]
    assert (row["node"], row["events_per_packet"]) == ("faulty", approx(200 / 700 / 32, rel=0.25))


@pytest.mark.alone
def test_a_profile_on_any_event_finds_its_frequency(lab, perf_events):
    dataplane = lab({"rx": "", "faulty": "faults=4"})
    dataplane.do("run")
    dataplane.ctl("perfmon profile start event page-faults frequency 500")
    time.sleep(0.5)
    before = dataplane.health()["samples_total"]
    time.sleep(1)
    assert 200 < dataplane.health()["samples_total"] - before < 1200
