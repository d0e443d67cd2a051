"""Debian's Open vSwitch on a null port: what the monitor costs it, against its own metrics."""

import contextlib
import json
import re
import socket
import subprocess
import tempfile
from pathlib import Path

import rates
from rig import BUILD, CPUS, Dataplane, wait_for
from verdicts import at_most

ROOT = BUILD / "ovs"
PACKAGES = ["openvswitch-common", "openvswitch-switch", "openvswitch-switch-dpdk"]
EAL = "--no-pci --no-huge --legacy-mem -m 1024 --no-shconf"


def unpack():
    """They are not installed, because that would start a service."""
    if ROOT.exists():
        return
    with tempfile.TemporaryDirectory(dir=BUILD) as folder:
        subprocess.run(["apt-get", "-qq", "download", *PACKAGES], cwd=folder, check=True)
        for package in Path(folder).glob("*.deb"):
            subprocess.run(["dpkg", "-x", package, Path(folder, "root")], check=True)
        Path(folder, "root").rename(ROOT)


class Switch(Dataplane):
    """In a network namespace of its own, because a bridge makes a tap device."""

    def __init__(self):
        self.state = tempfile.TemporaryDirectory(prefix="ovs-")
        folder = Path(self.state.name)
        env = {f"OVS_{kind}DIR": str(folder) for kind in ("RUN", "LOG", "DB", "SYSCONF")}
        schema = ROOT / "usr/share/openvswitch/vswitch.ovsschema"
        subprocess.run([ROOT / "usr/bin/ovsdb-tool", "create", folder / "db", schema], check=True)
        self.database = f"unix:{folder}/db.sock"
        server = [ROOT / "usr/sbin/ovsdb-server", folder / "db", f"--remote=p{self.database}"]
        self.server = subprocess.Popen([*server, "-vconsole:off"], env=env)
        wait_for((folder / "db.sock").exists)
        self.configure(
            "--no-wait",
            {
                "dpdk-init": "true",
                "dpdk-extra": f'"{EAL}"',
                "per-port-memory": "true",
                "dpdk-lcore-mask": hex(1 << CPUS[0]),
                "pmd-cpu-mask": hex(1 << CPUS[-1]),
            },
        )
        switch = ROOT / "usr/lib/openvswitch-switch-dpdk/ovs-vswitchd-dpdk"
        options = ["--disable-system", "--disable-system-route", f"--unixctl={folder}/ctl"]
        command = ["unshare", "-n", "timeout", "600", switch, self.database, *options]
        super().__init__(command, env=env, libraries=(), serves=False)
        self.vsctl("add-br br -- set bridge br datapath_type=netdev fail_mode=secure")
        port = "type=dpdk options:dpdk-devargs=net_null0 ofport_request=1"
        self.vsctl(f"add-port br null -- set interface null {port}")
        flow = ["add-flow", f"unix:{folder}/br.mgmt", "in_port=1,actions=in_port"]
        subprocess.run([ROOT / "usr/bin/ovs-ofctl", *flow], check=True)
        self.control = socket.socket(socket.AF_UNIX)
        self.control.connect(str(folder / "ctl"))
        self.pid = int(Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text())
        self.ctl("attach", self.pid)

    def vsctl(self, words, *more):
        command = [ROOT / "usr/bin/ovs-vsctl", f"--db={self.database}", "--timeout=30"]
        subprocess.run([*command, *words.split(), *more], check=True)

    def configure(self, option, settings):
        pairs = (f"other_config:{key}={value}" for key, value in settings.items())
        self.vsctl(f"{option} init -- set Open_vSwitch .", *pairs)

    def appctl(self, method, *parameters):
        self.control.send(json.dumps({"id": 0, "method": method, "params": parameters}).encode())
        return json.loads(self.control.recv(1 << 16))["result"]

    def own_count(self):
        text = self.appctl("dpif-netdev/pmd-stats-show")
        return sum(map(int, re.findall(r"packets received: (\d+)", text)))

    def close(self):
        self.appctl("exit")
        self.process.wait(60)
        self.server.terminate()
        self.server.wait()
        super().close()
        self.state.cleanup()


@contextlib.contextmanager
def own_metrics(program):
    switch = program.dataplane
    switch.configure("", {"pmd-perf-metrics": "true"})
    switch.appctl("dpif-netdev/pmd-perf-log-set", "on")
    yield
    switch.appctl("dpif-netdev/pmd-perf-log-set", "off")
    switch.configure("", {"pmd-perf-metrics": "false"})


def against_own_metrics():
    """percent of Open vSwitch's packet rate lost"""
    if subprocess.run(["unshare", "-n", "true"], check=False).returncode:
        print("  not measured: a network namespace cannot be made here")
        return
    unpack()
    ways = {
        "off": (rates.perfmon("perfmon reset"), 6),
        "monitor": (rates.perfmon("perfmon monitor start"), 12),
        "its own metrics": (own_metrics, 12),
    }
    loss = rates.losses_of(lambda: rates.Program(Switch(), has_peers=False), ways)
    at_most("the monitor against a third of those", loss["monitor"], loss["its own metrics"] / 3)
