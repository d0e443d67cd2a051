"""How well the monitor predicts capacity, and what its own threads cost."""

import time
from statistics import median

import stock
from rig import BUILD, DEMO, PLUGIN, Dataplane, Offered, wait_for
from router import rate, start_router
from verdicts import at_most
from wire import Raw


def watch(dataplane, seconds=2):
    dataplane.ctl("perfmon monitor start")
    time.sleep(seconds)
    dataplane.ctl("perfmon monitor stop")
    return dataplane.json("show perfmon load")


def compare(name, pairs):
    """Each pair is a rate at saturation and the load at 30% of it."""
    keys = [f"{kind}capacity_packets_per_second" for kind in ("", "least_", "most_")]
    errors = [median(100 * (load[key] / full - 1) for full, load in pairs) for key in keys]
    print(
        f"  {name:24} {median(full for full, _ in pairs) / 1e6:5.2f} Mpps;",
        "predicted {:+.1f}%, range {:+.1f}% to {:+.1f}%".format(*errors),
    )
    return abs(errors[0])


def known_costs(shape):
    dataplane = Offered(shape)
    before, start = dataplane.do("received"), time.monotonic()
    time.sleep(0.5)
    full = (dataplane.do("received") - before) / (time.monotonic() - start)
    dataplane.do(f"rate {int(0.3 * full)}")
    load = watch(dataplane)["rows"][0]
    dataplane.close()
    return full, load


def of_router(start):
    """`start` takes the offered rate."""
    router = start(10**9)
    full = rate(Raw(router), "ip4_lookup", 1)
    router.close()
    router = start(int(0.3 * full))
    load = watch(router)["rows"][-1]
    router.close()
    return full, load


def demo(flows):
    return of_router(lambda rate: start_router([DEMO, "--flows", flows, "--rate", rate]))


def l3fwd():
    libraries = [PLUGIN, BUILD / "tests/libthrottle.so"]
    return of_router(
        lambda rate: start_router(
            stock.l3fwd(), libraries=libraries, env={"THROTTLE_RATE": str(rate)}
        )
    )


def capacity():
    """capacity predicted at 30% load, against the rate at saturation; medians of 5 starts"""
    for shape in ("graph", "loop"):
        error = compare(f"known costs, {shape}", [known_costs(shape) for _ in range(5)])
        at_most(f"percent of error for a {shape}", error, 10)
    for flows in (1000, 1000000):
        compare(f"demo, {flows} flows", [demo(flows) for _ in range(5)])
    compare("l3fwd-graph", [l3fwd() for _ in range(5)])


def own_threads():
    """percent of another CPU that perfmon's threads take under the monitor; medians of 5"""
    programs = {"testpmd": stock.testpmd, "demo": lambda: Dataplane([DEMO, "--flows", 1000])}
    for name, start in programs.items():
        program = start()
        wait_for(
            lambda program=program: not program.attempt("attach", program.process.pid).returncode
        )
        print(f"  {name:8} {median(watch(program)['own_cpu_percent'] for _ in range(5)):.1f}")
        program.close()
