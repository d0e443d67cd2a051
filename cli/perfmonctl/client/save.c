#include "cli/perfmonctl/client/ctl.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int fail_exists(const char *path, struct perfmon_error *err)
{
	return perfmon_fail(err, -EEXIST,
			    "%s exists; choose another name, or replace it with --force", path);
}

int check_destination(const char *path, bool replace, struct perfmon_error *err)
{
	char folder[PATH_MAX];
	struct stat about;

	if (!strcmp(path, "-"))
		return 0;
	if (!lstat(path, &about) && !replace)
		return fail_exists(path, err);
	if (!stat(path, &about) && !S_ISREG(about.st_mode))
		return perfmon_fail(
			err, -EINVAL,
			"%s is not a plain file; give a file's name, or - for standard output",
			path);
	snprintf(folder, sizeof(folder), "%s", path);
	return access(dirname(folder), W_OK)
		       ? perfmon_fail(err, -errno, "cannot write %s: %m", path)
		       : 0;
}

static bool write_all(FILE *file, const struct perfmon_buffer *content)
{
	return fwrite(perfmon_buffer_text(content), 1, content->length, file) == content->length &&
	       !fflush(file);
}

int save_file(const char *path, bool replace, const struct perfmon_buffer *content,
	      struct perfmon_error *err)
{
	char target[PATH_MAX], draft[PATH_MAX + 32];
	int rc = content->failed ? perfmon_fail_memory(err) : check_destination(path, replace, err);

	if (rc)
		return rc;
	if (!strcmp(path, "-"))
		return write_all(stdout, content)
			       ? 0
			       : perfmon_fail(err, -errno, "cannot write the output: %m");
	/* Through a link, it is the file that is replaced. */
	const char *real = realpath(path, target) ?: path;

	snprintf(draft, sizeof(draft), "%s.%d.part", real, getpid());
	FILE *file = fopen(draft, "wxe");

	if (!file)
		return perfmon_fail(err, -errno, "cannot write %s: %m", path);
	/* The name may have appeared meanwhile. NFS cannot rename without replacing, but can link.
	 */
	if (!write_all(file, content) || fsync(fileno(file)) ||
	    (replace ? rename(draft, real)
		     : renameat2(AT_FDCWD, draft, AT_FDCWD, real, RENAME_NOREPLACE) &&
			       (errno == EEXIST || link(draft, real))))
		rc = errno == EEXIST ? fail_exists(path, err)
				     : perfmon_fail(err, -errno, "cannot write %s: %m", path);
	fclose(file);
	unlink(draft);
	return rc;
}
