/* Telling beforehand that LD_PRELOAD will not bring the plugin to life in a program. */
#include "cli/perfmonctl/cmd/cmd.h"

#include <fcntl.h>
#include <gelf.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

/* As execvp() would find it. -1 if it cannot be read. */
static int open_program(const char *program)
{
	const char *folder = getenv("PATH") ?: "";
	char path[PATH_MAX];

	while (!strchr(program, '/') && *folder) {
		int length = (int)strcspn(folder, ":");

		snprintf(path, sizeof(path), "%.*s/%s", length, folder, program);
		if (!access(path, X_OK))
			return open(path, O_RDONLY | O_CLOEXEC);
		folder += length + (folder[length] == ':');
	}
	return open(program, O_RDONLY | O_CLOEXEC);
}

static bool gains_privileges(int file)
{
	struct stat about = { 0 };

	fstat(file, &about);
	return (about.st_mode & S_ISUID && about.st_uid != getuid()) ||
	       (about.st_mode & S_ISGID && about.st_gid != getgid()) ||
	       (getuid() && fgetxattr(file, "security.capability", NULL, 0) > 0);
}

/* One of EAL's options shows that EAL is inside, even if it is stripped; and a variable, that we
 * are. */
static bool hides_dpdk(int file)
{
	elf_version(EV_CURRENT);
	Elf *elf = elf_begin(file, ELF_C_READ_MMAP, NULL);
	size_t size = 0;
	const char *bytes = elf_kind(elf) == ELF_K_ELF ? elf_rawfile(elf, &size) : "";

#define HAS(text) memmem(bytes, size, text, sizeof(text) - 1)
	bool hides = bytes && HAS("create-uio-dev") && !HAS("PERFMON_RUN_DIR");

	elf_end(elf);
	return hides;
}

void warn_if_preload_is_ignored(const char *program)
{
	int file = open_program(program);

	if (file < 0)
		return;
	const char *reason = gains_privileges(file) ? "is setuid or has file capabilities"
			     : hides_dpdk(file)	    ? "has DPDK linked in statically"
						    : NULL;

	if (reason)
		fprintf(stderr,
			"perfmonctl: %s %s, so it ignores the preloaded plugin. Once it has "
			"started, run `perfmonctl attach %d`%s.\n",
			program, reason, getpid(), gains_privileges(file) ? " as root" : "");
	close(file);
}
