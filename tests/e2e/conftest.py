import os
import shutil
import subprocess
import warnings
from pathlib import Path

import pytest
import stock
from _pytest.runner import runtestprotocol
from rig import (
    BUILD,
    CPUS,
    DEMO,
    LIBDIR,
    ROOT,
    SANITIZER,
    X86,
    Awkward,
    Dataplane,
    Lab,
    Loop,
    Offered,
    Terminal,
    on_cpus,
    wait_for,
)


def pytest_configure(config):
    config.addinivalue_line("markers", "uninstrumented: makes no sense under a sanitizer")
    config.addinivalue_line("markers", "alone: measures real time, or looks at all processes")


def pytest_collection_modifyitems(items):
    if SANITIZER:
        items[:] = [item for item in items if not item.get_closest_marker("uninstrumented")]


def stolen_seconds():
    """The time for which a hypervisor has kept this machine's CPUs from running."""
    return int(Path("/proc/stat").read_text().split()[8]) / os.sysconf("SC_CLK_TCK")


def pytest_runtest_protocol(item, nextitem):
    """A measurement of real time is void if the machine stood still, and is then taken again."""
    if not item.get_closest_marker("alone"):
        return None
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    before = stolen_seconds()
    reports = runtestprotocol(item, log=False, nextitem=nextitem)
    stolen = stolen_seconds() - before
    if stolen > 0.015 and any(report.failed and report.when == "call" for report in reports):
        warnings.warn(f"failed while the hypervisor took {stolen:.2f} s; run again", stacklevel=1)
        reports = runtestprotocol(item, log=False, nextitem=nextitem)
    for report in reports:
        item.ihook.pytest_runtest_logreport(report=report)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
    return True


@pytest.fixture
def need():
    """Skips by name where a tool is missing. CI installs them all, so there it fails."""

    def check(present, what):
        if not present:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")

    return check


@pytest.fixture
def started():
    dataplanes = []

    def keep(dataplane):
        dataplanes.append(dataplane)
        return dataplane

    yield keep
    for dataplane in reversed(dataplanes):
        dataplane.close()


def skip_without_model():
    if not X86:
        pytest.skip("the PMU model is for x86")
    if Path("/sys/bus/event_source/devices/cpu/rdpmc").exists() and rdpmc_is_always_on():
        pytest.skip("rdpmc never faults here, so the PMU model cannot answer it")


@pytest.fixture
def model_works():
    skip_without_model()


@pytest.fixture
def lab(started):
    def start(nodes, **options):
        if options.get("model") is not None:
            skip_without_model()
        return started(Lab(nodes, **options))

    return start


@pytest.fixture
def loop(started):
    def start(*settings, **options):
        if options.get("model") is not None:
            skip_without_model()
        return started(Loop(*settings, **options))

    return start


@pytest.fixture
def offered(started):
    return lambda *arguments, **options: started(Offered(*arguments, **options))


@pytest.fixture
def awkward(started):
    return lambda *habit, **options: started(Awkward(*habit, **options))


@pytest.fixture
def two_cpus():
    if len(CPUS) < 2:
        pytest.skip("needs two CPUs")


@pytest.fixture
def quiet_worker(two_cpus):
    """Keeps the test and its clients off the workers' CPU, where they would cause real stalls."""
    with on_cpus(CPUS[:-1]):
        yield


def rdpmc_is_always_on():
    try:
        return Path("/sys/bus/event_source/devices/cpu/rdpmc").read_text().strip() == "2"
    except PermissionError:
        return False


@pytest.fixture
def perf_events():
    level = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())
    probe = subprocess.run([BUILD / "tests/without-perf", "--check"], check=False)
    if probe.returncode:
        pytest.skip(f"perf_event_open is denied here (kernel.perf_event_paranoid is {level})")


@pytest.fixture
def root():
    if os.geteuid():
        pytest.skip("needs root")


@pytest.fixture
def demo(started):
    def start(*options, **settings):
        router = started(Dataplane([DEMO, "--flows", 20000, *options], **settings))
        wait_for(lambda: "forwarding" in router.log(), what="the router")
        return router

    return start


@pytest.fixture
def l3fwd(need):
    need(stock.L3FWD_SOURCE.exists() and shutil.which("cc"), "the package dpdk-doc")
    return stock.l3fwd


@pytest.fixture
def example(tmp_path):
    """Builds a file of examples/ as its comment says: by pkg-config, against the installation."""

    def build(name, *packages):
        env = {**os.environ, "PKG_CONFIG_PATH": str(LIBDIR / "pkgconfig")}
        flags = subprocess.check_output(
            ["pkg-config", "--cflags", "--libs", *packages], env=env, text=True
        )
        command = [
            "cc",
            "-Wall",
            "-Wextra",
            "-Werror",
            ROOT / f"examples/{name}.c",
            "-o",
            tmp_path / name,
        ]
        subprocess.run([*command, *flags.split(), "-Wl,--allow-shlib-undefined"], check=True)
        return tmp_path / name

    return build


@pytest.fixture
def terminal(need, tmp_path):
    need(shutil.which("tmux"), "tmux")
    screen = Terminal(tmp_path / "tmux")
    yield screen
    screen.tmux("kill-server", check=False)


@pytest.fixture
def contained(loop, root):
    """Starts a poll loop in namespaces of its own, and gives its pid on the host too."""
    if subprocess.run(["unshare", "-mpnf", "true"], check=False).returncode:
        pytest.skip("namespaces cannot be made here")

    def start(hidden=BUILD / "stage", **options):
        hide = f"""for d in {hidden} /run; do mount -t tmpfs none $d; done
            for f in /usr/lib/*/libpfm.so.*.*; do mount --bind /dev/null $f; done; exec "$@" """
        launcher = ["unshare", "-mpnf", "--mount-proc", "--kill-child", "sh", "-ec", hide, "sh"]
        dataplane = loop(attach=False, launcher=launcher, env={"PERFMON_RUN_DIR": ""}, **options)
        outer = dataplane.process.pid
        return dataplane, Path(f"/proc/{outer}/task/{outer}/children").read_text().strip()

    return start
