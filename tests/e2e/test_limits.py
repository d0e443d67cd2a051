"""Limits that no other test reaches, just below and far above, with time and memory capped."""

import resource
import time

import pytest
from rig import ROOT, Client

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
