"""Words, tables and formats, through perfmonctl and through cli.sock."""

import csv
import io
import re
import socket

import pytest
from rig import CTL, CYCLES, INSTRUCTIONS

CHAIN = {"rx": "", "slow": "spin=20000", "fast": "spin=2000", "tx": ""}
HOSTILE = ['=cmd|"x",y', "<script>\x1b[2J", "a b\nc\\", "%s%n" + "x" * 59, "caf\u00e9"]


def connect(dataplane):
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(20)
    connection.connect(str(dataplane.run_dir / "cli.sock"))
    return connection


def read_until(connection, end):
    data = b""
    while not data.endswith(end):
        chunk = connection.recv(65536)
        assert chunk, data
        data += chunk
    return data


def vppctl(dataplane, command):
    """What VPP's vppctl does with a command on its command line."""
    with connect(dataplane) as connection:
        assert connection.recv(6) == b"\xff\xfa\x18\x01\xff\xf0"
        connection.sendall(b"\xff\xfa\x18\x00vppctl\xff\xf0" + command.encode() + b"\n\0")
        output = read_until(connection, b"\0")
        connection.sendall(b"quit\n")
        assert connection.recv(1) == b""
    return output[:-1].decode()


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (
            "perfmon start bundle topdown-lv1",
            "unknown input 'topdown-lv1': no such bundle; did you mean topdown-lvl1",
        ),
        ("perfmon strat", "did you mean start"),
        ("perfmon start bundle clocks evry 3", "unknown input 'evry'; did you mean every"),
        ("perfmon start", "please specify bundle name"),
        ("perfmon start bundle", "please specify bundle name"),
        ("perfmon start bundle clocks type", "please specify a valid type"),
        ("perfmon start bundle clocks type thread", "clocks counts with type node"),
        ("perfmon start bundle clocks every 0", "every takes a whole number above 0"),
        ("perfmon start bundle clocks every 2 budget 1", "give one of them"),
        ("perfmon start bundle clocks budget 101", "budget must be"),
        ("perfmon start bundle clocks duration nan", "takes a number"),
        ("perfmon stop", "not running"),
        ("show perfmon statistics", "no bundle selected"),
        ("show perfmon", "`show perfmon ?` shows what may follow"),
        ("show perfmon source linx", "did you mean linux"),
    ],
)
def test_bad_words_get_the_cause_and_the_nearest(lab, line, expected):
    assert expected in lab(CHAIN).refusal(line)


def test_words_may_be_short_in_any_case_and_lists_may_have_spaces(lab):
    dataplane = lab(CHAIN)
    assert dataplane.ctl("PERFMON sta bun Clocks, clocks dur 60s") == ""
    assert "please stop first" in dataplane.refusal("perfmon start bundle clocks")
    assert dataplane.json("sh perf stat")["duration"] == 60


def test_help_at_every_level(lab):
    dataplane = lab(CHAIN)
    commands = [row["words"] for row in dataplane.json("?")["rows"]]
    assert len(commands) > 15 and "perfmon stop" in dataplane.ctl("perfmon ?")
    assert "perfmon stop" not in dataplane.ctl("help show perfmon")
    for command in commands:
        assert command in dataplane.ctl(f"{command} help")


def test_with_no_graph_there_is_still_a_title(lab):
    dataplane = lab({})
    dataplane.start("clocks")
    assert dataplane.ctl("show perfmon statistics").split()[0] == "time"
    assert dataplane.stats()["rows"] == []


def test_sorting_filtering_and_adding_up(lab):
    dataplane = lab(CHAIN, workers=2)
    dataplane.measure("clocks", 500)

    def names(options):
        return [(row["thread"], row["node"]) for row in dataplane.stats(options)["rows"]]

    assert [node for _, node in names("sort Clocks/Packet")][::4] == ["slow", "slow"]
    assert names("thread 2 node *x sort node") == [("worker-2", "rx"), ("worker-2", "tx")]
    total = dataplane.nodes("sum")["fast"]
    assert (total["thread"], total["calls"]) == ("total", 1000) and total["metrics"][
        "batch_p50"
    ] > 1500
    assert "did you mean calls" in dataplane.refusal("show perfmon statistics sort cals")
    assert re.search(
        r"Calls +Packets +ticks +Coverage", dataplane.ctl("show perfmon statistics raw")
    )


