"""What we share with the host: locks, descriptors, memory, CPUs, system calls and forks."""

import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from rig import BUILD, CPUS, MODEL, PLUGIN, ROOT, X86, wait_for

pytestmark = pytest.mark.uninstrumented


def assert_can_be_measured(program):
    wait_for(lambda: not program.attempt("show perfmon status").returncode, 8, "the sockets")
    program.measure_for("clocks", 0.05)
    assert program.nodes()["work"]["calls"] > 100


@pytest.mark.alone
def test_a_real_time_thread_does_not_wait_for_our_hold_on_the_memzones(awkward, root, two_cpus):
    if subprocess.run(["chrt", "-f", "1", "true"]).returncode:
        pytest.skip("real-time priority is denied here")
    program = awkward("realtime", eal=[f"--lcores=0@{CPUS[0]},1@{CPUS[-1]}"], nodes=500)
    program.start("clocks")
    program.signal()
    assert float(program.says(r"longest memzone call (\S+)")) < 20


@pytest.mark.parametrize("habit", ["seccomp-kill", "seccomp-errno"])
def test_a_seccomp_filter_leaves_clocks_and_the_rest_is_refused(awkward, habit, tmp_path):
    program = awkward(habit)
    bundles = {row["name"]: row for row in program.json("show perfmon bundle")["rows"]}
    assert bundles["clocks"]["available"] and not bundles["noise"]["available"]
    for line in ("perfmon start bundle noise", "perfmon profile start"):
        assert "perf_event" in program.refusal(line)
    program.ctl("record", "--seconds", 0.2, "-o", tmp_path / "run.json")
    assert_can_be_measured(program)


@pytest.mark.skipif(not X86, reason="the PMU model is for x86")
def test_recording_2000_nodes_takes_little_more_than_the_history(awkward, tmp_path):
    program = awkward(nodes=2000, env={"PERFMON_CPU": "spr"}, libraries=[PLUGIN, MODEL])
    before = program.resident_kib("VmHWM")
    program.ctl("record", "--seconds", 3, "-o", tmp_path / "run.json")
    assert program.resident_kib("VmHWM") - before < 96 << 10
    saved = json.loads((tmp_path / "run.json").read_text())
    (tmp_path / "run.json").unlink()
    assert len(saved["rows"]) == 2000


def test_a_large_reply_is_streamed(lab):
    dataplane = lab({f"n{i}": "" for i in range(512)}, workers=8, lcores=1, megabytes=512)
    dataplane.do("run")
    dataplane.start("clocks interval 0.05")
    dataplane.await_history("n0", 620)
    dataplane.ctl("perfmon stop")
    dataplane.do("park")
    before = dataplane.resident_kib("VmHWM")
    assert dataplane.ctl("--format", "csv", "show perfmon history").count("\n") > 300000
    assert dataplane.resident_kib("VmHWM") - before < 48 << 10


@pytest.mark.parametrize("habit", ["daemon", "daemon-first"])
def test_a_daemon_can_be_measured(awkward, habit):
    assert_can_be_measured(awkward(habit))


def test_the_sockets_come_back_when_the_run_folder_is_cleaned(awkward):
    program = awkward()
    assert_can_be_measured(program)
    shutil.rmtree(program.run_dir)
    assert_can_be_measured(program)


def test_descriptors_that_the_host_closed_and_took_are_left_alone(awkward, perf_events):
    # Telemetry's accept() holds a number that the program could not take.
    program = awkward("closefrom", eal=["-l", CPUS[-1], "--no-telemetry"])
    program.start("noise,clocks")
    program.ctl("perfmon profile start event cpu-clock")
    program.signal()
    program.says("descriptors (taken)")
    wait_for(lambda: not program.attempt("perfmon reset").returncode, 8, "the sockets")
    assert_can_be_measured(program)
    program.signal()
    assert program.says("descriptors (intact|disturbed)") == "intact"


def test_little_is_added_to_the_memory_that_the_host_locks(awkward, root):
    alone, program = awkward("mlockall", libraries=[]), awkward("mlockall")
    assert_can_be_measured(program)
    program.start("clocks")
    time.sleep(0.2)
    assert program.resident_kib("VmLck") - alone.resident_kib("VmLck") < 12 << 10


@pytest.mark.alone
@pytest.mark.parametrize(
    ("habit", "eal"),
    [
        ("pthread", ["-l", CPUS[0]]),
        ("service", ["-l", f"{CPUS[0]},{CPUS[-1]}", "-s", hex(1 << CPUS[-1])]),
    ],
)
def test_our_threads_keep_off_workers_that_eal_did_not_launch(awkward, two_cpus, habit, eal):
    program = awkward(habit, eal=eal, cpu=CPUS[-1])
    time.sleep(0.2)
    tasks = Path(f"/proc/{program.pid}/task").iterdir()
    ours = [task for task in tasks if (task / "comm").read_text().startswith("perfmon")]
    for line in ("show perfmon status", "perfmon start bundle clocks"):
        program.ctl(line)
        assert ours and not any(CPUS[-1] in os.sched_getaffinity(int(task.name)) for task in ours)


@pytest.mark.skipif(not X86, reason="IBT and SHSTK are x86's")
def test_the_assembly_keeps_control_flow_protection_on():
    thunks = BUILD / "tests/protected-thunks.o"
    source = ROOT / "hosts/dpdk/hook/thunks.S"
    subprocess.run(["cc", "-fcf-protection", "-I", ROOT, "-c", source, "-o", thunks], check=True)
    assert "IBT, SHSTK" in subprocess.check_output(["readelf", "-n", thunks], text=True)
