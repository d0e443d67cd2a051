"""Prometheus and DPDK's telemetry, with their own tools."""

import json
import os
import re
import shutil
import signal
import subprocess
import time
import urllib.parse
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import stock
from pytest import approx
from rig import BUILD, CTL, CYCLES, INSTRUCTIONS, PLUGIN, ROOT, free_port, get, wait_for

CHAIN = {"rx": "", 'a"cl\\': f"{CYCLES}=3200 {INSTRUCTIONS}=6400"}


@pytest.fixture
def background():
    processes = []

    def start(*command, **options):
        processes.append(
            subprocess.Popen(list(map(str, command)), stderr=subprocess.DEVNULL, **options)
        )

    yield start
    for process in processes:
        process.terminate()
        process.wait()


@pytest.fixture
def exporter(background):
    def start(*sockets, env):
        port = free_port()
        background(CTL, "serve", "--listen", f"127.0.0.1:{port}", *sockets, env=env)
        wait_for(lambda: get(f"http://127.0.0.1:{port}/metrics") is not None)
        return f"127.0.0.1:{port}"

    return start


class Prometheus:
    """With the shipped rules, in which a minute has become 0.4 s."""

    def __init__(self, background, target, folder):
        rules = (ROOT / "monitoring/perfmon.rules.yml").read_text()
        rules = re.sub(r"(\[|for: )(\d+)m", lambda m: f"{m[1]}{400 * int(m[2])}ms", rules)
        (folder / "rules.yml").write_text(rules.replace("time() - 600", "time() - 3"))
        paces = {"scrape_interval": "400ms", "evaluation_interval": "200ms"}
        job = {"job_name": "perfmon", "static_configs": [{"targets": [target]}]}
        config = {"global": paces, "rule_files": ["rules.yml"], "scrape_configs": [job]}
        (folder / "config.yml").write_text(json.dumps(config))
        self.address = f"127.0.0.1:{free_port()}"
        options = ["--config.file=config.yml", f"--web.listen-address={self.address}"]
        background("prometheus", *options, cwd=folder)

    def query(self, promql):
        answer = get(f"http://{self.address}/api/v1/query?query={urllib.parse.quote(promql)}")
        return answer and json.loads(answer)["data"]["result"]

    def awaits(self, *, firing="", clear="", labels=""):
        def fires(name):
            return self.query(f'ALERTS{{alertname="Perfmon{name}",alertstate="firing"{labels}}}')

        wait_for(lambda: all(map(fires, firing.split())), 30, f"{firing} to fire")
        wait_for(lambda: not any(map(fires, clear.split())), 30, f"{clear} to clear")


@pytest.fixture
def own_name(tmp_path):
    """A copy of a program, by whose name an exporter can be kept to this test's processes."""
    return lambda program, n=0: Path(shutil.copy(program, tmp_path / f"fleet-{os.getpid()}-{n}"))


