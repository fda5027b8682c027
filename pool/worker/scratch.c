// SPDX-License-Identifier: MIT
#include "pool/worker/scratch.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <sys/xattr.h>

#include "base/file.h"

/* Past these, a new worker is quicker than cleaning this one. */
#define DEPTH_MAX 64
#define REMOVALS_MAX 2000

struct fixture {
	char *path; /* from the root, starting with "." */
	bool own;   /* a folder of this file system, not a mount */
	struct statx at_start;
};

struct sweep {
	const struct scratch *scratch;
	int budget;
	char path[PATH_MAX];
};

static int look(int dir_fd, const char *path, struct statx *st)
{
	return statx(dir_fd, path, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_STATX_DONT_SYNC,
		     STATX_BASIC_STATS, st);
}

static bool is_own(const struct scratch *scratch, const struct statx *st)
{
	return makedev(st->stx_dev_major, st->stx_dev_minor) == scratch->device;
}

static int survey(struct scratch *scratch, const char *path)
{
	struct fixture *grown =
		reallocarray(scratch->fixtures, scratch->fixture_count + 1, sizeof(*grown));
	auto_closedir DIR *dir = NULL;
	const struct dirent *entry;
	struct fixture *fixture;
	int ret = 0;

	if (!grown)
		return -ENOMEM;
	scratch->fixtures = grown;
	fixture = &grown[scratch->fixture_count++];
	fixture->path = strdup(path);
	if (!fixture->path || look(scratch->fd, path, &fixture->at_start) < 0)
		return -errno;
	fixture->own = is_own(scratch, &fixture->at_start) && S_ISDIR(fixture->at_start.stx_mode);
	if (!fixture->own)
		return 0;
	dir = file_list(scratch->fd, path);
	while (!ret && dir && (entry = file_list_next(dir))) {
		auto_free char *child = NULL;

		ret = asprintf(&child, "%s/%s", path, entry->d_name) < 0 ? -ENOMEM
									 : survey(scratch, child);
	}
	return dir ? ret : -errno;
}

static uint64_t free_inodes(const struct scratch *scratch)
{
	struct statfs fs;

	return fstatfs(scratch->fd, &fs) < 0 ? 0 : fs.f_ffree;
}

/* Listing a folder may change its access time, so the times are taken after the last listing. */
static bool note_times(struct scratch *scratch)
{
	for (size_t i = 0; i < scratch->fixture_count; i++) {
		struct fixture *fixture = &scratch->fixtures[i];
		struct statx now;

		if (look(scratch->fd, fixture->path, &now) < 0)
			return false;
		fixture->at_start.stx_atime = now.stx_atime;
		fixture->at_start.stx_mtime = now.stx_mtime;
	}
	return true;
}

int scratch_init(struct scratch *scratch, int dir_fd, const char *path, dev_t device, long magic)
{
	struct statfs fs;
	struct stat st;

	*scratch = (struct scratch){ .device = device };
	scratch->fd = openat(dir_fd, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (scratch->fd < 0 || fstat(scratch->fd, &st) < 0 || fstatfs(scratch->fd, &fs) < 0) {
		/* The policy hides the folder, so nothing can be left in it. */
		return errno == EACCES ? 0 : -errno;
	}
	/* The policy mounts another folder there, which the worker must not empty. */
	if (st.st_dev != device || fs.f_type != magic)
		return 0;
	scratch->free_inodes = fs.f_ffree;
	return survey(scratch, ".") ?: (note_times(scratch) ? 0 : -errno);
}

static bool same_time(struct statx_timestamp a, struct statx_timestamp b)
{
	return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

static bool has_no_attributes(const struct scratch *scratch, const struct fixture *fixture)
{
	auto_close int opened = -1;
	char names[256];
	ssize_t size;

	if (fixture != scratch->fixtures)
		opened = openat(scratch->fd, fixture->path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
	size = flistxattr(fixture == scratch->fixtures ? scratch->fd : opened, names,
			  sizeof(names));
	/* A security module's label is the kernel's doing. */
	for (ssize_t at = 0; at < size; at += (ssize_t)strlen(names + at) + 1)
		if (strncmp(names + at, "security.", strlen("security.")) != 0)
			return false;
	return size >= 0 || errno == EOPNOTSUPP;
}

static bool is_unchanged(const struct scratch *scratch, const struct fixture *fixture)
{
	const struct statx *was = &fixture->at_start;
	struct statx now;

	if (look(scratch->fd, fixture->path, &now) < 0 || now.stx_ino != was->stx_ino)
		return false;
	/* A folder's size counts its entries, also those that took no inode. */
	return !fixture->own ||
	       (now.stx_mode == was->stx_mode && now.stx_gid == was->stx_gid &&
		now.stx_size == was->stx_size && now.stx_attributes == was->stx_attributes &&
		same_time(now.stx_mtime, was->stx_mtime) &&
		same_time(now.stx_atime, was->stx_atime) && has_no_attributes(scratch, fixture));
}

static bool scratch_is_pristine(const struct scratch *scratch)
{
	for (size_t i = 0; i < scratch->fixture_count; i++)
		if (!is_unchanged(scratch, &scratch->fixtures[i]))
			return false;
	return !scratch->fixture_count || free_inodes(scratch) == scratch->free_inodes;
}

static const struct fixture *find_fixture(const struct scratch *scratch, const char *path)
{
	for (size_t i = 0; i < scratch->fixture_count; i++)
		if (!strcmp(scratch->fixtures[i].path, path))
			return &scratch->fixtures[i];
	return NULL;
}

static bool sweep_folder(struct sweep *sweep, int parent_fd, const char *name, int depth);

/* Nothing else runs, so what is checked here cannot be swapped before it is removed. */
static bool sweep_entry(struct sweep *sweep, int dir_fd, const char *name, int depth)
{
	const struct fixture *fixture = find_fixture(sweep->scratch, sweep->path);
	struct statx st;

	if (fixture && !fixture->own)
		return true;
	if (look(dir_fd, name, &st) < 0 || !is_own(sweep->scratch, &st) || --sweep->budget < 0)
		return false;
	if (!S_ISDIR(st.stx_mode))
		return !unlinkat(dir_fd, name, 0);
	if (!fixture && (st.stx_mode & 0700) != 0700 && fchmodat(dir_fd, name, 0700, 0) < 0)
		return false;
	return sweep_folder(sweep, dir_fd, name, depth + 1) &&
	       (fixture || !unlinkat(dir_fd, name, AT_REMOVEDIR));
}

static bool sweep_folder(struct sweep *sweep, int parent_fd, const char *name, int depth)
{
	auto_closedir DIR *dir = depth < DEPTH_MAX ? file_list(parent_fd, name) : NULL;
	size_t end = strlen(sweep->path);
	const struct dirent *entry;
	bool clean = dir;

	while (clean && (entry = file_list_next(dir)))
		clean = snprintf(sweep->path + end, PATH_MAX - end, "/%s", entry->d_name) <
				(int)(PATH_MAX - end) &&
			sweep_entry(sweep, dirfd(dir), entry->d_name, depth);
	sweep->path[end] = '\0';
	/* A job could use the times to pass data to the next one. */
	return clean && !futimens(dirfd(dir), NULL);
}

bool scratch_restore(struct scratch *scratch)
{
	if (scratch_is_pristine(scratch))
		return true;
	return sweep_folder(&(struct sweep){ scratch, REMOVALS_MAX, "." }, scratch->fd, ".", 0) &&
	       note_times(scratch) && scratch_is_pristine(scratch);
}
