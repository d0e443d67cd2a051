/*
 * The libraries go in as memfds, because the process may be unable to see or read our files. The
 * loader then finds each dependency by its soname among those that are already there.
 */
#include "cli/perfmonctl/inject/inject.h"

#include "base/clock.h"
#include "hosts/dpdk/attach.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

enum {
	/* The headers of a library, with its build ID. */
	HEAD_BYTES = 1024,
	RETRY_MICROSECONDS = 10000
};

static const char PLUGIN[] = "libperfmon-dpdk.so";

int find_plugin(char *path, struct perfmon_error *err)
{
	char self[PATH_MAX], expected[2 * PATH_MAX];

	if (!realpath("/proc/self/exe", self))
		return perfmon_fail(err, -errno,
				    "cannot find perfmonctl's own folder: %m; after an upgrade, "
				    "start perfmonctl again");
	*strrchr(self, '/') = '\0';
	snprintf(expected, sizeof(expected), "%s/" PERFMON_BIN_TO_LIB "/%s", self, PLUGIN);
	if (!realpath(expected, path))
		return perfmon_fail(err, -errno, "cannot find %s: %m; install it beside perfmonctl",
				    expected);
	return 0;
}

static uintptr_t libc_function(const struct target *target, const char *name)
{
	return process_symbol(&target->process, process_library(&target->process, "libc.so"), name);
}

/* Its number, or -1. An attach that was cut short may have left one. */
static int find_memfd(pid_t pid, const char *name)
{
	char pattern[64], wanted[64];
	int number = -1;
	glob_t found;

	snprintf(pattern, sizeof(pattern), "/proc/%d/fd/*", pid);
	snprintf(wanted, sizeof(wanted), "/memfd:%s (deleted)", name);
	if (glob(pattern, GLOB_NOSORT, NULL, &found))
		return -1;
	for (size_t i = 0; i < found.gl_pathc && number < 0; i++) {
		char target[64] = "";

		if (readlink(found.gl_pathv[i], target, sizeof(target) - 1) > 0 &&
		    !strcmp(target, wanted))
			number = (int)strtol(basename(found.gl_pathv[i]), NULL, 10);
	}
	globfree(&found);
	return number;
}

/* Debug information follows the last segment, and would only take the dataplane's memory. */
static off_t loaded_bytes(int file)
{
	ElfW(Ehdr) header = { 0 };
	ElfW(Phdr) part;
	off_t end = 0;

	if (pread(file, &header, sizeof(header), 0) < 0)
		return 0;
	for (size_t i = 0; i < header.e_phnum; i++)
		if (pread(file, &part, sizeof(part), (off_t)(header.e_phoff + i * sizeof(part))) ==
			    sizeof(part) &&
		    part.p_type == PT_LOAD)
			end = PERFMON_MAX(end, (off_t)(part.p_offset + part.p_filesz));
	return end;
}

static bool has_head_of(int fd, off_t at, int file)
{
	char ours[HEAD_BYTES], theirs[HEAD_BYTES];

	return pread(file, ours, sizeof(ours), 0) == sizeof(ours) &&
	       pread(fd, theirs, sizeof(theirs), at) == sizeof(theirs) &&
	       !memcmp(ours, theirs, sizeof(ours));
}

static int fail_other_build(pid_t pid, const char *name, struct perfmon_error *err)
{
	return perfmon_fail(err, -EEXIST,
			    "process %d holds %s of another build, which cannot be unloaded; use "
			    "the perfmonctl of that build, or restart the program",
			    pid, name);
}

/* It is sealed before it is loaded, so that no other perfmonctl can change code that is in use. */
static int fill_memfd(pid_t pid, int number, const char *name, int file, struct perfmon_error *err)
{
	off_t bytes = loaded_bytes(file), done = 0;
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/fd/%d", pid, number);
	int memfd = open(path, O_RDWR | O_CLOEXEC), rc = 0;

	if (memfd < 0)
		return perfmon_fail(err, -errno, "cannot open %s: %m", path);
	while (done < bytes && sendfile(memfd, file, &done, (size_t)(bytes - done)) > 0)
		;
	if (done == bytes)
		fcntl(memfd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW);
	if (!(fcntl(memfd, F_GET_SEALS) & F_SEAL_WRITE))
		rc = perfmon_fail(err, -EIO, "cannot copy %s to %s: %m", name, path);
	else if (!has_head_of(memfd, 0, file))
		rc = fail_other_build(pid, name, err);
	close(memfd);
	return rc;
}

static int open_in_target(struct target *target, const char *name, int file,
			  struct perfmon_error *err)
{
	pid_t pid = target->process.pid;
	char path[64];
	int rc = 0;

