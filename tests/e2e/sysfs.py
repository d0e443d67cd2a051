"""Made-up /sys trees, for PERFMON_SYSFS."""

from rig import CPUS

DEVICES = "bus/event_source/devices"
X86_FIELDS = {"event": "config:0-7", "umask": "config:8-15", "edge": "config:18"}
X86_FIELDS |= {"cmask": "config:24-31", "frontend": "config1:0-23"}


def lay_out(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")
    return {"PERFMON_SYSFS": str(root)}


def core_pmu(name="cpu", number=4, fields=X86_FIELDS, **events):
    files = {f"{DEVICES}/{name}/format/{field}": bits for field, bits in fields.items()}
    files |= {f"{DEVICES}/{name}/events/{event}": terms for event, terms in events.items()}
    return {f"{DEVICES}/{name}/type": number, **files}


def pmu(name, number, cpus, **fields):
    return {**core_pmu(name, number, fields), f"{DEVICES}/{name}/cpumask": cpus}


def arm_pmu(codes):
    events = {f"event{code}": f"event={code:#06x}" for code in codes}
    return core_pmu("armv8_pmuv3_0", 8, {"event": "config:0-15"}, **events)


def hybrid_pmus():
    files = {**core_pmu("cpu_core", 4), **core_pmu("cpu_atom", 10)}
    files |= {f"{DEVICES}/cpu_core/cpus": CPUS[0], f"{DEVICES}/cpu_atom/cpus": CPUS[-1]}
    return {**files, "devices/system/cpu/online": f"{CPUS[0]},{CPUS[-1]}"}


def sockets(*of_each_cpu):
    return {
        f"devices/system/cpu/cpu{cpu}/topology/physical_package_id": socket
        for cpu, socket in enumerate(of_each_cpu)
    }
