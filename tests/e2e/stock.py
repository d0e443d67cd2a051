"""DPDK's own programs, built from Debian's source as it is, and traffic for them."""

import json
import os
import signal
import socket
import struct
import subprocess
from functools import cache
from pathlib import Path

from rig import BUILD, CPUS, ROOT, Dataplane, eal_options, wait_for

L3FWD_SOURCE = Path(
    os.environ.get("L3FWD_GRAPH_SOURCE", "/usr/share/dpdk/examples/l3fwd-graph/main.c")
)
TWO_NODES = ROOT / "tests/rigs/two_nodes.c"
LAB_SOURCES = sorted((ROOT / "tests/rigs").glob("lab*.c"))


@cache
def capture():
    """256 UDP packets to 198.18.0.0/24, which l3fwd-graph routes to port 0."""
    path = BUILD / "tests/udp.pcap"
    data = struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1)
    for n in range(256):
        ip = struct.pack(">BBHHHBBH8B", 0x45, 0, 46, n, 0, 64, 17, 0, 10, 0, 0, n, 198, 18, 0, n)
        frame = bytes(12) + b"\x08\x00" + ip + struct.pack(">4H", 1000 + n, 53, 26, 0) + bytes(18)
        data += struct.pack("<4I", 0, n, len(frame), len(frame)) + frame
    own = path.with_suffix(f".{os.getpid()}")
    own.write_bytes(data)
    return own.rename(path)


def pkg_config(*words):
    return subprocess.check_output(["pkg-config", *words, "libdpdk"], text=True).split()


def build(name, *sources):
    program = BUILD / "tests" / name
    if not program.exists():
        command = ["cc", "-O3", "-D_GNU_SOURCE", "-DALLOW_EXPERIMENTAL_API", *sources]
        own = program.with_suffix(f".{os.getpid()}")
        subprocess.run([*command, "-o", own, *pkg_config("--cflags", "--libs")], check=True)
        own.rename(program)
    return program


def link_statically(program, *words):
    """With DPDK inside it, and a null driver."""
    libdir = Path(pkg_config("--variable=libdir")[0])
    names = "graph eal telemetry kvargs log pcapng ethdev net mbuf mempool ring meter argparse"
    names += " bus_vdev net_null mempool_ring"
    archives = [path for name in names.split() if (path := libdir / f"librte_{name}.a").exists()]
    command = ["cc", "-O2", "-D_GNU_SOURCE", "-DALLOW_EXPERIMENTAL_API", *pkg_config("--cflags")]
    dpdk = ["-Wl,--whole-archive", *archives, "-Wl,--no-whole-archive,--as-needed"]
    system = ["-lbsd", "-lnuma", "-ljansson", "-lpcap", "-lm"]
    subprocess.run([*command, "-o", program, *words, *dpdk, *system], check=True)
    assert "librte" not in subprocess.check_output(["ldd", program], text=True)
    return program


def two_nodes(program, *words, compiler="cc"):
    command = [compiler, "-O2", "-g", "-DALLOW_EXPERIMENTAL_API", TWO_NODES, *words, "-o", program]
    subprocess.run([*command, *pkg_config("--cflags", "--libs")], check=True)
    return program


class TwoNodes(Dataplane):
    """tests/rigs/two_nodes.c, which runs until it is killed."""

    EAL = ["--no-huge", "-m128", "--no-pci", "--no-shconf", f"--lcores=0@{CPUS[-1]}"]

    def __init__(self, command, **options):
        super().__init__([*command, *self.EAL], start_new_session=True, **options)
        self.ctl("--timeout", 100, "ready")

    def finish(self):
        os.killpg(self.process.pid, signal.SIGKILL)


def shared_lcores(count):
    return f"--lcores=(0-{count - 1})@({CPUS[0]},{CPUS[-1]})"


class Stock(Dataplane):
    """One of DPDK's programs on null ports. It knows nothing of perfmon."""

    def __init__(self, program, eal, options, **settings):
        ports = ["--vdev=net_null0", "--vdev=net_null1"]
        common = ["--no-huge", "-m1024", "--no-pci", "--no-shconf", *ports]
        command = [program, *common, *eal, "--", *options]
        super().__init__(command, serves=False, **{"libraries": (), **settings})
        self.telemetry = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        path = str(self.folder / "dpdk/rte/dpdk_telemetry.v2")
        wait_for(lambda: not self.telemetry.connect_ex(path), what="DPDK's telemetry")
        self.telemetry.recv(1 << 16)

    def ask(self, command):
        self.telemetry.send(command.encode())
        return json.loads(self.telemetry.recv(1 << 16))[command.split(",")[0]] or {}

    def own_count(self, key="ipackets", ports=(0, 1)):
        """By the driver's statistics."""
        return sum(self.ask(f"/ethdev/stats,{port}").get(key, 0) for port in ports)

    def finish(self):
        self.telemetry.close()
        self.process.kill()


def testpmd(*options, eal=(), **settings):
    options = ["--total-num-mbufs=8192", "--no-flush-rx", *(options or ["--stats-period=100"])]
    return Stock("dpdk-testpmd", [eal_options()[-1], *eal], options, **settings)


def example(name, eal, options, **settings):
    program = build(name, *(L3FWD_SOURCE.parents[1] / name).glob("*.c"))
    return Stock(program, eal, options.split(), **settings)


def l3fwd(*eal, lcores=1, options=()):
    """Its command line."""
    program = build("l3fwd-graph", L3FWD_SOURCE)
    port = "--vdev=net_pcap0,infinite_rx=1" + f",rx_pcap={capture()}" * (lcores + 1)
    common = [*eal_options(lcores, 512), "--no-shconf", port, *eal]
    return [program, *common, "--", "-p1", "--config=(0,0,1)", *options]
