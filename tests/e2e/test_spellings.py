"""Events and bundles as the users of perf, PAPI and LIKWID type them, on the x86 model."""

import pytest
from sysfs import core_pmu, hybrid_pmus, lay_out

WORK = (
    f"0x4a4=64 k0x4a4=32 0xc4=96 0xc5=128 0xc0=160 k0xc0=7 0x10404a4=192 {7 << 48 | 0x40AD:#x}=224"
)


@pytest.fixture
def dataplane(lab, tmp_path):
    files = core_pmu(**{"bad-slots": "event=0xa4,umask=0x04"})
    return lab({"rx": "", "acl": WORK}, model="", env=lay_out(tmp_path, files))


def counts(dataplane, events):
    dataplane.ctl("perfmon", "start", "events", events, "every", "1")
    dataplane.do("walk 1")
    dataplane.ctl("perfmon stop")
    return dataplane.nodes()["acl"]["counts"]


def test_each_spelling_counts_its_event(dataplane):
    spellings = {
        "r04a4 cpu/event=0xa4,umask=0x04/ cpu/event=0xa4,umask=0x04/u CPU/Event=0xA4,UMASK=4/": [
            64
        ],
        "cpu/r4a4/ cpu/config=0x4a4,period=99/ cpu/bad-slots/ bad-slots": [64],
        "cpu/event=0xa4,umask=4/k cpu/bad-slots/:k {r4a4}:k {cpu/r4a4/}:k": [32],
        "cpu/event=0xa4,umask=4/uk r4a4:ukhpp": [96],
        "branches:pp branches:upH branches:P branch-instructions PAPI_BR_INS": [96],
        "PAPI_BR_MSP papi_br_msp:u cpu/branch-misses/": [128],
        "cpu/bad-slots,cmask=1,edge/ r4a4:c1:e1 TOPDOWN.BAD_SPEC_SLOTS:c=1:e=1": [192],
        "cpu/event=0xad,umask=0x40,frontend=7/ INT_MISC.UNKNOWN_BRANCH_CYCLES": [224],
        "{instructions,branches} {instructions,branches}:u {instructions},branches": [160, 96],
        "{instructions,branches},{instructions,cpu/event=0xa4,umask=4/}": [160, 96, 64],
    }
    for names, expected in spellings.items():
        for name in names.split():
            assert list(counts(dataplane, name).values()) == expected, name
    assert counts(dataplane, "cpu/event=0xc5,name=wrong_turns/") == {"wrong_turns": 128}


def test_they_work_for_each_node_in_a_bundle_file_too(dataplane):
    events = "a = cpu/event=0xa4,umask=0x04/\nb = cpu/event=0xa4,umask=0x04/u\nc = branches:pp\n"
    dataplane.ctl("load", "-", input=f"[bundle]\nname = mine\n[events]\n{events}")
    dataplane.measure("mine every 1", 1)
    metrics = dataplane.nodes()["acl"]["metrics"]
    assert [metrics[f"{key}_per_packet"] for key in "abc"] == [2, 2, 3]


def test_events_in_braces_stay_in_one_group(lab):
    dataplane = lab({"rx": "", "acl": "0x1=1 0x2=1 0x3=1 0x4=1"}, model="counters=3", cpu="zen3")
    dataplane.ctl("perfmon start events {r1,r2},{r3,r4} every 1")
    dataplane.do("walk 20000")
    dataplane.ctl("perfmon stop")
    one, two, three, four = dataplane.nodes()["acl"]["counts"].values()
    assert one == two != three == four


def test_on_a_hybrid_cpu_an_event_names_its_core_type(lab, tmp_path, two_cpus):
    env = lay_out(tmp_path, hybrid_pmus())
    dataplane = lab({"rx": "", "acl": "0x71=5"}, model="", cpu="adl", env=env)
    assert list(counts(dataplane, "cpu_atom/event=0x71/").values()) == [5]
    assert list(counts(dataplane, "cpu_core/event=0x71/").values()) == [None]


def test_likwids_groups_start_their_counterparts(dataplane):
    for group, bundle in (
        ("TMA", "topdown-lvl1"),
        ("L2CACHE", "cache-hierarchy"),
        ("TLB_DATA", "tlb"),
    ):
        dataplane.measure(group, 1)
        assert dataplane.stats()["bundle"] == bundle


def test_a_mistake_gets_the_nearest_spelling_or_none(dataplane):
    for options, expected in {
        "events cpu/evnt=0xa4/": "no field or event 'evnt'; did you mean event?",
        "events cpu/event=0xa4,zzz=1/": "no field or event 'zzz'; its format",
        "events cpu/event=0x1a4/": "'0x1a4' is no value for the field 'event'",
        "events cpu/event=/": "'' is no value for the field 'event'",
        "events cpu/event=1/z": "cannot read the event",
        "events cpuu/event=1/": "no cpuu PMU; did you mean cpu?",
        "events branches:z": "unknown modifier ':z'",
        "events brnaches:u": "did you mean branches?",
        "events L2_RQSTS:ALL_DEMAND_MIS": "did you mean L2_RQSTS:ALL_DEMAND_MISS",
        "events frobnicate": "unknown event 'frobnicate'; `show perfmon events` lists them",
        "events {cycles,branches": "write a group as {A,B}",
        "events PAPI_BR_MPS": "did you mean PAPI_BR_MSP?",
        "events PAPI_L2_DCM": "bundle `cache-hierarchy` has its counterpart",
        "events PAPI_DP_OPS": "no counterpart of PAPI_DP_OPS",
        "bundle FLOPS_DP": "no such bundle; `show perfmon bundle` lists them",
    }.items():
        assert expected in dataplane.refusal(f"perfmon start {options}"), options


def test_a_hash_inside_a_text_is_text(dataplane):
    metric = "formula = t / packets # why\nheader = Avg # of faults\nhelp = # one ; two\n"
    file = f"[bundle] # a\nname = mine # b\n[events]\nt = ticks ; c\n[metric m]\n{metric}"
    dataplane.ctl("load", "-", input=file)
    dataplane.measure("mine", 1)
    assert "Avg # of faults" in dataplane.ctl("show perfmon statistics")
    assert "metric m: # one ; two" in dataplane.ctl("show perfmon bundle mine")


def test_long_events_that_differ_only_at_the_start_get_a_column_each(dataplane):
    terms = "umask=0x00,cmask=0x00,edge=0x00,period=20000000003"
    events = f"cpu/event=0xc4,{terms}/,cpu/event=0xc5,{terms}/"
    assert list(counts(dataplane, events).values()) == [96, 128]


@pytest.mark.parametrize("cpu", ["spr", "gnr"])
def test_a_bare_edge_or_invert_after_a_counter_mask_means_the_same_on_each_cpu(lab, cpu):
    dataplane = lab({"rx": "", "acl": "0x10001ae=64 0x10401ae=32 0x18001ae=96"}, model="", cpu=cpu)
    for name, expected in {"UOPS_ISSUED:ANY:c=1:e": 32, "UOPS_ISSUED.ANY:c=1:i": 96}.items():
        assert list(counts(dataplane, name).values()) == [expected]
