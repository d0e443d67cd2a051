"""record, report, findings and top."""

import json
import re
import shutil
import signal
import subprocess
from html.parser import HTMLParser

from rig import CTL, CYCLES, wait_for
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


def test_a_lightly_loaded_worker_may_have_small_batches(lab):
    sources = {f"rx{n}": "source burst=1 idle=1" for n in range(2)}
    dataplane = lab({**sources, "lookup": "spin=30000", "tx": ""})
    dataplane.do("run")
    dataplane.timed("clocks", 0.2)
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


def test_the_report_in_a_browser(lab, need, tmp_path, perf_events):
    need(shutil.which("chromium"), "chromium")
    hostile = "</svg><script>alert(1)</script>"
    nodes = {
        "rx": topdown(50, 5, 5, 40),
        hostile: f"spin=90000 {topdown(14, 2, 4, 80)}",
        "tx": topdown(60, 12, 5, 23),
    }
    dataplane = lab(nodes, model="")
    dataplane.do("run")
    dataplane.ctl(
        "record",
        "-o",
        tmp_path / "run.json",
        "--seconds",
        3,
        "--bundle",
        "clocks,topdown-lvl1,page-faults",
    )
    run = json.loads((tmp_path / "run.json").read_text())
    assert (run["cpu"], run["version"]) == ("spr", dataplane.ctl("-V").split()[1]) and run[
        "machine"
    ]["kernel"]
    dataplane.ctl("perfmon profile start event cpu-clock")
    dataplane.ctl("wait 0.2")
    stacks = (line.rsplit(" ", 1) for line in dataplane.ctl("flamegraph", "--folded").splitlines())
    (tmp_path / "run.json").write_text(
        json.dumps({**run, "profile": {stack: int(n) for stack, n in stacks}})
    )
    dataplane.do("park")
    dataplane.ctl(
        "report",
        tmp_path / "run.json",
        "--baseline",
        tmp_path / "run.json",
        "-o",
        tmp_path / "page.html",
    )
    assert not re.search(r"(src|href)=|url\((?!#)", (tmp_path / "page.html").read_text())
    browser = [
        "chromium",
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--disable-background-networking",
    ]
    browser += [
        f"--user-data-dir={tmp_path}/profile",
        "--dump-dom",
        (tmp_path / "page.html").as_uri(),
    ]
    page = Page(
        subprocess.run(browser, capture_output=True, text=True, check=True, timeout=120).stdout
    )
    assert {
        "findings",
        "graph",
        "topdown",
        "spread",
        "history",
        "flames",
        "comparison",
        "edge",
    } <= page.ids
    assert "script" not in page.tags and page.text.count(hostile) >= 6 and "80%" in page.text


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
