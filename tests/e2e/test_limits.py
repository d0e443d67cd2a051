"""Limits that no other test reaches, just below and far above, with time and memory capped."""

import os
import resource
import select
import subprocess
import time

import pytest
from rig import CTL, ROOT, Client, free_port, get, wait_for
from wire import Raw, text

pytestmark = pytest.mark.uninstrumented

CHAIN = {"rx": "", "tx": ""}
BUNDLE = "[bundle]\nname = {}\n[events]\nt = ticks\n"


@pytest.fixture
def capped(lab):
    dataplane = lab(CHAIN)
    started, before = time.monotonic(), dataplane.resident_kib()
    yield dataplane
    assert time.monotonic() - started < 30 and dataplane.resident_kib() - before < 64 << 10
    dataplane.measure("clocks", 10)
    assert dataplane.nodes()["tx"]["packets"] == 320


def test_the_number_of_bundles_and_of_those_in_a_run(capped, tmp_path):
    room = 256 - len(capped.json("show perfmon bundle")["rows"])
    files = [tmp_path / f"b{n}.ini" for n in range(3000)]
    for file in files:
        file.write_text(BUNDLE.format(file.stem))
    capped.ctl("load", *files[:room])
    assert "256" in capped.refusal("load", *files[room:])
    capped.start(",".join(file.stem for file in files[:32]))
    capped.ctl("perfmon stop")
    names = ",".join(file.stem for file in files[:room])
    assert "at most 32 bundles" in capped.refusal(f"perfmon start bundle {names}")


@pytest.mark.parametrize(
    ("line", "limit"),
    [("perfmon start bundle clocks every", 1000000), ("perfmon profile start frequency", 20000)],
)
def test_rates(capped, perf_events, line, limit):
    assert str(limit) in capped.refusal(line + f" {1000 * limit}")
    capped.ctl(f"{line} {limit}")
    capped.ctl("perfmon reset")


def test_the_length_of_a_command(capped):
    line = "show perfmon status"
    assert "running" in capped.ctl(line.ljust(4096))
    assert "4096" in capped.refusal(line.ljust(100000) + "x")


def test_the_size_of_a_saved_run(tmp_path):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    sample, path = ROOT / "tests/data/run-schema-1.json", tmp_path / "run.json"
    path.write_bytes(sample.read_bytes().ljust(255 << 20))
    assert Client({}).attempt("diff", sample, path, preexec_fn=cap).returncode == 0
    with path.open("w") as sparse:
        sparse.truncate(100 << 30)
    result = Client({}).attempt("diff", sample, path, preexec_fn=cap)
    assert result.returncode == 2 and "larger" in result.stderr


def calls_in_a_walk(dataplane):
    """A first walk makes the threads known, and each gets its probe."""
    dataplane.start("clocks")
    dataplane.do("walk 1")
    before = sum(row["calls"] for row in dataplane.stats("sum")["rows"])
    dataplane.do("walk 1")
    assert dataplane.do("lost") == 0
    return sum(row["calls"] for row in dataplane.stats("sum")["rows"]) - before


def test_threads_past_the_limit_run_unmeasured(lab):
    dataplane = lab(CHAIN, workers=300, lcores=1, megabytes=256)
    assert 250 * len(CHAIN) < calls_in_a_walk(dataplane) <= 256 * len(CHAIN)
    assert "the limit is 256 at a time" in dataplane.notes()


def test_nodes_past_the_limit_of_all_graphs_run_unmeasured(lab):
    dataplane = lab({f"n{i}": "" for i in range(500)}, workers=135, lcores=1, megabytes=1024)
    assert 65536 - 500 < calls_in_a_walk(dataplane) <= 65536
    assert "more than 65536 nodes" in str(dataplane.stats("sum")["notes"])


