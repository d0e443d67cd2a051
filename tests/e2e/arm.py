"""A real arm64 kernel on QEMU's emulated PMU, which counts instructions exactly."""

import json
import re
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from rig import BUILD, ROOT

FOLDER = BUILD / "arm"
TOOLS = ("qemu-system-aarch64", "aarch64-linux-gnu-gcc", "apt-get", "cpio")
PROGRAMS = ["bin/perfmonctl", "lib/libperfmon-dpdk.so"]
PROGRAMS += [
    f"tests/{name}"
    for name in ("perfmon-lab", "perfmon-lab-regions", "perfmon-bench", "counted-loop", "poll-loop")
]

DRIVERS = ("mempool_ring", "net_null")

PRELUDE = """#!/bin/busybox sh
/bin/busybox --install -s /bin
mkdir -p /proc /sys /dev /tmp /run /var/run
mount -t proc proc /proc; mount -t sysfs sys /sys; mount -t devtmpfs dev /dev
echo 1 > /proc/sys/kernel/perf_user_access
echo 2 > /proc/sys/kernel/perf_event_paranoid # at Debian's 3, PAPI refuses even root
export PERFMON_RUN_DIR=/run/perfmon
mkfifo /tmp/in /tmp/out
start_lab() {
    LD_PRELOAD=/lib/libperfmon-dpdk.so $1 --no-huge --no-pci --no-shconf -m64 \
        --lcores=0@0,1@0 </tmp/in >/tmp/out &
    exec 3>/tmp/in 4</tmp/out
    read answer <&4
}
stop_lab() { lab cleanup; exec 3>&- 4<&-; wait; }
lab() { echo "$*" >&3; read answer <&4; }
result() { name=$1; shift; "$@" | while read -r line; do echo "RESULT $name $line"; done; }
measure() {
    perfmonctl perfmon start bundle $2; lab walk $3; perfmonctl perfmon stop
    result $1 perfmonctl --format json show perfmon statistics
}
"""


def tools_are_here():
    return all(shutil.which(tool) for tool in TOOLS)


@cache
def build():
    result = subprocess.run(
        [ROOT / "tests/rigs/arm-sysroot", FOLDER], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]


def copy_with_libraries(file, to, guest):
    if to.exists():
        return
    shutil.copy(file, to)
    folders = [FOLDER / "build/lib", *FOLDER.glob("root/**/lib/aarch64-linux-gnu")]
    for name in re.findall(
        r"NEEDED.*\[(.*)\]", subprocess.check_output(["readelf", "-d", file], text=True)
    ):
        found = next(folder / name for folder in folders if (folder / name).exists())
        copy_with_libraries(found, guest / "lib" / name, guest)


def boot(script, shift):
    """Runs a shell script in the guest, where cycles are instructions times 2**shift."""
    build()
    with tempfile.TemporaryDirectory() as scratch:
        guest = Path(scratch) / "guest"
        for folder in ("bin", "lib"):
            (guest / folder).mkdir(parents=True)
        shutil.copy(next(FOLDER.glob("root/**/bin/busybox")), guest / "bin")
        for program in map(Path, PROGRAMS):
            folder = "lib" if program.suffix == ".so" else "bin"
            copy_with_libraries(FOLDER / "build" / program, guest / folder / program.name, guest)
        for driver in DRIVERS:
            found = next(FOLDER.glob(f"root/usr/lib/*/librte_{driver}.so"))
            copy_with_libraries(found, guest / "lib" / found.name, guest)
        (guest / "init").write_text(f"{PRELUDE}{script}\necho FINISHED\npoweroff -f\n")
        (guest / "init").chmod(0o755)
        subprocess.run(
            "find . | cpio -o -H newc --quiet > ../initrd", shell=True, cwd=guest, check=True
        )
        output = subprocess.run(
            [
                "qemu-system-aarch64",
                "-M",
                "virt",
                "-cpu",
                "neoverse-n1",
                "-smp",
                "1",
                "-m",
                "768",
                "-icount",
                f"shift={shift},sleep=off",
                "-nic",
                "none",
                "-nographic",
                "-no-reboot",
                "-kernel",
                FOLDER / "Image",
                "-initrd",
                Path(scratch) / "initrd",
                "-append",
                "loglevel=1 panic=-1",
            ],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=400,
        ).stdout
    assert "FINISHED" in output, output[-3000:]
    results = {"console": [re.sub(r"RESULT .*\n", "", output)]}
    for name, text in re.findall(r"RESULT (\S+) (.*)", output):
        results.setdefault(name, []).append(json.loads(text))
    return results
