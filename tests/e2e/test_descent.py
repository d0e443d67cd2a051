"""From top-down to the next step, on the x86 model. tests/rigs/model_core.c has the truth."""

import re
import time

import pytest
from rig import wait_for
from sysfs import lay_out

CHAIN = {"rx": "kind=light", "flow_table": "kind=memory", "acl": "kind=mispredicting"}
CHAIN |= {"parse": "kind=frontend", "crypto": "kind=compute"}
MEMORY_ONLY = {"rx": "kind=light", "flow_table": "kind=memory", "tx": "kind=light"}


def descend(dataplane, options):
    dataplane.do("run")
    dataplane.start(f"auto {options}")
    wait_for(lambda: not dataplane.json("show perfmon status")["running"], what="the descent's end")
    return findings(dataplane)


def findings(dataplane):
    return {row["subject"]: row for row in dataplane.json("show perfmon findings")["rows"]}


def bundles(dataplane):
    return [row["name"] for row in dataplane.json("show perfmon active-bundle")["rows"]]


LEAVES = {
    "spr": [
        "flow_table: backend bound 61%, memory 54%, 1.9 L3 misses a packet",
        "acl: bad speculation 45%, mispredicts 4[01]%, 4 mispredicted branches a packet",
        "parse: frontend bound 58%, fetch latency 46%, instruction cache misses 41% of cycles",
    ],
    "zen4": [
        "flow_table: backend bound 61%, memory 54%, 1.9 L3 misses a packet",
        "acl: bad speculation 45%, mispredicts 45%, 4 mispredicted branches a packet",
        "parse: frontend bound 58%, fetch latency 46%, 7 instruction cache misses a packet",
    ],
    "neoverse-v2": [
        "flow_table: backend bound 61%, memory 54% of cycles, 1.9 L3 misses a packet",
        "acl: bad speculation 45%, 4 mispredicted branches a packet",
        "parse: frontend bound 58%, 7 instruction cache misses a packet",
    ],
    "neoverse-n1": [
        "flow_table: stalled in the backend 61% of cycles, 1.9 L3 misses a packet",
        "acl: 0.75 instructions a cycle, 4 mispredicted branches a packet",
        "parse: stalled in the frontend 58% of cycles, 7 instruction cache misses a packet",
    ],
    "zen3": [
        "flow_table: 0.25 instructions a cycle, 1.9 L3 misses a packet",
        "acl: 0.75 instructions a cycle, 4 mispredicted branches a packet",
        "parse: stalled in the frontend 46% of cycles, 7 instruction cache misses a packet",
    ],
}


@pytest.mark.parametrize("cpu", LEAVES)
def test_auto_reaches_each_nodes_leaf(lab, tmp_path, cpu):
    dataplane = lab(CHAIN, model="watchdog", cpu=cpu, env=lay_out(tmp_path, {}))
    rows = descend(dataplane, "every 1")
    assert list(rows)[:2] == ["flow_table", "parse"] and set(rows) == set(CHAIN)
    for line in LEAVES[cpu]:
        assert re.fullmatch(line, rows[line.split(":")[0]]["text"])
    assert rows["crypto"]["text"].endswith(", 600 instructions a packet")
    assert rows["flow_table"]["text"] in dataplane.ctl("show perfmon statistics")


@pytest.mark.alone
def test_auto_opens_only_what_the_costly_nodes_call_for(lab):
    dataplane = lab({**MEMORY_ONLY, "tx": "0xc5=1"}, model="")
    started = time.monotonic()
    rows = descend(dataplane, "")
    assert time.monotonic() - started < 8 and rows["flow_table"]["finding"] == "l3_misses"
    assert bundles(dataplane) == ["topdown-lvl1", "topdown", "cache-hierarchy"]
    assert rows["rx"]["text"] == "rx: retiring 75%; bundle `inst-and-clock` looks deeper"
    assert set(dataplane.nodes()["rx"]["bundle_coverage"]) == set(bundles(dataplane))
    assert dataplane.do("model open_events") == 0


def test_auto_waits_for_traffic(lab):
    dataplane = lab(MEMORY_ONLY, model="")
    dataplane.start("auto")
    time.sleep(1.3)
    assert "The descent goes on" in dataplane.ctl("show perfmon findings")
    dataplane.do("run")
    wait_for(lambda: "topdown" in bundles(dataplane))


@pytest.mark.parametrize(
    ("cpu", "deeper"),
    [
        ("spr", ["topdown", "topdown", "topdown"]),
        ("neoverse-n2", ["stall", "branch-mispred", "cache-inst"]),
    ],
)
def test_findings_name_the_bottleneck_and_the_bundle_that_looks_deeper(lab, cpu, deeper):
    dataplane = lab(CHAIN, model="", cpu=cpu)
    dataplane.measure("topdown-lvl1 every 1", 100)
    rows = findings(dataplane)
    assert "rx" not in rows and rows["flow_table"]["importance"] == pytest.approx(600 / 1305)
    nodes = [rows[node] for node in ("flow_table", "acl", "parse")]
    assert [row["finding"] for row in nodes] == ["backend", "speculation", "frontend"]
    assert [row["next"] for row in nodes] == deeper
    assert nodes[0]["text"] == f"flow_table: backend bound 61%; bundle `{deeper[0]}` looks deeper"


def test_findings_go_as_deep_as_the_run_has_measured(lab):
    dataplane = lab(MEMORY_ONLY, model="")
    dataplane.measure("topdown every 1", 100)
    assert findings(dataplane)["flow_table"]["text"] == (
        "flow_table: backend bound 61%, memory 54%; bundle `cache-hierarchy` looks deeper"
    )


def test_auto_says_why_it_cannot_run(lab):
    dataplane = lab(MEMORY_ONLY, model="counters=1,watchdog", cpu="zen3")
    assert "auto cannot run: " in dataplane.refusal("perfmon start bundle auto")
    for options in ("auto,clocks", "auto type thread", "auto events ticks"):
        assert "chooses its own" in dataplane.refusal(f"perfmon start bundle {options}")
    assert "did you mean auto" in dataplane.refusal("perfmon start bundle atuo")
    dataplane.ctl("load", "-", input="[bundle]\nname = auto\n[events]\nt = ticks\n")
    dataplane.start("auto")
    assert bundles(dataplane) == ["auto"]


@pytest.mark.parametrize("cpu", ["neoverse-v2", "neoverse-n1", "zen3"])
def test_a_node_that_stalls_without_misses_is_not_blamed_on_memory(lab, cpu):
    dataplane = lab({"rx": "kind=light", "hash": "kind=dividing"}, model="", cpu=cpu)
    text = descend(dataplane, "duration 1.2 every 1")["hash"]["text"]
    assert "execution units" in text and "memory" not in text


def test_auto_ends_on_counters_that_stand_still(lab):
    dataplane = lab(MEMORY_ONLY, model="dead")
    descend(dataplane, "")
    assert "not counting" in dataplane.notes()
