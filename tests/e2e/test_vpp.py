"""The plugin inside VPP. Build with CMAKE_PREFIX_PATH naming a VPP installation to run these."""

import queue
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from pytest import approx
from rig import BUILD, CPUS, LIBDIR, MODEL, Dataplane, wait_for

PLUGINS = LIBDIR / "perfmon"
FORWARDING = {"ip4-input", "ip4-lookup", "ip4-rewrite"}
SETUP = """create packet-generator interface pg0
create packet-generator interface pg1
set interface ip address pg0 10.0.0.1/24
set interface ip address pg1 10.0.1.1/24
set interface state pg0 up
set interface state pg1 up
set ip neighbor pg1 10.0.1.2 02:00:00:00:00:02 static
packet-generator new {{ name flow limit {packets} maxframe 32 size 64-64 interface pg0 \
node ip4-input worker 0 data {{ UDP: 10.0.0.2 -> 10.0.1.2 UDP: 1 -> 2 incrementing 30 }} }}
"""

pytestmark = [
    pytest.mark.alone,
    pytest.mark.skipif(
        not (PLUGINS / "perfmon_plugin.so").exists(),
        reason="VPP's development files were not found",
    ),
]


class Vpp(Dataplane):
    def __init__(self, folder, packets=32000, ours=True, env=None, libraries=()):
        cache = (BUILD / "CMakeCache.txt").read_text()
        self.prefix = Path(re.search(r"VPP_INCLUDE_DIR:PATH=(.*)", cache)[1]).parent
        theirs = next(self.prefix.glob("lib*/**/vpp_plugins"))
        (folder / "setup").write_text(SETUP.format(packets=packets))
        configuration = f"""
            unix {{ nodaemon cli-listen {folder}/cli.sock runtime-dir {folder}
                exec {folder}/setup }}
            socksvr {{ socket-name {folder}/api.sock }}
            statseg {{ socket-name {folder}/stats.sock }}
            api-segment {{ prefix {folder.name} }} buffers {{ page-size 4k }}
            memory {{ main-heap-size 512M main-heap-page-size 4k }}
            cpu {{ main-core {CPUS[0]} corelist-workers {CPUS[-1]} }}
            plugins {{ path {f"{PLUGINS}:" if ours else ""}{theirs} }}"""
        (folder / "startup.conf").write_text(configuration)
        env = {"PERFMON_RUN_DIR": str(folder), "LD_LIBRARY_PATH": str(theirs.parent), **(env or {})}
        command = [self.prefix / "bin/vpp", "-c", folder / "startup.conf"]
        super().__init__(command, env, libraries, serves=False)
        wait_for(lambda: "flow" in self.vppctl("show packet-generator"), 60, "VPP")

    def vppctl(self, line):
        assert self.process.poll() is None, self.log()
        command = [self.prefix / "bin/vppctl", "-s", self.run_dir / "cli.sock", line]
        return subprocess.run(
            command,
            capture_output=True,
            text=True,
            env=self.env,
            stdin=subprocess.DEVNULL,
            timeout=20,
        ).stdout

    def send(self):
        self.vppctl("packet-generator enable-stream")
        wait_for(lambda: re.search(r"flow\s+No", self.vppctl("show packet-generator")), 60)

    def finish(self):
        self.process.terminate()


@pytest.fixture
def vpp(started, tmp_path_factory):
    return lambda **options: started(Vpp(tmp_path_factory.mktemp("vpp"), **options))


@pytest.mark.parametrize("bundle", ["clocks", "noise"])
def test_calls_and_packets_agree_with_show_runtime(vpp, bundle):
    router = vpp()
    assert not router.vppctl(f"perfmon start bundle {bundle}")
    router.vppctl("clear runtime")
    router.send()
    router.vppctl("perfmon stop")
    theirs = re.findall(
        r"^(\S+)\s+active\s+(\d+)\s+([1-9]\d*)", router.vppctl("show runtime"), re.M
    )
    ours = {name: (row["calls"], row["packets"]) for name, row in router.nodes().items()}
    assert {name for name, _, _ in theirs} >= FORWARDING
    for name, calls, packets in theirs:
        assert ours[name] == (int(calls), int(packets))
    assert ours["pg-input"][1] == 32000
    assert re.search(r"vpp_wk_0 \(1\).*ip4-lookup", router.vppctl("show perfmon statistics"), re.S)