def test_the_last_queue_of_a_port_has_its_rows(loop):
    dataplane = loop("stop queues=1024 start")
    dataplane.measure("clocks", 2048)
    rows = dataplane.nodes()
    assert len(rows) == 3 * 1024 and rows["ethdev_tx-0-1023"]["packets"] == 64


def test_the_groups_of_a_run_and_of_all_runs(lab, tmp_path):
    dataplane = lab(CHAIN, model="counters=1", cpu="grt")
    files = [tmp_path / f"b{n}.ini" for n in range(90)]
    for n, file in enumerate(files):
        events = "".join(f"e{i} = r{n + 1:02x}{i + 0x80:02x}\n" for i in range(4))
        metric = "[metric all]\nformula = " + "+".join(f"e{i}" for i in range(4))
        file.write_text(f"[bundle]\nname = {file.stem}\n[events]\n{events}{metric}\n")
    dataplane.ctl("load", *files)

    def bundles(first, count):
        return ",".join(file.stem for file in files[first : first + count])

    assert "more than 64 groups" in dataplane.refusal(f"perfmon start bundle {bundles(0, 17)}")
    clients = [Raw(dataplane) for _ in range(5)]
    for n, client in enumerate(clients):
        # Each start calibrates 64 groups, and the model traps every rdpmc.
        client.socket.settimeout(120)
        for line in "(open reader)", f"perfmon start bundle {bundles(16 * n, 16)}":
            client.send("perfmon_table", text(line.encode()))
            reply = client.receive()
        assert (b"more than 256 groups" in reply) == (n == 4), reply


def test_waiting_requests_of_one_client(capped):
    client = Raw(capped)
    client.socket.sendall(client.request("cli_inband", text(b"wait 1")) * 17)
    assert b"already has 16 requests waiting" in client.receive()
    assert [client.receive()[6:10] for _ in range(16)] == [bytes(4)] * 16


def test_a_long_history_a_long_reply_and_clients_that_leave_it_unread(lab):
    dataplane = lab({f"{i:060}": "" for i in range(500)}, workers=32, lcores=1, megabytes=256)
    before = dataplane.resident_kib()
    dataplane.start("clocks interval 0.01")

    def intervals():
        # A look costs more than an interval does, so it is taken seldom.
        for _ in range(10):
            dataplane.do("walk 1")
            time.sleep(0.01)
        rows = dataplane.json("show perfmon history node *001 thread worker-1")["rows"]
        return [row["interval"] for row in rows] or [0]

    wait_for(lambda: intervals()[0] > 10, 180)
    dataplane.ctl("perfmon stop")
    # Beside 64 MiB of history, the probes and each of a few snapshots take about 20.
    assert len(intervals()) < 600 and dataplane.resident_kib() - before < 192 << 10
    assert "limit of 33554432 bytes" in Raw(dataplane).cli("show perfmon history")

    client = Raw(dataplane)
    lines = (f"show perfmon history last {n}" for n in range(1, 600))
    line, size = next((line, size) for line in lines if (size := len(client.cli(line))) > 12 << 20)
    room = (256 << 20) // size
    clients = [Raw(dataplane) for _ in range(room + 3)]
    for client in clients:
        client.send("cli_inband", text(line.encode()))
        assert select.select([client.socket], [], [], 20)[0]
    whole = sum(len(client.receive() or b"") > size for client in clients)
    assert room - 1 <= whole <= room + 1


def test_the_sockets_of_one_exporter(tmp_path):
    sockets, port = [f"{tmp_path}/{n}" for n in range(1025)], free_port()
    serve = ["serve", "--listen", f"127.0.0.1:{port}"]
    assert "limit of 1024 sockets" in Client(os.environ).refusal(*serve, *sockets)
    with subprocess.Popen([CTL, *serve, *sockets[1:]], stderr=subprocess.DEVNULL) as exporter:
        try:
            page = wait_for(lambda: get(f"http://127.0.0.1:{port}/metrics"))
        finally:
            exporter.terminate()
    assert page.count("\nperfmon_up{") == 1024
