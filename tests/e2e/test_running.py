"""perfmonctl attach and detach, on programs that were started with no knowledge of perfmon."""

import os
import random
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
import stock
from rig import BUILD, CPUS, CTL, ROOT, Client, Dataplane, eal_options, wait_for

CHAIN = {"rx": "", "work": "spin=2000", "tx": ""}
NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
EXAMPLES = {
    "l2fwd": ([f"--lcores=1@{CPUS[-1]}"], "-p 3 -q 2 -T 0"),
    "skeleton": ([f"--lcores=1@{CPUS[-1]}"], ""),
    "packet_ordering": ([stock.shared_lcores(3)], "-p 3 --disable-reorder"),
    "distributor": ([stock.shared_lcores(5)], "-p 3"),
    "eventdev_pipeline": (
        ["--vdev=event_sw0", stock.shared_lcores(3)],
        "-r 2 -t 2 -e 2 -w 4 -s 1 -n 0 -c 32",
    ),
}


@pytest.fixture
def testpmd(need, started):
    need(shutil.which("dpdk-testpmd"), "the package dpdk-dev")
    return lambda *options, **settings: started(stock.testpmd(*options, **settings))


def packets(dataplane, prefix):
    rows = dataplane.stats()["rows"]
    return sum(row["packets"] for row in rows if row["node"].startswith(prefix))


def assert_agrees_with_driver(program, ports=(0, 1)):
    """A burst of each port may be on its way while the driver's counts are read."""

    def own():
        return [program.own_count(key, ports) for key in ("ipackets", "opackets")]

    wait_for(lambda: all(own()), what="traffic")
    assert program.attach() < 1
    before = own()
    program.start("clocks")
    time.sleep(0.05)
    first = own()
    time.sleep(0.3)
    last = own()
    program.ctl("perfmon stop")
    after = own()
    for i, prefix in enumerate(("ethdev_rx", "ethdev_tx")):
        assert last[i] - first[i] - 512 <= packets(program, prefix) <= after[i] - before[i] + 512
    assert packets(program, "app") == packets(program, "ethdev_rx") > 0


@pytest.mark.uninstrumented
def test_testpmd_has_exactly_its_own_counts(testpmd):
    program = testpmd("-i", stdin=subprocess.PIPE)
    wait_for(lambda: program.ask("/ethdev/info,1").get("dev_started"), what="its ports")
    assert program.attach() < 1
    program.start("clocks")
    program.process.stdin.write("start\n")
    program.process.stdin.flush()
    wait_for(lambda: program.own_count() > 1e6)
    program.process.stdin.write("stop\n")
    program.process.stdin.flush()
    worker = Path(f"/proc/{program.pid}/task/{program.worker_tid(1)}/stat")
    wait_for(lambda: ") S " in worker.read_text(), what="the end of forwarding")
    assert packets(program, "ethdev_rx") == program.own_count() > 0
    assert packets(program, "ethdev_tx") == program.own_count("opackets")
    assert {row["thread"] for row in program.stats()["rows"]} == {"worker-1"}


@pytest.mark.uninstrumented
@pytest.mark.parametrize("name", EXAMPLES)
def test_dpdks_examples_agree_with_their_drivers(name, l3fwd, started):
    program = started(stock.example(name, *EXAMPLES[name]))
    assert_agrees_with_driver(program)
    assert ("no hook sees it" in program.notes()) == (name not in ("l2fwd", "skeleton"))


@pytest.mark.alone
@pytest.mark.uninstrumented
def test_a_bonds_packets_count_once(testpmd):
    word = "slave" if stock.pkg_config("--modversion")[0] < "23.11" else "member"
    bond = f"--vdev=net_bonding0,mode=0,{word}=net_null0,{word}=net_null1"
    program = testpmd("--portmask=4", "--stats-period=100", eal=[bond])
    assert_agrees_with_driver(program)
    assert set(program.nodes()) == {"ethdev_rx-2-0", "app-2-0", "ethdev_tx-2-0"}


