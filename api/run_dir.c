#include "api/run_dir.h"

#include "base/capacity.h"
#include "base/system.h"
#include "base/text.h"

#include <glob.h>
#include <grp.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define ROOTS_FOLDER "/run/perfmon"
#define USERS_FOLDER "/tmp/perfmon-"

int perfmon_connect(const char *path, int type)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	if (strlen(path) >= sizeof(address.sun_path))
		return -ENAMETOOLONG;
	int fd = socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	perfmon_copy_text(address.sun_path, sizeof(address.sun_path), path);
	if (fd >= 0 && !connect(fd, (struct sockaddr *)&address, sizeof(address)))
		return fd;
	int cause = -errno;

	if (fd >= 0)
		close(fd);
	return cause;
}

/* 0 if somebody listens there. */
static int knock(const char *path)
{
	int fd = perfmon_connect(path, SOCK_STREAM);

	if (fd >= 0)
		close(fd);
	return fd >= 0 || fd == -EAGAIN ? 0 : fd;
}

static int find_group(struct perfmon_run_dir *dir, struct perfmon_error *err)
{
	const char *name = perfmon_getenv("PERFMON_GROUP");
	struct group entry, *found = NULL;
	char room[16384], *end;

	dir->has_group = name;
	if (!name)
		return 0;
	if (perfmon_seccomp_kills(PERFMON_CHOWN))
		return perfmon_fail(err, -EPERM,
				    "PERFMON_GROUP: the program's seccomp filter forbids chown; "
				    "allow that call, or unset the variable");
	getgrnam_r(name, &entry, room, sizeof(room), &found);
	dir->group = found ? found->gr_gid : (gid_t)strtoul(name, &end, 10);
	return found || !*end ? 0
			      : perfmon_fail(err, -EINVAL,
					     "PERFMON_GROUP: there is no group '%s'; give a name "
					     "from /etc/group, or a number",
					     name);
}

/* `examine` is lstat where anybody could have put a link. */
static int make_folder(const struct perfmon_run_dir *dir, const char *path, mode_t mode,
		       int (*examine)(const char *, struct stat *), struct perfmon_error *err)
{
	bool made = !mkdir(path, S_IRWXU);
	struct stat about;

	if ((!made && errno != EEXIST) || examine(path, &about))
		return perfmon_fail(err, -errno,
				    "cannot make the run folder %s: %m; set PERFMON_RUN_DIR to one "
				    "that you can write",
				    path);
	if (!S_ISDIR(about.st_mode) || about.st_uid != geteuid())
		return perfmon_fail(err, -EPERM,
				    "the run folder %s is not a folder that this user owns; remove "
				    "it, or set PERFMON_RUN_DIR",
				    path);
	if (about.st_mode & (S_IWGRP | S_IWOTH))
		return perfmon_fail(err, -EPERM,
				    "others can write to the run folder %s; run `chmod go-w` on it",
				    path);
	if (made && (chmod(path, mode) || (dir->has_group && chown(path, (uid_t)-1, dir->group))))
		return perfmon_fail(err, -errno,
				    "cannot give %s to PERFMON_GROUP: %m; the dataplane's user "
				    "must be in that group",
				    path);
	return 0;
}

/* Dataplanes that were killed leave their folders behind. */
static void remove_dead_neighbours(const char *parent)
{
	char pattern[PATH_MAX];
	glob_t found;

	snprintf(pattern, sizeof(pattern), "%s/*/cli.sock", parent);
	if (glob(pattern, 0, NULL, &found))
		return;
	for (size_t i = 0; i < found.gl_pathc; i++) {
		struct perfmon_run_dir dead = { .is_private = true };
		char *path = found.gl_pathv[i];

		if (knock(path) != -ECONNREFUSED)
			continue;
		perfmon_copy_text(
			dead.path,
			PERFMON_MIN(sizeof(dead.path), (size_t)(strrchr(path, '/') - path) + 1),
			path);
		/* A live process may have made its socket but not be listening yet. */
		if (getpgid((pid_t)strtol(basename(dead.path), NULL, 10)) >= 0)
			continue;
		perfmon_run_dir_unlink(&dead, "api.sock");
		perfmon_run_dir_unlink(&dead, "cli.sock");
	}
	globfree(&found);
}

/* A relative path is made absolute where that fits, since the host may change its folder. */
static int prepare_chosen(struct perfmon_run_dir *dir, const char *chosen, mode_t mode,
			  struct perfmon_error *err)
{
	char absolute[PATH_MAX];

