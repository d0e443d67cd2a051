"""`make bench`: every figure of docs/overhead.md. BENCH="dispatch demo" picks sections."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

import control  # noqa: E402
import dispatch  # noqa: E402
import monitor  # noqa: E402
import ovs  # noqa: E402
import rates  # noqa: E402
import router  # noqa: E402
import running  # noqa: E402
import soak  # noqa: E402
from verdicts import missed  # noqa: E402

SECTIONS = {
    "rates": rates.left_on,
    "queues": rates.many_queues,
    "together": rates.together,
    "ovs": ovs.against_own_metrics,
    "profile": rates.profile,
    "dispatch": dispatch.cycles,
    "regions": dispatch.regions,
    "sizes": dispatch.sizes,
    "reads": dispatch.reads_on_the_model,
    "arm": dispatch.instructions_on_arm,
    "budget": router.budget,
    "capacity": monitor.capacity,
    "threads": monitor.own_threads,
    "rounds": running.rounds,
    "attach": running.attach_pauses,
    "pauses": control.pauses,
    "queries": control.queries,
    "saved": control.saved_runs,
}
BY_NAME_ONLY = {"soak": soak.soak}

for name in sys.argv[1:] or SECTIONS:
    section = {**SECTIONS, **BY_NAME_ONLY}[name]
    print(f"\n== {name}: {section.__doc__}", flush=True)
    section()
print(f"\nMissed: {'; '.join(missed)}" if missed else "\nEvery target that was measured is met.")
sys.exit(bool(missed))