@pytest.mark.uninstrumented
def test_l3fwd_graph_shows_its_nodes_and_no_burst_twice(l3fwd, started):
    router = started(Dataplane(l3fwd(), libraries=(), serves=False))
    wait_for(lambda: "Entering main loop" in router.log())
    assert router.attach() < 1
    router.timed("clocks", 0.3)
    rows = router.nodes()
    assert set(rows) == {"ethdev_rx-0-0", "pkt_cls", "ip4_lookup", "ip4_rewrite", "ethdev_tx-0"}
    assert rows["ethdev_rx-0-0"]["packets"] == pytest.approx(rows["pkt_cls"]["packets"], abs=512)


@pytest.fixture(scope="module")
def static():
    """Anybody may run these."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        programs = {
            "graph": stock.link_statically(Path(folder, "graph"), *stock.LAB_SOURCES),
            "loop": stock.link_statically(Path(folder, "loop"), ROOT / "tests/rigs/poll_loop.c"),
        }
        programs["stripped"] = Path(folder, "stripped")
        subprocess.run(["strip", "-o", programs["stripped"], programs["graph"]], check=True)
        subprocess.run(["strip", programs["loop"]], check=True)
        yield programs


@pytest.mark.uninstrumented
@pytest.mark.parametrize("eal", [["--no-shconf"], ["--file-prefix=own"]])
@pytest.mark.parametrize("kind", ["graph", "stripped"])
def test_a_static_graph_program(lab, static, kind, eal):
    dataplane = lab(CHAIN, program=static[kind], libraries=(), eal=eal)
    assert dataplane.attach() < 1
    dataplane.measure("clocks", 100)
    row = dataplane.nodes()["work"]
    assert (row["thread"], row["packets"]) == ("worker-1", 3200)


@pytest.mark.uninstrumented
def test_a_stripped_poll_loop_whose_port_starts_later(loop, static):
    dataplane = loop("stop", program=static["loop"])
    dataplane.start("clocks")
    dataplane.do("start")
    wait_for(lambda: dataplane.do("hooked") == 2)
    dataplane.do("walk 100")
    assert dataplane.nodes()["app-0-0"]["packets"] == dataplane.do("received") == 3200


@pytest.mark.uninstrumented
def test_a_static_poll_loop_with_a_guard_page_among_its_variables(loop, static):
    dataplane = loop("guard", program=static["loop"])
    dataplane.measure("clocks", 100)
    assert dataplane.nodes()["app-0-0"]["packets"] == dataplane.do("received") == 3200


@pytest.mark.uninstrumented
def test_run_says_when_a_program_ignores_the_preload(static):
    client = Client(os.environ)
    warning = client.attempt("run", "--", static["stripped"], "--version").stderr
    assert "linked in statically" in warning and "perfmonctl attach" in warning
    assert "ignores" not in client.attempt("run", "--", BUILD / "tests/poll-loop", "-h").stderr


@pytest.mark.alone
@pytest.mark.uninstrumented
def test_from_the_host_into_a_container_that_has_none_of_our_files(contained, static):
    dataplane, pid = contained(program=static["loop"], hidden=BUILD)
    dataplane.ctl("attach", pid)
    assert Path(f"/proc/{pid}/root/run/perfmon/1/api.sock").is_socket()
    dataplane.ctl("--pid", pid, "perfmon start bundle clocks")
    dataplane.do("walk 10")
    assert dataplane.json("--pid", pid, "show perfmon statistics")["rows"][0]["packets"] == 320
    dataplane.ctl("detach", pid)


@pytest.mark.alone
@pytest.mark.uninstrumented
def test_a_setcap_program_refuses_its_user_and_admits_root(loop, static, root, need):
    need(shutil.which("setcap"), "the package libcap2-bin")
    folder = static["loop"].parent
    program = shutil.copy(static["loop"], folder / "capable")
    if subprocess.run(["setcap", "cap_net_raw+ep", program], check=False).returncode:
        pytest.skip("this file system has no capabilities")
    shutil.copytree(CTL.parents[1], folder / "stage", symlinks=True)
    own_ctl = [*NOBODY, folder / "stage/bin/perfmonctl"]
    env = {"PERFMON_RUN_DIR": "", "RUNTIME_DIRECTORY": str(folder / "runtime")}
    (folder / "runtime").mkdir()
    os.chown(folder / "runtime", 65534, 65534)
    launcher = [*own_ctl, "run", "--"]
    dataplane = loop(attach=False, program=program, launcher=launcher, env=env)
    pid = dataplane.process.pid
    assert "file capabilities, so it ignores the preloaded plugin" in dataplane.log()
    assert f"run `perfmonctl attach {pid}` as root" in dataplane.log()
    refusal = subprocess.run([*own_ctl, "attach", str(pid)], capture_output=True, text=True)
    assert refusal.returncode == 1 and "run perfmonctl with sudo" in refusal.stderr
    dataplane.attach()
    dataplane.measure("clocks", 10)
    assert dataplane.nodes()["app-0-0"]["packets"] == 320


def test_detach_leaves_no_hook_thread_or_socket_and_attach_works_again(loop):
    dataplane = loop("run", attach=False)
    pid, (descriptors, threads, _) = dataplane.process.pid, dataplane.footprint()
    assert f"perfmonctl attach {pid}" in dataplane.refusal("--pid", pid, "show perfmon status")
    assert "Not attached" in dataplane.ctl("detach", pid)
    for _ in range(2):
        assert "Attached to" in dataplane.ctl("attach", pid)
        dataplane.start("clocks")
        assert "Already attached" in dataplane.ctl("attach", pid)
        assert dataplane.do("hooked") == 2
        wait_for(dataplane.nodes)
        assert "Detached" in dataplane.ctl("detach", pid)
        # The three are the libraries' memfds.
        assert dataplane.footprint()[:2] == (descriptors + 3, threads)
        assert dataplane.do("hooked") == 0 and not list(dataplane.run_dir.iterdir())


def test_a_preloaded_plugin_detaches_and_comes_back(lab):
    dataplane = lab(CHAIN)
    dataplane.start("clocks")
    dataplane.ctl("detach", dataplane.process.pid)
    assert dataplane.do("hooked") == 0
    dataplane.attach()
    dataplane.measure("clocks", 10)
    assert dataplane.nodes()["work"]["packets"] == 320
    assert "memfd:lib" not in Path(f"/proc/{dataplane.process.pid}/maps").read_text()


@pytest.mark.alone
def test_with_no_dataplane_the_dpdk_processes_are_listed(loop):
    dataplane = loop(attach=False, env={"PERFMON_RUN_DIR": ""})
    listing = dataplane.attempt("show perfmon status").stderr
    if "no dataplane" not in listing:
        pytest.skip("another dataplane is running on this machine")
    assert f"perfmonctl attach {dataplane.process.pid}    # poll-loop" in listing
    assert f"perfmonctl attach {dataplane.process.pid}" in dataplane.refusal("attach")


@pytest.mark.uninstrumented
def test_testpmd_survives_many_rounds_and_a_client_that_is_killed(testpmd):
    """`make bench` has the thousand rounds."""
    program = testpmd()
    wait_for(program.own_count, what="traffic")
    pid, dice, first = str(program.process.pid), random.Random(14), None
    for number in range(100):
        for command in ("attach", "detach") if number < 60 else ():
            with subprocess.Popen([CTL, command, pid], env=program.env) as client:
                # The first kills fall among the steps that load the libraries.
                time.sleep(number * 0.002 if number < 30 else dice.uniform(0, 0.012))
                client.kill()
        if number < 30:
            continue
        program.attach()
        program.start("clocks")
        program.ctl("detach", pid)
        first = first or program.footprint()
    assert program.footprint() == first
    assert_agrees_with_driver(program)


def test_what_cannot_be_attached_to_is_refused_and_left_alone(loop):
    dataplane = loop("run", attach=False)
    pid, before = dataplane.process.pid, dataplane.footprint()
    refusals = {os.getpid(): "not a DPDK program", 1 << 23: "no process", "x1": "not one pid"}
    refusals[dataplane.worker_tid(1)] = f"give its process, {pid}"
    for given, cause in refusals.items():
        assert cause in dataplane.refusal("attach", given)
    dataplane.freeze()
    stopped = dataplane.refusal("attach", pid)
    dataplane.process.send_signal(signal.SIGCONT)
    assert "kill -CONT" in stopped
    seize = (
        f"import ctypes; ctypes.CDLL(None).ptrace(0x4206, {pid}, 0, 0); print(flush=True); input()"
    )
    with subprocess.Popen(["python3", "-c", seize], stdin=-1, stdout=-1) as tracer:
        tracer.stdout.readline()
        traced = dataplane.refusal("attach", pid)
        tracer.kill()
    assert f"traced by process {tracer.pid}" in traced
    assert dataplane.footprint() == before


@pytest.mark.uninstrumented
@pytest.mark.parametrize(
    ("word", "value", "cause"),
    [(0, 0, "still starting"), (1, 0x140B0063, "DPDK 20.11.0"), (1, 0x63010063, "DPDK 99.01.0")],
)
def test_eal_that_is_not_ready_or_not_known_is_refused(loop, word, value, cause):
    if value >> 24 == 99 and stock.pkg_config("--modversion")[0] >= "23.11":
        pytest.skip("this DPDK's configuration has the latest layout")
    dataplane = loop(attach=False, eal=["--file-prefix=own"])
    before = dataplane.footprint()
    with (dataplane.folder / "dpdk/own/config").open("r+b") as config:
        config.seek(4 * word)
        config.write(value.to_bytes(4, "little"))
    assert cause in dataplane.refusal("attach", dataplane.process.pid)
    assert dataplane.footprint() == before


@pytest.mark.uninstrumented
def test_a_graph_of_another_layout_is_left_alone(lab):
    """22.11's graphs and ports are in the program, which claims to be 23.03."""
    if not stock.pkg_config("--modversion")[0].startswith("22.11"):
        pytest.skip("it needs DPDK 22.11")
    dataplane = lab(CHAIN, libraries=(), eal=["--file-prefix=own"])
    with (dataplane.folder / "dpdk/own/config").open("r+b") as config:
        config.seek(4)
        config.write(0x17030063.to_bytes(4, "little"))
    dataplane.attach()
    assert "graphs in this build of DPDK 23.03" in dataplane.refusal("perfmon start bundle clocks")
    assert dataplane.do("hooked") == 0


