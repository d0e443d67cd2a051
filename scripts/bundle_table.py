"""Writes the bundle-by-CPU table. Usage: bundle_table.py PERFMONCTL PMU_MODEL BUNDLES.MD"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

MARK = "<!-- `make docs` writes the rest. -->\n"
# The other CPUs have the bundles of one of these, as the page says.
CPUS = [
    "bdx",
    "skx",
    "icx",
    "spr",
    "gnr",
    "glm",
    "snr",
    "grt",
    "srf",
    "zen1",
    "zen3",
    "zen4",
    "zen6",
]
CPUS += [
    "neoverse-n1",
    "neoverse-n2",
    "neoverse-v3",
    "cortex-a72",
    "cortex-a78",
    "ampereone",
    "generic",
]


def bundles_of(cpu: str, perfmonctl: str, model: str) -> dict[str, dict[str, Any]]:
    with tempfile.TemporaryDirectory() as sysfs:
        env = {"LD_PRELOAD": model, "PERFMON_CPU": cpu}
        env = {**os.environ, **env, "PERFMON_SYSFS": sysfs}
        output = subprocess.check_output(
            [perfmonctl, "--format", "json", "doctor", "--bundles"], env=env
        )
    return {row["name"]: row for row in json.loads(output)["rows"]}


def cell(bundle: dict[str, Any]) -> str:
    return "yes" if bundle["available"] else "uncore" if "kernel has no" in bundle["reason"] else ""


def main(perfmonctl: str, model: str, page: str) -> None:
    columns = [bundles_of(cpu, perfmonctl, model) for cpu in CPUS]
    rows = [["Bundle", *(cpu.split("-")[-1] for cpu in CPUS), "Measures"]]
    rows.append(["---"] * len(rows[0]))
    for name, bundle in columns[0].items():
        rows.append(
            [f"`{name}`", *(cell(column[name]) for column in columns), bundle["description"]]
        )
    table = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    head = Path(page).read_text().split(MARK)[0]
    Path(page).write_text(f"{head}{MARK}\n{table}")


if __name__ == "__main__":
    main(*sys.argv[1:])
