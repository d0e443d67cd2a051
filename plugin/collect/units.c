#include "collect/internal.h"

#include <stdio.h>
#include <stdlib.h>

void perfmon_unit_free(struct perfmon_counted_unit *unit)
{
	if (!unit)
		return;
	for (size_t i = 0; i < unit->view.plan->group_count; i++)
		perfmon_group_close(&unit->groups[i].group);
	perfmon_view_free(&unit->view);
	free(unit);
}

static int open_group(struct perfmon_group *group, const struct perfmon_group_spec *spec,
		      struct perfmon_event_target target, const struct perfmon_unit *uncore,
		      struct perfmon_error *err)
{
	const struct perfmon_event *first = spec->events[0];

	if (first->class != PERFMON_EVENT_UNCORE)
		return uncore ? 0 : perfmon_group_open(group, spec, target, err);
	return uncore && perfmon_unit_counts(uncore, first)
		       ? perfmon_uncore_open(group, first, uncore, err)
		       : 0;
}

/* `view` gives its name and plan. With `uncore`, it counts that unit's groups. NULL on failure. */
static struct perfmon_counted_unit *open_unit(const struct perfmon_view *view,
					      struct perfmon_event_target target,
					      const struct perfmon_unit *uncore,
					      struct perfmon_error *err)
{
	const struct perfmon_plan *plan = view->plan;
	struct perfmon_counted_unit *unit =
		calloc(1, sizeof(*unit) + plan->group_count * sizeof(unit->groups[0]));

	if (!unit) {
		perfmon_fail_memory(err);
		return NULL;
	}
	unit->view = *view;
	unit->started = perfmon_seconds();
	int rc = perfmon_view_grow(&unit->view, 1, false) ? 0 : perfmon_fail_memory(err);

	for (size_t i = 0; i < plan->group_count && !rc; i++) {
		struct perfmon_unit_group *counted = &unit->groups[i];

		rc = open_group(&counted->group, &plan->groups[i].spec, target, uncore, err);
		if (!rc && counted->group.count)
			perfmon_group_start(&counted->group, &counted->last);
	}
	if (!rc)
		return unit;
	perfmon_unit_free(unit);
	return NULL;
}

int perfmon_units_open_thread(struct perfmon_subscription *subscription, size_t record, size_t core,
			      struct perfmon_error *err)
{
	struct perfmon_view view = { *perfmon_thread_name(record), true, PERFMON_ROW_THREAD,
				     &subscription->plan->cores[core] };

	subscription->threads[record] = open_unit(
		&view, (struct perfmon_event_target){ perfmon_threads[record].tid, -1 }, NULL, err);
	return subscription->threads[record] ? 0 : err->code;
}

static int add_unit(struct perfmon_subscription *subscription, const struct perfmon_view *view,
		    int cpu, const struct perfmon_unit *uncore, struct perfmon_error *err)
{
	struct perfmon_counted_unit *unit =
		open_unit(view, (struct perfmon_event_target){ -1, cpu }, uncore, err);

	if (!unit)
		return err->code;
	struct perfmon_counted_unit **place =
		PERFMON_APPEND(subscription->units, subscription->unit_count);

	if (!place) {
		perfmon_unit_free(unit);
		return perfmon_fail_memory(err);
	}
	*place = unit;
	return 0;
}

static int add_uncore_unit(void *context, const struct perfmon_unit *uncore,
			   struct perfmon_error *err)
{
	struct perfmon_subscription *subscription = context;
	struct perfmon_view view = { .kind = PERFMON_ROW_UNIT, .plan = subscription->plan->cores };
	const char *label = view.plan->bundles[0].compiled->bundle->unit_label;

	if (label && view.plan->bundle_count == 1)
		snprintf(view.id.name, sizeof(view.id.name), "%.32s%u/%u", label, uncore->socket,
			 uncore->instance);
	else
		snprintf(view.id.name, sizeof(view.id.name), "%.32s:%u/%u", uncore->family,
			 uncore->socket, uncore->instance);
	if (uncore->die)
		snprintf(strchr(view.id.name, 0), sizeof(view.id.name) - strlen(view.id.name),
			 ".%u", uncore->die);
	for (size_t i = 0; i < subscription->unit_count; i++)
		if (!strcmp(subscription->units[i]->view.id.name, view.id.name))
			return 0;
	return add_unit(subscription, &view, uncore->cpu, uncore, err);
}

static int add_cpus(struct perfmon_subscription *subscription, struct perfmon_error *err)
{
	cpu_set_t online;
	int rc = 0;

	if (!perfmon_sysfs_online_cpus(&online))
		return perfmon_fail(err, -ENOENT, "cannot list the CPUs; mount sysfs on %s",
				    perfmon_sysfs());
	for (int cpu = 0; cpu < CPU_SETSIZE && !rc; cpu++) {
		if (!CPU_ISSET(cpu, &online))
			continue;
		struct perfmon_view view = {
			.kind = PERFMON_ROW_UNIT,
			.plan = &subscription->plan->cores[perfmon_cpu_core_at(cpu)]
		};

		snprintf(view.id.name, sizeof(view.id.name), "cpu%d", cpu);
		rc = add_unit(subscription, &view, cpu, NULL, err);
	}
	return rc;
}

int perfmon_units_open_system(struct perfmon_subscription *subscription, struct perfmon_error *err)
{
	const struct perfmon_plan *plan = subscription->plan->cores;
	bool counts_cores = false;
	int rc = 0;

	for (size_t i = 0; i < plan->group_count && !rc; i++) {
		const struct perfmon_event *event = plan->groups[i].spec.events[0];

		if (event->class == PERFMON_EVENT_UNCORE)
			rc = perfmon_uncore_units(event, add_uncore_unit, subscription, err);
		else
			counts_cores = true;
	}
	if (!rc && (counts_cores || !subscription->unit_count))
		rc = add_cpus(subscription, err);
	return rc;
}

void perfmon_unit_advance(const struct perfmon_group *group, struct perfmon_counts *last,
			  struct perfmon_sums *sums)
{
	struct perfmon_counts now;

	if (!perfmon_group_is_open(group) || !perfmon_group_counts(group, &now))
		return;
	/* A thread that slept throughout never wanted the PMU, so its zeros count as measured. */
	if (now.enabled == last->enabled) {
		sums->enabled++;
		sums->running++;
	}
	if (now.running == last->running)
		return;
	for (size_t i = 0; i < group->count; i++)
		sums->values[i] += perfmon_group_scaled(group, i, last, &now);
	sums->enabled += now.enabled - last->enabled;
	sums->running += now.running - last->running;
	*last = now;
}

bool perfmon_unit_copy(struct perfmon_counted_unit *unit, struct perfmon_view *view)
{
	const struct perfmon_plan *plan = unit->view.plan;
	struct perfmon_totals *totals = perfmon_view_row(&unit->view, 0);

	for (size_t i = 0; i < plan->group_count; i++)
		perfmon_unit_advance(&unit->groups[i].group, &unit->groups[i].last,
				     perfmon_sums(totals, &plan->groups[i], 0));
	*view = (struct perfmon_view){ unit->view.id, unit->view.has_index, unit->view.kind, plan };
	view->seconds = view->worker_seconds = perfmon_seconds() - unit->started;
	if (!perfmon_view_grow(view, 1, false))
		return false;
	perfmon_totals_add(perfmon_view_row(view, 0), totals, plan, 1);
	return true;
}