def test_hostile_names_stay_text_in_every_format(lab):
    dataplane = lab({"rx": "", **dict.fromkeys(HOSTILE, "")})
    dataplane.do("node %FF%C2%9Bbad")
    dataplane.do("rebuild")
    dataplane.measure("clocks", 5)
    assert list(dataplane.nodes())[1:] == [*HOSTILE, "\\xff\x9bbad"]
    for form in ("text", "csv", "prometheus", "json"):
        output = dataplane.ctl("--format", form, "show perfmon statistics")
        assert not re.search(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", output) and HOSTILE[3] in output
    rows = list(
        csv.DictReader(io.StringIO(dataplane.ctl("--format", "csv", "show perfmon statistics")))
    )
    assert rows[1]["node"] == "'" + HOSTILE[0] and rows[3]["node"] == HOSTILE[2]
    assert float(rows[1]["packets_per_call"]) == 32 and rows[-1]["clocks_per_packet"] == ""


def test_the_steps_of_vpps_own_perfmon_test(lab, perf_events):
    dataplane = lab(CHAIN)
    assert "context-switches" in vppctl(dataplane, "show perfmon bundle")
    assert "description: Linux kernel performance counters" in vppctl(
        dataplane, "show perfmon source linux verbose"
    )
    assert vppctl(dataplane, "perfmon start bundle context-switches type thread") == ""
    assert "name: context-switches" in vppctl(dataplane, "show perfmon active-bundle")
    assert vppctl(dataplane, "perfmon stop") == ""
    table = vppctl(dataplane, "show perfmon statistics")
    assert "per-thread context switches" in table.splitlines()[0]
    assert re.search(r"^worker-1 \(1\) +[\d.]+ +[\d.]+$", table, re.M)
    assert vppctl(dataplane, "perfmon reset") == vppctl(dataplane, "perfmon reset") == ""
    assert "name: context-switches" not in vppctl(dataplane, "show perfmon active-bundle")


@pytest.mark.parametrize(
    "cpu", ["skx", "spr", "snr", "grt", "srf", "zen2", "zen5", "neoverse-n1", "neoverse-v2"]
)
def test_csits_tables_have_six_plain_numbers_on_every_cpu(lab, cpu):
    work = f"{CYCLES}=9 0x76=9 0x11=9 {INSTRUCTIONS}=9 0x8=9 0x1d1=9 0x129=9 0x4=9"
    dataplane = lab({"rx": work, "a node": work}, model="", cpu=cpu)

    for bundle, title in (
        ("inst-and-clock", "instructions/packet, cycles/packet and IPC"),
        ("cache-hierarchy", "cache hits and misses"),
    ):
        dataplane.measure(f"{bundle} every 1", 1000)
        first, _, thread, *rows = vppctl(dataplane, "show perfmon statistics").splitlines()
        assert first.lstrip() == title and thread == "worker-1 (1)"
        assert all(re.fullmatch(r" *\S+( +[\d.]+){6}", row) for row in rows[:2])


def test_show_runtime_counts_from_clear_runtime(lab):
    dataplane = lab(CHAIN)
    dataplane.do("walk 5")
    assert vppctl(dataplane, "clear runtime") == ""
    dataplane.do("walk 10")
    assert re.search(
        r"^slow +active +10 +320 +0 +[\d.]+ +32.00$", vppctl(dataplane, "show runtime"), re.M
    )


def test_a_pipe_into_the_cli_socket_gets_plain_text(lab):
    with connect(lab(CHAIN)) as connection:
        connection.sendall(
            b"x" * 100000 + b"\nperfmon start bundle clocks\r\nwait 0.1\nshow perfmon status"
        )
        connection.shutdown(socket.SHUT_WR)
        output = connection.makefile("rb").read().removeprefix(b"\xff\xfa\x18\x01\xff\xf0").decode()
    assert output.startswith("the command is longer") and "running: yes" in output
    assert float(re.search(r"seconds: (\S+)", output)[1]) >= 0.1


def test_a_terminal_on_the_cli_socket_gets_a_prompt_and_editing(lab):
    with connect(lab(CHAIN)) as connection:
        connection.recv(6)
        connection.sendall(b"\xff\xfa\x18\x00xterm\xff\xf0")
        read_until(connection, b"perfmon# ")
        for keys in (b"show perfmon statu\txx\x7f\x7f\r", b"\x1b[A\r"):
            connection.sendall(keys)
            assert b"running: no\r\n" in read_until(connection, b"\r\nperfmon# ")
        connection.sendall(b"\x04")
        assert b"running" not in connection.makefile("rb").read()


def test_the_shell_completes_and_remembers(lab, terminal, tmp_path):
    dataplane = lab(CHAIN)
    terminal.start(f"HOME={tmp_path} {CTL}; HOME={tmp_path} {CTL}", dataplane.env)
    terminal.shows("perfmon#")
    terminal.press("perfmon sta", "Tab", "bun", "Tab", "clo", "Tab")
    terminal.shows("perfmon start bundle clocks")
    terminal.press("Enter", "quit", "Enter")
    terminal.shows("quit.*quit.*quit.*perfmon#")
    terminal.press("Up", "Enter")
    terminal.shows("please stop first")


def test_a_script_on_standard_input_reports_failure(lab):
    dataplane = lab(CHAIN)
    assert (
        dataplane.attempt(input="\ufeff# note\r\n\r\nperfmon start bundle clocks\r\n").returncode
        == 0
    )
    assert dataplane.attempt(input="perfmon start bundle clocks\nperfmon stop\n").returncode == 1


def test_help_for_perfmonctls_own_commands_and_misplaced_options(lab):
    dataplane = lab(CHAIN)
    for words in (("help", "record"), ("record", "help"), ("load", "?"), ("doctor", "--help")):
        assert dataplane.ctl(*words).startswith("Usage: perfmonctl")
    assert "go before" in dataplane.refusal("show", "perfmon", "status", "--format", "json")


def test_ready_waits_for_the_first_walk(lab):
    dataplane = lab(CHAIN)
    assert "walked no graph" in dataplane.refusal("--timeout", 0.3, "ready")
    dataplane.do("walk 1")
    dataplane.ctl("ready")
