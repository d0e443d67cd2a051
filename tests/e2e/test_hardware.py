"""The machine's own PMU, against `perf stat` and read()."""

import shutil
import subprocess
import time

import pytest
from pytest import approx

pytestmark = pytest.mark.alone


def test_own_pmu_agrees_with_perf_stat_and_read(lab):
    dataplane = lab({"rx": "", "long": "instructions=640000"})
    bundle = dataplane.json("show perfmon bundle inst-and-clock")["rows"][0]
    if not bundle["available"]:
        pytest.skip(bundle["reason"])
    if not shutil.which("perf"):
        pytest.skip("needs the package linux-perf")
    dataplane.measure("inst-and-clock every 1", 2000)
    by_rdpmc = dataplane.metric("instructions_per_packet")["long"]
    assert by_rdpmc == approx(20000, rel=0.005)
    dataplane.measure("inst-and-clock type thread", 2000)
    worker = dataplane.stats("thread worker-1")["rows"][0]
    assert worker["metrics"]["instructions_per_packet"] == approx(by_rdpmc, rel=0.005)
    command = [
        "perf",
        "stat",
        "-x,",
        "-e",
        "instructions:u",
        "-p",
        str(dataplane.process.pid),
        "sleep",
        "4",
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as perf:
        time.sleep(1)
        dataplane.do("walk 2000")
        counts = [line.split(",")[0] for line in perf.stderr.read().splitlines()]
    assert sum(int(count) for count in counts if count.isdigit()) / 64000 == approx(
        by_rdpmc, rel=0.01
    )
