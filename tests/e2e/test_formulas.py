"""Bundles against the vendors' own definitions, on the x86 model. A batch has 32 packets."""

import pytest
from pytest import approx
from rig import CPUS
from sysfs import hybrid_pmus, lay_out

PREFETCHES = 5000


def metrics_of(lab, cpu, bundle, counts, **options):
    work = " ".join(f"{key:#x}={count}" for key, count in counts.items())
    dataplane = lab({"rx": "", "node": work}, model="", cpu=cpu, **options)
    dataplane.start(f"{bundle} every 1")
    dataplane.do("run")
    dataplane.wait_until_measured("node")
    return dataplane.nodes()["node"]["metrics"]


def misses(metrics):
    return [metrics[f"l{level}_misses_per_packet"] for level in (1, 2, 3)]


@pytest.mark.parametrize(
    ("cpu", "sources"),
    [("zen2", 0x5B), ("zen3", 0x5F), ("zen4", 0xFF), ("zen5", 0xFF), ("zen6", 0xDF)],
)
def test_amds_misses_are_demand_fills_at_every_level(lab, cpu, sources):
    # By bit of the unit mask: L2, own CCX, near CCX, DRAM, far CCX, none, far DRAM, CXL.
    fills = [3200, 1600, 800, 320, 160, 0, 64, 32]

    def total(mask):
        return sum(count for bit, count in enumerate(fills) if mask & sources & 1 << bit)

    masks = {sources, sources & ~1, sources & ~3 & ~0x20, 0x48}
    counts = {mask << 8 | 0x43: total(mask) for mask in masks}
    counts |= {0x129: 9999, 0x864: total(~1) + PREFETCHES}
    expected = [total(mask) / 32 for mask in (~0, ~1, ~3)]
    assert misses(metrics_of(lab, cpu, "cache-hierarchy", counts)) == approx(expected)


@pytest.mark.parametrize(
    ("cpu", "l1", "l2", "l3"),
    [
        ("snr", 0x8D1, 0x10D1, 0x80D1),
        ("grt", 0x8D1, 0x10D1, 0x80D1),
        ("glm", 0x8D1, 0x10D1, 0x80D1),
        ("srf", 0x40D1, 0x80D1, 0xFFD3),
        ("cwf", 0x40D1, 0x80D1, 0xFFD3),
        ("mtl", 0x40D1, 0x80D1, 0x2D4),
    ],
)
def test_atoms_last_level_misses_are_loads_alone(lab, tmp_path, cpu, l1, l2, l3):
    if cpu == "mtl" and len(CPUS) < 2:
        pytest.skip("needs two CPUs")
    counts = {0x1D1: 999, l1: 96, l2: 64, l3: 32, 0x412E: 32 + PREFETCHES}
    env = lay_out(tmp_path, hybrid_pmus() if cpu == "mtl" else {})
    assert misses(metrics_of(lab, cpu, "cache-hierarchy", counts, env=env)) == approx([3, 2, 1])


FRONTEND = {0x3C: 10000, 0x480: 900, 0x1040480: 50, 0x2AB: 200, 0x261: 200}
FRONTEND |= {0x800D: 300, 0x80AD: 300, 0x1E6: 20, 0x160: 20, 0x1043079: 40, 0x1042079: 40}
FRONTEND |= {7 << 48 | 0x40AD: 450, 8 << 48 | 0x10404C2: 30, 0x1AE: 5000, 0x2C2: 4000}
FRONTEND |= {0xC5: 10, 0x10401C3: 5, 0x1FE6: 20}


@pytest.mark.parametrize(
    ("cpus", "cycles_lost"),
    [
        ("bdx", [900, 200, 12 * (10 + 5 + 20), 2 * 40]),
        ("skx clx", [900 + 2 * 50, 200, 300 + 9 * 20, 2 * 40]),
        ("icx", [900, 200, 300 + 10 * 20, 3 * 40]),
        ("spr gnr", [900, 200, 300 + 450, 3 * 30 * 5000 / 4000]),
    ],
)
def test_frontend_latency_follows_each_cpus_formulas(lab, cpus, cycles_lost):
    for cpu in cpus.split():
        metrics = metrics_of(lab, cpu, "td-frontend-lat", FRONTEND)
        shares = [metrics[k] for k in ("icache_miss", "dsb_switch", "branch_resteer", "ms_switch")]
        assert shares == approx([cycles / 100 for cycles in cycles_lost]), cpu


MEMORY = {0x3C: 10000, 0xC000CA3: 6000, 0x50005A3: 4000, 0x60006A3: 3000, 0x148: 9000}
MEMORY |= {0x3000347: 6000, 0x5000547: 4000, 0x9000947: 3000}
MEMORY |= {0x2D1: 100, 0x40D1: 100, 0x8D1: 200, 0x248: 700, 0x1000248: 50, 0x1040248: 150}
MEMORY |= {0x4D1: 30, 0x20D1: 10}


@pytest.mark.parametrize(
    ("cpus", "l2_l3_dram_full"),
    [
        # H = 100 x (1 + 100 / 200) = 150, so L2 keeps 150 / (150 + F) of its 20 points.
        ("skx clx", [15, 10, 35, 100 * 50 * 9000 / 300 / 10000]),
        ("icx", [10, 10, 40, 7]),
        ("spr", [20, 10, 30, 7]),
        ("bdx", [20, 40 * 30 / (30 + 70), 40 * 70 / (30 + 70), 100 * 50 * 9000 / 300 / 10000]),
    ],
)
def test_memory_stalls_follow_each_cpus_formulas(lab, cpus, l2_l3_dram_full):
    for cpu in cpus.split():
        metrics = metrics_of(lab, cpu, "td-backend-mem", MEMORY)
        keys = ("l2_bound", "l3_bound", "dram_bound", "fill_buffers_full")
        assert [metrics[key] for key in keys] == approx(l2_l3_dram_full), cpu


ARM = {0x11: 1000, 0x3A: 1500, 0x3B: 2000, 0x3F: 3000, 0x3E: 1200, 0x3D: 1800, 0x8162: 40, 0x10: 7}
SLOTS = {0x3C: 1000, 0x76: 1000, 0x2C2: 2000, 0xC1: 2000, 0x19C: 800, 0x1000001A0: 800}
SLOTS |= {0x2A4: 4400, 0x100001EA0: 4400, 0x73: 800, 0x7AA: 2800, 0x10E: 2200, 0x100030D: 50}


@pytest.mark.parametrize(
    ("cpu", "counts", "shares"),
    [
        ("neoverse-n3", ARM, [30, 10 + 4, 24 - 4, 36]),
        ("neoverse-v3", ARM, [52.5, 17.5 + 4, 12 - 4, 18]),
        ("ampereone", ARM, [37.5, 12.5, 5, 45]),
        ("cwf", SLOTS, [25, 10, 10, 55]),
        ("zen6", SLOTS, [25, 10, 10, 55]),
        ("bdx", SLOTS, [50, 10, 20, 20]),
    ],
)
def test_level_1_on_the_cpus_that_have_no_worked_case(lab, tmp_path, cpu, counts, shares):
    metrics = metrics_of(lab, cpu, "topdown-lvl1", counts, env=lay_out(tmp_path, {}))
    keys = ("retiring", "bad_speculation", "frontend_bound", "backend_bound")
    assert [metrics[key] for key in keys] == approx(shares)
