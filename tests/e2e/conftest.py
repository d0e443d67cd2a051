import os
import shutil
import struct
import subprocess
from pathlib import Path

import pytest
from rig import (
    BUILD,
    DEMO,
    LIBDIR,
    ROOT,
    SANITIZER,
    X86,
    Dataplane,
    Lab,
    Terminal,
    eal_options,
    wait_for,
)


def pytest_configure(config):
    config.addinivalue_line("markers", "uninstrumented: makes no sense under a sanitizer")


def pytest_collection_modifyitems(items):
    if SANITIZER:
        items[:] = [item for item in items if not item.get_closest_marker("uninstrumented")]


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


@pytest.fixture
def lab(started):
    def start(nodes, **options):
        if options.get("model") is not None:
            if not X86:
                pytest.skip("the PMU model is for x86")
            if Path("/sys/bus/event_source/devices/cpu/rdpmc").exists() and rdpmc_is_always_on():
                pytest.skip("rdpmc never faults here, so the PMU model cannot answer it")
        return started(Lab(nodes, **options))

    return start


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


@pytest.fixture(scope="session")
def capture(tmp_path_factory):
    """256 UDP packets to 198.18.0.0/24, which l3fwd-graph routes to port 0."""
    path = tmp_path_factory.mktemp("capture") / "udp.pcap"
    data = struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1)
    for n in range(256):
        ip = struct.pack(">BBHHHBBH8B", 0x45, 0, 46, n, 0, 64, 17, 0, 10, 0, 0, n, 198, 18, 0, n)
        frame = bytes(12) + b"\x08\x00" + ip + struct.pack(">4H", 1000 + n, 53, 26, 0) + bytes(18)
        data += struct.pack("<4I", 0, n, len(frame), len(frame)) + frame
    path.write_bytes(data)
    return path


@pytest.fixture
def l3fwd(need, capture):
    """The command line of DPDK's own example, built from Debian's source as it is."""
    source = Path(
        os.environ.get("L3FWD_GRAPH_SOURCE", "/usr/share/dpdk/examples/l3fwd-graph/main.c")
    )
    program = BUILD / "tests/l3fwd-graph"
    need(source.exists() and shutil.which("cc"), "the package dpdk-doc")
    if not program.exists():
        flags = subprocess.check_output(["pkg-config", "--cflags", "--libs", "libdpdk"], text=True)
        build = ["cc", "-O3", "-DALLOW_EXPERIMENTAL_API", source, "-o", program, *flags.split()]
        subprocess.run(build, check=True)

    def command(*eal, lcores=1, options=()):
        port = "--vdev=net_pcap0,infinite_rx=1" + f",rx_pcap={capture}" * (lcores + 1)
        common = [*eal_options(lcores, 512), "--no-shconf", port, *eal]
        return [program, *common, "--", "-p1", "--config=(0,0,1)", *options]

    return command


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
