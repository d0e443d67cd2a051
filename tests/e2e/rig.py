"""Starting dataplanes and talking to them, always through the installed product."""

import contextlib
import json
import os
import platform
import re
import signal
import socket
import subprocess
import tempfile
import time
import urllib.request
from pathlib import Path
from urllib.parse import quote

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("PERFMON_BUILD", ROOT / "build")).resolve()
PREFIX = BUILD / "stage"
CTL = PREFIX / "bin/perfmonctl"
DEMO = PREFIX / "bin/perfmon-demo"
LIBDIR = next(PREFIX.glob("lib*/**/libperfmon.so")).parent
PLUGIN = LIBDIR / "libperfmon-dpdk.so"
MODEL = BUILD / "tests/libpmu-model.so"
# Tests that run side by side put their workers on different CPUs.
CPUS = sorted(
    os.sched_getaffinity(0), reverse=os.environ.get("PYTEST_XDIST_WORKER", "0")[-1] in "13579"
)
# A sanitizer's runtime must be the first library of a process that was not built with it.
SANITIZER = os.environ.get("PERFMON_SANITIZER_RUNTIME", "")
X86 = platform.machine() == "x86_64"

CYCLES, INSTRUCTIONS = "0x3c", "0xc0"
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def wait_for(condition, seconds=20, what="the condition"):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.01)
    return result


@contextlib.contextmanager
def on_cpus(cpus):
    """Confines this thread, and the programs that it starts meanwhile."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cpus)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def get(url):
    try:
        return DIRECT.open(url, timeout=20).read().decode()
    except OSError:
        return None


def preload(*libraries):
    return ":".join(str(library) for library in (SANITIZER, *libraries) if library)


def eal_options(lcores=1, megabytes=128):
    workers = "".join(f",{n}@{CPUS[-1]}" for n in range(1, lcores + 1))
    return ["--no-huge", "--no-pci", f"-m{megabytes}", f"--lcores=0@{CPUS[0]}{workers}"]


class Client:
    """perfmonctl, pointed at one dataplane."""

    def __init__(self, env):
        self.env = env

    def attempt(self, *words, **options):
        return subprocess.run(
            [CTL, *map(str, words)],
            env=self.env,
            capture_output=True,
            timeout=120,
            encoding="utf-8",
            **options,
        )

    def ctl(self, *words, **options):
        result = self.attempt(*words, **options)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def refusal(self, *words):
        result = self.attempt(*words)
        assert result.returncode != 0, result.stdout
        return result.stderr

    def json(self, *words):
        return json.loads(self.ctl("--format", "json", *words))

    def start(self, options):
        self.ctl(f"perfmon start bundle {options}")

    def stats(self, options=""):
        return self.json(f"show perfmon statistics {options}")

    def nodes(self, options=""):
        """The rows by node, for a run with one worker."""
        return {row["node"]: row for row in self.stats(options)["rows"]}

    def metric(self, key, options=""):
        return {name: row["metrics"][key] for name, row in self.nodes(options).items()}

    def shares(self, options=""):
        """Each row's percent of the worker, also for the rows that are no node."""
        stats = self.stats(options)
        return {r["node"]: r["metrics"]["worker_share"] for r in stats["rows"] + stats["remainder"]}

    def health(self):
        return self.json("show perfmon health")

    def timed(self, options, seconds):
        self.start(f"{options} duration {seconds}")
        time.sleep(seconds)
        wait_for(lambda: not self.json("show perfmon status")["running"], what="the run's end")

    def wait_until_measured(self, node):
        """Until each group has had a turn, on a dataplane that is running."""
        wait_for(lambda: self.nodes().get(node, {}).get("coverage"), what="every group's turn")

    def await_history(self, node, rows):
        def has_enough():
            time.sleep(0.3)
            return len(self.json(f"show perfmon history node {node}")["rows"]) >= rows

        wait_for(has_enough, 50, f"{rows} rows of history")

    def notes(self):
        return "\n".join(self.stats()["notes"])