def test_hardware_bundles_run_on_the_model(vpp):
    router = vpp(env={"PMU_MODEL": "read_cost=5", "PERFMON_CPU": "spr"}, libraries=[MODEL])
    for bundle in ("inst-and-clock", "topdown-lvl1", "cache-hierarchy", "branch-mispred"):
        router.start(f"{bundle} every 1")
        router.send()
        router.ctl("perfmon stop")
        assert router.nodes()["ip4-lookup"]["packets"] == 32000
        assert router.health()["measured"] > 3000


def test_steps_of_vpps_own_test(vpp):
    router = vpp()
    assert "context-switches" in router.vppctl("show perfmon bundle")
    assert not router.vppctl("perfmon start bundle context-switches type thread")
    assert "name: context-switches" in router.vppctl("show perfmon active-bundle")
    router.vppctl("perfmon stop")
    assert "per-thread context switches" in router.vppctl("show perfmon statistics")
    router.vppctl("perfmon reset")
    assert "context-switches" not in router.vppctl("show perfmon active-bundle")
    assert "description: Linux kernel" in router.vppctl("show perfmon source linux verbose")
    assert "clocks" in router.vppctl("perfmon start bundle clcks")


def test_the_wrapper_of_another_plugin_is_left_alone(vpp):
    router = vpp()
    router.vppctl("set buffer traces on")
    assert "bufmon" in router.refusal("perfmon start bundle clocks")
    router.send()
    assert "ip4-lookup" in router.vppctl("show buffer traces verbose")
    router.vppctl("set buffer traces off")
    router.timed("clocks", 0.2)
    time.sleep(0.1)
    assert not router.vppctl("set buffer traces on")


def test_nodes_added_during_a_run_and_the_profile(vpp):
    router = vpp(packets=3000000)
    router.start("clocks")
    router.ctl("perfmon profile start")
    router.vppctl("create loopback interface")
    router.vppctl("set interface state loop0 up")
    router.vppctl("ip route add 10.0.1.2/32 via 10.9.9.9 loop0")
    router.vppctl("set ip neighbor loop0 10.9.9.9 02:00:00:00:00:09 static")
    time.sleep(0.1)
    router.send()
    assert router.nodes()["loop0-output"]["packets"] == 3000000
    assert "ip4-lookup;" in router.ctl("flamegraph", "--folded")


def test_vpp_papi_does_a_timed_run(vpp):
    papi = pytest.importorskip("vpp_papi")
    router, events = vpp(packets=0), queue.Queue()
    router.vppctl("packet-generator enable-stream")
    client = papi.VPPApiClient(server_address=str(router.run_dir / "api.sock"), bootstrapapi=True)
    client.connect("test")
    client.register_event_callback(lambda _, event: events.put(event))
    try:
        client.api.want_perfmon_events(enable_disable=True)
        reply = client.api.perfmon_start(bundle="clocks", duration=0.5, interval=0.1, wait=True)
        assert reply.retval == 0
        while not events.get(timeout=5).run_ended:
            pass
        row = next(r for r in client.api.perfmon_stats_dump() if r.node == "ip4-lookup")
    finally:
        client.disconnect()
    cost = next(value.value for value in row.values if value.key == "clocks_per_packet")
    assert cost == approx(router.metric("clocks_per_packet")["ip4-lookup"])


def test_the_end_of_a_system_run_is_announced(vpp, root):
    papi = pytest.importorskip("vpp_papi")
    router, events = vpp(), queue.Queue()
    client = papi.VPPApiClient(server_address=str(router.run_dir / "api.sock"), bootstrapapi=True)
    client.connect("test")
    client.register_event_callback(lambda _, event: events.put(event))
    try:
        client.api.want_perfmon_events(enable_disable=True)
        router.start("context-switches type system duration 0.3")
        assert events.get(timeout=5).run_ended
    finally:
        client.disconnect()


