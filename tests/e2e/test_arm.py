"""The shipped code on a real kernel and an emulated Arm PMU. Cycles are 8 times instructions."""

import re
import subprocess
from functools import cache
from statistics import median

import arm
import pytest
from pytest import approx

pytestmark = pytest.mark.uninstrumented


SCRIPT = r"""
# Codes that count nothing fill the counters, so that the two cannot share a group.
for bundle in one:1 two:2; do
    name=${bundle%:*}
    printf '[bundle]\nname = %s\n[events]\n%s = instructions\n' $name $name > /tmp/$name.ini
    for n in 1 2 3 4; do echo "filler$n = r1${bundle#*:}$n" >> /tmp/$name.ini; done
done
start_lab perfmon-lab
lab node rx; lab node second instructions=2
lab node long instructions=6402; lab node base instructions=2
lab node kernel syscalls=4; lab node tx; lab workers 1; lab walk 100
perfmonctl load /tmp/one.ini /tmp/two.ini
measure solo "inst-and-clock every 1" 3000
measure multiplexed "inst-and-clock,one,two every 1" 6000
perfmonctl perfmon start events instructions:u,instructions:k every 1
lab walk 1000; perfmonctl perfmon stop
result modes perfmonctl --format json show perfmon statistics
measure cpi cpi 1000
for round in 1 2 3; do measure clocks$round clocks 1000; done
perfmonctl perfmon profile start event cycles; lab walk 5000; perfmonctl perfmon profile stop
result profile perfmonctl --format json show perfmon profile
result stack sh -c 'perfmonctl flamegraph --folded --node long | sed "s/.*/\"&\"/"'
lab set long instructions=200002
measure wraps "inst-and-clock every 1" 3000
lab set long instructions=6402
echo 0 > /proc/sys/kernel/perf_user_access
measure syscall "inst-and-clock every 1" 300
echo 1 > /proc/sys/kernel/perf_user_access
stop_lab
start_lab perfmon-lab-regions
lab node rx; lab node host instructions=3200 region=64000; lab workers 1
measure regions "inst-and-clock every 1" 300
stop_lab
poll-loop --no-huge --no-pci --no-shconf -m64 --lcores=0@0,1@0 --vdev=net_null0 \
    -d librte_mempool_ring.so -d librte_net_null.so </tmp/in >/tmp/out &
exec 3>/tmp/in 4</tmp/out
read answer <&4
perfmonctl attach $!; lab walk 10
measure poll_base "inst-and-clock every 1" 300
lab instructions 6402
perfmonctl detach $!; perfmonctl attach $!
measure poll_long "inst-and-clock every 1" 300
stop_lab
result loop counted-loop
result verify perfmonctl --format json doctor --verify
"""


@cache
def results():
    return arm.boot(SCRIPT, shift=3)


@pytest.fixture
def guest(need):
    need(arm.tools_are_here(), "QEMU and the arm64 cross compiler")

    def result(name):
        assert name in results(), results()["console"][0]
        return results()[name][0]

    return result


def metric(stats, key):
    return {row["node"] or row["thread"]: row["metrics"][key] for row in stats["rows"]}


def test_a_node_of_known_length_reads_its_instructions(guest):
    stats = guest("solo")
    instructions = metric(stats, "instructions_per_packet")
    print(instructions)
    assert stats["cpu"] == "neoverse-n1" and "read()" not in "".join(stats["notes"])
    assert instructions["long"] - instructions["base"] == approx(200, rel=0.0001)
    # The end of a source's hook is a little longer than the calibrated one.
    assert instructions["second"] == approx(instructions["base"], abs=4 / 32)
    assert metric(stats, "ipc")["long"] == approx(1 / 8, rel=0.005)


def test_the_linker_gives_no_hook_a_detour(guest):
    arm.build()
    library = arm.FOLDER / "build/lib/libperfmon-dpdk.so"
    code = subprocess.check_output(
        ["aarch64-linux-gnu-objdump", "--disassemble=perfmon_dpdk_thunks", library], text=True
    )
    assert code.count("\tadrp\t") > 65536 and code.count("\tb\t") == 0


