"""record, report, findings and top."""

import json
import os
import re
import shutil
import signal
import subprocess
from html.parser import HTMLParser
from itertools import pairwise
from statistics import median

import pytest
from pytest import approx
from rig import BUILD, CTL, CYCLES, wait_for
from test_counters import topdown

CHAIN = {"rx": "", "slow": "spin=20000", "fast": "spin=5000", "tx": ""}


def test_record_replaces_nothing_by_accident(lab, tmp_path):
    dataplane, file = lab(CHAIN), tmp_path / "run.json"
    file.write_text("precious")
    assert "--force" in dataplane.refusal("record", "-o", file)
    assert "no packet came" in dataplane.refusal("record", "-o", file, "--force", "--seconds", 0.1)
    dataplane.do("run")
    with subprocess.Popen(
        [CTL, "record", "-o", file, "--force", "--bundle", "clocks"], env=dataplane.env
    ) as recorder:
        wait_for(lambda: dataplane.do("hooked"))
        recorder.send_signal(signal.SIGINT)
    assert recorder.returncode == 1
    wait_for(lambda: not dataplane.do("hooked"))
    assert file.read_text() == "precious" and list(tmp_path.iterdir()) == [file]


@pytest.mark.alone
def test_findings_name_what_matters_with_evidence(lab):
    heavy = f"spin=30000 0x1d1=99 0x8d1=99 0x10d1=99 0x20d1=4 {CYCLES}=9"
    dataplane = lab({"rx": "burst=2", "lookup": heavy, "tx": ""}, model="")
    dataplane.measure("clocks,cache-hierarchy every 1", 3000)
    findings = {
        row["finding"]: row["text"] for row in dataplane.json("show perfmon findings")["rows"]
    }
    assert findings["memory_bound"].startswith(
        "lookup is memory bound at 2 last-level misses a packet"
    )
    assert findings["small_batches"].startswith("lookup runs on batches of 2 packets")


@pytest.mark.alone
def test_findings_see_an_unbalanced_and_a_preempted_worker(lab):
    dataplane = lab({"rx": "", "work": "spin=30000"}, workers=2)
    dataplane.do("run")
    dataplane.timed("clocks", 1)
    assert "worker-1 is being preempted" in dataplane.ctl("show perfmon findings")
    lopsided = lab(CHAIN)
    lopsided.start("clocks")
    lopsided.do("walk 900")
    lopsided.do("workers 2")
    wait_for(lambda: lopsided.do("hooked") == 8)
    lopsided.do("walk 100")
    assert "worker-1 carries 90.9% of the packets of 2 workers" in lopsided.ctl(
        "show perfmon findings"
    )


@pytest.mark.alone
def test_a_lightly_loaded_worker_may_have_small_batches(lab):
    sources = {f"rx{n}": "source burst=1 idle=1" for n in range(2)}
    dataplane = lab({**sources, "lookup": "spin=30000", "tx": ""})
    dataplane.do("run")
    dataplane.timed("clocks every 1", 0.2)
    findings = [row["finding"] for row in dataplane.json("show perfmon findings")["rows"]]
    assert "dominant" in findings and "small_batches" not in findings


def test_a_main_thread_that_polls_a_little_is_no_worker(lab):
    dataplane = lab(CHAIN)
    dataplane.start("clocks")
    dataplane.do("walk 1000")
    dataplane.do("main 10")
    assert {row["thread"] for row in dataplane.stats()["rows"]} == {"main", "worker-1"}
    assert "carries" not in dataplane.ctl("show perfmon findings")


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.ids, self.text = [], set(), []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.ids.add(dict(attributes).get("id") or dict(attributes).get("class"))

    def handle_data(self, data):
        self.text.append(data)


CLICK = """<script>
const titled = (name) => [...document.querySelectorAll(".flames > svg")].find(
    (frame) => frame.querySelector("title").textContent.startsWith(name + ":"));
titled("tx").dispatchEvent(new Event("click"));
document.body.append(`zoomed to ${Math.round(titled("tx").getAttribute("width"))}`);
</script>"""


@pytest.mark.alone
def test_the_report_in_a_browser(lab, need, tmp_path, perf_events):
    need(shutil.which("chromium"), "chromium")
    hostile, run, page = "</svg><script>alert(1)</script>", tmp_path / "run", tmp_path / "page.html"
    dataplane = lab({"rx": "", hostile: "spin=90000", "tx": "instructions=90000"})
    dataplane.do("run")
    dataplane.ctl("record", "-o", run, "--seconds", 1)
    dataplane.do("park")
    saved = json.loads(run.read_text())
    notes = subprocess.check_output(["readelf", "-n", BUILD / "tests/perfmon-lab"], text=True)
    assert saved["machine"]["build_id"] in notes and saved["machine"]["host"] == os.uname().nodename
    html = dataplane.ctl("report", run, "--baseline", run, "-o", "-")
    assert not re.search(r"(src|href)=|url\((?!#)", html)
    page.write_text(html + CLICK)
    browser = "chromium --headless --no-sandbox --disable-gpu --disable-background-networking"
    command = [*browser.split(), f"--user-data-dir={tmp_path}/profile", "--dump-dom", page.as_uri()]
    shown = Page(subprocess.check_output(command, text=True, timeout=120))
    parts = "verdict comparison findings timeline graph edge lines flames spread history unfolded"
    assert set(parts.split()) <= shown.ids
    assert shown.tags.count("script") == 2 and shown.text.count(hostile) >= 6
    text = " ".join(shown.text)
    assert f"perfmon: perfmon-lab on {os.uname().nodename}" in text and "No regression" in text
    assert "zoomed to 1100" in text and '__asm__ volatile("' in text
    share = next(row for row in saved["rows"] if row["node"] == hostile)["metrics"]["worker_share"]
    assert f"{share:.1f}" in shown.text and f"· {share:.1f}%" in text