@pytest.mark.alone
@pytest.mark.uninstrumented
def test_alerts_fire_and_clear_on_a_real_prometheus(
    lab, offered, exporter, background, need, own_name, tmp_path
):
    need(shutil.which("prometheus"), "the package prometheus")
    program, env = own_name(BUILD / "tests/offered"), {"PERFMON_RUN_DIR": ""}
    target = exporter("--attach", "--only", f"fleet-{os.getpid()}-*", env={**os.environ, **env})
    prometheus = Prometheus(background, target, tmp_path)
    counted = lab(CHAIN, model="", program=own_name(BUILD / "tests/perfmon-lab", 1))
    counted.do("run")
    counted.start("inst-and-clock,clocks every 1000")
    cost = 'node:perfmon_events_per_packet:rate5m{event="instructions",node!="rx"}'
    found = wait_for(lambda: prometheus.query(cost), 60)[0]
    assert (found["metric"]["node"], float(found["value"][1])) == ('a"cl\\', approx(200))

    def start():
        return offered("loop", "rate=200000", program=program, attach=False, env=env)

    dataplane = start()
    ours = f',dataplane="{program.name}"'
    wait_for(lambda: prometheus.query(f"rate(perfmon_port_packets_total{{{ours[1:]}}}[2s]) > 0"))
    page = get(f"http://{target}/metrics")
    subprocess.run(["promtool", "check", "metrics"], input=page, text=True, check=True)
    subprocess.run(
        ["promtool", "check", "rules", ROOT / "monitoring/perfmon.rules.yml"], check=True
    )
    for panel in json.loads((ROOT / "monitoring/grafana-dashboard.json").read_text())["panels"]:
        promql = panel["targets"][0]["expr"].replace("$__rate_interval", "1m")
        promql = re.sub(r"\$\w+", ".*", promql.replace("$event", "cycles"))
        wait_for(lambda promql=promql: prometheus.query(promql), what=panel["title"])
    counted.process.kill()

    dataplane.plant("spin", length=20000, period=100000)
    prometheus.awaits(firing="Stalls", labels=f'{ours},cause="running"')
    prometheus.awaits(firing="Drops", clear="WorkerStuck DataplaneDied", labels=ours)
    dataplane.plant("hang")
    prometheus.awaits(firing="WorkerStuck", labels=ours)
    prometheus.awaits(clear="Stalls", labels=f'{ours},cause="running"')
    dataplane.do("kind 0")
    dataplane.do("rate 0")
    prometheus.awaits(firing="LittleHeadroom", clear="WorkerStuck Drops", labels=ours)
    dataplane.process.send_signal(signal.SIGSTOP)
    prometheus.awaits(firing="DataplaneSilent", clear="DataplaneDied", labels=ours)
    dataplane.process.kill()
    prometheus.awaits(firing="DataplaneDied", clear="DataplaneSilent", labels=ours)
    start()
    prometheus.awaits(firing="DataplaneRestarted", clear="DataplaneDied", labels=ours)
    wait_for(lambda: prometheus.query(f"perfmon_worker_headroom_ratio{{{ours[1:]}}}"))
    prometheus.awaits(clear="DataplaneRestarted LittleHeadroom DataplaneSilent", labels=ours)


@pytest.mark.uninstrumented
def test_hung_dataplanes_share_one_deadline(started, exporter, own_name, tmp_path):
    program = own_name(stock.two_nodes(tmp_path / "graph"))
    env = {"NAP": "2000", "PERFMON_MONITOR": "1"}
    dataplanes = [started(stock.TwoNodes([program], env=env)) for _ in range(7)]
    address = exporter("--only", program.name, env={**os.environ, "PERFMON_RUN_DIR": ""})
    for dataplane in dataplanes[1:]:
        dataplane.freeze()
    start = time.monotonic()
    with ThreadPoolExecutor(3) as scrapers:
        page = min(scrapers.map(get, [f"http://{address}/metrics"] * 3))
    assert time.monotonic() - start < 5
    assert sorted(re.findall(r"^perfmon_up.* (\d)$", page, re.M)) == list("0000001")
    assert re.search(rf'node_packets_total.*{dataplanes[0].run_dir}.*"work"}} [1-9]', page)


@pytest.mark.uninstrumented
def test_the_exporter_attaches_only_if_told_and_forgets_who_detached(loop, exporter, own_name):
    program = own_name(BUILD / "tests/poll-loop")
    dataplane = loop("run", attach=False, program=program)
    env = {**os.environ, "PERFMON_RUN_DIR": ""}
    url = f"http://{exporter('--only', program.name, env=env)}/metrics"
    time.sleep(0.3)
    assert not get(url) and "not attached" in dataplane.refusal(
        "--pid", dataplane.process.pid, "show perfmon status"
    )
    dataplane.attach()
    assert re.search(r"^perfmon_up.* 1\n(.|\n)*^perfmon_monitoring.* 0$", get(url), re.M)
    dataplane.ctl("detach", dataplane.process.pid)
    assert "perfmon_up" not in get(url)
    assert "leave out" in dataplane.refusal("serve", "--attach")
    dataplane.attach()
    assert re.search(r"^perfmon_up.* 1$", get(url), re.M)


@pytest.mark.uninstrumented
def test_a_dataplane_that_is_slow_to_die_is_still_missed(lab, exporter, own_name):
    program = own_name(BUILD / "tests/perfmon-lab")
    dataplane = lab(CHAIN, program=program)
    address = exporter("--only", program.name, env={**os.environ, "PERFMON_RUN_DIR": ""})
    # This ends our threads, as the start of an exit does.
    dataplane.ctl("detach", dataplane.process.pid)
    assert not get(f"http://{address}/metrics")
    dataplane.process.kill()
    dataplane.process.wait()
    assert re.search(r"^perfmon_exited.* 1$", get(f"http://{address}/metrics"), re.M)


