"""Every hook of the DPDK host at work while the control side changes all that it can.

CI runs this under the thread sanitizer, whose reports fail the test as the dataplane ends.
"""

import random
import time

from rig import wait_for
from wire import Raw

STARTS = ["clocks", "clocks every 1", "clocks every 3 interval 0.01", "noise", "clocks,noise"]


def test_runs_profiles_monitors_graphs_and_threads_come_and_go(lab, perf_events):
    nodes = {"rx": "burst=7 idle=1", "slow": "spin=3000 period=50", "tx": ""}
    dataplane, dice = lab(nodes, workers=2, lcores=1), random.Random(1)
    client, calls = Raw(dataplane), 0
    dataplane.do("run")
    for step in range(30):
        assert not client.cli(f"perfmon start bundle {STARTS[step % len(STARTS)]}")
        if step % 3 == 0:
            assert not client.cli("perfmon profile start event cpu-clock frequency 5000")
        if step % 4 == 1:
            assert not client.cli("perfmon monitor start stall 10 interval 0.05")
        for change in dice.choice([["rebuild"], ["leave", "run"], ["park", "run"], []]):
            time.sleep(dice.random() * 0.03)
            dataplane.do(change)
        for row in wait_for(lambda: dataplane.stats()["rows"]):
            assert row["packets"] == 7 * row["calls"]
            calls += row["calls"]
        client.cli("show perfmon profile")
        if step % 4 == 2:
            assert all(client.cli(f"show perfmon {what}") for what in ("load", "stalls sum"))
            assert not client.cli("perfmon monitor stop")
        assert not client.cli("perfmon reset")
    client.cli("perfmon monitor stop")
    dataplane.do("park")
    assert calls and dataplane.do("lost") == dataplane.do("hooked") == 0
