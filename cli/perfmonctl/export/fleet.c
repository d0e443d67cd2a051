#include "cli/perfmonctl/export/export.h"

#include "api/run_dir.h"
#include "base/clock.h"
#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
	MOST_DATAPLANES = 1024,
	LONGEST_COMMAND_LINE = 1 << 20
};

static const double REMEMBERED_SECONDS = 3600;
/* A process that is ending loses our threads first, and so looks detached for a while. */
static const double LONGEST_EXIT_SECONDS = 60;

static struct dataplane *add(struct fleet *fleet, const char *socket)
{
	struct dataplane *dataplane = fleet->count < MOST_DATAPLANES
					      ? PERFMON_APPEND(fleet->dataplanes, fleet->count)
					      : NULL;

	if (!dataplane)
		return NULL;
	*dataplane = (struct dataplane){ 0 };
	perfmon_copy_text(dataplane->socket, sizeof(dataplane->socket), socket);
	return dataplane;
}

static bool has_socket(const struct fleet *fleet, const char *socket)
{
	for (size_t i = 0; i < fleet->count; i++)
		if (!strcmp(fleet->dataplanes[i].socket, socket))
			return true;
	return false;
}

bool fleet_add_socket(struct fleet *fleet, const char *socket)
{
	if (has_socket(fleet, socket))
		return true;
	struct dataplane *dataplane = add(fleet, socket);

	if (dataplane)
		dataplane->is_named_by_user = true;
	return dataplane;
}

static uint32_t hash_command_line(pid_t pid)
{
	struct perfmon_buffer line = { 0 };
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/cmdline", pid);
	perfmon_read_file(path, LONGEST_COMMAND_LINE, &line, NULL);
	uint32_t hash = perfmon_hash(line.bytes, line.length);

	perfmon_buffer_free(&line);
	return hash;
}

static void set_process(struct dataplane *dataplane, pid_t pid)
{
	dataplane->restarted_at =
		dataplane->exited_at > 0 || dataplane->process.pid ? time(NULL) : 0;
	dataplane->exited_at = dataplane->detached_at = 0;
	dataplane->process = process_identify(pid);
	dataplane->command_line = hash_command_line(pid);
	process_name(pid, dataplane->name, sizeof(dataplane->name));
}

/* With no known process, the socket tells. Its pid is 0 if it is in another PID namespace. */
static void follow_socket(struct dataplane *dataplane)
{
	pid_t pid = process_behind_socket(dataplane->socket);

	if (pid > 0 && dataplane->is_named_by_user)
		set_process(dataplane, pid);
	else if (!pid)
		dataplane->exited_at = 0;
	else if (pid != -EAGAIN && !dataplane->is_named_by_user && dataplane->exited_at == 0)
		dataplane->exited_at = perfmon_seconds();
}

/* One that has been attached to again is forgotten, and found anew with its present socket. */
static bool follow_living(struct dataplane *dataplane)
{
	if (process_has_our_threads(dataplane->process.pid))
		return dataplane->detached_at == 0;
	if (dataplane->detached_at == 0)
		dataplane->detached_at = perfmon_seconds();
	return perfmon_seconds() < dataplane->detached_at + LONGEST_EXIT_SECONDS;
}

/* Returns false for one that is to be forgotten: it has detached, or ended long ago. */
static bool follow(struct dataplane *dataplane)
{
	if (dataplane->process.pid && !process_is_alive(dataplane->process)) {
		dataplane->process.pid = 0;
		dataplane->detached_at = 0;
		dataplane->exited_at = perfmon_seconds();
	}
	if (dataplane->process.pid)
		return dataplane->is_named_by_user || follow_living(dataplane);
	follow_socket(dataplane);
	return dataplane->is_named_by_user || dataplane->exited_at == 0 ||
	       perfmon_seconds() < dataplane->exited_at + REMEMBERED_SECONDS;
}

/* A restart has the old socket, even while the old process lingers, or else the old command line.
 */
static struct dataplane *predecessor(struct fleet *fleet, pid_t pid, const char *socket)
{
	uint32_t command_line = hash_command_line(pid);
	struct dataplane *found = NULL;

	for (struct dataplane *old = fleet->dataplanes; old < fleet->dataplanes + fleet->count;
	     old++)
		if (!strcmp(old->socket, socket) ||
		    (!found && old->exited_at > 0 && old->command_line == command_line))
			found = old;
	return found;
}

static bool is_new(const struct fleet *fleet, pid_t pid)
{
	for (size_t i = 0; i < fleet->count; i++)
		if (fleet->dataplanes[i].process.pid == pid)
			return false;
	return !fleet->only || process_matches(fleet->only, pid);
}

static void welcome(struct fleet *fleet, pid_t pid, const char *socket)
{
	struct dataplane *dataplane = predecessor(fleet, pid, socket);

	if (dataplane) {
		process_forget_socket(dataplane->socket);
		perfmon_copy_text(dataplane->socket, sizeof(dataplane->socket), socket);
	} else {
		dataplane = add(fleet, socket);
	}
	if (dataplane)
		set_process(dataplane, pid);
	else
		process_forget_socket(socket);
}

static void look_at_process(pid_t pid, void *fleet)
{
	char socket[PATH_MAX];

	if (process_has_our_threads(pid) && is_new(fleet, pid) &&
	    process_find_socket(pid, socket, sizeof(socket)))
		welcome(fleet, pid, socket);
}

/* The processes of another PID namespace are hidden, but their sockets may be in a shared folder.
 */
static void look_in_run_folders(struct fleet *fleet)
{
	struct perfmon_buffer sockets = { 0 };

	perfmon_find_sockets(&sockets);
	for (char *rest = sockets.bytes; rest && *rest;) {
		const char *socket = strsep(&rest, "\n");

		if (!has_socket(fleet, socket) && !process_behind_socket(socket))
			add(fleet, socket);
	}
	perfmon_buffer_free(&sockets);
}

void fleet_refresh(struct fleet *fleet)
{
	size_t kept = 0;

	for (size_t i = 0; i < fleet->count; i++) {
		if (follow(&fleet->dataplanes[i]) || !scrape_discard(&fleet->dataplanes[i]))
			fleet->dataplanes[kept++] = fleet->dataplanes[i];
		else
			process_forget_socket(fleet->dataplanes[i].socket);
	}
	fleet->count = kept;
	if (!fleet->searches)
		return;
	perfmon_each_id("/proc", look_at_process, fleet);
	if (!fleet->only)
		look_in_run_folders(fleet);
}

void fleet_free(struct fleet *fleet)
{
	for (size_t i = 0; i < fleet->count; i++)
		scrape_discard(&fleet->dataplanes[i]);
	free(fleet->dataplanes);
}