@pytest.mark.uninstrumented
def test_a_successor_that_takes_the_socket_early_is_a_restart(lab, exporter, own_name):
    """The name is longer than the kernel keeps."""
    program = own_name(BUILD / "tests/perfmon-lab", "with-a-long-name")
    old = lab(CHAIN, program=program)
    address = exporter("--only", program.name, env={**os.environ, "PERFMON_RUN_DIR": ""})
    assert re.search(r"^perfmon_up.* 1$", get(f"http://{address}/metrics"), re.M)
    old.ctl("detach", old.process.pid)
    lab(CHAIN, program=program, env={"PERFMON_RUN_DIR": str(old.run_dir)})
    get(f"http://{address}/metrics")
    old.process.kill()
    old.process.wait()
    page = get(f"http://{address}/metrics")
    assert re.findall(r"^perfmon_(up|exited).* (\d)$", page, re.M) == [("up", "1"), ("exited", "0")]
    assert "\nperfmon_restarted" in page


@pytest.mark.uninstrumented
def test_a_bad_option_does_not_make_the_exporter_undo_a_detach(loop, exporter, own_name):
    program = own_name(BUILD / "tests/poll-loop")
    dataplane = loop("walk=1", attach=False, program=program)
    env = {**os.environ, "PERFMON_RUN_DIR": "", "PERFMON_MONITOR": "maybe"}
    exporter("--attach", "--only", program.name, env=env)
    wait_for(lambda: "PERFMON_MONITOR must be" in dataplane.log())
    time.sleep(0.2)
    dataplane.ctl("detach", dataplane.process.pid)
    time.sleep(2)
    assert "not attached" in dataplane.refusal(
        "--pid", dataplane.process.pid, "show perfmon status"
    )


@pytest.mark.parametrize(
    ("value", "stall"), [("1", 100), (" Yes\r", 100), ("stall 500 no-ports", 500)]
)
def test_a_variable_starts_the_monitor_with_the_program(lab, value, stall):
    dataplane = lab(CHAIN, env={"PERFMON_MONITOR": value})
    wait_for(lambda: dataplane.json("show perfmon status")["monitoring"])
    assert dataplane.json("show perfmon stalls")["stall_microseconds"] == stall


def test_a_bad_value_of_that_variable_is_logged(lab):
    dataplane = lab(CHAIN, env={"PERFMON_MONITOR": "maybe"})
    wait_for(lambda: "PERFMON_MONITOR must be 1, 0 or" in dataplane.log())
    assert not lab(CHAIN, env={"PERFMON_MONITOR": "0"}).json("show perfmon status")["monitoring"]


def series(dataplane):
    page = dataplane.ctl("--format", "prometheus", "show perfmon counters")
    return {name: float(value) for name, value in re.findall(r"^perfmon_(\S+) (\S+)$", page, re.M)}


@pytest.mark.alone
@pytest.mark.uninstrumented
def test_the_monitors_counters_agree_with_known_costs_and_never_fall(offered):
    dataplane = offered("graph", "rate=0 fixed=20000 each=0")
    dataplane.ctl("perfmon monitor start interval 0.05")
    dataplane.plant("sleep", length=5000, period=100000)
    last = {}
    for _ in range(40):
        now = series(dataplane)
        assert all(
            now[name] >= last[name] for name in last if re.search("_(total|sum|bucket)", name)
        )
        last = now
        time.sleep(0.01)
    dataplane.do("kind 0")
    time.sleep(0.1)
    now = series(dataplane)
    stalls = [now[f'stall_seconds_bucket{{cause="blocked",le="{le}"}}'] for le in (0.003, "+Inf")]
    assert stalls == [0, dataplane.do("planted")] and stalls[1] > 3
    batches = now['node_batch_cycles_count{node="work"}']
    assert batches == approx(now['node_packets_total{node="work"}'] / 32, rel=0.01)
    assert now['node_batch_cycles_sum{node="work"}'] / batches == approx(20000, rel=0.15)
    below, within = (
        now[f'node_batch_cycles_bucket{{node="work",le="{n}"}}'] for n in (10000, 30000)
    )
    assert below < 0.01 * batches and within > 0.9 * batches


def test_the_packets_of_a_graph_that_is_gone_stay_counted(lab):
    dataplane = lab({"rx": "", "tx": ""})
    dataplane.ctl("perfmon monitor start")
    dataplane.do("walk 100")
    with ThreadPoolExecutor() as meanwhile:
        meanwhile.submit(dataplane.do, "rebuild 800")
        time.sleep(0.5)
        assert series(dataplane).get('node_packets_total{node="tx"}') == 3200


