"""perfmonctl diff."""

import json
import os
import re

import pytest
import stock
from rig import ROOT, Client

CHAIN = {"rx": "", "slow": "spin=20000", "fast": "spin=5000", "tx": ""}
OFFLINE = Client({**os.environ, "PERFMON_RUN_DIR": "/nonexistent"})
RELEASED = ROOT / "tests/data/run-schema-1.json"
WHOLE = "(whole dataplane)"


def saved(tmp_path, name, costs, intervals=None, **fields):
    def rows(values, **more):
        return [
            {
                "thread": "worker-1",
                "node": node,
                "calls": 1000,
                "packets": 32000,
                "coverage": 1.0,
                "counts": {},
                "metrics": {"clocks_per_packet": value, "batch_p99": 1000 * value},
                **more,
            }
            for node, value in values.items()
        ]

    history = [row for n, each in enumerate(intervals or []) for row in rows(each, interval=n)]
    run = {"schema": 1, "bundle": "clocks", "running": False, "seconds": 1.0, "simulated": False}
    (tmp_path / name).write_text(
        json.dumps({**run, "rows": rows(costs), "history": history, **fields})
    )
    return tmp_path / name


def verdicts(*words):
    result = OFFLINE.attempt("--format", "json", "diff", *words)
    return result.returncode, {
        row["node"]: row["verdict"] for row in json.loads(result.stdout)["rows"]
    }


@pytest.mark.alone
@pytest.mark.uninstrumented
def test_the_gate_catches_20_percent_and_passes_unchanged_pairs(lab, tmp_path):
    def record(name, spin):
        dataplane = lab({**CHAIN, "fast": f"spin={spin}"})
        dataplane.do("run")
        dataplane.ctl("record", "-o", tmp_path / name, "--seconds", 0.8)
        dataplane.do("park")
        return tmp_path / name

    runs = [record(f"{n}.json", 5000) for n in range(5)]
    for old, new in zip(runs, runs[1:], strict=False):
        OFFLINE.ctl("diff", "--fail-above", 10, old, new)
    status, changes = verdicts("--fail-above", 10, runs[0], record("slower.json", 6000))
    assert status == 1 and [
        node for node, verdict in changes.items() if verdict == "REGRESSION"
    ] == ["fast"]


def test_one_spoilt_interval_hides_no_regression(tmp_path):
    def run(name, cost):
        intervals = [{"acl": cost + extra} for extra in (0, 1, 0, 40, 0, 1, 0, 0, 1, 0)]
        return saved(tmp_path, name, {"acl": cost + 4}, intervals)

    assert verdicts("--fail-above", 10, run("old", 100), run("new", 120))[1]["acl"] == "REGRESSION"


def test_noise_is_not_a_regression_and_nodes_may_come_and_go(tmp_path):
    def swings(a, b):
        return [{"steady": a, "jumpy": b + swing} for swing in (-40, 40, -30, 30, 0)]

    old = saved(tmp_path, "old", {"steady": 100, "jumpy": 100, "gone": 1}, swings(100, 100))
    new = saved(tmp_path, "new", {"steady": 120, "jumpy": 120, "come": 1}, swings(120, 120))
    assert verdicts(old, new) == (
        1,
        {
            WHOLE: "noise",
            "steady": "REGRESSION",
            "jumpy": "noise",
            "come": "added",
            "gone": "removed",
        },
    )
    assert verdicts(new, old)[0] == verdicts("--fail-above", 25, old, new)[0] == 0


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"simulated": True}, "is simulated and"),
        ({"schema": 2}, "from a newer perfmon"),
        ({"rows": 3}, "not a saved run"),
        ({"bundle": "noise"}, "no per-packet cost"),
        ({"rows": [{"node": "a"}]}, "row 1 lacks"),
    ],
)
def test_runs_that_cannot_be_compared_are_refused(tmp_path, fields, expected):
    result = OFFLINE.attempt(
        "diff", saved(tmp_path, "a", {"x": 1}), saved(tmp_path, "b", {"x": 1}, **fields)
    )
    assert result.returncode == 2 and expected in result.stderr


def test_damaged_files_are_refused_and_resaved_ones_read_the_same(tmp_path):
    text, copy = RELEASED.read_text(), tmp_path / "copy.json"
    expected = OFFLINE.ctl("diff", "--all", RELEASED, RELEASED)
    assert "flow_table" in expected
    pretty = json.dumps(json.loads(text), indent=4, sort_keys=True).replace("\n", "\r\n")
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        copy.write_bytes(pretty.encode(encoding))
        assert OFFLINE.ctl("diff", "--all", RELEASED, copy) == expected
    for content, cause in (
        (text[:500], "truncated"),
        ("", "empty"),
        ("<html>", "not JSON"),
        ("[" * 99999, "not JSON"),
    ):
        copy.write_text(content)
        assert cause in OFFLINE.refusal("report", copy, "-o", tmp_path / "page.html")
    assert "larger than the limit" in OFFLINE.refusal("diff", "/dev/zero", RELEASED)
    assert not (tmp_path / "page.html").exists()