class Dataplane(Client):
    def __init__(self, command, env=None, libraries=(PLUGIN,), serves=True, **options):
        self.scratch = tempfile.TemporaryDirectory(prefix="perfmon-test-")
        self.folder = Path(self.scratch.name)
        super().__init__({**os.environ, "PERFMON_RUN_DIR": str(self.folder / "run"), **(env or {})})
        self.run_dir = Path(self.env["PERFMON_RUN_DIR"])
        self.log_path = self.folder / "log"
        own = {"RUNTIME_DIRECTORY": str(self.folder), "LD_PRELOAD": preload(*libraries)}
        with self.log_path.open("w") as log, on_cpus(CPUS):
            self.process = subprocess.Popen(
                [str(word) for word in command],
                env={**own, **self.env},
                stderr=log,
                **{"stdout": log, "text": True, **options},
            )
        self.pid = self.process.pid
        if serves:
            wait_for(self.answers, 120, "the dataplane's socket")

    def answers(self):
        assert self.process.poll() is None, self.log()
        return self.attempt("show perfmon status").returncode == 0

    def attach(self):
        """Returns the seconds that it took."""
        started = time.monotonic()
        self.ctl("attach", self.process.pid)
        return time.monotonic() - started

    def cpu_seconds(self):
        """Of all its threads, by the clock that clock_getcpuclockid() would give."""
        return time.clock_gettime(~self.pid << 3 | 2)

    def let_run(self, seconds):
        """Waits until a busy dataplane has had that much of a CPU, however shared that is."""
        end = self.cpu_seconds() + seconds
        wait_for(lambda: self.cpu_seconds() > end, 60, "its turn on a CPU")

    def measure_for(self, options, seconds):
        self.start(options)
        self.let_run(seconds)
        self.ctl("perfmon stop")

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED)

    def footprint(self):
        """Descriptors, threads and mappings."""
        own = Path(f"/proc/{self.process.pid}")
        counts = [len(list((own / name).iterdir())) for name in ("fd", "task")]
        mappings, last = 0, None
        for line in (own / "maps").read_text().splitlines():
            span, *kind = line.split()
            start, end = span.split("-")
            # Under mlockall(), a malloc arena is listed in two parts once it grows into the
            # reserve that the plugin has unlocked. The kernel would otherwise join them.
            mappings += kind[3] != "0" or last != (start, kind)
            last = (end, kind)
        return (*counts, mappings)

    def log(self):
        return self.log_path.read_text(errors="replace")

    def tid(self, pattern):
        for task in Path(f"/proc/{self.process.pid}/task").iterdir():
            with contextlib.suppress(OSError):
                if re.search(pattern, (task / "comm").read_text()):
                    return int(task.name)
        raise LookupError(pattern)

    def worker_tid(self, lcore):
        return self.tid(rf"worker-?{lcore}$")

    def resources(self):
        """Descriptors and counter mappings, once the last client's socket is closed."""
        time.sleep(0.15)
        own = Path(f"/proc/{self.process.pid}")
        maps = (own / "maps").read_text()
        return len(list((own / "fd").iterdir())), maps.count("perf_event"), maps.count("pmu-model ")

    def resident_kib(self, kind="RssAnon"):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split(f"{kind}:")[1].split()[0])

    def finish(self):
        self.process.send_signal(signal.SIGINT)

    def close(self):
        if self.process.poll() is None:
            self.finish()
        try:
            status = self.process.wait(60)
        finally:
            self.process.kill()
        log = self.log()
        self.scratch.cleanup()
        assert status in (0, -signal.SIGKILL) and "Sanitizer" not in log, log
        assert "runtime error" not in log, log