def test_the_exported_series_are_bounded(lab):
    clones = {"rx": "source empty", **{f"rx-{n}": "source burst=1" for n in range(20)}}
    dataplane = lab({**clones, **{f"n{i}": "" for i in range(300)}})
    dataplane.ctl("perfmon monitor start")
    dataplane.do("walk 1")
    packets = {name: n for name, n in series(dataplane).items() if name.startswith("node_packets")}
    assert len(packets) == 128 and packets['node_packets_total{node="rx"}'] == 20
    assert packets['node_packets_total{node="(other)"}'] == 20 * (301 - 127)


@pytest.mark.uninstrumented
def test_ready_needs_no_statistics_of_the_graph(started, tmp_path):
    (tmp_path / "off.h").write_text("#include <rte_config.h>\n#undef RTE_LIBRTE_GRAPH_STATS\n")
    program = stock.two_nodes(tmp_path / "graph", "-include", tmp_path / "off.h")
    for launcher, libraries in (([], [PLUGIN]), ([CTL, "run", "--simulate", "--"], [])):
        dataplane = started(stock.TwoNodes([*launcher, program], libraries=libraries))
        assert not dataplane.json("show runtime")["rows"]


def test_the_exporter_serves_several_dataplanes_through_restarts(lab, exporter):
    first, second = lab(CHAIN), lab(CHAIN)
    address = exporter(first.run_dir / "api.sock", second.run_dir / "api.sock", env=first.env)
    url = f"http://{address}/metrics"

    def up():
        return re.findall(r"^perfmon_up.* (\d)$", get(url), re.M)

    assert up() == ["1", "1"]
    first.process.kill()
    first.process.wait()
    assert up() == ["0", "1"]
    lab(CHAIN, env={"PERFMON_RUN_DIR": str(first.run_dir)}).measure("clocks", 10)
    assert up() == ["1", "1"] and 'node="rx",kind="node"} 320\n' in get(url)


def test_exported_counters_never_fall(lab):
    dataplane, last = lab({"rx": "idle=1", "nothing": "", "tx": ""}), {}
    dataplane.do("run")
    dataplane.start("clocks")
    for _ in range(40):
        page = dataplane.ctl("--format", "prometheus", "show perfmon statistics")
        now = {
            name: int(value) for name, value in re.findall(r"^(\w+_total\{.*\}) (\d+)$", page, re.M)
        }
        assert all(now[name] >= value for name, value in last.items())
        last = now
        time.sleep(0.005)
    assert len(last) > 15


def test_stock_dpdk_telemetry_reads_a_large_graph_whole(lab, need):
    need(shutil.which("dpdk-telemetry.py"), "the package dpdk-dev")
    names = [f"node-{i}-" + "x" * 50 for i in range(300)]
    dataplane = lab(dict.fromkeys(names, ""), workers=2)

    def ask(line):
        env = {**dataplane.env, "RUNTIME_DIRECTORY": str(dataplane.folder)}
        output = subprocess.check_output(
            ["dpdk-telemetry.py"], input=line + "\n", env=env, text=True
        )
        return json.loads(output.splitlines()[-1])[line.split(",")[0]]

    assert "no bundle selected" in ask("/perfmon/stats")["error"]
    assert "error" not in ask("/perfmon/monitor_start,stall 500")
    assert ask("/perfmon/stalls,sum")["stall_microseconds"] == "500.000000"
    assert ask("/perfmon/load")["rows"]["0"]["thread"] == "worker-1"
    assert "error" not in ask("/perfmon/monitor_stop")
    assert ask("/perfmon/start,bundle clocks")["running"] == 1
    dataplane.do("walk 20")
    ask("/perfmon/stop")
    page, rows = ask("/perfmon/stats,thread worker-2"), {}
    while True:
        for number, cells in page["rows"].items():
            rows.setdefault(int(number), {}).update(cells)
        if "next" not in page:
            break
        page = ask(f"/perfmon/page,{page['next']}")
    assert len(rows) == page["total_rows"] == 304
    for number, shown in enumerate(dataplane.stats("thread worker-2")["rows"]):
        assert (rows[number]["node"], rows[number]["packets"]) == (names[number], 640)
        assert float(rows[number]["metrics/clocks_per_packet"]) == approx(
            shown["metrics"]["clocks_per_packet"], abs=1e-5
        )
    assert "no such page" in ask("/perfmon/page,1:5")["error"]
    assert ask("/perfmon/bundles")["total_rows"] > 25
