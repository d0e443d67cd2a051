"""Inside a node: regions, the sampling profile, and the examples of the library."""

import os
import re
import shutil
import subprocess
import xml.etree.ElementTree as xml
from statistics import median

import pytest
from pytest import approx
from rig import BUILD, CYCLES, INSTRUCTIONS, LIBDIR, ROOT, Dataplane, eal_options, preload, wait_for

WITH_REGIONS = BUILD / "tests/perfmon-lab-regions"
CLONES = {"rx": "", "three": "spin=300000", "one": "spin=100000"}


def profile(dataplane, options="", seconds=1.5):
    dataplane.do("run")
    dataplane.ctl(f"perfmon profile start event cpu-clock {options}")
    dataplane.let_run(seconds)
    dataplane.ctl("perfmon profile stop")
    return {row["node"]: row for row in dataplane.json("show perfmon profile")["rows"]}


def test_a_region_shows_beside_its_node_and_costs_it_nothing(lab):
    nodes = {"rx": "", "host": f"region=6400 {INSTRUCTIONS}=3200 {CYCLES}=99"}
    dataplane = lab(nodes, workers=2, program=WITH_REGIONS, model="read_cost=300")
    dataplane.measure("inst-and-clock every 1", 100)
    rows = dataplane.nodes("sum")
    assert (rows["inner"]["kind"], rows["inner"]["calls"], rows["inner"]["packets"]) == (
        "region",
        200,
        6400,
    )
    assert (
        rows["inner"]["metrics"]["instructions_per_packet"] == 200 and rows["inner"]["elapsed"] > 0
    )
    assert rows["host"]["metrics"]["instructions_per_packet"] == 300
    assert 'node="inner",kind="region"' in dataplane.ctl(
        "--format", "prometheus", "show perfmon statistics"
    )


def test_the_event_set_example_runs(example, perf_events):
    env = {**os.environ, "LD_LIBRARY_PATH": str(LIBDIR), "LD_PRELOAD": preload()}
    output = subprocess.check_output([example("eventset", "perfmon")], env=env, text=True)
    assert 0 < int(re.search(r"page-faults: (\d+)", output)[1]) < 2500 and re.search(
        r"ticks: \d+", output
    )


@pytest.mark.alone
def test_the_forwarder_example_has_regions_and_no_graph(example, started):
    command = [
        example("forwarder", "libdpdk", "perfmon-dpdk"),
        *eal_options(0),
        "--no-shconf",
        "--vdev=net_null0",
    ]
    forwarder = started(Dataplane(command, env={"LD_LIBRARY_PATH": str(LIBDIR)}, libraries=[]))
    forwarder.start("clocks")
    wait_for(lambda: forwarder.nodes().get("forward", {}).get("calls", 0) > 10000)
    clocks = forwarder.metric("clocks_per_packet")
    bursts = {"ethdev_rx-0-0", "app-0-0", "ethdev_tx-0-0"}
    assert set(clocks) == {"receive", "forward", "rewrite"} | bursts
    assert clocks["forward"] > clocks["rewrite"] > 0


@pytest.mark.alone
@pytest.mark.uninstrumented
def test_clones_of_one_function_get_their_own_samples(lab, perf_events):
    dataplane = lab(CLONES)
    # So steady a loop would fall into step with a timer of one period.
    thirds = [profile(dataplane, "frequency 4999", seconds=1) for _ in range(3)]
    errors = [abs(nodes["three"]["percent"] - 75) for nodes in thirds]
    print(errors)
    assert median(errors) < 2
    nodes = thirds[-1]
    assert nodes["one"]["clocks_per_packet"] == approx(100000 / 32, rel=0.15)
    assert nodes["three"]["clocks_per_packet"] == approx(300000 / 32, rel=0.1)
    hottest = dataplane.json("show perfmon profile node three")["rows"][0]
    assert hottest["function"] == "spin_for" and re.fullmatch(r"\w+\.[ch]:\d+", hottest["source"])
    health = dataplane.health()
    assert health["samples_recorded"] == sum(row["samples"] for row in nodes.values())


