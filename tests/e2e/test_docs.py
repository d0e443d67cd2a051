"""What the manual shows works, and what the packages promise."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from rig import CTL, DEMO, MODEL, PREFIX, ROOT, X86, Dataplane, eal_options

pytestmark = pytest.mark.uninstrumented

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def block(page, language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.S)[1]


def commands(page):
    return re.findall(r"^\$ ((?:perfmonctl|kill) .*)", page.read_text(), re.M)


# test_recipes.py runs the recipes.
WITH_COMMANDS = [page for page in PAGES if commands(page) and page.name != "recipes.md"]


@pytest.mark.skipif(not X86, reason="the PMU model is for x86")
@pytest.mark.parametrize("page", WITH_COMMANDS, ids=lambda page: page.name)
def test_commands_run(page, tmp_path, perf_events):
    lines = commands(page)
    model = f"LD_PRELOAD={MODEL} PMU_MODEL=read_cost=1 PERFMON_CPU=spr"
    if "$PID" in lines[0]:
        ports = "--no-huge -m512 --no-pci --no-shconf --vdev=net_null0 --vdev=net_null1"
        testpmd = f"dpdk-testpmd {eal_options()[-1]} {ports} -- --total-num-mbufs=8192"
        lines[:0] = [
            f"{model} {testpmd} --stats-period=9 & PID=$!; export PERFMON_CPU=spr",
            "until perfmonctl attach $PID; do sleep 0.5; done; perfmonctl detach $PID",
        ]
    elif not lines[0].startswith("perfmonctl run"):
        lines.insert(0, f"{model} perfmonctl run -- perfmon-demo & perfmonctl ready")
    script = "trap 'kill $(jobs -p) 2>/dev/null || true' EXIT\n" + "\n".join(lines)
    (tmp_path / "faults.ini").write_text(block("docs/bundle-format.md", "ini"))
    env = {"PATH": f"{CTL.parent}:{os.environ['PATH']}", "PERFMON_RUN_DIR": f"{tmp_path}/run"}
    env["RUNTIME_DIRECTORY"] = str(tmp_path)
    subprocess.run(["bash", "-exc", script], cwd=tmp_path, env=env, check=True, timeout=300)


def test_the_python_example_runs(demo, need, capsys):
    need(importlib.util.find_spec("vpp_papi"), "vpp-papi from PyPI")
    exec(block("docs/api.md", "python"), {"folder": demo().run_dir})
    assert re.search("worker-1 flow_table .*clocks_per_packet", capsys.readouterr().out)


def test_links_lead_somewhere():
    for page in PAGES:
        for name, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]+))?\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), f"{page.name}: {name}"
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else [""]
            anchors = [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
            assert anchor in anchors, f"{page.name}: {name}#{anchor}"


def test_each_finding_is_explained():
    bundles = "".join(file.read_text() for file in (ROOT / "bundles").glob("*.ini"))
    monitor = (ROOT / "plugin/command/monitor_findings.c").read_text()
    names = re.findall(r"^\[finding (\w+)", bundles, re.M)
    names += re.findall(r'(?:name|"ports"), "(\w+)"', monitor)
    explained = re.findall(r"^\| `(\w+)` \|", (ROOT / "docs/columns.md").read_text(), re.M)
    assert sorted(names) == sorted(explained)


@pytest.mark.skipif(not X86, reason="the PMU model is for x86")
def test_the_bundle_table_is_current(tmp_path, root):
    copy = shutil.copy(ROOT / "docs/bundles.md", tmp_path)
    subprocess.run([sys.executable, ROOT / "scripts/bundle_table.py", CTL, MODEL, copy], check=True)
    assert (tmp_path / "bundles.md").read_text() == (ROOT / "docs/bundles.md").read_text()


def user_build(folder, way):
    (folder / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.21)\nproject(user C)\n"
        f"add_executable(router {ROOT}/examples/eventset.c)\n{way}\n"
        "target_link_libraries(router PRIVATE perfmon::perfmon)\n"
    )
    for words in (["-B", "b", f"-DCMAKE_PREFIX_PATH={PREFIX}"], ["--build", "b", "-j2"]):
        subprocess.run(["cmake", *words], cwd=folder, check=True)
    assert "libperfmon.so" in subprocess.check_output(["ldd", folder / "b/router"], text=True)


def test_another_cmake_build_can_use_the_installation(tmp_path):
    user_build(tmp_path, "find_package(perfmon REQUIRED)")


def test_fetching_it_builds_the_plugin_and_perfmonctl(tmp_path, started):
    fetch = f"FetchContent_Declare(perfmon SOURCE_DIR {ROOT})"
    text = re.sub(
        r"FetchContent_Declare\(.*?\)", fetch, block("docs/installing.md", "cmake"), flags=re.S
    )
    user_build(tmp_path, text)
    perfmonctl = tmp_path / "b/_deps/perfmon-build/bin/perfmonctl"
    router = started(Dataplane([perfmonctl, "run", "--", DEMO, "--flows", 1000], libraries=[]))
    assert f"{tmp_path}/b/" in Path(f"/proc/{router.process.pid}/maps").read_text()


def test_only_the_demo_needs_dpdk_to_be_built(tmp_path):
    for folder in subprocess.check_output(
        ["pkg-config", "--variable=pc_path", "pkg-config"], text=True
    ).split(":"):
        for file in Path(folder.strip()).glob("*.pc"):
            if "dpdk" not in file.name:
                shutil.copy(file, tmp_path)
    env = {**os.environ, "PKG_CONFIG_LIBDIR": str(tmp_path), "PKG_CONFIG_PATH": ""}
    subprocess.run(["cmake", "-S", ROOT, "-B", tmp_path / "b"], env=env, check=True)
    targets = subprocess.check_output(["cmake", "--build", tmp_path / "b", "-t", "help"]).split()
    assert b"perfmon-dpdk" in targets and b"perfmonctl" in targets
    assert b"perfmon-demo" not in targets


def test_shell_completion(demo):
    env = {**demo().env, "PATH": f"{CTL.parent}:{os.environ['PATH']}"}

    def complete(*words):
        script = f'. {PREFIX}/share/bash-completion/completions/perfmonctl; COMP_WORDS=(x "$@")'
        script += '; COMP_CWORD=$#; _perfmonctl; echo "${COMPREPLY[@]}"'
        return subprocess.check_output(["bash", "-c", script, "-", *words], env=env, text=True)

    assert complete("re") == "ready record report\n"
    assert complete("perfmon", "start", "bundle", "clo") == "clocks\n"