	if (find_memfd(pid, name) < 0)
		rc = target_call(target, libc_function(target, "memfd_create"), name,
				 strlen(name) + 1, MFD_CLOEXEC | MFD_ALLOW_SEALING, err);
	if (rc)
		return rc;
	int number = find_memfd(pid, name);

	if (number < 0)
		return perfmon_fail(err, -EMFILE,
				    "process %d cannot make a memfd; raise its limit on open "
				    "files, or allow memfd_create",
				    pid);
	rc = fill_memfd(pid, number, name, file, err);
	/* The loader knows a library by this path, so the descriptor must stay open. */
	snprintf(path, sizeof(path), "/proc/self/fd/%d", number);
	if (!rc)
		rc = target_call(target, libc_function(target, "dlopen"), path, strlen(path) + 1,
				 RTLD_NOW, err);
	if (!rc)
		rc = process_refresh(&target->process, err);
	if (!rc && !process_library(&target->process, name))
		return perfmon_fail(err, -ENOEXEC,
				    "process %d refused to load %s. It needs /proc, libm, a glibc "
				    "as new as the one that "
				    "perfmon was built with, and leave to execute a memfd; or "
				    "start it with `perfmonctl run`",
				    pid, name);
	return rc;
}

/* A program that has regions has our core already, and the plugin must share it. */
static int load(struct target *target, const char *name, const char *path, bool any_build,
		struct perfmon_error *err)
{
	const struct mapping *library = process_library(&target->process, name);
	int file = open(path, O_RDONLY | O_CLOEXEC), rc = 0;

	if (file < 0)
		return perfmon_fail(err, -errno, "cannot read %s: %m; install perfmon again", path);
	if (!library)
		rc = open_in_target(target, name, file, err);
	else if (!any_build && !has_head_of(target->process.memory, (off_t)library->start, file))
		rc = fail_other_build(target->process.pid, name, err);
	close(file);
	return rc;
}

static int load_all(struct target *target, struct perfmon_error *err)
{
	static const char *const dependencies[] = { "libpfm.so", "libperfmon.so" };
	char plugin[PATH_MAX];
	struct process self;
	int rc = process_open(&self, getpid(), err);

	if (!rc)
		rc = find_plugin(plugin, err);
	for (size_t i = 0; !rc && i < PERFMON_COUNT_OF(dependencies); i++) {
		const struct mapping *own = process_library(&self, dependencies[i]);

		if (own)
			rc = load(target, dependencies[i], own->path, !i, err);
	}
	process_close(&self);
	return rc ? rc : load(target, PLUGIN, plugin, false, err);
}

/* Our own PERFMON_ variables override the program's. */
static int pass_environment(struct perfmon_attach_request *request, struct perfmon_error *err)
{
	char *end = request->environment;

	for (char **variable = environ; *variable; variable++) {
		if (strncmp(*variable, "PERFMON_", strlen("PERFMON_")) != 0)
			continue;
		if (end + strlen(*variable) + 2 >
		    request->environment + sizeof(request->environment))
			return perfmon_fail(err, -E2BIG,
					    "the PERFMON_ variables are longer than %zu bytes "
					    "together; shorten them",
					    sizeof(request->environment));
		end = stpcpy(end, *variable) + 1;
	}
	return 0;
}

static int call_entry(const struct target *target, const struct perfmon_attach_request *request,
		      struct perfmon_error *err)
{
	const struct process *process = &target->process;
	const struct mapping *plugin = process_library(process, PLUGIN);
	int rc = target_call(target, process_symbol(process, plugin, "perfmon_dpdk_attach"),
			     request, sizeof(*request), 0, err);

	if (rc)
		return rc;
	if (!process_read(process, process_symbol(process, plugin, "perfmon_dpdk_attach_result"),
			  err, sizeof(*err)))
		return perfmon_fail(err, -ESRCH, "process %d has ended", process->pid);
	err->text[sizeof(err->text) - 1] = '\0';
	return err->code;
}

int target_start_plugin(struct target *target, struct perfmon_error *err)
{
	struct perfmon_attach_request request = { target->config };
	int rc = pass_environment(&request, err);

	if (!rc)
		rc = target_seize(target, err);
	if (rc)
		return rc;
	rc = target_check_seccomp(target, err);
	target_release(target);
	/* A call of an attach that was killed may have ended only now. */
	if (!rc)
		rc = process_refresh(&target->process, err);
	if (!rc)
		rc = load_all(target, err);
	if (rc)
		return rc;
	double end = perfmon_seconds() + LONGEST_DETACH;
	char socket[PATH_MAX];

	while ((rc = call_entry(target, &request, err)) == -EAGAIN && perfmon_seconds() < end) {
		if (process_find_socket(target->process.pid, socket, sizeof(socket)))
			return 0;
		usleep(RETRY_MICROSECONDS);
	}
	return rc;
}
