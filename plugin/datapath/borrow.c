#include "datapath/borrow.h"

#include "pmu/reader.h"

enum {
	BORROWED = 0
};

void perfmon_borrow_note_preemption(struct perfmon_probe *probe)
{
	struct perfmon_instance *site = probe->last_site;

	probe->last_site = NULL;
	if (!site || PERFMON_LOAD(site->ticket) != probe->serial)
		return;
	struct perfmon_node_stats *slot = perfmon_borrow_slot(probe, site);

	PERFMON_STORE(site->ticket, 0);
	/* The thread may only have slept between walks, and may do so after each. */
	site->careful_calls = probe->careful_calls;
	perfmon_slot_open(slot);
	PERFMON_ADD(slot->dropped[PERFMON_PREEMPTED], 1);
	perfmon_slot_close(slot);
}

uint64_t perfmon_borrow_begin(struct perfmon_probe *probe, struct perfmon_instance *site,
			      uint64_t total)
{
	probe->preemption_flag = perfmon_preemption_flag();
	bool preempted = perfmon_preemption_rearm(probe->preemption_flag);

	if (preempted)
		perfmon_borrow_note_preemption(probe);
	/* The dataplane may have cleared its totals, or may keep none. */
	if (PERFMON_LOAD(site->ticket) == probe->serial && total >= site->total_before)
		perfmon_borrow_settle(probe, site, total);
	if (site->owner != probe->serial) {
		site->owner = probe->serial;
		site->careful_calls = probe->careful_calls;
	}
	if (!site->careful_calls && !preempted && (total || !probe->careful_calls)) {
		site->total_before = total;
		site->packets =
			1; /* until the call returns: a region inside may notice a preemption */
		probe->last_site = site;
		PERFMON_STORE(site->ticket, probe->serial);
		return BORROWED;
	}
	site->careful_calls -= site->careful_calls > 0;
	probe->mark.epoch = probe->lane->group.epoch;
	PERFMON_STORE(site->ticket, 0);
	return perfmon_ticks();
}

void perfmon_borrow_end(struct perfmon_probe *probe, struct perfmon_instance *site, uint64_t began,
			uint64_t packets)
{
	if (began == BORROWED) {
		perfmon_borrow_count(probe, site, packets);
		return;
	}
	uint64_t ticks = perfmon_ticks() - began + (uint64_t)probe->lane->fresh_correction[0];

	site->packets = packets;
	struct perfmon_node_stats *slot = perfmon_borrow_slot(probe, site);

	perfmon_slot_open(slot);
	perfmon_slot_add_call(slot, packets);
	if (perfmon_preemption_rearm(probe->preemption_flag) ||
	    probe->mark.epoch != probe->lane->group.epoch)
		PERFMON_ADD(slot->dropped[PERFMON_PREEMPTED], 1);
	else
		perfmon_borrow_add(slot, ticks, packets);
	perfmon_slot_close(slot);
}