def steady(tmp_path, name, costs, **fields):
    intervals = [{node: cost * swing for node, cost in costs.items()} for swing in (0.99, 1.01) * 3]
    return saved(tmp_path, name, costs, intervals, **fields)


@pytest.mark.alone
@pytest.mark.uninstrumented
def test_a_renamed_node_is_judged_by_what_a_packet_costs(tmp_path):
    program = stock.two_nodes(tmp_path / "graph")
    runs = {
        "old": {},
        "renamed": {"NAME": "lookup"},
        "doubled": {"NAME": "lookup", "ROUNDS": "8000"},
    }
    for name, env in runs.items():
        dataplane = stock.TwoNodes([program], env=env)
        dataplane.ctl("record", "-o", tmp_path / name, "--seconds", 0.5, "--bundle", "clocks")
        dataplane.close()
    assert verdicts("--fail-above", 20, tmp_path / "old", tmp_path / "renamed")[0] == 0
    status, changes = verdicts("--fail-above", 10, tmp_path / "old", tmp_path / "doubled")
    assert status == 1 and next(iter(changes.items())) == (WHOLE, "REGRESSION")
    assert (changes["lookup"], changes["work"]) == ("added", "removed")


def test_cost_that_only_moves_between_nodes_passes(tmp_path):
    old = steady(tmp_path, "old", {"a": 100, "b": 100, "c": 100})
    assert verdicts(old, steady(tmp_path, "moved", {"a": 150, "b": 50, "c": 100})) == (
        0,
        {WHOLE: "same", "a": "moved", "b": "improved"},
    )
    assert verdicts(old, steady(tmp_path, "merged", {"a": 200, "c": 100}))[0] == 0
    assert verdicts(old, steady(tmp_path, "partly", {"a": 150, "b": 85, "c": 100}))[0] == 1


def test_a_rare_chore_that_multiplies_a_cost_fails(tmp_path):
    old = steady(tmp_path, "old", {"table": 10, "rest": 500})
    intervals = [{"table": cost, "rest": 500} for cost in [10] * 9 + [550]]
    new = saved(tmp_path, "new", {"table": 64, "rest": 500}, intervals)
    assert verdicts("--fail-above", 10, old, new)[1]["table"] == "REGRESSION"


def test_a_chore_of_under_twice_the_cost_is_not_excused_by_its_own_scatter(tmp_path):
    intervals = [{"table": cost} for cost in [100] * 9 + [600]]
    new = saved(tmp_path, "new", {"table": 150}, intervals)
    assert verdicts("--fail-above", 10, steady(tmp_path, "old", {"table": 100}), new)[0] == 1


@pytest.mark.alone
@pytest.mark.uninstrumented
def test_a_chore_in_a_source_that_brings_no_packet_fails(lab, tmp_path):
    dataplane = lab({"rx": "", "timers": "source empty", "work": "spin=20000"})
    dataplane.do("run")
    for name, settings in (("old", "spin=0"), ("new", "spin=20000000 rare=1000")):
        dataplane.do(f"set timers {settings}")
        dataplane.ctl("record", "-o", tmp_path / name, "--seconds", 0.4, "--bundle", "clocks")
    result = OFFLINE.attempt("diff", "--fail-above", 10, tmp_path / "old", tmp_path / "new")
    print(result.stdout)
    assert result.returncode == 1 and "brought no packet" in result.stdout
    assert "load differs" not in result.stdout


def test_a_small_node_that_is_renamed_and_doubles_fails(tmp_path):
    old = steady(tmp_path, "old", {"acl": 70, "rest": 900})
    assert verdicts("--fail-above", 10, old, steady(tmp_path, "a", {"b": 70, "rest": 900}))[0] == 0
    assert verdicts("--fail-above", 10, old, steady(tmp_path, "b", {"b": 140, "rest": 900}))[0] == 1


