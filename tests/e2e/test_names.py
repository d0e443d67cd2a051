"""The names and lines of a program that is built and installed as users do it."""

import re
import shutil
import subprocess
import time
from collections import Counter

import pytest
import stock
from pytest import approx
from rig import wait_for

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
    dataplane.let_run(0.3)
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


CPP = """#include <numeric>
#include <vector>
namespace net {
struct Table { std::vector<long> flows = std::vector<long>(9999); long sum(int) const; };
__attribute__((noipa)) long Table::sum(int n) const {
return std::accumulate(flows.begin(), flows.end(), long(n)); } }
extern "C" long in_cpp(long x) { static net::Table table; return table.sum(x) + 1; }
"""


def with_code(folder, name, text, *words):
    """two_nodes.c, with a node that calls in_cpp() of this source."""
    (folder / name).write_text(text)
    subprocess.run(["cc", "-O2", "-g", "-fPIC", "-c", name, "-o", "part.o"], cwd=folder, check=True)
    return stock.two_nodes(folder / "graph", "-DCPP", folder / "part.o", *words)


def top_stack(dataplane):
    stacks = [line.rsplit(" ", 1) for line in dataplane.ctl("flamegraph", "--folded").splitlines()]
    return max(stacks, key=lambda stack: int(stack[1]))[0].split(";")[2:]


def top_stack_by_perf(dataplane, folder):
    data, pid = folder / "perf.data", str(dataplane.process.pid)
    record = ["perf", "record", "-qN", "-ecpu-clock", "-F199", "--call-graph=dwarf", "-o", data]
    subprocess.run([*record, "-t", pid, "sleep", "0.2"], check=True)
    script = ["perf", "script", "-i", data, "-Fip,sym", "--no-inline"]
    samples = subprocess.check_output(script, text=True).split("\n\n")
    stacks = [tuple(re.findall(r"^\s+\w+ (\S+)", sample, re.M)[::-1]) for sample in samples]
    return list(Counter(stacks).most_common(1)[0][0])


@pytest.mark.parametrize(
    "build", ["cc", "clang", "cc -no-pie -gsplit-dwarf", "cc -flto -gz -fno-omit-frame-pointer"]
)
def test_stacks_and_lines_need_no_rebuild(start, need, tmp_path, build):
    compiler, *flags = build.split()
    need(shutil.which(compiler), compiler)
    dataplane = start(stock.two_nodes(tmp_path / "graph", *flags, compiler=compiler))
    take_profile(dataplane)
    calls = ["main", "rte_graph_walk", "consume", "outer", "middle", "leaf", "scramble"]
    assert top_stack(dataplane)[0] == "_start" and top_stack(dataplane)[-len(calls) :] == calls
    row = hottest(dataplane)
    assert (row["function"], row["inlined"]) == ("leaf", "scramble") and row["source"] in HOT_LINES


@pytest.mark.parametrize("language", ["C", "C++"])
def test_the_top_stack_is_the_one_that_perf_finds(start, need, tmp_path, language):
    need(shutil.which("perf") and shutil.which("g++"), "perf and g++")
    if language == "C":
        dataplane = start(stock.two_nodes(tmp_path / "graph"))
    else:
        dataplane = start(with_code(tmp_path, "table.cpp", CPP, "-lstdc++"))
    theirs = top_stack_by_perf(dataplane, tmp_path)
    take_profile(dataplane)
    # perf names no inlined function here, and may choose another alias of libc's.
    ours = [name for name in top_stack(dataplane) if not re.match("rte_|scramble|std|__gnu", name)]
    assert len(ours) == len(theirs) and ours[3:] == theirs[3:] and ours[3] == "main"
    if language == "C++":
        row = hottest(dataplane)
        assert (row["function"], row["source"]) == ("net::Table::sum", "table.cpp:6")


