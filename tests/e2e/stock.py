"""DPDK's own l3fwd-graph, built from Debian's source as it is, and traffic for it."""

import os
import struct
import subprocess
from functools import cache
from pathlib import Path

from rig import BUILD, eal_options

L3FWD_SOURCE = Path(
    os.environ.get("L3FWD_GRAPH_SOURCE", "/usr/share/dpdk/examples/l3fwd-graph/main.c")
)


@cache
def capture():
    """256 UDP packets to 198.18.0.0/24, which l3fwd-graph routes to port 0."""
    path = BUILD / "tests/udp.pcap"
    data = struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1)
    for n in range(256):
        ip = struct.pack(">BBHHHBBH8B", 0x45, 0, 46, n, 0, 64, 17, 0, 10, 0, 0, n, 198, 18, 0, n)
        frame = bytes(12) + b"\x08\x00" + ip + struct.pack(">4H", 1000 + n, 53, 26, 0) + bytes(18)
        data += struct.pack("<4I", 0, n, len(frame), len(frame)) + frame
    path.write_bytes(data)
    return path


def l3fwd(*eal, lcores=1, options=()):
    """Its command line."""
    program = BUILD / "tests/l3fwd-graph"
    if not program.exists():
        flags = subprocess.check_output(["pkg-config", "--cflags", "--libs", "libdpdk"], text=True)
        build = ["cc", "-O3", "-DALLOW_EXPERIMENTAL_API", L3FWD_SOURCE, "-o", program]
        subprocess.run([*build, *flags.split()], check=True)
    port = "--vdev=net_pcap0,infinite_rx=1" + f",rx_pcap={capture()}" * (lcores + 1)
    common = [*eal_options(lcores, 512), "--no-shconf", port, *eal]
    return [program, *common, "--", "-p1", "--config=(0,0,1)", *options]