class Lab(Dataplane):
    """tests/rigs/lab.c. `nodes` is its chain: {"rx": "burst=8", "acl": "spin=2000"}."""

    def __init__(
        self,
        nodes,
        workers=1,
        lcores=None,
        model=None,
        cpu="spr",
        env=None,
        program=BUILD / "tests/perfmon-lab",
        launcher=(),
        eal=("--no-shconf",),
        megabytes=128,
        libraries=(PLUGIN,),
    ):
        env = dict(env or {})
        if model is not None:
            env.update(PMU_MODEL=model, PERFMON_CPU=cpu)
        super().__init__(
            [
                *launcher,
                program,
                *eal_options(workers if lcores is None else lcores, megabytes),
                *eal,
            ],
            env,
            [*libraries, MODEL] if model is not None else libraries,
            serves=False,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self.answer()
        for name, settings in nodes.items():
            self.do(f"node {quote(name, safe='')} {settings}")
        if nodes:
            self.do(f"workers {workers}")

    def answer(self):
        while not (line := self.process.stdout.readline()).startswith("ok "):
            assert line, self.log()
        return int(line.split()[1])

    def do(self, command):
        self.process.stdin.write(command + "\n")
        self.process.stdin.flush()
        return self.answer()

    def measure(self, options, walks):
        self.start(options)
        self.do(f"walk {walks}")
        self.ctl("perfmon stop")

    def finish(self):
        self.do("cleanup")
        self.process.stdin.close()


class Loop(Lab):
    """tests/rigs/poll_loop.c, with no plugin until it is attached to."""

    def __init__(self, settings="", attach=True, program=BUILD / "tests/poll-loop", **options):
        eal = [*options.pop("eal", ["--no-shconf"]), "--vdev=net_null0"]
        super().__init__({}, program=program, eal=eal, **{"libraries": (), **options})
        for setting in settings.split():
            self.do(setting.replace("=", " "))
        if attach:
            self.attach()


class Offered(Loop):
    """tests/rigs/offered.c, running as a "graph" or a poll "loop"."""

    KINDS = ["none", "spin", "sleep", "fault", "hang", "lock", "read"]
    PLACES = ["app", "rx", "tx", "outside"]
    NODES = {
        "graph": ["work", "rx", "tx", "(outside-nodes)"],
        "loop": ["app-0-0", "ethdev_rx-0-0", "ethdev_tx-0-0", "(outside-nodes)"],
    }

    def __init__(self, shape, settings="", program=BUILD / "tests/offered", **options):
        self.shape = shape
        super().__init__(
            f"graph={int(shape == 'graph')} {settings} run", program=program, **options
        )

    def plant(self, kind, place="app", length=2000, period=50000):
        """Returns the node that should get the blame."""
        for setting in f"place {self.PLACES.index(place)}", f"length {length}", f"period {period}":
            self.do(setting)
        self.do(f"kind {self.KINDS.index(kind)}")
        return self.NODES[self.shape][self.PLACES.index(place)]

    def stalls(self, options=""):
        return self.json(f"show perfmon stalls {options}")["rows"]

    def load(self):
        return self.json("show perfmon load thread worker-1")["rows"][0]


class Awkward(Dataplane):
    """tests/rigs/awkward.c, with one habit. Its options come without the prefix AWKWARD_."""

    def __init__(self, habit="none", eal=None, env=None, libraries=(PLUGIN,), **options):
        own = {f"AWKWARD_{key.upper()}": str(value) for key, value in options.items()}
        common = ["--no-huge", "--no-pci", "--no-shconf", "-m128"]
        super().__init__(
            [BUILD / "tests/awkward", *common, *(eal or [f"--lcores=0@{CPUS[-1]}"])],
            {"AWKWARD": habit, **own, **(env or {})},
            libraries,
            serves=False,
        )
        self.pid = int(self.says(r"ready (\d+)"))

    def says(self, pattern):
        return wait_for(lambda: re.search(pattern, self.log()), what=pattern)[1]

    def signal(self, number=signal.SIGUSR1):
        os.kill(self.pid, number)

    def finish(self):
        self.process.kill()

    def close(self):
        if self.pid != self.process.pid:
            self.signal(signal.SIGKILL)
        super().close()


@contextlib.contextmanager
def rival():
    """A busy process on the workers' CPU."""
    command = ["taskset", "-c", str(CPUS[-1]), "timeout", "60", "sh", "-c", "while :; do :; done"]
    with subprocess.Popen(command) as process:
        try:
            yield
        finally:
            process.terminate()


class Terminal:
    """A program in tmux."""

    def __init__(self, socket):
        self.socket = socket

    def tmux(self, *words, check=True, env=None):
        command = ["tmux", "-u", "-f", "/dev/null", "-S", self.socket, *map(str, words)]
        return subprocess.run(command, check=check, capture_output=True, text=True, env=env).stdout

    def start(self, command, env):
        self.tmux(
            "new-session", "-d", "-x", 150, "-y", 30, f"{command}; echo ended $?; sleep 60", env=env
        )

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def screen(self):
        return self.tmux("capture-pane", "-p")

    def shows(self, pattern):
        try:
            return wait_for(lambda: re.search(pattern, self.screen(), re.S), what=pattern)
        except AssertionError as timeout:
            raise AssertionError(self.screen()) from timeout