	if (strlen(chosen) >= sizeof(dir->path))
		return perfmon_fail(err, -ENAMETOOLONG,
				    "PERFMON_RUN_DIR is too long for a socket's path; use at most "
				    "%zu characters",
				    sizeof(dir->path) - 1);
	if (strcmp(dir->chosen, chosen) != 0)
		perfmon_copy_text(dir->path, sizeof(dir->path), chosen);
	perfmon_copy_text(dir->chosen, sizeof(dir->chosen), chosen);
	int rc = make_folder(dir, dir->path, mode, stat, err);

	if (!rc && *dir->path != '/' && realpath(dir->path, absolute) &&
	    strlen(absolute) < sizeof(dir->path))
		perfmon_copy_text(dir->path, sizeof(dir->path), absolute);
	return rc;
}

int perfmon_run_dir_prepare(struct perfmon_run_dir *dir, struct perfmon_error *err)
{
	const char *chosen = perfmon_getenv("PERFMON_RUN_DIR");
	char parent[32] = ROOTS_FOLDER;
	int rc = find_group(dir, err);
	mode_t mode = dir->has_group ? 0750 : 0700;

	if (rc)
		return rc;
	dir->is_private = !chosen;
	if (chosen)
		return prepare_chosen(dir, chosen, mode, err);
	*dir->chosen = '\0';
	if (geteuid())
		snprintf(parent, sizeof(parent), USERS_FOLDER "%u", geteuid());
	snprintf(dir->path, sizeof(dir->path), "%s/%d", parent, getpid());
	rc = make_folder(dir, parent, 0755, lstat, err);
	if (rc)
		return rc;
	remove_dead_neighbours(parent);
	return make_folder(dir, dir->path, mode, lstat, err);
}

bool perfmon_run_dir_has(const struct perfmon_run_dir *dir, const char *name)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", dir->path, name);
	return !access(path, F_OK) || errno != ENOENT;
}

int perfmon_run_dir_listen(const struct perfmon_run_dir *dir, const char *name,
			   struct perfmon_error *err)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	const char *path = address.sun_path;
	struct stat about;

	snprintf(address.sun_path, sizeof(address.sun_path), "%s/%.8s", dir->path, name);
	if (!lstat(path, &about) && (!S_ISSOCK(about.st_mode) || knock(path) != -ECONNREFUSED))
		return perfmon_fail(err, -EADDRINUSE,
				    "%s is in use by another program; give each dataplane a "
				    "PERFMON_RUN_DIR of its own",
				    path);
	unlink(path);
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	if (fd >= 0 && !bind(fd, (struct sockaddr *)&address, sizeof(address)) &&
	    !chmod(path, dir->has_group ? 0660 : 0600) &&
	    !(dir->has_group && chown(path, (uid_t)-1, dir->group)) &&
	    !listen(fd, PERFMON_MAX_CLIENTS))
		return fd;
	int rc = perfmon_fail(err, -errno, "cannot listen on %s: %m", path);

	if (fd >= 0)
		close(fd);
	return rc;
}

void perfmon_run_dir_unlink(const struct perfmon_run_dir *dir, const char *name)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", dir->path, name);
	unlink(path);
	/* This works once the last socket is gone. */
	if (dir->is_private)
		rmdir(dir->path);
}

bool perfmon_run_dir_admits(const struct perfmon_run_dir *dir, int connection)
{
	gid_t groups[1024];
	struct ucred peer;
	socklen_t size = sizeof(peer), groups_size = sizeof(groups);

	if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size))
		return false;
	if (!peer.uid || peer.uid == geteuid() || (dir->has_group && peer.gid == dir->group))
		return true;
	if (!dir->has_group ||
	    getsockopt(connection, SOL_SOCKET, SO_PEERGROUPS, groups, &groups_size))
		return false;
	for (size_t i = 0; i < groups_size / sizeof(*groups); i++)
		if (groups[i] == dir->group)
			return true;
	return false;
}

void perfmon_find_sockets(struct perfmon_buffer *paths)
{
	const char *chosen = perfmon_getenv("PERFMON_RUN_DIR");
	glob_t found;

	if (chosen) {
		perfmon_buffer_printf(paths, "%s/api.sock\n", chosen);
		return;
	}
	if (glob("{" ROOTS_FOLDER "," USERS_FOLDER "*}/*/api.sock", GLOB_BRACE, NULL, &found))
		return;
	for (size_t i = 0; i < found.gl_pathc; i++)
		if (perfmon_is_plain_ascii(found.gl_pathv[i]) && !knock(found.gl_pathv[i]))
			perfmon_buffer_printf(paths, "%s\n", found.gl_pathv[i]);
	globfree(&found);
}