@pytest.mark.uninstrumented
def test_a_seccomp_filter_is_tried_first(loop, root):
    wrapper = BUILD / "tests/without-perf"
    dataplane = loop(attach=False, launcher=[wrapper, "--kill-at-inotify"])
    result = dataplane.refusal("attach", dataplane.process.pid)
    if "only root on the host" in result:
        pytest.skip("filters cannot be read from inside this container")
    assert "would kill it at the system call inotify_init1" in result
    assert dataplane.do("walk 1") == 0
    loop(launcher=[wrapper]).measure("clocks", 1)


@pytest.mark.uninstrumented
def test_a_group_is_refused_where_chown_would_kill(loop, root):
    dataplane = loop(attach=False, launcher=[BUILD / "tests/without-perf", "--kill-at-chown"])
    grouped = Client({**dataplane.env, "PERFMON_GROUP": "0"})
    refusal = grouped.refusal("attach", dataplane.process.pid)
    if "only root on the host" in refusal:
        pytest.skip("filters cannot be read from inside this container")
    assert "seccomp filter forbids chown" in refusal
    dataplane.attach()


def test_each_attach_has_its_own_variables(loop):
    dataplane = loop("run", attach=False)
    pid, other = dataplane.process.pid, dataplane.folder / "other"
    unwritable = Client({**dataplane.env, "PERFMON_RUN_DIR": "/proc/nowhere"})
    assert "set PERFMON_RUN_DIR" in unwritable.refusal("attach", pid)
    first = Client({**dataplane.env, "PERFMON_RUN_DIR": str(other), "PERFMON_MONITOR": "1"})
    first.ctl("attach", pid)
    wait_for(lambda: first.json("show perfmon status")["monitoring"])
    first.ctl("detach", pid)
    dataplane.attach()
    time.sleep(0.2)
    assert not dataplane.json("show perfmon status")["monitoring"]


