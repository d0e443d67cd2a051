"""Clients that misbehave, and who may connect."""

import os
import random
import shutil
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path

import pytest
from rig import CTL, wait_for
from wire import DUMP_ALL, Raw, frame, text

CHAIN = {"rx": "", "tx": ""}
NOBODY = 65534


@pytest.fixture
def large(lab):
    dataplane = lab({f"node-{i}": "" for i in range(500)}, workers=10, lcores=1, megabytes=256)
    dataplane.measure("clocks", 3)
    return dataplane


def test_the_handshake_is_as_vpps_clients_expect(lab):
    client = Raw(lab(CHAIN))
    assert (client.ids["sockclnt_create"], client.ids["sockclnt_create_reply"]) == (15, 16)
    names = [name.rstrip(b"\0").decode() for _, name in client.table]
    assert all("\0" not in name for name in names)
    assert [name for name in names if name.startswith("sockclnt_delete_")][
        -1
    ] == "sockclnt_delete_8ac76db6"
    assert {
        "sockclnt_create_455fb9c4",
        "sockclnt_create_reply_35166268",
        "sockclnt_delete_reply_8f38b1ee",
        "control_ping_51077d14",
        "control_ping_reply_f6b0b8ca",
        "cli_inband_f8377302",
        "cli_inband_reply_05879051",
        "show_version_reply_c919bde1",
        "get_api_json_reply_ea715b59",
    } < set(names)
    client.send("show_version")
    assert client.receive()[10:42] == b"perfmon".ljust(32, b"\0")
    client.send("sockclnt_delete", bytes(4))
    assert client.receive()[6:] == bytes(4) and client.receive() is None


def test_split_and_coalesced_messages(lab):
    client = Raw(lab(CHAIN))
    for byte in client.request("control_ping"):
        client.socket.sendall(bytes([byte]))
        time.sleep(0.001)
    client.socket.sendall(b"".join(client.request("control_ping", context=n) for n in range(200)))
    assert [struct.unpack(">I", client.receive()[2:6])[0] for _ in range(201)] == [7, *range(200)]


def test_a_client_that_will_not_read_its_answer_kills_nothing(lab):
    dataplane = lab(CHAIN)

    def signals():
        lines = Path(f"/proc/{dataplane.process.pid}/status").read_text().splitlines()
        return [line for line in lines if line.startswith(("SigIgn", "SigCgt"))]

    before, client = signals(), Raw(dataplane)
    client.socket.shutdown(socket.SHUT_RD)
    client.send("sockclnt_delete", bytes(4))
    assert Raw(dataplane).ping() == "control_ping_reply" and signals() == before


def test_leaving_or_stalling_in_mid_dump_delays_nobody(large):
    before = large.resources()
    leaver, staller, other = Raw(large), Raw(large), Raw(large)
    leaver.send("perfmon_stats_dump", DUMP_ALL)
    assert leaver.name_of(leaver.receive()) == "perfmon_stats_details"
    leaver.close()
    staller.socket.sendall(
        staller.request("perfmon_stats_dump", DUMP_ALL) * 3 + staller.request("control_ping")
    )
    assert other.ping() == "control_ping_reply"
    details = 0
    while staller.name_of(staller.receive()) != "control_ping_reply":
        details += 1
    assert details == 3 * 10 * 504
    staller.close()
    other.close()
    assert large.resources() == before


def test_a_subscription_ends_with_its_client(lab):
    dataplane = lab(CHAIN)
    subscriber = Raw(dataplane)
    subscriber.send("want_perfmon_events", struct.pack(">?I", True, 1))
    subscriber.receive()
    subscriber.close()
    newcomer = Raw(dataplane)
    dataplane.timed("clocks interval 0.01", 0.1)
    assert newcomer.ping() == "control_ping_reply"


@pytest.mark.alone
def test_a_wait_delays_no_ping_even_on_its_own_connection(lab):
    client = Raw(lab(CHAIN))
    client.send("cli_inband", text(b"wait 0.5"))
    assert client.ping() == "control_ping_reply"
    assert client.name_of(client.receive()) == "cli_inband_reply"


