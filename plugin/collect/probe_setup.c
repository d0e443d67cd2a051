#include "collect/probe_setup.h"

#include "datapath/borrow.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* The first slot starts this far into the mapping, which puts `version` on a cache line's start. */
enum {
	LEAD_BYTES = PERFMON_CACHE_LINE - offsetof(struct perfmon_node_stats, version),
	COPY_ATTEMPTS = 1000
};

static size_t round_up(size_t size, size_t unit)
{
	return (size + unit - 1) / unit * unit;
}

static size_t bytes_for(const struct perfmon_probe *probe, size_t nodes)
{
	return round_up(LEAD_BYTES + nodes * probe->stride, (size_t)sysconf(_SC_PAGESIZE));
}

static size_t reserved_bytes(const struct perfmon_probe *probe)
{
	return bytes_for(probe, PERFMON_FIRST_NODE + PERFMON_MAX_NODES);
}

struct perfmon_probe *perfmon_probe_make(struct perfmon_layout_of_slots layout, uint32_t every,
					 double budget, struct perfmon_error *err)
{
	static uint32_t last_serial;
	static uint64_t always_cleared;
	size_t bytes = sizeof(struct perfmon_node_stats) + layout.words * sizeof(uint64_t) +
		       (layout.histogram ? PERFMON_BUCKETS * sizeof(uint32_t) : 0);
	struct perfmon_probe *probe =
		aligned_alloc(PERFMON_CACHE_LINE, round_up(sizeof(*probe), PERFMON_CACHE_LINE));

	if (!probe) {
		perfmon_fail_memory(err);
		return NULL;
	}
	last_serial = last_serial + 1 ?: 1;
	*probe = (struct perfmon_probe){
		.stride = (uint32_t)round_up(bytes, PERFMON_CACHE_LINE),
		.lane = &probe->idle_lane,
		.wanted = &probe->idle_lane,
		.steady_lane = layout.words ? NULL : &probe->idle_lane,
		.preemption_flag = &always_cleared,
		.serial = last_serial,
		.careful_calls = PERFMON_CAREFUL_CALLS,
		.layout = layout,
		.sampler = perfmon_sampler_make(every, budget, last_serial),
		.idle_lane.group.last_break = PERFMON_LOST,
	};
	/* Address space for every possible node, so that slots never move under the worker. */
	char *reserved = mmap(NULL, reserved_bytes(probe), PROT_NONE,
			      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (reserved == MAP_FAILED) {
		perfmon_fail(err, -errno,
			     "cannot reserve memory for a thread's sums: %m; raise `ulimit -v` or "
			     "`ulimit -l`");
		free(probe);
		return NULL;
	}
	probe->slots = reserved + LEAD_BYTES;
	return probe;
}

int perfmon_probe_grow(struct perfmon_probe *probe, size_t nodes, struct perfmon_error *err)
{
	size_t wanted = bytes_for(probe, nodes);
	char *end = probe->slots - LEAD_BYTES + probe->mapped_bytes;

	if (wanted <= probe->mapped_bytes)
		return 0;
	if (mprotect(end, wanted - probe->mapped_bytes, PROT_READ | PROT_WRITE))
		return perfmon_fail_memory(err);
	/* Or the worker would take the page faults, and `noise` would blame its nodes. */
	memset(end, 0, wanted - probe->mapped_bytes);
	probe->mapped_bytes = wanted;
	return 0;
}

size_t perfmon_probe_room(const struct perfmon_probe *probe, size_t nodes)
{
	return PERFMON_MIN(nodes, (probe->mapped_bytes - LEAD_BYTES) / probe->stride);
}

static void close_lanes(struct perfmon_probe *probe)
{
	while (probe->lane_count)
		perfmon_group_close(&probe->lanes[--probe->lane_count].group);
	free(probe->lanes);
	probe->lanes = NULL;
}

int perfmon_probe_open(struct perfmon_probe *probe, const struct perfmon_planned_group *groups,
		       size_t count, pid_t tid, struct perfmon_error *err)
{
	probe->lanes = calloc(count + 1, sizeof(*probe->lanes));
	if (!probe->lanes)
		return perfmon_fail_memory(err);
	for (; probe->lane_count < count; probe->lane_count++) {
		const struct perfmon_planned_group *planned = &groups[probe->lane_count];
		struct perfmon_probe_group *lane = &probe->lanes[probe->lane_count];
		int rc = perfmon_group_open(&lane->group, &planned->spec,
					    (struct perfmon_event_target){ tid, -1 }, err);

		if (rc) {
			close_lanes(probe);
			return rc;
		}
		lane->sums_at = planned->sums_at;
		memcpy(lane->fresh_correction, planned->calibration.fresh_correction,
		       sizeof(lane->fresh_correction));
		memcpy(lane->region_correction, planned->calibration.region_correction,
		       sizeof(lane->region_correction));
		memcpy(lane->region_cost, planned->calibration.region_cost,
		       sizeof(lane->region_cost));
	}
	return 0;
}

void perfmon_probe_turn_to(struct perfmon_probe *probe, size_t turn)
{
	struct perfmon_probe_group *next =
		probe->lane_count ? &probe->lanes[turn % probe->lane_count] : probe->wanted;

	if (next == probe->wanted)
		return;
	perfmon_group_switch(&probe->wanted->group, false);
	perfmon_group_switch(&next->group, true);
	PERFMON_RELEASE(probe->wanted, next);
}

void perfmon_probe_publish(struct perfmon_probe *probe, struct perfmon_thread *thread, bool borrows)
{
	/* The thread may be in the middle of a walk, and will measure from its next node. */
	if (probe->layout.words) {
		perfmon_probe_plan_walk(probe);
		probe->gap = perfmon_slot_of(probe, PERFMON_OUTSIDE);
		probe->countdown = 0;
	}
	PERFMON_RELEASE(thread->borrowing_probe, borrows ? probe : NULL);
	PERFMON_RELEASE(thread->probe, probe);
}

void perfmon_probe_destroy(struct perfmon_probe *probe)
{
	if (!probe)
		return;
	close_lanes(probe);
	munmap(probe->slots - LEAD_BYTES, reserved_bytes(probe));
	free(probe);
}

static void destroy_retired(struct perfmon_rcu_head *rcu)
{
	perfmon_probe_destroy(
		(struct perfmon_probe *)((char *)rcu - offsetof(struct perfmon_probe, rcu)));
}

void perfmon_probe_retire(struct perfmon_probe *probe, struct perfmon_thread *thread)
{
	PERFMON_STORE(thread->probe, NULL);
	PERFMON_STORE(thread->borrowing_probe, NULL);
	perfmon_rcu_defer(&probe->rcu, thread, destroy_retired);
}

bool perfmon_probe_copy_slot(const struct perfmon_probe *probe, size_t node,
			     struct perfmon_node_stats *copy)
{
	const struct perfmon_node_stats *slot = perfmon_slot_of(probe, node);
	const uint64_t *from = (const uint64_t *)slot;
	uint64_t *to = (uint64_t *)copy;

	for (int attempt = 0; attempt < COPY_ATTEMPTS; attempt++) {
		uint64_t version = PERFMON_ACQUIRE(slot->version);

		for (size_t i = 0; i < PERFMON_SLOT_WORDS + probe->layout.words; i++)
			to[i] = PERFMON_LOAD(from[i]);
		__atomic_thread_fence(__ATOMIC_ACQUIRE);
		if (!(version & 1) && version == PERFMON_LOAD(slot->version))
			return true;
	}
	return false;
}