def test_the_report_has_top_down_bars(lab, tmp_path):
    dataplane = lab({"rx": topdown(50, 5, 5, 40), "tx": topdown(14, 2, 4, 80)}, model="")
    dataplane.do("run")
    dataplane.ctl("record", "-o", tmp_path / "run", "--seconds", 0.3, "--bundle", "topdown-lvl1")
    page = Page(dataplane.ctl("report", tmp_path / "run", "-o", "-"))
    assert "topdown" in page.ids and "80%" in page.text


@pytest.mark.alone
def test_the_timeline_has_each_stall_where_it_was(offered, tmp_path):
    dataplane = offered("graph")
    dataplane.plant("sleep", length=5000, period=200000)
    dataplane.ctl("record", "-o", tmp_path / "run", "--seconds", 1.5)
    page = dataplane.ctl("report", tmp_path / "run", "-o", "-")
    places = [float(x) for x in re.findall(r'"stall"[^>]* x="([\d.]+)"[^>]*><title>5\.', page)]
    history = json.loads((tmp_path / "run").read_text())["load_history"]
    pixels = 1010 * 0.2 / sum(row["seconds"] for row in history if row["thread"] == "worker-1")
    assert median(b - a for a, b in pairwise(places)) == approx(pixels, rel=0.1)


PORTS = {
    "port_rx": "source empty",
    **{f"port_rx-p{n}": f"source burst={n + 1}" for n in range(8)},
    "a-1": "",
    "a-2": "",
    "a-3": "",
    "a_node_with_a_very_long_name_indeed": "spin=2000",
}


def test_clones_are_folded_where_people_read(lab, tmp_path):
    dataplane = lab(PORTS)
    dataplane.measure("clocks", 100)
    text = dataplane.ctl("show perfmon statistics")
    assert re.search(r" port_rx x8 +800 +3600 +4.50 ", text) and "port_rx-" not in text
    assert " a-3 " in text and dataplane.nodes("fold")["port_rx x8"]["clones"] == 8
    for words in ("unfold", "node port_rx*"):
        assert "port_rx-p7" in dataplane.ctl(f"show perfmon statistics {words}")
    assert dataplane.nodes()["port_rx-p7"]["packets"] == 800
    dataplane.do("run")
    dataplane.ctl("record", "-o", tmp_path / "run", "--seconds", 0.2, "--bundle", "clocks")
    folded, unfolded = dataplane.ctl("report", tmp_path / "run", "-o", "-").split("<details")
    assert "port_rx x8" in folded and "port_rx-" not in folded and "port_rx-p7" in unfolded
    assert folded.count('class="edge"') == 4


@pytest.mark.alone
def test_a_profile_folds_clones_too(lab, perf_events):
    clones = {f"rx-{n}": "source spin=32000" for n in range(3)}
    dataplane = lab({"rx": "source empty", **clones, "tx": ""})
    dataplane.do("run")
    dataplane.ctl(input="perfmon profile start frequency 4999\nwait 0.2\nperfmon profile stop")
    row = dataplane.json("show perfmon profile fold")["rows"][0]
    assert (row["node"], row["clocks_per_packet"]) == ("rx x3", approx(1000, rel=0.15))
    assert "rx x3" in dataplane.ctl("show perfmon profile node rx-* functions")
    assert "rx-2" in dataplane.ctl("show perfmon profile unfold")


def test_top_keeps_cost_and_load_in_80_columns(lab, terminal):
    dataplane = lab(PORTS)
    dataplane.do("run")
    terminal.start(f"{CTL} top --delay 0.2", dataplane.env)
    terminal.tmux("resize-window", "-x", 80, "-y", 24)
    terminal.shows(r"the last.*Cost +Clocks/Packet +% Worker\n.*port_rx x8.*scroll\n")
    terminal.press("c")
    terminal.shows("port_rx-p7")


@pytest.mark.alone
def test_top_sorts_filters_switches_and_survives(lab, terminal, perf_events):
    dataplane = lab({**CHAIN, "bad\x1b[2J": ""})
    dataplane.do("run")
    terminal.start(f"{CTL} top --delay 0.2", dataplane.env)
    terminal.shows(r"clocks +the last 0.2 s.*Cost.*slow +\|{20}.*fast +\|{4,7} .*bad\\x1b\[2J")
    terminal.press("s", "s", "s")
    terminal.shows(r"rx +\|{20} .*slow +\|{20} ")
    terminal.press("/", "fas", "Enter")
    terminal.shows(r"filter: fas\n.*\nworker-1 +fast[^\n]*\n\n")
    terminal.press("Escape")
    terminal.shows("slow")
    terminal.press("b")
    terminal.shows(r"context-switches.*ContextSwitches/Sec")
    terminal.press("B")
    terminal.tmux("resize-window", "-x", 30, "-y", 6)
    terminal.shows(r"^perfmon top  clocks.*slow.*\nq quit[^\n]*\n$")
    terminal.tmux("resize-window", "-x", 150, "-y", 30)
    dataplane.process.kill()
    terminal.shows("waiting for the dataplane")
    restarted = lab(
        {"rx": "", "reborn": "spin=1000"}, env={"PERFMON_RUN_DIR": str(dataplane.run_dir)}
    )
    restarted.do("run")
    terminal.shows("reborn")
    terminal.press("q")
    terminal.shows("ended 0")
    assert not restarted.json("show perfmon status")["running"]
