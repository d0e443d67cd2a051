"""What commands cost: to the workers, and to whoever asks."""

import threading
import time
from statistics import median

from rig import Lab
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
        line = ("--format", form, "show perfmon statistics")
        times[f"statistics, {form}"] = milliseconds(lambda line=line: lab.ctl(*line), 3)
    for what in ("statistics sum", "findings", "health", "status", "bundle", "events", "graph"):
        times[what] = milliseconds(lambda what=what: lab.ctl(f"show perfmon {what}"), 3)
    times["perfmon stop"] = milliseconds(lambda: lab.ctl("perfmon stop"), 1)
    lab.close()
    return times, memory


def queries():
    """milliseconds for each command of a `clocks` run, by workers x nodes"""
    results = {size: query_times(*size) for size in ((1, 8), (6, 512), (64, 512))}
    large, memory = results[64, 512]
    print(f"  {'':24}" + "".join(f"{f'{w} x {n}':>10}" for w, n in results))
    for name in large:
        print(f"  {name:24}" + "".join(f"{times[name]:10.1f}" for times, _ in results.values()))
    at_most("the large dump", large["API dump"], 100)
    at_most("pings meanwhile", large["slowest ping meanwhile"], 250)
    at_most("bytes for each worker and node", memory, 1024)
