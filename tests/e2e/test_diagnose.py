"""perfmonctl diagnose and trace, and the monitor through the other interfaces."""

import json
import re
import signal
import subprocess
import time

import pytest
import stock
from pytest import approx
from rig import CTL, ROOT, rival, wait_for

pytestmark = [pytest.mark.alone, pytest.mark.usefixtures("quiet_worker")]


@pytest.fixture(scope="module")
def static(tmp_path_factory):
    program = tmp_path_factory.mktemp("static") / "gateway"
    return stock.link_statically(program, "-g", "-DOFFERED_STATIC", ROOT / "tests/rigs/offered.c")


def screen_of(dataplane, *options):
    screen = dataplane.ctl("diagnose", dataplane.process.pid, *options)
    assert max(map(len, screen.splitlines())) <= 80 and screen.count("\n") <= 24, screen
    return " ".join(screen.split())


@pytest.mark.uninstrumented
def test_a_static_programs_stall_is_named_with_no_option(offered, static, perf_events):
    dataplane = offered("graph", "rate=1000000", program=static, attach=False)
    dataplane.plant("spin", period=500000)
    descriptors, threads, _ = dataplane.footprint()
    screen = screen_of(dataplane)
    assert (
        re.search(r"worker-1 stalls in work every (49|50)\d ms", screen)
        and "watched for 5 s" in screen
    )
    assert "Next: look at sweep_table (offered.c:" in screen
    # Its port was asked by telemetry, whose thread ends a little later.
    assert "no port can be asked" not in screen
    wait_for(lambda: dataplane.footprint()[:2] == (descriptors + 3, threads))
    assert not list(dataplane.run_dir.iterdir())


@pytest.mark.uninstrumented
def test_a_rival_does_not_hide_the_programs_own_stall(offered, perf_events):
    dataplane = offered("graph", "rate=100000 ring=60000", attach=False)
    dataplane.plant("spin", length=1500, period=20000)
    with rival():
        screen = screen_of(dataplane, "--seconds=1")
    assert "preempted" in screen and "ook at sweep_table (offered.c:" in screen, screen


@pytest.mark.uninstrumented
def test_nobody_is_sent_to_look_at_the_c_library(offered, perf_events):
    dataplane = offered("graph", "rate=100000 ring=60000", attach=False)
    dataplane.plant("sleep", length=2000, period=100000)
    with rival():
        screen = screen_of(dataplane, "--seconds=1")
    assert "clock_nanosleep" in screen and not re.search(r"ook at \w*nanosleep", screen), screen


@pytest.mark.uninstrumented
def test_each_verdict(offered, perf_events):
    dataplane = offered("loop", "rate=1000000 ring=60000", attach=False)

    def verdict():
        return dataplane.json("diagnose", dataplane.process.pid, "--seconds", 0.5)

    # This machine may really preempt the worker now and then.
    healthy = wait_for(lambda: (found := verdict())["finding"] == "healthy" and found, 10)
    assert "no missed packet" in healthy["verdict"]
    dataplane.do("ring 1000")
    dataplane.plant("spin", length=10000, period=100000)
    screen = screen_of(dataplane, "--seconds=0.5")
    assert "of their packets: worker-1 stalls in app-0-0" in screen and "rx ring lasts" in screen
    dataplane.do("kind 0")
    dataplane.do("rate 20000000")
    assert verdict()["finding"] == "drops_by_overload"
    dataplane.plant("hang")
    assert "worker-1 is in sweep_table" in verdict()["verdict"]


@pytest.mark.uninstrumented
def test_it_adds_the_top_nodes_bottleneck_on_a_pmu(lab):
    dataplane = lab({"rx": "", "table": "kind=memory spin=200000", "tx": ""}, model="read_cost=1")
    dataplane.do("run")
    assert "Bottleneck of table: backend bound" in screen_of(dataplane, "--seconds=1.5")


def test_it_leaves_others_measuring_and_cleans_up_when_interrupted(offered):
    dataplane = offered("loop", "rate=100000", attach=False)
    pid, command = dataplane.process.pid, [CTL, "diagnose", str(dataplane.process.pid)]

    def attached():
        return dataplane.attempt("--pid", pid, "show perfmon status").returncode == 0

    for somebody_joins in (False, True):
        with subprocess.Popen(command, env=dataplane.env, stderr=subprocess.DEVNULL) as client:
            wait_for(attached)
            if somebody_joins:
                dataplane.ctl("perfmon monitor start")
            client.send_signal(signal.SIGINT)
        assert client.returncode == 1 and attached() == somebody_joins
    dataplane.ctl("diagnose", "--seconds=0.1")
    assert dataplane.json("show perfmon status")["monitoring"]


def test_names_stay_text_on_the_screen(lab):
    name = "\x1b[31m" + "long-name-" * 5
    dataplane = lab({"rx": "", name: "spin=2000"})
    dataplane.do("run")
    assert "\x1b" not in (screen := screen_of(dataplane, "--seconds=0.2")) and "long-name" in screen


def test_the_trace_has_stalls_load_and_drops(offered, perf_events, tmp_path):
    dataplane = offered("graph", "rate=1000000", attach=False)
    dataplane.plant("spin", period=100000)
    path, first = tmp_path / "trace.json", dataplane.do("planted")
    dataplane.ctl("trace", "-o", path, "--seconds", 0.6, dataplane.process.pid)
    starts = [dataplane.do(f"planted_at {n}") for n in range(first, dataplane.do("planted"))]
    events = json.loads(path.read_text())["traceEvents"]
    stalls = [e for e in events if e["ph"] == "X" and e["args"].get("function") == "sweep_table"]
    assert len(stalls) >= 4 and all(min(abs(e["ts"] - at) for at in starts) < 2000 for e in stalls)
    assert stalls[0]["name"] == "work: running" and min(e["dur"] for e in stalls) == approx(
        2000, rel=0.1
    )
    counters = {(e["name"], *e["args"]) for e in events if e["ph"] == "C"}
    assert {("worker-1", "packets/s"), ("worker-1", "% busy"), ("port 0", "missed/s")} <= counters
    assert "exists" in dataplane.refusal("trace", "-o", path, dataplane.process.pid)
    dataplane.attach()
    dataplane.ctl("perfmon monitor start")
    time.sleep(0.25)
    started = time.monotonic()
    assert "sweep_table" in dataplane.ctl("trace", "-o", "-") and time.monotonic() < started + 3
