"""What commands cost: to the workers, and to whoever asks."""

import os
import re
import subprocess
import threading
import time
from statistics import median

from rig import CTL, Lab
from verdicts import at_most
from wire import DUMP_ALL, Raw


def milliseconds(action, times=5):
    samples = []
    for _ in range(times):
        start = time.perf_counter()
        action()
        samples.append(1000 * (time.perf_counter() - start))
    return median(samples)


def pauses():
    """a worker's longest walk during a command, in microseconds, median of 40"""
    lab = Lab({"rx": "", **{f"n{i}": "" for i in range(7)}})
    lab.do("watch")
    lab.do("run")
    for bundle in ("clocks", "noise", "page-faults"):
        start = f"perfmon start bundle {bundle}"
        longest = {line: [] for line in ("help", start, "show perfmon statistics", "perfmon stop")}
        for _ in range(40):
            for line, samples in longest.items():
                lab.do("longest")
                lab.ctl(line)
                samples.append(lab.do("longest") / 1000)
        print(f"  the machine's own, during `help`: {median(longest.pop('help')):.1f}")
        for line, samples in longest.items():
            at_most(f"{line} ({bundle})" if line != start else line, median(samples), 50)
    lab.close()


def dump(client):
    client.send("perfmon_stats_dump", DUMP_ALL)
    client.send("control_ping")
    end = client.ids["control_ping_reply"].to_bytes(2, "big")
    while client.receive()[:2] != end:
        pass


def dump_beside_pings(lab):
    client, other, waits = Raw(lab), Raw(lab), []
    took = milliseconds(lambda: dump(client))
    dumping = threading.Thread(target=milliseconds, args=(lambda: dump(client),))
    dumping.start()
    while dumping.is_alive():
        waits.append(milliseconds(other.ping, 1))
    return took, max(waits, default=0)


def command_time(lab, *words, check=True):
    """With its output going to a new file in memory."""

    def run():
        with open(os.memfd_create("output"), "w") as output:
            subprocess.run([CTL, *words], env=lab.env, stdout=output, stderr=output, check=check)

    return milliseconds(run, 7)


def query_times(workers, nodes):
    lab = Lab({f"n{i}": "" for i in range(nodes)}, workers=workers, lcores=1, megabytes=1024)
    lab.do("walk 2")
    before = lab.resident_kib()
    times = {"perfmon start": milliseconds(lambda: lab.start("clocks"), 1)}
    lab.do("walk 70")
    time.sleep(0.1)
    memory = 1024 * (lab.resident_kib() - before) / workers / nodes
    times["API dump"], times["slowest ping meanwhile"] = dump_beside_pings(lab)
    for form in ("text", "csv", "json", "prometheus"):
        times[f"statistics, {form}"] = command_time(
            lab, "--format", form, "show perfmon statistics"
        )
    for what in ("statistics sum", "findings", "health", "status", "bundle", "events", "graph"):
        times[what] = command_time(lab, f"show perfmon {what}")
    times["perfmon stop"] = milliseconds(lambda: lab.ctl("perfmon stop"), 1)
    for what in ("monitor", "profile"):
        times[f"perfmon {what} start"] = milliseconds(
            lambda w=what: lab.ctl(f"perfmon {w} start"), 1
        )
    lab.do("walk 70")
    for what in ("load", "load history", "stalls", "drops", "counters", "placement", "profile"):
        times[what] = command_time(lab, f"show perfmon {what}")
    times["flamegraph"] = command_time(lab, "flamegraph", check=False)
    times["trace"] = command_time(lab, "trace", "-o", "-")
    times["ready"] = command_time(lab, "ready")
    times["diagnose, past watching"] = command_time(lab, "diagnose", "--seconds", "0.1") - 100
    times["detach"] = milliseconds(lambda: lab.ctl("detach", lab.process.pid), 1)
    times["attach"] = 1000 * lab.attach()
    lab.close()
    return times, memory


def queries():
    """milliseconds for each command of a `clocks` run, by workers x nodes"""
    results = {size: query_times(*size) for size in ((1, 8), (6, 512), (64, 512))}
    large, memory = results[64, 512]
    print(f"  {'':24}" + "".join(f"{f'{w} x {n}':>10}" for w, n in results))
    for name in large:
        print(f"  {name:24}" + "".join(f"{times[name]:10.1f}" for times, _ in results.values()))
    for name, took in large.items():
        if not re.match("perfmon|slowest|diagnose|attach|detach|ready", name) and (
            took > 50 or "API" in name
        ):
            at_most(f"{name} on 64 x 512", took, 100)
    at_most("pings meanwhile", large["slowest ping meanwhile"], 250)
    at_most("bytes for each worker and node", memory, 1024)


def saved_runs():
    """seconds beyond the measuring, and peak MB, with 5,000 nodes; medians of 3"""
    lab = Lab({f"n{i}": "" for i in range(5000)}, megabytes=512)
    lab.do("run")
    lines = ["record --seconds 2 --force -o a", "record --seconds 2 --force -o b", "diff a b"]
    for line in [*lines, "report a --force -o page", "report a --baseline b --force -o page"]:
        samples = []
        for _ in range(3):
            start = time.monotonic()
            options = {"env": lab.env, "cwd": lab.folder, "stdout": subprocess.DEVNULL}
            _, status, usage = os.wait4(subprocess.Popen([CTL, *line.split()], **options).pid, 0)
            assert os.waitstatus_to_exitcode(status) == 0 or line.startswith("diff")
            samples.append((time.monotonic() - start - 2 * ("record" in line), usage.ru_maxrss))
        at_most(f"seconds of {line}", median(seconds for seconds, _ in samples), 2)
        at_most(f"MB of {line}", median(kib for _, kib in samples) / 1000, 200)
    lab.close()
