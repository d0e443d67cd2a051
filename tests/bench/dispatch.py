"""What each way of measuring adds to a dispatch, by perfmon-bench."""

import json
import os
import subprocess
import tempfile
from math import hypot
from statistics import median

import arm
from rig import BUILD, MODEL, X86
from verdicts import at_most, error_of, median_with_error

CLOCKS, NOISE = "perfmon start bundle clocks", "perfmon start bundle noise"
WAYS = {
    "no hook": "none",
    "off after a run": "perfmon reset",
    "clocks": CLOCKS,
    "monitor": "perfmon monitor start",
    "noise": NOISE,
    "clocks every 1": f"{CLOCKS} every 1",
    "thinned out": f"{NOISE} every 100000",
    "profile": "perfmon profile start",
    "TSC pair": "tsc-pair",
    "PAPI_read pair": "papi:perf::PAGE-FAULTS,perf::CONTEXT-SWITCHES",
}
REGION_WAYS = {
    "no hook": "none",
    "region, off": "none+region",
    "region in clocks": f"{CLOCKS}+region",
    "PAPI_read pair": WAYS["PAPI_read pair"],
}


def bench(nodes, batch, rounds, walks, ways, **env):
    with tempfile.TemporaryDirectory() as folder:
        output = subprocess.check_output(
            [BUILD / "tests/perfmon-bench", *map(str, (nodes, batch, rounds, walks)), *ways],
            env={**os.environ, "PERFMON_RUN_DIR": folder, "RUNTIME_DIRECTORY": folder, **env},
        )
    return [json.loads(line) for line in output.splitlines()]


def added(results, dispatches):
    """For each way, the cost of each round above the same round of the first way."""
    floors = results[0]["walks"]
    return [
        [(cost - floor) / dispatches for cost, floor in zip(way["walks"], floors, strict=False)]
        for way in results
    ]


def print_table(columns):
    print(f"  {'median':18}" + "".join(f"{name:>16}" for name in columns))
    for way in next(iter(columns.values())):
        costs = (column[way] for column in columns.values())
        cells = (median_with_error(each) if each else "-" for each in costs)
        print(f"  {way:18}" + "".join(f"{cell:>16}" for cell in cells))


def costs_of(nodes, batch, ways, starts=5, rounds=20):
    dispatches, costs = nodes if batch else 1, {way: [] for way in ways}
    for _ in range(starts):
        results = bench(nodes, batch, rounds, max(16000 // dispatches, 50), ways.values())
        for way, more in zip(ways, added(results, dispatches), strict=True):
            costs[way] += more
    for result in results:
        if result["problem"]:
            print(f"  not measured: {result['way']}: {result['problem']}")
    return costs


def cycles():
    """TSC cycles added to a dispatch, 8 empty nodes"""
    columns = {f"batch {n}" if n else "empty poll": costs_of(8, n, WAYS) for n in (32, 0)}
    print_table(columns)
    cost = {way: median(costs) for way, costs in columns["batch 32"].items() if costs}
    at_most("clocks against a tenth of a TSC pair", cost["clocks"], cost["TSC pair"] / 10)
    at_most("a thinned dispatch", cost["thinned out"], 3)
    if "PAPI_read pair" in cost:
        pair = cost["PAPI_read pair"]
        at_most("noise against a thousandth of a PAPI_read pair", cost["noise"], pair / 1000)


def regions():
    """the same with each node inside a region"""
    costs = costs_of(8, 32, REGION_WAYS)
    print_table({"batch 32": costs})
    if costs["PAPI_read pair"]:
        pair = median(costs["PAPI_read pair"])
        at_most("a region against half of PAPI", median(costs["region in clocks"]), pair / 2)


def sizes():
    """the same, by the size of the graph"""
    ways = {way: WAYS[way] for way in ("no hook", "clocks", "monitor", "noise", "TSC pair")}
    costs = {nodes: costs_of(nodes, 32, ways, starts=10) for nodes in (8, 64, 512)}
    print_table({f"{nodes} nodes": column for nodes, column in costs.items()})
    for way in ("clocks", "monitor"):
        small, large = costs[8][way], costs[512][way]
        growth, noise = median(large) - median(small), hypot(error_of(small), error_of(large))
        at_most(f"growth of {way} from 8 to 512 nodes, against its noise", growth, noise)


def reads_on_the_model():
    """rdpmc executed in a walk of 8 nodes, on the x86 model of Sapphire Rapids"""
    if not X86:
        print("  not measured: the model is for x86")
        return
    ways = [f"perfmon start bundle {name} every 1" for name in ("inst-and-clock", "topdown-lvl1")]
    ways.append("rdpmc-pair:instructions,cycles,ref-cycles")
    model = {"LD_PRELOAD": str(MODEL), "PMU_MODEL": "read_cost=1", "PERFMON_CPU": "spr"}
    reads = [result["reads"] for result in bench(8, 32, 1, 200, ways, **model)]
    print(f"  three counters before and after each node: {reads[2]}")
    at_most("inst-and-clock", reads[0], 18)
    at_most("topdown-lvl1", reads[1], 45)


def instructions_on_arm():
    """instructions added to a dispatch, two counters, on QEMU's emulated Arm PMU"""
    if not arm.tools_are_here():
        print("  not measured: needs QEMU and the arm64 cross compiler")
        return
    ways = {
        "no hook": "none",
        "off after a run": "perfmon reset",
        "inst-and-clock": "perfmon start bundle inst-and-clock every 1",
        "thinned out": "perfmon start bundle inst-and-clock every 100000",
        "register pair": "rdpmc-pair:instructions,cycles",
        "PAPI_read pair": "papi:perf::INSTRUCTIONS,perf::CYCLES",
    }
    quoted = " ".join(f"'{way}'" for way in ways.values())
    script = f"BENCH_COUNT=instructions result ways perfmon-bench 8 32 3 500 {quoted}"
    results = arm.boot(script, shift=0)["ways"]
    cost = {way: median(costs) for way, costs in zip(ways, added(results, 8), strict=True) if costs}
    for way, result in zip(ways, results, strict=True):
        print(f"  {way:18}", result["problem"] or f"{cost[way]:.1f}")
    at_most("instructions when off", cost["off after a run"], 0)
    if "PAPI_read pair" in cost:
        at_most("against a quarter of PAPI", cost["inst-and-clock"], cost["PAPI_read pair"] / 4)