def test_a_programs_own_socket_of_our_name_is_not_taken_for_ours(tmp_path):
    with socket.socket(socket.AF_UNIX) as own:
        own.bind(str(tmp_path / "api.sock"))
        own.listen()
        refusal = Client(os.environ).refusal("--timeout", 1, "attach", os.getpid())
    assert "not a DPDK program" in refusal


def test_a_shell_keeps_its_dataplane_after_a_look_at_another(lab, loop):
    own, other = lab({"rx": "", "tx": ""}), loop("run")
    own.ctl(input=f"diagnose {other.process.pid} --seconds 0.1\nperfmon start bundle clocks\n")
    assert own.json("show perfmon status")["running"]


def test_attaching_after_eal_cleanup_does_no_harm(loop):
    dataplane = loop(attach=False)
    dataplane.do("cleanup")
    dataplane.finish = dataplane.process.stdin.close
    dataplane.attempt("attach", dataplane.process.pid)
    dataplane.attempt("perfmon start bundle clocks")
    assert dataplane.do("walks") == 0


@pytest.mark.alone
@pytest.mark.uninstrumented
def test_a_thread_that_only_sends_is_counted_and_sampled(testpmd):
    program = testpmd("--forward-mode=txonly", "--stats-period=100")
    wait_for(lambda: program.own_count("opackets"))
    program.attach()
    program.timed("clocks", 0.3)
    rows = program.nodes()
    assert set(rows) == {"ethdev_tx-0-0", "ethdev_tx-1-0", "app-0-0", "app-1-0"}
    assert rows["app-0-0"]["packets"] == rows["ethdev_tx-0-0"]["packets"]
    assert all(0 < row["coverage"] < 0.1 for row in rows.values())