def test_a_hot_line_is_named(lab, perf_events):
    dataplane = lab({"rx": "", "hot": "instructions=400000"})
    file, line = profile(dataplane, seconds=0.3)["hot"]["source"].split(":")
    assert "__asm__" in (ROOT / "tests/rigs" / file).read_text().splitlines()[int(line) - 1]


@pytest.mark.alone
def test_samples_go_to_the_region_inside_a_node(lab, perf_events):
    dataplane = lab({"rx": "", "host": "instructions=100000 region=300000"}, program=WITH_REGIONS)
    dataplane.start("clocks")
    nodes = profile(dataplane, "frequency 2999")
    assert (nodes["inner"]["percent"], nodes["host"]["percent"]) == approx((75, 25), abs=8)
    folded = dataplane.ctl("flamegraph", "--folded")
    assert re.search(r"^worker-1;host;inner;.*process.* \d+$", folded, re.M)
    assert (
        sum(int(line.split()[-1]) for line in folded.splitlines())
        == dataplane.health()["samples_recorded"]
    )


@pytest.mark.alone
def test_empty_polls_are_not_the_cost_of_a_sources_packets(lab, perf_events):
    nodes = profile(lab({"rx": "spin=50000 idle=3", "tx": ""}), "frequency 4999", 0.4)
    assert nodes["rx"]["clocks_per_packet"] == approx(50000 / 32, rel=0.25)
    assert nodes["(empty-polls)"]["percent"] == approx(75, abs=6)


def test_a_stack_that_is_cut_off_shows_no_call_that_does_not_exist(lab, perf_events):
    dataplane = lab(CLONES)
    profile(dataplane, "stack 16", 0.2)
    stacks = dataplane.ctl("flamegraph", "--folded", "--node", "three").splitlines()
    assert stacks and all(s.startswith("worker-1;three;[callers unknown];") for s in stacks)
    profile(dataplane, "", 0.2)
    assert "unknown" not in dataplane.ctl("flamegraph", "--folded", "--node", "three")


@pytest.mark.alone
def test_health_adds_up_when_the_ring_overflows(lab, perf_events):
    dataplane = lab(CLONES)
    nodes = profile(dataplane, "frequency 20000 pages 1", seconds=0.5)
    health = dataplane.health()
    print({key: value for key, value in health.items() if key.startswith("samples")})
    # The clock samples a busy thread 20,000 times a second, or less where the kernel throttles it.
    assert (
        0 < health["samples_lost"] < 1.2 * 20000 * dataplane.json("show perfmon profile")["seconds"]
    )
    assert health["samples_total"] == health["samples_lost"] + health["samples_attempted"]
    assert health["samples_attempted"] == health["samples_recorded"] + health["samples_filtered"]
    assert health["samples_recorded"] == sum(row["samples"] for row in nodes.values())


def test_stripped_binaries_give_module_and_offset(lab, perf_events, tmp_path):
    subprocess.run(["strip", shutil.copy(BUILD / "tests/perfmon-lab", tmp_path)], check=True)
    three = profile(lab(CLONES, program=tmp_path / "perfmon-lab"), seconds=0.3)["three"]
    assert re.fullmatch(r"perfmon-lab\+0x[0-9a-f]+", three["function"]) and three["source"] is None


def test_the_flame_graph_is_svg_with_names_as_text(lab, perf_events, tmp_path):
    dataplane = lab({"rx": "", "<b>&;x": "spin=100000"})
    profile(dataplane, seconds=0.3)
    dataplane.ctl("flamegraph", "-o", tmp_path / "flames.svg")
    assert "<b>&:x" in [element.text for element in xml.parse(tmp_path / "flames.svg").iter()]
    assert "--force" in dataplane.refusal("flamegraph", "-o", tmp_path / "flames.svg")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("frequency 999999", "frequency must be"),
        ("event ticks", "cannot be sampled"),
        ("pages 3", "power of two"),
        ("stack 65001", "at most 65000 bytes"),
    ],
)
def test_bad_profile_settings_are_named(lab, options, expected):
    assert expected in lab(CLONES).refusal(f"perfmon profile start {options}")