def test_counts_survive_32_bit_wraps_and_context_switches(guest):
    stats = guest("wraps")
    assert stats["rows"][2]["calls"] * 200002 * 8 > 2**32
    assert metric(stats, "clocks_per_packet")["long"] == approx(8 * 6250, rel=0.005)


def test_multiplexed_bundles_match_the_solo_run(guest):
    solo, stats = metric(guest("solo"), "instructions_per_packet"), guest("multiplexed")
    for key in ("instructions_per_packet", "one_per_packet", "two_per_packet"):
        assert metric(stats, key) == approx(solo, rel=0.02)
    assert stats["rows"][0]["coverage"] < 0.6


def test_user_and_kernel_are_told_apart(guest):
    user, kernel = (metric(guest("modes"), f"instructions_{mode}_per_packet") for mode in "uk")
    assert user == approx(metric(guest("solo"), "instructions_per_packet"), rel=0.005)
    assert kernel["kernel"] > 10 and kernel["long"] < 0.05 * user["long"]
    for key in ("user_cpi", "kernel_cpi", "cpi"):
        assert metric(guest("cpi"), key)["worker-1"] == approx(8, rel=0.01)


def test_clocks_and_the_profile_work_on_arm(guest):
    # A run has few samples, and an interrupt in one of them weighs much.
    rounds = [metric(guest(f"clocks{n}"), "clocks_per_packet") for n in (1, 2, 3)]
    ticks = 200 * 8e-9 * guest("clocks1")["ticks_per_second"]
    assert median(each["long"] - each["base"] for each in rounds) == approx(ticks, rel=0.05)
    assert guest("profile")["rows"][0]["node"] == "long" and guest("profile")["event"] == "cycles"
    assert guest("profile")["rows"][0]["clocks_per_packet"] == approx(200 * 8, rel=0.1)
    assert re.search(r";long;(?!\[).*;work;rte_graph_walk;process;behave", guest("stack"))


def test_without_user_access_it_reads_by_system_call_and_names_the_sysctl(guest):
    assert "sysctl kernel.perf_user_access=1" in "".join(guest("syscall")["notes"])
    instructions = metric(guest("syscall"), "instructions_per_packet")
    assert instructions["long"] - instructions["base"] == approx(200, rel=0.005)


def test_regions_give_known_counts(guest):
    instructions = metric(guest("regions"), "instructions_per_packet")
    print(instructions)
    assert instructions["inner"] == approx(2000, rel=0.001)
    assert instructions["host"] == approx(2100, rel=0.005)


def test_event_sets_give_known_counts_and_agree_with_papi(guest):
    loop = guest("loop")
    print(loop)
    assert (loop["counters"], loop["user_reads"]) == (6, 1)
    assert loop["user"] == approx(2e6, rel=0.001) and loop["user"] == approx(
        loop["papi"], rel=0.001
    )
    assert loop["kernel"] > 50000 and loop["both"] == approx(
        loop["user"] + loop["kernel"], rel=0.02
    )
    assert loop["multiplexed"] == approx(1e8, rel=0.02)


def test_doctor_verifies_all_that_the_emulated_pmu_can_count(guest):
    rows = guest("verify")["rows"]
    print(rows)
    passed = {row["bundle"] for row in rows if row["verdict"] == "ok"}
    assert passed >= {"clocks", "noise", "inst-and-clock", "cpi"}
    # QEMU says that it implements the stall events, but they never move.
    assert {(r["bundle"], r["verdict"]) for r in rows if r["verdict"] not in ("ok", "skipped")} == {
        ("stall", "dead")
    }
    assert "does not implement" in next(
        r["detail"] for r in rows if r["bundle"] == "branch-mispred"
    )


def test_an_attached_poll_loop_reads_its_instructions(guest):
    base, long = (metric(guest(f"poll_{n}"), "instructions_per_packet") for n in ("base", "long"))
    print(base)
    assert long["app-0-0"] - base["app-0-0"] == approx(200, abs=0.1)
    # The rig's burst functions have under 30 instructions, and its loop under 100.
    assert max(base["ethdev_rx-0-0"], base["ethdev_tx-0-0"]) < 1 and 0.5 < base["app-0-0"] < 4