@pytest.mark.alone
@pytest.mark.uninstrumented
@pytest.mark.parametrize("mode", ["io", "csum", "txonly"])
def test_a_packet_has_one_cost_in_every_view(testpmd, perf_events, two_cpus, mode):
    program = testpmd(f"--forward-mode={mode}", "--stats-period=100")
    wait_for(lambda: program.own_count("opackets"))
    program.attach()
    for beside in ("", "perfmon monitor start\nperfmon profile start"):
        program.ctl(input=f"{beside}\nperfmon start bundle clocks")
        sent, start = program.own_count("opackets"), time.monotonic()
        time.sleep(0.5)
        rate = (program.own_count("opackets") - sent) / (time.monotonic() - start)
        program.ctl("perfmon stop")
        stats = program.stats()
        on_cpu = 1 - program.shares()["(waiting-for-cpu)"] / 100
        truth = on_cpu * stats["ticks_per_second"] / rate
        ticks = sum(row["counts"]["ticks"] for row in stats["rows"])
        assert ticks / packets(program, "ethdev_tx") == pytest.approx(truth, rel=0.05)
    load = program.json("show perfmon load thread worker-1")["rows"][0]
    assert load["clocks_per_packet"] == pytest.approx(truth, rel=0.05)


@pytest.mark.alone
@pytest.mark.uninstrumented
def test_memory_follows_the_rows_that_each_worker_has(started):
    ports = [f"--vdev=net_null{n}" for n in range(2, 32)]
    options = "--nb-cores=20 --rxq=64 --txq=64 --total-num-mbufs=32768 --stats-period=100"
    eal = [stock.shared_lcores(21), *ports]
    program = started(stock.Stock("dpdk-testpmd", eal, [*options.split(), "--no-flush-rx"]))
    wait_for(lambda: program.own_count(ports=[31]), 60)
    program.attach()
    before = program.resident_kib()
    program.timed("clocks", 1)
    print(program.resident_kib() - before)
    assert program.resident_kib() - before < 32 << 10
    assert len(program.stats()["rows"]) == 3 * 32 * 64


@pytest.mark.uninstrumented
def test_our_threads_leave_a_polling_main_for_an_lcore_that_has_no_work(started, two_cpus):
    dataplane = started(stock.example("l2fwd", eal_options()[-1:], "-p 3 -q 2 -T 0"))
    wait_for(dataplane.own_count)
    dataplane.attach()
    dataplane.start("clocks")
    tasks = Path(f"/proc/{dataplane.process.pid}/task").iterdir()
    tick = next(int(t.name) for t in tasks if (t / "comm").read_text() == "perfmon-tick\n")
    wait_for(lambda: os.sched_getaffinity(tick) == {CPUS[-1]}, 5)
