"""The names and lines of a program that is built and installed as users do it."""

import re
import shutil
import subprocess
import time

import pytest
import stock

pytestmark = [pytest.mark.uninstrumented, pytest.mark.usefixtures("perf_events")]
HOT_LINES = {
    f"two_nodes.c:{n}"
    for n, text in enumerate(stock.TWO_NODES.read_text().splitlines(), 1)
    if re.search(r"< rounds|x >> 29", text)
}


@pytest.fixture
def start(started):
    return lambda program: started(stock.TwoNodes([program]))


def take_profile(dataplane):
    dataplane.ctl("perfmon profile start")
    time.sleep(0.3)
    dataplane.ctl("perfmon profile stop")


def hottest(dataplane):
    return dataplane.json("show perfmon profile node work")["rows"][0]


@pytest.mark.parametrize("replaced", ["before", "after"])
def test_names_are_those_of_the_code_that_runs(start, tmp_path, replaced):
    program = stock.two_nodes(tmp_path / "graph")
    upgrade = stock.two_nodes(tmp_path / "next", "-DNEXT_BUILD")
    dataplane = start(program)
    if replaced == "after":
        take_profile(dataplane)
    upgrade.rename(program)
    if replaced == "before":
        take_profile(dataplane)
    assert hottest(dataplane)["function"] == "leaf" and hottest(dataplane)["source"] in HOT_LINES


@pytest.mark.parametrize("compiler", ["clang", "g++"])
def test_other_compilers_give_names_and_lines(start, need, tmp_path, compiler):
    need(shutil.which(compiler), compiler)
    if compiler == "clang":
        program = stock.two_nodes(tmp_path / "graph", compiler="clang")
    else:
        source = tmp_path / "table.cpp"
        source.write_text(
            "#include <numeric>\n#include <vector>\n"
            "struct Table { std::vector<long> flows = std::vector<long>(9999);\n"
            "long sum(int) const; };\n"
            "__attribute__((noipa)) long Table::sum(int n) const {\n"
            "return std::accumulate(flows.begin(), flows.end(), long(n)); }\n"
            'extern "C" long in_cpp(long x) { static Table table; return table.sum(x); }\n'
        )
        subprocess.run(["g++", "-O2", "-g", "-c", source, "-o", tmp_path / "table.o"], check=True)
        program = stock.two_nodes(tmp_path / "graph", "-DCPP", tmp_path / "table.o", "-lstdc++")
    dataplane = start(program)
    take_profile(dataplane)
    row = hottest(dataplane)
    if compiler == "clang":
        assert row["function"] == "leaf" and row["source"] in HOT_LINES
    else:
        assert (row["function"], row["source"]) == ("Table::sum", "table.cpp:6")


def test_debug_information_may_lie_beside_a_stripped_program(start, tmp_path):
    program = stock.two_nodes(tmp_path / "graph")
    steps = "objcopy --only-keep-debug graph graph.debug; strip graph"
    subprocess.run(
        f"{steps}; objcopy --add-gnu-debuglink=graph.debug graph",
        shell=True,
        cwd=tmp_path,
        check=True,
    )
    dataplane = start(program)
    take_profile(dataplane)
    assert hottest(dataplane)["function"] == "leaf" and hottest(dataplane)["source"] in HOT_LINES
