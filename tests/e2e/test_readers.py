"""`perfmon start`, `top` and `record` measure at the same time, and none changes another."""

import json
import subprocess
import time

import pytest
from pytest import approx
from rig import CTL, CYCLES, INSTRUCTIONS, wait_for

CHAIN = {"rx": "", "acl": f"spin=32000 {CYCLES}=3200 {INSTRUCTIONS}=6400 0xc4=640", "tx": ""}


def test_a_run_top_and_record_at_once(lab, terminal, tmp_path):
    dataplane, file = lab(CHAIN, model=""), tmp_path / "run.json"
    dataplane.start("inst-and-clock every 1")
    dataplane.do("run")
    terminal.start(f"{CTL} top --delay 0.2 --bundle clocks", dataplane.env)
    terminal.shows(r"clocks +the last 0.2 s.*acl")
    before = dataplane.do("made")
    dataplane.ctl("record", "-o", file, "--seconds", 1, "--bundle", "branch-mispred,clocks")
    during = dataplane.do("made") - before
    terminal.shows(r"clocks +the last 0.2 s.*acl")
    terminal.press("q")
    terminal.shows("ended 0")
    dataplane.do("park")
    stats, acl = dataplane.stats(), dataplane.nodes()["acl"]
    assert (stats["bundle"], stats["running"]) == ("inst-and-clock", True)
    assert acl["packets"] == dataplane.do("made")
    assert acl["metrics"]["instructions_per_packet"] == approx(200, rel=0.001)
    saved = next(row for row in json.loads(file.read_text())["rows"] if row["node"] == "acl")
    assert 0 < saved["packets"] <= during
    assert saved["metrics"]["branches_per_packet"] == approx(20, rel=0.001)


def test_top_and_record_leave_a_finished_run_as_it_is(lab, terminal, tmp_path):
    dataplane = lab(CHAIN)
    dataplane.measure("clocks", 100)
    finished = dataplane.stats()
    dataplane.do("run")
    terminal.start(f"{CTL} top --delay 0.2", dataplane.env)
    terminal.shows("acl")
    dataplane.ctl("record", "-o", tmp_path / "run.json", "--seconds", 0.2)
    assert dataplane.stats() == finished
    dataplane.ctl("perfmon reset")
    for step in ("park", "node later", "rebuild", "run"):
        dataplane.do(step)
    terminal.shows("later")


@pytest.mark.alone
def test_a_reader_that_joins_keeps_the_others_maximum_and_has_its_own(lab, tmp_path):
    dataplane, file = lab({"rx": "", "work": "spin=200000000"}), tmp_path / "run.json"
    dataplane.start("clocks")
    dataplane.do("walk 1")
    dataplane.do("set work spin=1000")
    dataplane.do("run")
    dataplane.ctl("record", "-o", file, "--seconds", 0.2, "--bundle", "clocks")
    saved = {row["node"]: row["metrics"] for row in json.loads(file.read_text())["rows"]}
    assert saved["work"]["batch_max"] < 2e7 < dataplane.metric("batch_max")["work"]


def test_a_killed_recorder_leaves_no_hook(lab, tmp_path):
    dataplane = lab(CHAIN)
    command = [CTL, "record", "-o", tmp_path / "run", "--bundle", "clocks", "--seconds", "600"]
    with subprocess.Popen(command, env=dataplane.env) as recorder:
        wait_for(lambda: dataplane.do("hooked"))
        time.sleep(0.1)
        recorder.kill()
    wait_for(lambda: not dataplane.do("hooked"))
