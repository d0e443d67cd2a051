#include "base/system.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int perfmon_read_file(const char *path, size_t limit, struct perfmon_buffer *out,
		      struct perfmon_error *err)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	char chunk[16384];
	ssize_t got = 0;

	if (fd < 0)
		return perfmon_fail(err, -errno, "cannot open %s: %m", path);
	while (out->length <= limit && !out->failed && (got = read(fd, chunk, sizeof(chunk))) > 0)
		perfmon_buffer_add(out, chunk, (size_t)got);
	int rc = got < 0 ? perfmon_fail(err, -errno, "cannot read %s: %m", path) : 0;

	close(fd);
	if (out->failed)
		return perfmon_fail_memory(err);
	if (out->length > limit)
		return perfmon_fail(err, -EFBIG, "%s is larger than the limit of %zu bytes", path,
				    limit);
	return rc;
}

static bool read_text(char *text, size_t size, const char *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t got = fd < 0 ? 0 : read(fd, text, size - 1);

	if (fd >= 0)
		close(fd);
	if (got > 0)
		text[got] = '\0';
	return got > 0;
}

static bool read_line(char *line, size_t size, const char *path_format, va_list arguments)
{
	char path[PATH_MAX];

	vsnprintf(path, sizeof(path), path_format, arguments);
	if (!read_text(line, size, path))
		return false;
	line[strcspn(line, "\n")] = '\0';
	return true;
}

bool perfmon_read_line(char *line, size_t size, const char *path_format, ...)
{
	va_list arguments;

	va_start(arguments, path_format);
	bool found = read_line(line, size, path_format, arguments);

	va_end(arguments);
	return found;
}

long perfmon_read_number(long otherwise, const char *path_format, ...)
{
	va_list arguments;
	char line[32];

	va_start(arguments, path_format);
	bool found = read_line(line, sizeof(line), path_format, arguments);

	va_end(arguments);
	return found ? strtol(line, NULL, 0) : otherwise;
}

void perfmon_read_thread_status(struct perfmon_thread_status *status, pid_t tid)
{
	char path[48];

	snprintf(path, sizeof(path), "/proc/self/task/%d/status", tid);
	if (!read_text(status->text, sizeof(status->text), path))
		status->text[0] = '\0';
}

const char *perfmon_status_text(const struct perfmon_thread_status *status, const char *name)
{
	char label[48];
	int length = snprintf(label, sizeof(label), "\n%s:", name);
	const char *found = strstr(status->text, label);

	return found ? found + length + strspn(found + length, " \t") : "";
}

long perfmon_status_number(const struct perfmon_thread_status *status, const char *name)
{
	return strtol(perfmon_status_text(status, name), NULL, 10);
}

long perfmon_status_sleeps(const struct perfmon_thread_status *status)
{
	return *perfmon_status_text(status, "State") == 'R'
		       ? perfmon_status_number(status, "voluntary_ctxt_switches")
		       : -1;
}

bool perfmon_read_task_stat(struct perfmon_task_stat *stat, pid_t pid, pid_t tid)
{
	enum {
		MINOR_FAULTS = 10,
		MAJOR_FAULTS = 12,
		USER_TIME = 14,
		SYSTEM_TIME,
		STARTED = 22,
		CPU = 39
	};
	double tick = 1 / (double)sysconf(_SC_CLK_TCK);
	unsigned long long fields[CPU + 1];
	char path[64], text[1024], process[16] = "self";

	if (pid)
		snprintf(process, sizeof(process), "%d", pid);
	snprintf(path, sizeof(path), "/proc/%s/task/%d/stat", process, tid);
	if (!read_text(text, sizeof(text), path))
		return false;
	/* The name is in brackets, and may have brackets of its own. */
	char *name = strchr(text, '('), *at = strrchr(text, ')');

	if (!name || !at || strlen(at) < 3)
		return false;
	snprintf(stat->name, sizeof(stat->name), "%.*s", (int)(at - name - 1), name + 1);
	stat->state = at[2];
	at += 3;
	for (size_t field = 4; field <= CPU; field++)
		fields[field] = strtoull(at, &at, 10);

	stat->faults = (uint32_t)(fields[MINOR_FAULTS] + fields[MAJOR_FAULTS]);
	stat->cpu = (int)fields[CPU];
	stat->cpu_seconds = (double)(fields[USER_TIME] + fields[SYSTEM_TIME]) * tick;
	stat->started = (double)fields[STARTED] * tick;
	return true;
}

/* Not opendir(), whose allocation would give an idle thread of ours a malloc arena. */
bool perfmon_each_id(const char *path, void (*found)(pid_t id, void *context), void *context)
{
	int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	char entries[4096] __attribute__((aligned(__alignof__(struct dirent64))));

	if (folder < 0)
		return false;
	for (ssize_t got; (got = getdents64(folder, entries, sizeof(entries))) > 0;) {
		for (const char *at = entries; at < entries + got;) {
			const struct dirent64 *entry = (const struct dirent64 *)at;

			if (*entry->d_name >= '0' && *entry->d_name <= '9')
				found((pid_t)strtol(entry->d_name, NULL, 10), context);
			at += entry->d_reclen;
		}
	}
	close(folder);
	return true;
}

bool perfmon_each_thread(void (*found)(pid_t tid, void *context), void *context)
{
	return perfmon_each_id("/proc/self/task", found, context);
}