def test_several_runs_give_the_noise_between_starts(tmp_path):
    def side(name, *costs):
        return [steady(tmp_path, f"{name}{n}", {"a": cost}) for n, cost in enumerate(costs)]

    old, lucky = side("old", 100, 125, 85, 110), side("lucky", 130, 105, 125, 115)
    result = OFFLINE.attempt("diff", *old, "vs", *lucky)
    assert result.returncode == 0 and "cannot tell that from noise. Record more" in result.stdout
    sides = [*side("calm", 100, 101, 99), "VS", *side("slow", 108, 107, 109)]
    assert verdicts(*sides)[0] == 1 and "Regression: " in OFFLINE.ctl("report", *sides, "-o", "-")
    for words in ([*old], ["vs", *old], [*old, "vs"]):
        refusal = OFFLINE.attempt("diff", *words)
        assert refusal.returncode == 2 and "put `vs` between" in refusal.stderr


def test_one_worker_and_one_metric_can_be_chosen(tmp_path):
    def two_workers(name, slow):
        run = json.loads(steady(tmp_path, name, {"a": 100}).read_text())
        run["rows"] = [
            {
                **run["rows"][0],
                "thread": f"worker-{n}",
                "metrics": {"clocks_per_packet": slow if n == 7 else 100, "misses_per_packet": 1},
            }
            for n in range(8)
        ]
        (tmp_path / name).write_text(json.dumps(run))
        return tmp_path / name

    runs = ["--fail-above", 10, two_workers("old", 100), two_workers("new", 150)]
    assert verdicts(*runs)[0] == 0
    assert verdicts("--thread", "worker-7", *runs)[0] == 1
    assert verdicts("--thread", "worker-7", "--metric", "misses*", *runs)[0] == 0
    assert "has no thread" in OFFLINE.refusal("diff", "--thread", "worker-9", *runs)
    assert "no thread 'wroker-2'" in OFFLINE.refusal("diff", "--thread", "worker-1,wroker-2", *runs)
    assert "no per-packet cost of both" in OFFLINE.refusal("diff", "--metric", "ipc", *runs)
    assert "'typo'" in OFFLINE.refusal("diff", "--metric", "clocks*,typo", *runs)
    page = OFFLINE.ctl("report", runs[3], "--baseline", runs[2], "--thread", "worker-7", "-o", "-")
    assert '<tr class="REGRESSION">' in page


def test_other_conditions_are_warned_of(tmp_path):
    idle = {"remainder": [{"calls": 99}]}
    old = steady(tmp_path, "old", {"a": 100}, cpu="spr", dataplane="DPDK 22.11.0", **idle)
    new = steady(
        tmp_path, "new", {"a": 100}, cpu="zen4", dataplane="DPDK 24.11.0", seconds=3, **idle
    )
    new.write_text(new.read_text().replace('"calls": 1000', '"calls": 8000'))
    output = OFFLINE.ctl("diff", old, new)
    for warning in ("load differs", "32.0 and 4.0 packets", "spr and zen4", "DPDK 24.11.0"):
        assert warning in output
    assert "Warning" not in OFFLINE.ctl("diff", old, old)


def test_markdown_keeps_names_as_text(tmp_path):
    name = "a|b <img> @all *x* ip4_lookup"
    runs = [steady(tmp_path, str(cost), {name: cost}) for cost in (100, 200)]
    lines = OFFLINE.attempt("--format", "markdown", "diff", *runs).stdout.splitlines()
    assert lines[0].startswith("| Node | Metric |") and lines[2].startswith(f"| {WHOLE} |")
    assert lines[3].startswith("| a&#124;b &#60;img&#62; &#64;all &#42;x&#42; ip4_lookup | ")


def test_a_cost_that_one_side_did_not_measure_does_not_pass_unseen(tmp_path):
    def run(name, misses):
        content = json.loads(steady(tmp_path, name, {"a": 100}).read_text())
        content["rows"][0]["metrics"]["misses_per_packet"] = misses
        (tmp_path / name).write_text(json.dumps(content))
        return tmp_path / name

    runs = run("old", 1), run("new", None)
    assert "not compared: 1, such as misses_per_packet" in OFFLINE.ctl(
        "diff", "--metric", "*", *runs
    )
    refusal = OFFLINE.refusal("diff", "--metric", "clocks_per_packet,misses_per_packet", *runs)
    assert "'misses_per_packet' is no per-packet cost of both" in refusal


def test_a_graph_with_a_cycle_is_drawn_in_as_many_columns_as_it_has_nodes(tmp_path):
    costs = {f"n{i}": 1000 - i for i in range(30)}
    edges = [{"source": f"n{i}", "target": f"n{(i + 1) % 30}"} for i in range(30)]
    page = OFFLINE.ctl("report", saved(tmp_path, "run", costs, edges=edges), "-o", "-")
    places = sorted(map(int, re.findall(r'<svg class="node" x="(\d+)"', page)))
    assert places == [places[1] * column for column in range(30)]
