"""Prometheus and DPDK's telemetry, with their own tools."""

import json
import re
import shutil
import socket
import subprocess
import time
import urllib.parse
import urllib.request

import pytest
from pytest import approx
from rig import CTL, CYCLES, INSTRUCTIONS, ROOT, wait_for

CHAIN = {"rx": "", 'a"cl\\': f"{CYCLES}=3200 {INSTRUCTIONS}=6400"}
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def get(url):
    try:
        return DIRECT.open(url, timeout=20).read().decode()
    except OSError:
        return ""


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
        wait_for(lambda: get(f"http://127.0.0.1:{port}/metrics"))
        return f"127.0.0.1:{port}"

    return start


def test_a_real_prometheus_gives_the_clis_figure_under_sampling(
    lab, exporter, background, need, tmp_path
):
    need(shutil.which("prometheus"), "the package prometheus")
    dataplane = lab(CHAIN, model="")
    dataplane.do("run")
    dataplane.start("inst-and-clock,clocks every 1000")
    target, port = exporter(env=dataplane.env), free_port()
    subprocess.run(
        ["promtool", "check", "metrics"],
        input=get(f"http://{target}/metrics"),
        text=True,
        check=True,
    )
    rules = ROOT / "monitoring/perfmon.rules.yml"
    subprocess.run(["promtool", "check", "rules", rules], check=True)
    (tmp_path / "config.yml").write_text(
        json.dumps(
            {
                "global": {"scrape_interval": "500ms", "evaluation_interval": "500ms"},
                "rule_files": [str(rules)],
                "scrape_configs": [
                    {"job_name": "perfmon", "static_configs": [{"targets": [target]}]}
                ],
            }
        )
    )
    background(
        "prometheus",
        f"--config.file={tmp_path}/config.yml",
        f"--storage.tsdb.path={tmp_path}/data",
        f"--web.listen-address=127.0.0.1:{port}",
    )

    def query(promql):
        answer = get(f"http://127.0.0.1:{port}/api/v1/query?query={urllib.parse.quote(promql)}")
        return answer and json.loads(answer)["data"]["result"]

    found = wait_for(
        lambda: query('node:perfmon_events_per_packet:rate5m{event="instructions",node!="rx"}'), 60
    )
    assert found[0]["metric"]["node"] == 'a"cl\\'
    assert float(found[0]["value"][1]) == approx(
        dataplane.metric("instructions_per_packet")['a"cl\\']
    )
    for panel in json.loads((ROOT / "monitoring/grafana-dashboard.json").read_text())["panels"]:
        promql = (
            panel["targets"][0]["expr"]
            .replace("$__rate_interval", "1m")
            .replace("$event", "cycles")
        )
        assert query(re.sub(r"\$\w+", ".*", promql)), panel["title"]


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
