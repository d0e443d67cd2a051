"""Writes the bundle-by-CPU table. Usage: bundle_table.py PERFMONCTL PMU_MODEL BUNDLES.MD"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

MARK = "<!-- `make docs` writes the rest. -->\n"
CPUS = ["skx", "clx", "icx", "spr", "emr", "gnr", "snr", "grt", "srf"]
CPUS += [f"zen{n}" for n in range(2, 6)] + [f"neoverse-{n}" for n in ("n1", "n2", "v1", "v2")]
CPUS += ["generic"]
RIGS = """
| CPUs | Checked by |
|---|---|
| Intel, AMD, Neoverse N2, V1, V2 | The vendors' tables and the x86 model |
| Neoverse N1 | The same, and the emulated Arm PMU |
| `generic` | The x86 model |
"""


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
    rows = [["Bundle", *(cpu.removeprefix("neoverse-") for cpu in CPUS), "Measures"]]
    rows.append(["---"] * len(rows[0]))
    for name, bundle in columns[0].items():
        rows.append(
            [f"`{name}`", *(cell(column[name]) for column in columns), bundle["description"]]
        )
    table = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    head = Path(page).read_text().split(MARK)[0]
    Path(page).write_text(f"{head}{MARK}\n{table}{RIGS}")


if __name__ == "__main__":
    main(*sys.argv[1:])