def test_any_body_under_any_id_gets_an_answer_or_a_closed_connection(lab):
    dataplane, dice = lab(CHAIN), random.Random(1)
    for number in range(80):
        for body in (b"", bytes(8), b"\xff" * 12, dice.randbytes(2000)):
            client = Raw(dataplane)
            client.socket.sendall(
                frame(struct.pack(">H", number) + body) + client.request("control_ping")
            )
            while (message := client.receive()) and client.name_of(message) != "control_ping_reply":
                assert client.name_of(message).endswith(("_reply", "_details"))
            client.close()
    assert Raw(dataplane).ping() == "control_ping_reply"


def test_limits_on_messages_and_clients(lab):
    dataplane = lab(CHAIN)
    client = Raw(dataplane)
    client.send("cli_inband", text(b"x" * ((128 << 10) - 14)))
    assert b"longer than the limit of 4096" in client.receive()
    client.socket.sendall(frame(b"", length=2**32 - 1))
    assert client.receive() is None
    early = Raw(dataplane, handshake=False)
    early.socket.sendall(client.request("control_ping"))
    assert early.receive() is None
    clients = [Raw(dataplane) for _ in range(64)]
    assert "has 64 clients already" in dataplane.refusal("show perfmon status")
    clients.pop().close()
    wait_for(dataplane.answers)


def test_a_stale_socket_is_replaced_and_a_live_one_is_not(lab):
    first = lab(CHAIN)
    env = {"PERFMON_RUN_DIR": str(first.run_dir)}
    assert "in use by another program" in lab(CHAIN, env=env).log()
    first.start("clocks")
    assert first.do("hooked") == 2
    first.process.kill()
    first.process.wait()
    assert lab(CHAIN, env=env).json("show perfmon status")["running"] is False


def test_a_run_folder_that_others_can_write_is_refused(lab, tmp_path):
    tmp_path.chmod(0o777)
    dataplane = lab(CHAIN, env={"PERFMON_RUN_DIR": str(tmp_path)})
    assert "chmod go-w" in dataplane.log() and not list(tmp_path.iterdir())
    assert dataplane.do("walk 10") == 0


def test_a_run_folder_of_another_user_is_refused(lab, tmp_path, root):
    os.chown(tmp_path, NOBODY, NOBODY)
    assert (
        "not a folder that this user owns"
        in lab(CHAIN, env={"PERFMON_RUN_DIR": str(tmp_path)}).log()
    )


def admitted(dataplane, **identity):
    script = "import socket, sys; s = socket.socket(socket.AF_UNIX)\n"
    script += "s.connect(sys.argv[1]); assert s.recv(1)"
    command = [os.path.realpath(sys.executable), "-c", script, dataplane.run_dir / "cli.sock"]
    return (
        subprocess.run(command, user=NOBODY, cwd="/", capture_output=True, **identity).returncode
        == 0
    )


def test_only_the_user_root_and_the_group_connect(lab, root):
    dataplane = lab(CHAIN, env={"PERFMON_GROUP": "4242"})
    dataplane.folder.chmod(0o755)
    assert admitted(dataplane, group=4242, extra_groups=[])
    assert admitted(dataplane, group=NOBODY, extra_groups=[4242])
    assert not admitted(dataplane, group=NOBODY, extra_groups=[])
    dataplane.run_dir.chmod(0o755)
    (dataplane.run_dir / "cli.sock").chmod(0o666)
    assert not admitted(dataplane, group=NOBODY, extra_groups=[])


@pytest.mark.uninstrumented
def test_a_socket_that_the_kernels_list_skips_once_is_found(loop, need):
    need(shutil.which("strace"), "strace")
    pid = loop("run").process.pid
    skip = ["strace", "-qq", "-P", f"/proc/{pid}/net/unix", "--inject=read:retval=0:when=1"]
    command = [*skip, CTL, "--pid", str(pid), "show perfmon status"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=20)
    assert result.returncode == 0 and "INJECTED" in result.stderr, result.stderr
