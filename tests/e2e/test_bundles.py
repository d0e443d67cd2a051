"""Users' own bundles. tests/unit/test_bundle.c has the format's details."""

import pytest
from pytest import approx
from rig import CYCLES

CHAIN = {"rx": "", "acl": f"0xc4=640 0xc5=32 {CYCLES}=64"}
BRANCHES = """[bundle]
name = branches
summary = How well each node's branches are predicted
[events]
branches = branches
misses = BR_MISP_RETIRED:ALL_BRANCHES
[metric misses_per_packet]
formula = misses / packets
help = Mispredicted branches for each packet the node handled
[metric nothing]
formula = misses / (calls - calls)
"""


def test_a_loaded_bundle_runs_and_a_bad_one_leaves_it_in_place(lab, tmp_path):
    dataplane, file = lab(CHAIN, model=""), tmp_path / "branches.ini"
    file.write_text(BRANCHES)
    assert dataplane.ctl("load", file) == "Loaded branches.\n"
    file.write_text(BRANCHES.replace("misses / packets", "mises / packets"))
    assert f"{file}:8: unknown name 'mises'; did you mean misses" in dataplane.refusal("load", file)
    dataplane.measure("branches every 1", 10)
    assert dataplane.nodes()["acl"]["metrics"] == {
        "misses_per_packet": 1,
        "nothing": None,
        "branches_total": 6400,
        "branches_per_packet": 20,
    }


def test_replacing_a_running_bundle_leaves_the_run_alone(lab):
    dataplane = lab(CHAIN, model="")
    dataplane.ctl("load", "-", input=BRANCHES)
    dataplane.start("branches every 1")
    dataplane.ctl("load", "-", input=BRANCHES.replace("misses / packets", "2 * misses / packets"))
    dataplane.do("walk 10")
    assert dataplane.metric("misses_per_packet")["acl"] == 1
    dataplane.ctl("perfmon stop")
    dataplane.measure("branches every 1", 10)
    assert dataplane.metric("misses_per_packet")["acl"] == 2


def test_the_bundle_folder_is_read_at_start_and_its_faults_are_shown(lab, tmp_path):
    (tmp_path / "GOOD.INI").write_text(BRANCHES)
    (tmp_path / "bad.ini").write_text("[bundle]\nname = bad\n[events]\nx = nonsense\n")
    listing = lab(CHAIN, model="", env={"PERFMON_BUNDLE_DIR": str(tmp_path)}).ctl(
        "show perfmon bundle"
    )
    assert "\nbranches " in listing and "bad.ini:4: unknown event 'nonsense'" in listing


def test_ad_hoc_events_of_different_kinds_take_turns(lab, perf_events):
    dataplane = lab(CHAIN, model="")
    dataplane.ctl("perfmon start events branches,cycles,page-faults,ticks every 1")
    dataplane.do("run")
    dataplane.ctl("wait 0.3")
    metrics = dataplane.nodes()["acl"]["metrics"]
    assert (metrics["branches_per_packet"], metrics["cycles_per_packet"]) == (20, 2)
    assert (
        metrics["page_faults_per_packet"] == approx(0, abs=1e-4) and metrics["ticks_per_packet"] > 0
    )


def test_a_file_past_the_limit_is_refused(lab):
    assert "larger than the limit of 65536" in lab(CHAIN).refusal("load", "/dev/zero")


@pytest.mark.parametrize(
    ("rest", "expected"),
    [
        ("[finding x]\nwhen = nope\ntext = a\n", ":6: unknown name 'nope'"),
        ("[finding x]\nwhen = 1\ntext = {nope}\n", ":7: unknown name 'nope'"),
        ("[metric m]\nformula = ticks_p99\n", ":6: 'ticks_p99' needs batch times"),
    ],
)
def test_a_mistake_is_reported_on_its_own_line(lab, tmp_path, rest, expected):
    (tmp_path / "b.ini").write_text(f"[bundle]\nname = b\n[events]\nf = page-faults\n{rest}")
    assert expected in lab({"rx": "", "tx": ""}).refusal("load", tmp_path / "b.ini")
