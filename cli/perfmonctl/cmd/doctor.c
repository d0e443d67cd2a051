/* perfmonctl doctor: tries everything in its own process, so it needs no dataplane. */
#include "base/clock.h"
#include "base/system.h"
#include "cli/perfmonctl/cmd/cmd.h"
#include "cli/perfmonctl/verify/verify.h"
#include "command/command.h"

#include <stdlib.h>
#include <string.h>

static void add_check(struct perfmon_table *table, const char *what, bool works, const char *detail)
{
	PERFMON_ADD_ROW(table, perfmon_text_cell(table, what), perfmon_flag(works),
			perfmon_text_cell(table, detail));
}

/* Returns how the event would be read, or PERFMON_READ_NOTHING. */
static enum perfmon_read_method check_event(struct perfmon_table *table, const char *what,
					    const char *name, enum perfmon_read_method method)
{
	struct perfmon_event event;
	struct perfmon_group_spec spec = { .events = { &event }, .count = 1, .method = method };
	struct perfmon_error err;
	int rc = perfmon_event_resolve(&perfmon_cpu()->cores[perfmon_cpu_core_at(sched_getcpu())],
				       name, &event, &err);

	if (!rc)
		rc = perfmon_group_try(&spec, &err);

	add_check(table, what, !rc, rc ? err.text : NULL);
	if (rc)
		return PERFMON_READ_NOTHING;
	return method == PERFMON_READ_COUNTERS && perfmon_user_reads_work(&event, NULL) <= 0
		       ? PERFMON_READ_SYSCALL
		       : method;
}

static void check_system_wide(struct perfmon_table *table)
{
	struct perfmon_event event;
	struct perfmon_group_spec spec = { .events = { &event },
					   .count = 1,
					   .method = PERFMON_READ_SYSCALL };
	struct perfmon_group group;
	struct perfmon_error err;
	int rc = perfmon_event_resolve(perfmon_cpu()->cores, "page-faults", &event, &err);

	if (!rc)
		rc = perfmon_group_open(&group, &spec,
					(struct perfmon_event_target){ -1, sched_getcpu() }, &err);

	if (!rc)
		perfmon_group_close(&group);
	add_check(table, "whole CPUs and sockets", !rc, rc ? err.text : NULL);
}

static void check_machine(struct perfmon_table *table)
{
	const struct perfmon_cpu *cpu = perfmon_cpu();
	const char *restriction = perfmon_cpu_restriction(cpu);

	add_check(table, "a known CPU", !restriction, cpu->problem.code ? cpu->problem.text : restriction ?: cpu->name);
	check_event(table, "software events", "page-faults", PERFMON_READ_WORDS);
	enum perfmon_read_method method =
		check_event(table, "hardware counters", "instructions", PERFMON_READ_COUNTERS);

	if (method != PERFMON_READ_NOTHING)
		add_check(table, "reads in user space", method == PERFMON_READ_COUNTERS,
			  method == PERFMON_READ_COUNTERS
				  ? NULL
				  : perfmon_arena_printf(&table->arena, "run `%s`",
							 perfmon_user_reads_remedy));
	if (method != PERFMON_READ_NOTHING &&
	    perfmon_read_number(0, "/proc/sys/kernel/nmi_watchdog"))
		add_check(table, "all counters free", false,
			  "the NMI watchdog holds one; run `sysctl kernel.nmi_watchdog=0`");
	check_event(table, "kernel mode", "page-faults:k", PERFMON_READ_SYSCALL);
	check_system_wide(table);
	check_event(table, "interrupts", "interrupts", PERFMON_READ_WORDS);
	if (method == PERFMON_READ_NOTHING)
		perfmon_table_note(table,
				   "With no PMU, `perfmonctl run --simulate -- PROGRAM` gives "
				   "simulated instructions, cache misses and branches.");
}

static void check_all(struct perfmon_table *table, const struct perfmon_table *bundles)
{
	struct perfmon_buffer available = { 0 };

	perfmon_table_add_field(table, "check", "For this user");
	perfmon_table_add_field(table, "works", "Works");
	perfmon_table_add_field(table, "detail", "Detail");
	for (size_t i = 0; i < bundles->row_count; i++)
		if (perfmon_cell_integer(perfmon_table_field(bundles, i, "available")))
			perfmon_buffer_join(
				&available, ", ",
				perfmon_cell_text(perfmon_table_field(bundles, i, "name")));
	perfmon_table_note(table,
			   "Bundles that can run: %s. `perfmonctl doctor --verify` checks that "
			   "they count right.",
			   perfmon_buffer_text(&available));
	perfmon_buffer_free(&available);
	check_machine(table);
	if (bundles->note_count)
		perfmon_table_note(table, "\nThe others:");
	for (size_t i = 0; i < bundles->note_count; i++)
		perfmon_table_note(table, "%s", bundles->notes[i]);
}

int doctor(struct ctl *ctl, const struct arguments *given)
{
	struct perfmon_table table = { 0 }, bundles;
	struct perfmon_error err;
	int rc = perfmon_execute(&perfmon_commands[PERFMON_SHOW_BUNDLE],
				 &(struct perfmon_request){ 0 }, &bundles, &err);

	if (!rc && given->verify)
		rc = verify_bundles(&bundles, &table, &err);
	else if (!rc)
		check_all(&table, &bundles);
	int status = rc < 0 ? ctl_complain(&err)
			    : ctl_print(ctl, given->bundles && !given->verify ? &bundles : &table);

	perfmon_table_free(&bundles);
	perfmon_table_free(&table);
	return rc > 0 ? EXIT_FAILURE : status;
}
