"""Every way into a dataplane, and out again."""

import os
import re
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
import stock
from rig import BUILD, CTL, DEMO, LIBDIR, PLUGIN, PREFIX, Client, Dataplane, preload, wait_for

STOCK_NODES = {"ethdev_rx-0-0", "pkt_cls", "ip4_lookup", "ip4_rewrite", "ethdev_tx-0"}
CHAIN = {"rx": "", "work": "spin=2000", "tx": ""}


@pytest.fixture
def safe_plugin():
    """EAL refuses a -d path below a world-writable folder, which the checkout may be in."""
    with tempfile.TemporaryDirectory(dir=Path.home()) as folder:
        for library in LIBDIR.glob("libperfmon*.so*"):
            shutil.copy(library, folder)
        yield Path(folder) / PLUGIN.name


@pytest.mark.parametrize("way", ["-d", "LD_PRELOAD", "run"])
def test_stock_l3fwd_graph_shows_all_its_nodes(way, l3fwd, started, safe_plugin):
    command = {
        "-d": l3fwd("-d", safe_plugin),
        "LD_PRELOAD": l3fwd(),
        "run": [CTL, "run", "--", *l3fwd()],
    }[way]
    router = started(Dataplane(command, libraries=[PLUGIN] if way == "LD_PRELOAD" else []))
    # A graph that comes during a run is hooked node by node, so its nodes' counts start apart.
    router.ctl("ready")
    router.start("clocks")
    wait_for(lambda: router.nodes().get("ethdev_tx-0", {}).get("calls", 0) > 1000)
    router.ctl("perfmon stop")
    rows = router.nodes()
    assert set(rows) == STOCK_NODES
    for row in rows.values():
        assert row["thread"] == "worker-1"
        assert row["packets"] == pytest.approx(rows["ip4_lookup"]["packets"], abs=512)
        assert row["metrics"]["clocks_per_packet"] > 0


def test_stock_l3fwd_graph_in_the_mcore_dispatch_model(l3fwd, started):
    version = subprocess.check_output(["pkg-config", "--modversion", "libdpdk"], text=True)
    if version < "23.07":
        pytest.skip("this DPDK has no mcore-dispatch model")
    router = started(
        Dataplane(l3fwd(lcores=2, options=["--model=dispatch", "--config=(0,0,1),(0,1,2)"]))
    )
    router.start("clocks")
    wait_for(lambda: router.nodes("sum").get("ethdev_tx-0", {}).get("calls", 0) > 1000)
    assert set(router.nodes("sum")) == STOCK_NODES | {"ethdev_rx-0-1"}
    assert len({row["thread"] for row in router.stats()["rows"]}) == 2


@pytest.mark.uninstrumented
def test_statically_linked_dataplane_needs_one_call(lab, tmp_path):
    flags = ["-DLAB_STATIC", f"-I{PREFIX}/include", LIBDIR / "libperfmon-dpdk.a", "-lpfm"]
    program = stock.link_statically(tmp_path / "static", *stock.LAB_SOURCES, *flags)
    dataplane = lab(CHAIN, program=program, libraries=[])
    dataplane.measure("clocks", 100)
    assert dataplane.nodes()["work"]["packets"] == 3200


def test_function_pointers_are_back_after_stop(lab):
    dataplane = lab(CHAIN, workers=2)
    dataplane.do("run")
    assert dataplane.do("hooked") == 0
    dataplane.start("clocks")
    assert dataplane.do("hooked") == 6
    dataplane.ctl("perfmon stop")
    assert dataplane.do("hooked") == 0


def test_demo_replays_a_capture(demo):
    router = demo("--pcap", stock.capture(), "--workers", 2)
    router.timed("clocks", 0.3)
    rows = router.stats()["rows"]
    assert {row["thread"] for row in rows} == {"worker-1", "worker-2"}
    assert {"acl_filter", "flow_table", "ip4_lookup", "ethdev_tx-0"} < {row["node"] for row in rows}


def test_demo_contains_no_measuring_code():
    assert "perfmon_" not in subprocess.check_output(["nm", DEMO], text=True)


def test_preloading_does_nothing_to_other_programs(tmp_path):
    env = {**os.environ, "LD_PRELOAD": preload(PLUGIN), "PERFMON_RUN_DIR": str(tmp_path / "run")}
    result = subprocess.run(["ls", "/proc/self/task"], env=env, capture_output=True, text=True)
    assert (len(result.stdout.split()), result.stderr) == (1, "")
    assert not (tmp_path / "run").exists()


def test_too_old_a_dpdk_release_is_refused_and_keeps_running(lab):
    dataplane = lab(CHAIN, libraries=[BUILD / "tests/libother-dpdk.so", PLUGIN])
    dataplane.do("walk 10")
    assert "the program runs DPDK 19.11.0" in dataplane.refusal("perfmon start bundle clocks")
    assert "perfmon needs 21.11 or later" in dataplane.log()
    assert dataplane.do("hooked") == 0


@pytest.mark.alone
def test_client_finds_one_dataplane_and_lists_several(lab):
    private = {"PERFMON_RUN_DIR": ""}
    client = Client({**os.environ, **private})
    if "no dataplane" not in client.attempt("show perfmon status").stderr:
        pytest.skip("another dataplane is running on this machine")
    first = lab(CHAIN, env=private)
    assert client.json("show perfmon status")["running"] is False
    second = lab(CHAIN, env=private)
    listed = client.refusal("show perfmon status")
    assert (
        f"/{first.process.pid}/api.sock" in listed and f"/{second.process.pid}/api.sock" in listed
    )
    second.process.kill()
    second.process.wait()
    time.sleep(0.1)
    client.ctl("show perfmon status")


EXPORTS = {
    "libperfmon.so": """
        event_query events_each eventset_accumulate eventset_add eventset_create
        eventset_destroy eventset_event eventset_is_running eventset_on_overflow eventset_read
        eventset_read_timed eventset_remove eventset_reset eventset_set_domain
        eventset_set_multiplex eventset_set_target eventset_start eventset_stop eventset_times
        hardware_info real_ns real_ticks region_enter_on region_get region_leave_on regions_on
        sources_each strerror thread_ns""",
    "libperfmon-client.so": "client_call client_close client_open client_pid client_receive",
    "libperfmon-dpdk.so": "dpdk_init",
}


@pytest.mark.parametrize("library", EXPORTS)
def test_exports_are_the_released_names_and_the_internal_ones(library):
    symbols = subprocess.check_output(["nm", "-Dj", "--defined-only", LIBDIR / library], text=True)
    public = {s for s in symbols.split() if not re.fullmatch(r"(perfmon_\w+@@)?INTERNAL", s)}
    assert public == {"PERFMON_0", *(f"perfmon_{n}@@PERFMON_0" for n in EXPORTS[library].split())}


def test_the_plugin_needs_nothing_of_dpdk():
    assert "rte" not in subprocess.check_output(["readelf", "-d", PLUGIN], text=True)
    symbols = subprocess.check_output(["nm", "-Du", PLUGIN], text=True).splitlines()
    assert {line.split()[0] for line in symbols if " rte_" in line} == {"w"}