def test_the_monitor_sees_load_and_a_stall(vpp):
    router = vpp(packets=0)
    router.vppctl("packet-generator enable-stream")
    assert not router.vppctl("perfmon monitor start")
    time.sleep(0.3)
    router.process.send_signal(signal.SIGSTOP)
    time.sleep(0.05)
    router.process.send_signal(signal.SIGCONT)
    time.sleep(0.3)
    load = router.json("show perfmon load thread vpp_wk_0")["rows"][0]
    assert 1e5 < load["packets_per_second"] <= load["capacity_packets_per_second"]
    stalls = router.json("show perfmon stalls thread vpp_wk_0")["rows"]
    assert max(row["microseconds"] for row in stalls) == approx(50000, rel=0.3)
    assert "vpp_wk_0" in router.vppctl("show perfmon stalls sum")
    assert "vpp_wk_0" in router.ctl("diagnose", "--seconds=0.3")
    assert not router.vppctl("perfmon monitor stop")


def test_a_worker_with_nothing_to_poll_is_neither_stuck_nor_stalled(vpp):
    router = vpp(env={"PERFMON_MONITOR": "stall 100000"})
    for _ in range(2):
        router.send()
        time.sleep(0.5)
        assert router.json("show perfmon load thread vpp_wk_0")["rows"][0]["state"] == "asleep"
    assert router.json("show perfmon stalls")["rows"] == []


def test_the_monitor_starts_with_vpp_and_fills_the_statistics_segment(vpp):
    router = vpp(env={"PERFMON_MONITOR": "1"})

    def segment():
        socket = router.run_dir / "stats.sock"
        command = [router.prefix / "bin/vpp_get_stats", "socket-name", socket, "dump", "^/perfmon"]
        return subprocess.run(command, env=router.env, capture_output=True, text=True).stdout

    router.send()
    wait_for(lambda: re.search(r"\b32000\S* /perfmon/node_packets_total/pg-input", segment()))
    assert "/perfmon/worker_microseconds_total/vpp_wk_0/busy" in segment()
    router.vppctl("perfmon monitor stop")
    wait_for(lambda: not re.search(r"\d /perfmon/", segment()))


SLOW_CLIENT = """
import ctypes, struct, sys
api = ctypes.CDLL("libvppapiclient.so")
api.vac_mem_init(0)
assert not api.vac_connect(b"slow", sys.argv[1].encode(), None, 8)
dump, details, ping, pong = (api.vac_get_msg_index(name.encode()) for name in sys.argv[2:])
for message in struct.pack(">HII", dump, 0, 1) + bytes(1024), struct.pack(">HII", ping, 0, 2):
    api.vac_write(message, len(message))
print("sent", flush=True)
input()
rows, reply, size = 0, ctypes.c_void_p(), ctypes.c_int()
while not api.vac_read(ctypes.byref(reply), ctypes.byref(size), 5):
    kind = int.from_bytes(ctypes.string_at(reply, 2), "big")
    if kind == pong:
        break
    rows += kind == details
print(rows)
api.vac_disconnect()
"""


def test_a_dump_to_a_slow_client_in_shared_memory_neither_blocks_nor_loses_rows(vpp):
    router = vpp()
    router.start("clocks")
    edges = len(router.json("show perfmon graph")["rows"])
    known = (BUILD / "api/messages.c").read_text()
    names = ["perfmon_graph_dump", "perfmon_graph_details", "control_ping", "control_ping_reply"]
    names = [re.search(rf'"({name}_[0-9a-f]{{8}})"', known)[1] for name in names]
    command = [sys.executable, "-c", SLOW_CLIENT, router.run_dir.name, *names]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=router.env, **pipes) as client:
        assert client.stdout.readline() == "sent\n"
        time.sleep(0.3)
        assert "vpp v" in router.vppctl("show version")
        assert int(client.communicate("\n", timeout=30)[0]) == edges > 100
