"""Each recipe, run as it is printed but with shorter waits, finds what was planted."""

import os
import re
import subprocess

import pytest
from rig import CTL, DEMO, ROOT, free_port

pytestmark = [pytest.mark.uninstrumented, pytest.mark.usefixtures("perf_events")]
SECTIONS = dict(
    section.split("\n", 1) for section in (ROOT / "docs/recipes.md").read_text().split("\n## ")
)


@pytest.fixture
def follow(tmp_path):
    def run(title, before="", status=0, **variables):
        steps = re.findall(r"^\$ (.*?)$|^```sh\n(.*?)```", SECTIONS[title], re.M | re.S)
        script = "\n".join(map("".join, steps)).replace("wait 5", "wait 1.2")
        script = script.replace("--seconds 5", "--seconds 0.3")
        script = script.replace("diagnose ", "diagnose --seconds 1 ")
        address = f"127.0.0.1:{free_port()}"
        script = script.replace("serve", f"serve --listen {address} run/api.sock")
        script = script.replace("127.0.0.1:9482", address)
        env = {"PATH": f"{CTL.parent}:{os.environ['PATH']}", "RUNTIME_DIRECTORY": tmp_path}
        env |= {"PERFMON_RUN_DIR": tmp_path / "run", **variables}
        result = subprocess.run(
            ["bash", "-ec", f"trap 'kill $(jobs -p) 2>&- || true' EXIT\n{before}\n{script}"],
            cwd=tmp_path,
            env={name: str(value) for name, value in env.items()},
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert result.returncode == status, result.stdout + result.stderr
        return " ".join(result.stdout.split())

    return run


def write_router(path, options):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\nexec {DEMO} --seconds 60 {options}\n")
    path.chmod(0o755)


def test_no_recipe_lacks_a_test():
    tests = (ROOT / "tests/e2e/test_recipes.py").read_text()
    assert [title for title in list(SECTIONS)[1:] if f'"{title}"' not in tests] == []


@pytest.mark.alone
def test_drops(follow, offered, quiet_worker):
    dataplane = offered("loop", "rate=1000000", attach=False)
    dataplane.plant("spin", length=10000, period=100000)
    screen = follow("Why do we drop packets?", PID=dataplane.process.pid)
    assert "of their packets: worker-1 stalls" in screen and "look at sweep_table" in screen


@pytest.mark.alone
def test_headroom(follow, offered, quiet_worker):
    dataplane = offered("graph", "rate=1000000", attach=False)
    screen = follow("How much headroom is left?", PID=dataplane.process.pid)
    rate, least = re.search(r"worker-1 ([\d.]+) .* \(([\d.]+)-", screen).groups()
    assert float(rate) == pytest.approx(1, rel=0.1) and float(least) > 1


def test_the_slow_line(follow, tmp_path):
    lines = (ROOT / "examples/demo/flows.c").read_text().splitlines()
    number = next(n for n, text in enumerate(lines, 1) if "rte_hash_lookup(" in text)
    start = "perfmon-demo --seconds 60 >log 2>&1 & PID=$!; until grep -q forwarding log; do :; done"
    tables = follow("From a slow node to my line", f"touch log; {start}")
    assert re.search(rf" Line flow_table (\S+ ){{4,5}}flows.c:{number} ", tables), tables
    assert f"line {number} of `flows.c`" in SECTIONS["From a slow node to my line"]


@pytest.mark.alone
def test_the_ci_job(follow, tmp_path):
    write_router(tmp_path / "old/router", "--flows 1000 --rules 1")
    write_router(tmp_path / "new/router", "--flows 1000 --rules 1 --burst 1")
    table = follow("A CI job", status=1)
    assert re.search(r"whole dataplane[^R]*REGRESSION", table), table
    assert "REGRESSION" in (tmp_path / "report.html").read_text()


def test_leaving_it_on(follow, tmp_path):
    write_router(tmp_path / "router", "--flows 1000 --rate 100000")
    output = follow("Leaving it on")
    assert 0 < float(re.search(r"perfmon_worker_headroom_ratio\S+ (\S+)", output)[1]) < 1


def test_a_container(follow, contained):
    dataplane, pid = contained()
    dataplane.do("run")

    output = follow("In a container", f"docker() {{ echo {pid}; }}", PERFMON_RUN_DIR="")
    assert "watched for" in output and re.search(r"ethdev_tx-0-0 \d+ \d+ 32.00", output)
