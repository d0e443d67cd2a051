"""The monitor and the exporter, left on while everything around them comes and goes."""

import os
import random
import signal
import subprocess
import time
from pathlib import Path

from rig import CTL, Lab, Loop, free_port, get
from verdicts import at_most
from wire import DUMP_ALL, Raw

MINUTES = float(os.environ.get("SOAK_MINUTES", 30))
FULL_LOG = 4 * 1024
QUESTIONS = ["load history", "stalls", "stalls sum", "drops", "findings", "counters", "placement"]


def change_graphs(lab, dice):
    lab.do(dice.choice(["rebuild", "rebuild", "leave", "park", "replace", "fork"]))
    lab.do("run")


def change_ports(loop, dice):
    for command in dice.choice(
        ["stop start", "stop unplug plug start", "stop queues=2 start"]
    ).split():
        loop.do(command.replace("=", " "))
    loop.do("walk 2000")


def visit(dataplane, dice):
    dataplane.ctl(f"show perfmon {dice.choice(QUESTIONS)}")
    if dice.random() < 0.1:
        dataplane.attempt("diagnose", "--seconds", 0.1)
    client = Raw(dataplane)
    client.send("perfmon_stats_dump", DUMP_ALL)
    client.close()


def fill_the_log(dataplane):
    """The log and the replies that list it grow until it is full, which a quiet machine delays."""
    dataplane.do("run")
    for _ in range(100):
        for seconds in [0.00005, 0.0001, 0.00015, 0.0005, 0.002, 0.011] * 100:
            dataplane.process.send_signal(signal.SIGSTOP)
            time.sleep(seconds)
            dataplane.process.send_signal(signal.SIGCONT)
            time.sleep(0.0005)
        if len(dataplane.json("show perfmon stalls")["rows"]) >= FULL_LOG:
            dataplane.do("park")
            return
    raise AssertionError("the log of stalls did not fill")


def footprint(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("RssAnon:")[1].split()[0]), len(os.listdir(f"/proc/{pid}/fd"))


def soak():
    """private KiB and descriptors, with graphs, ports, threads and clients coming and going"""
    # Short intervals fill the bounded history in the first minute.
    env = {"PERFMON_MONITOR": "interval 0.1"}
    lab = Lab({"rx": "", "work": "", "tx": ""}, workers=2, env=env)
    loop, dice, port = Loop(env=env), random.Random(1), free_port()
    fill_the_log(lab)
    fill_the_log(loop)
    lab.do("set work spin=4000000 rare=20")
    lab.do("set tx sleep=2000")
    sockets = [each.run_dir / "api.sock" for each in (lab, loop)]
    exporter = subprocess.Popen([CTL, "serve", "--listen", f"127.0.0.1:{port}", *sockets])
    pids = {"graphs": lab.process.pid, "ports": loop.process.pid, "exporter": exporter.pid}
    samples, rounds, start = [], 0, time.monotonic()
    try:
        while len(samples) < 10:
            change_graphs(lab, dice)
            change_ports(loop, dice)
            time.sleep(0.1)
            visit(dice.choice([lab, loop]), dice)
            assert (
                get(f"http://127.0.0.1:{port}/metrics").count("\nperfmon_stall_seconds_sum") == 12
            )
            rounds += 1
            if time.monotonic() > start + 6 * MINUTES * (len(samples) + 1):
                time.sleep(0.3)
                samples.append({name: footprint(pid) for name, pid in pids.items()})
                print(f"  after {rounds:6} rounds: {samples[-1]}", flush=True)
    finally:
        exporter.terminate()
        lab.close()
        loop.close()
    for name in pids:
        before, after = samples[4][name], samples[-1][name]
        at_most(f"KiB that {name} grew in the second half", after[0] - before[0], 256)
        at_most(f"descriptors that {name} gained", after[1] - before[1], 0)
