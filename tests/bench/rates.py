"""The packet rate that real programs lose to perfmon, and to its peers in the same run."""

import contextlib
import os
import random
import shutil
import socket
import subprocess
import time
from statistics import median

import stock
from rig import BUILD, CPUS, CTL, DEMO, PLUGIN, Dataplane, wait_for
from verdicts import at_most, median_with_error
from wire import Raw

STARTS, SECONDS = 10, 0.07
PEERS = {"libraries": [PLUGIN, BUILD / "tests/libpeers.so"]}


class Program:
    """Its packets are counted by rte_graph or by its driver, never by perfmon's hooks."""

    def __init__(self, dataplane, graph="", has_peers=True):
        self.dataplane, self.graph = dataplane, graph
        wait_for(dataplane.answers)
        self.client = Raw(dataplane)
        if has_peers:
            self.peers = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
            wait_for(lambda: not self.peers.connect_ex(str(dataplane.folder / "peers")))
        wait_for(self.packets)

    def packets(self):
        if not self.graph:
            return self.dataplane.own_count()
        rows = (line.split() for line in self.client.cli("show runtime").splitlines())
        return sum(int(row[3]) for row in rows if row[:1] == ["ip4_lookup"])

    def rate(self, seconds=SECONDS):
        def look():
            before = time.monotonic()
            return self.packets(), (before + time.monotonic()) / 2

        # A random pause lets a change settle, and keeps the rounds out of step with any timer.
        time.sleep(random.uniform(0.02, 0.04))
        packets, start = look()
        time.sleep(seconds)
        more, end = look()
        return (more - packets) / (end - start)

    def wrap(self, how):
        self.peers.send(f"{how} {self.graph}".encode())
        answer = self.peers.recv(256).decode()
        assert answer == "ok", answer


def perfmon(line):
    @contextlib.contextmanager
    def way(program):
        assert not program.client.cli(line)
        yield
        program.client.cli("perfmon monitor stop" if "monitor" in line else "perfmon reset")

    return way


def pair(kind):
    @contextlib.contextmanager
    def way(program):
        program.wrap(kind)
        yield
        program.wrap("off")

    return way


def perf(*options):
    @contextlib.contextmanager
    def way(program):
        data, pid = program.dataplane.folder / "perf.data", program.dataplane.process.pid
        data.unlink(missing_ok=True)
        command = ["perf", "record", "-qNB", "-F1000", "-ecpu-clock", f"-o{data}", f"-p{pid}"]
        with subprocess.Popen([*command, *options]) as tool:
            wait_for(lambda: data.exists() and data.stat().st_size, what="perf")
            time.sleep(0.2)
            yield
            tool.terminate()

    return way


def losses_of(start, ways):
    """Percent lost in each round, against the mean of the rates just before and after.

    A way comes with its rounds for each start, and may yield their length.
    Starts differ by more than rounds do.
    """
    losses, rates, own_cpus = {name: [] for name in ways}, [], os.sched_getaffinity(0)
    for _ in range(STARTS):
        program = start()
        os.sched_setaffinity(0, {CPUS[0]})
        turns = [name for name, (_, rounds) in ways.items() for _ in range(rounds)]
        random.shuffle(turns)
        off = program.rate()
        for name in turns:
            with ways[name][0](program) as seconds:
                on = program.rate(seconds or SECONDS)
            before, off = off, program.rate()
            losses[name].append(100 - 200 * on / (before + off))
            rates.append(off)
        os.sched_setaffinity(0, own_cpus)
        program.dataplane.close()
    print(f"  {median(rates) / 1e6:.1f} million packets a second")
    for name, samples in losses.items():
        print(f"    {name:18} {median_with_error(samples)}% in {len(samples)} rounds", flush=True)
    return {name: median(samples) for name, samples in losses.items()}


def demo():
    return Program(Dataplane([DEMO, "--flows", 1000], **PEERS), "worker-1")


PROGRAMS = {
    "testpmd": (lambda: Program(stock.testpmd(**PEERS)), 1.5),
    "l2fwd": (
        lambda: Program(
            stock.example("l2fwd", [f"--lcores=0@{CPUS[-1]}"], "-p 3 -q 2 -T 0", **PEERS)
        ),
        1.5,
    ),
    "l3fwd-graph": (lambda: Program(Dataplane(stock.l3fwd(), **PEERS), "worker_1"), 0.5),
    "demo": (demo, 0.5),
}


def left_on():
    """percent of the packet rate lost"""
    ways = {
        "off": (perfmon("perfmon reset"), 12),
        "clocks": (perfmon("perfmon start bundle clocks"), 12),
        "monitor": (perfmon("perfmon monitor start"), 20),
        "noise": (perfmon("perfmon start bundle noise"), 3),
        "only counting": (pair("count"), 4),
        "TSC pair": (pair("tsc"), 4),
        "PAPI_read pair": (pair("papi"), 1),
    }
    if shutil.which("perf"):
        ways["perf record"] = (perf(), 3)
    for name, (start, target) in PROGRAMS.items():
        print(f"  {name}:", end="")
        loss = losses_of(start, ways)
        at_most(f"clocks on {name}", loss["clocks"], target)
        at_most(f"the monitor on {name}", loss["monitor"], target)
        at_most(f"noise on {name} against half of PAPI", loss["noise"], loss["PAPI_read pair"] / 2)


def many_queues():
    """the same for testpmd with 4 ports of 64 queues on its one worker"""
    ports = ["--vdev=net_null2", "--vdev=net_null3"]
    options = ["--rxq=64", "--txq=64", "--stats-period=100"]
    ways = {
        "off": (perfmon("perfmon reset"), 3),
        "clocks": (perfmon("perfmon start bundle clocks"), 6),
        "monitor": (perfmon("perfmon monitor start"), 6),
    }
    loss = losses_of(lambda: Program(stock.testpmd(*options, eal=ports, **PEERS)), ways)
    for way in ("clocks", "monitor"):
        at_most(f"{way} with 256 queues", loss[way], 5)


def both(first, second):
    @contextlib.contextmanager
    def way(program):
        with first(program), second(program):
            yield

    return way


@contextlib.contextmanager
def recording(program):
    """The rate is taken over all of it, because its parts differ in cost."""
    file = program.dataplane.folder / "run.json"
    command = [CTL, "record", "--seconds=1.2", "--force", "-o", file]
    with subprocess.Popen(command, env=program.dataplane.env, stdout=subprocess.DEVNULL) as tool:
        yield 1.15
    assert tool.returncode == 0


def together():
    """the same for testpmd, with several things at once"""
    clocks, sampling = perfmon("perfmon start bundle clocks"), perfmon("perfmon profile start")
    ways = {
        "clocks": (clocks, 4),
        "profile": (sampling, 4),
        "both": (both(clocks, sampling), 4),
        "record": (recording, 2),
    }
    loss = losses_of(PROGRAMS["testpmd"][0], ways)
    at_most("a profile beside a run", loss["both"], loss["clocks"] + loss["profile"])
    at_most("plain record", loss["record"], 3)


def profile():
    """the same for the demo router under a 1 kHz profile with call stacks"""
    ways = {
        "off": (perfmon("perfmon reset"), 4),
        "profile": (perfmon("perfmon profile start frequency 1000"), 6),
    }
    if shutil.which("perf"):
        ways["perf record"] = (perf("--call-graph=dwarf"), 6)
    loss = losses_of(demo, ways)
    if "perf record" in loss:
        at_most("the profile against perf", loss["profile"], loss["perf record"])
