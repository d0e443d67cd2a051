/* perfmonctl attach and detach. */
#include "api/wire.h"
#include "base/clock.h"
#include "cli/perfmonctl/cmd/cmd.h"
#include "cli/perfmonctl/inject/inject.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

static int choose_process(struct ctl *ctl, const struct arguments *given, struct perfmon_error *err)
{
	struct perfmon_buffer lines = { 0 };

	ctl_disconnect(ctl);
	if (given->operand_count && !ctl_choose_pid(ctl, given->operands[0], err))
		return err->code;
	if (ctl->pid)
		return check_pid(ctl->pid, err);
	process_list_dpdk(&lines);
	perfmon_fail(err, -EINVAL,
		     lines.length ? "give the pid of one of these DPDK processes:%s"
				  : "give a pid; no DPDK process is running%s",
		     perfmon_buffer_text(&lines));
	perfmon_buffer_free(&lines);
	return -EINVAL;
}

/* Two of us would trace the same thread. The lock goes with the descriptor. */
static int take_turn(const struct ctl *ctl, bool *is_attached)
{
	double deadline = perfmon_seconds() + ctl->timeout;
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "/proc/%d", ctl->pid);
	int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	while (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK &&
	       perfmon_seconds() < deadline)
		usleep(1000);
	*is_attached = process_find_socket(ctl->pid, path, sizeof(path));
	if (*is_attached)
		process_forget_socket(path);
	return fd;
}

static int inject(const struct ctl *ctl, struct perfmon_error *err)
{
	struct target target = { .deadline = perfmon_seconds() + ctl->timeout };
	int rc = target_examine(&target, ctl->pid, err);

	if (!rc)
		rc = target_start_plugin(&target, err);
	process_close(&target.process);
	return rc;
}

static int report(const struct ctl *ctl, bool attached, const char *dataplane, const char *verb,
		  const char *detail)
{
	struct perfmon_table table = { 0 };

	perfmon_table_set(&table, "pid", perfmon_integer((uint64_t)ctl->pid));
	perfmon_table_set(&table, "attached", perfmon_flag(attached));
	perfmon_table_set(&table, "dataplane", perfmon_text_cell(&table, dataplane));
	perfmon_table_note(&table, "%s process %d%s", verb, ctl->pid, detail);
	int status = ctl_print(ctl, &table);

	perfmon_table_free(&table);
	return status;
}

int attach_plugin(struct ctl *ctl, bool *was_attached, struct perfmon_error *err)
{
	int turn = take_turn(ctl, was_attached);
	int rc = *was_attached ? 0 : inject(ctl, err);

	close(turn);
	return rc;
}

int attach_process(struct ctl *ctl, const struct arguments *given)
{
	struct perfmon_table status = { 0 };
	struct perfmon_error err;
	bool was_attached = false;
	int rc = choose_process(ctl, given, &err);

	if (!rc)
		rc = attach_plugin(ctl, &was_attached, &err);
	if (!rc)
		rc = ctl_ask(ctl, &status, &err, "show perfmon status");
	const char *dataplane = perfmon_cell_text(perfmon_table_get(&status, "dataplane"));
	int result =
		rc ? ctl_complain(&err)
		   : report(ctl, true, dataplane,
			    was_attached ? "Already attached to" : "Attached to",
			    perfmon_arena_printf(
				    &status.arena,
				    " (%s). `perfmonctl --pid %d top` shows what its packets cost.",
				    dataplane, ctl->pid));

	perfmon_table_free(&status);
	return result;
}

static int await_threads_end(const struct ctl *ctl, double seconds, struct perfmon_error *err)
{
	double deadline = perfmon_seconds() + seconds;

	while (process_has_our_threads(ctl->pid)) {
		if (perfmon_seconds() > deadline)
			return perfmon_fail(
				err, -ETIMEDOUT,
				"perfmon's threads still run in process %d, and its "
				"socket is out of reach; run perfmonctl as its user or as root",
				ctl->pid);
		usleep(500);
	}
	return 0;
}

int detach_process(struct ctl *ctl, const struct arguments *given)
{
	struct perfmon_error err;
	bool was_attached;

	if (choose_process(ctl, given, &err))
		return ctl_complain(&err);
	int turn = take_turn(ctl, &was_attached);
	int rc = was_attached ? ctl_ask(ctl, NULL, &err, "perfmon detach") : 0;

	if (rc == -EINVAL)
		perfmon_fail(&err, rc,
			     "process %d has a plugin that cannot detach; `perfmon stop` takes its "
			     "hooks out",
			     ctl->pid);
	ctl_disconnect(ctl);

	if (!rc)
		rc = await_threads_end(ctl, was_attached ? ctl->timeout : LONGEST_DETACH, &err);
	close(turn);
	return rc ? ctl_complain(&err)
		  : report(ctl, false, NULL, was_attached ? "Detached from" : "Not attached to",
			   ".");
}

static int attach_for_visit(struct visit *visit, struct ctl *ctl, const struct arguments *given,
			    struct perfmon_error *err)
{
	bool was_attached;

	if (choose_process(ctl, given, err))
		return err->code;
	visit->turn = take_turn(ctl, &was_attached);
	if (was_attached) {
		close(visit->turn);
		visit->turn = -1;
		return 0;
	}
	int rc = inject(ctl, err);

	visit->has_attached = !rc;
	return rc;
}

int visit_begin(struct visit *visit, struct ctl *ctl, const struct arguments *given,
		struct perfmon_error *err)
{
	*visit = (struct visit){ .turn = -1 };
	catch_interrupts(true);
	int rc = given->operand_count || ctl->pid ? attach_for_visit(visit, ctl, given, err) : 0;

	if (!rc)
		rc = ctl_ask(ctl, NULL, err, "show perfmon status");
	/* Or this process could itself cause the stalls that it reports. */
	if (!rc)
		process_keep_off_workers(perfmon_client_pid(ctl->client));
	return rc;
}

/* The reader is closed first and by name, or the dataplane might still count it as somebody else.
 */
void visit_end(struct visit *visit, struct ctl *ctl)
{
	struct perfmon_error err;
	int rc = 0;

	if (ctl->client && ctl->private_reader)
		ctl_ask(ctl, NULL, &err, PERFMON_LINE_CLOSE_READER);
	ctl_set_private(ctl, false);
	if (visit->has_attached)
		rc = ctl_ask(ctl, NULL, &err, "perfmon detach if-idle");
	ctl_disconnect(ctl);
	if (visit->has_attached && !rc)
		rc = await_threads_end(ctl, ctl->timeout, &err);
	if (rc && rc != -ESRCH)
		ctl_complain(&err);
	if (visit->turn >= 0)
		close(visit->turn);
	catch_interrupts(false);
}
