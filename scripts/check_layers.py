"""Checks that each folder uses only those before it, and that no files call each other in a cycle.

Usage: check_layers.py BUILD, where BUILD has been built and has compile_commands.json.
"""

import json
import re
import subprocess
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CORE = "include base table pmu eventset bundle datapath topology analysis watchdog plan stats"
CORE += " collect run profile monitor"
CLIENT = "render process client symbols compare report verify inject export cmd"
LAYERS = [
    *(f"plugin/{name}" for name in f"{CORE} engine command".split()),
    "api",
    "cli",
    "hosts/dpdk/abi",
    "hosts/dpdk/hook",
    "hosts/dpdk/graph",
    "hosts/dpdk/ethdev",
    "hosts/dpdk",
    "hosts/vpp",
    *(f"cli/perfmonctl/{name}" for name in CLIENT.split()),
    "cli/perfmonctl",
]
PURE = re.compile(r"(fmin|fmax|ceil|sqrt)f?|mem(set|cpy)|__stack_chk_fail|_GLOBAL_OFFSET_TABLE_")


def layer(file: Path) -> int | None:
    """None for what is no part of the product."""
    folders = (str(folder) for folder in file.parents)
    return next((LAYERS.index(folder) for folder in folders if folder in LAYERS), None)


def includes() -> Iterator[tuple[Path, Path]]:
    for top in ("plugin", "api", "cli", "hosts"):
        for file in sorted((ROOT / top).rglob("*.[chS]")):
            for name in re.findall(r'^#include "(.*)"', file.read_text(), re.M):
                places = (folder / name for folder in (file.parent, ROOT, ROOT / "plugin"))
                header = next(place for place in places if place.exists())
                yield file.relative_to(ROOT), header.relative_to(ROOT)


def calls(build: Path) -> Iterator[tuple[Path, Path]]:
    """Pairs of source files, of which the first uses a function of the second."""
    defined: dict[str, Path] = {}
    used: list[tuple[Path, str]] = []
    for unit in json.loads((build / "compile_commands.json").read_text()):
        source = Path(unit["file"])
        if not source.is_relative_to(ROOT) or layer(source.relative_to(ROOT)) is None:
            continue
        words = unit["command"].split()
        output = Path(unit["directory"], words[words.index("-o") + 1])
        for line in subprocess.check_output(["nm", "-gP", output], text=True).splitlines():
            symbol, kind = line.split()[:2]
            if kind == "T":
                defined[symbol] = source.relative_to(ROOT)
            elif kind == "U":
                used.append((source.relative_to(ROOT), symbol))
    return ((source, defined[symbol]) for source, symbol in used if symbol in defined)


def impurities(build: Path) -> Iterator[str]:
    """A judgement must be a function of its arguments, so that tests and users can replay it."""
    objects = sorted(build.glob("plugin/CMakeFiles/perfmon_core.dir/analysis/*.o"))
    listing = subprocess.check_output(["nm", "-PA", *objects], text=True)
    symbols = [line.split()[:3] for line in listing.splitlines()]
    own = {name for _, name, kind in symbols if kind == "T"}
    for file, name, kind in symbols:
        is_foreign = kind == "U" and name not in own and not PURE.fullmatch(name)
        if is_foreign or kind in "bB":
            yield f"{Path(file).stem} of plugin/analysis uses {name}, which is not pure"


def problems(build: Path) -> Iterator[str]:
    yield from impurities(build)
    call_pairs = set(calls(build))
    for user, used in sorted({*includes(), *call_pairs}):
        own, other = layer(user), layer(used)
        if own is None or other is None:
            yield f"{user} or {used} is in no known folder; add it to {Path(__file__).name}"
        elif other > own:
            yield f"{user} uses {used}, whose folder comes later in the order"
    order: TopologicalSorter[Path] = TopologicalSorter()
    for user, used in call_pairs:
        order.add(user, used)
    try:
        order.prepare()
    except CycleError as cycle:
        yield "a call cycle: " + " <- ".join(map(str, cycle.args[1]))


if __name__ == "__main__":
    sys.exit("\n".join(problems(Path(sys.argv[1]))) or None)