def test_time_in_a_library_leads_to_the_line_that_called_it(start, tmp_path):
    source = (
        "#include <time.h>\nlong in_cpp(long x) { struct timespec t;\n"
        "for (int i = 0; i < 999; i++)\nclock_gettime(CLOCK_MONOTONIC, &t);\nreturn t.tv_sec; }\n"
    )
    (tmp_path / "rte_app").mkdir()
    dataplane = start(with_code(tmp_path, "rte_app/clock.c", source))
    take_profile(dataplane)
    assert hottest(dataplane)["source"] == "clock.c:4"
    assert re.search(r";in_cpp;\w*clock_gettime;\S*vdso", ";".join(top_stack(dataplane)))


def test_names_are_short_and_keep_their_class(start, need, tmp_path):
    need(shutil.which("g++"), "g++")
    loop = (
        'long find(long x) { for (int i = 0; i < 999; i++) asm volatile("" : "+r"(x)); return x; }'
    )
    source = f"""#include <vector>
        namespace {{ struct Table {{ {loop} }}; struct Acl {{ {loop} }}; }}
        template <class T> __attribute__((noipa)) std::vector<T> *step(T x)
        {{ return (std::vector<T> *)Acl().find(Table().find(x)); }}
        extern "C" long in_cpp(long x) {{ return (long)step(x) + 1; }}"""
    dataplane = start(with_code(tmp_path, "step.cpp", source))
    take_profile(dataplane)
    rows = dataplane.json("show perfmon profile node work functions")["rows"][:2]
    names = {(row["function"], row["inlined"]) for row in rows}
    assert names == {("step", "Table::find"), ("step", "Acl::find")}


def test_a_replaced_library_is_found_by_its_build_id(start, root, tmp_path):
    def library(version, name):
        body = '{ for (int i = 0; i < 9999; i++) __asm__ volatile("" : "+r"(x)); return x; }'
        text = f"__attribute__((noipa)) static long {name}(long x) {body}\n"
        text += f"long in_cpp(long x) {{ return {name}(x) + 1; }}"
        build = ["cc", "-O2", "-shared", "-fPIC", "-xc", "-", "-o", f"libpart.so.{version}"]
        subprocess.run(build, input=text, text=True, cwd=tmp_path, check=True)
        subprocess.run(["ln", "-sf", f"libpart.so.{version}", tmp_path / "libpart.so"], check=True)

    library(1, "running")
    dataplane = start(stock.two_nodes(tmp_path / "graph", "-DCPP", tmp_path / "libpart.so"))
    library(2, "upgraded")
    (tmp_path / "libpart.so.1").unlink()
    take_profile(dataplane)
    assert hottest(dataplane)["function"] == "running"


@pytest.mark.alone
def test_a_poll_loop_is_split_by_function_after_attach(offered):
    dataplane = offered("loop")
    dataplane.start("clocks")
    dataplane.ctl("perfmon profile start frequency 4999")
    time.sleep(0.5)
    rows = dataplane.json("show perfmon profile node app-0-0 functions")["rows"]
    print(rows)
    whole = sum(row["clocks_per_packet"] for row in rows)
    assert whole == approx(dataplane.metric("clocks_per_packet")["app-0-0"], rel=0.2)
    assert len({(row["function"], row["inlined"]) for row in rows}) == len(rows)
    assert "unknown" not in dataplane.ctl("flamegraph", "--folded")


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


def test_a_jump_into_a_library_is_named_after_its_target(start, tmp_path):
    source = (
        'int next(void) __asm__("__errno_location");\n'
        "long in_cpp(long x) { for (int i = 0; i < 9999; i++) x += next(); return x; }\n"
    )
    dataplane = start(with_code(tmp_path, "jump.c", source))
    dataplane.ctl("perfmon profile start")
    # The jump is one instruction, on which some CPUs seldom take the timer's interrupt.
    wait_for(lambda: "__errno_location@plt" in dataplane.ctl("show perfmon profile functions"), 60)
