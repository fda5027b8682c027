// SPDX-License-Identifier: MIT
#include "pool/worker/readable.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/path.h"
#include "base/system.h"

/* A file's times can lag the clock by a tick. */
#define TIME_GRAIN_US 20000

static uint64_t stamp_of(const char *path, bool with_time, bool *too_recent)
{
	struct statx st;
	uint64_t changed_us, now_us;

	if (statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, STATX_INO | STATX_CTIME, &st) < 0)
		return 0;
	if (!with_time)
		return hash_mix(st.stx_ino, st.stx_dev_minor);
	changed_us = st.stx_ctime.tv_sec * 1000000ULL + st.stx_ctime.tv_nsec / 1000;
	now_us = too_recent ? clock_wall_us() : 0;
	if (too_recent && changed_us + TIME_GRAIN_US > now_us &&
	    changed_us < now_us + TIME_GRAIN_US)
		*too_recent = true;
	return hash_mix(hash_mix(st.stx_ino, st.stx_ctime.tv_sec), st.stx_ctime.tv_nsec);
}

void sources_add_file(struct sources *sources, const char *path)
{
	if (!sources)
		return;
	buffer_add_string(&sources->files, path);
	sources->stamp += stamp_of(path, false, NULL);
}

static void sources_add_folder(struct sources *sources, const char *path)
{
	if (!sources)
		return;
	buffer_add_string(&sources->folders, path);
	sources->stamp += stamp_of(path, true, &sources->too_recent);
}

static uint64_t stamp_all(const struct buffer *paths, bool with_time)
{
	uint64_t stamp = 0;

	for (size_t at = 0; at < paths->size; at += strlen(paths->data + at) + 1)
		stamp += stamp_of(paths->data + at, with_time, NULL);
	return stamp;
}

bool sources_are_current(const struct sources *sources)
{
	return !sources->too_recent && !sources->files.failed && !sources->folders.failed &&
	       stamp_all(&sources->files, false) + stamp_all(&sources->folders, true) ==
		       sources->stamp;
}

void sources_done(struct sources *sources)
{
	buffer_done(&sources->files);
	buffer_done(&sources->folders);
	*sources = (struct sources){ 0 };
}

struct descent {
	struct ruleset *ruleset;
	const struct step *first_omitted; /* they follow each other */
	const struct spec *spec;
	struct sources *sources;
	char path[PATH_MAX];
};

enum share {
	SHARE_ALL,
	SHARE_SOME,
	SHARE_ENTRIES, /* and not its own listing, which would reach all below */
	SHARE_NONE,
};

static enum share share_of(const struct descent *descent)
{
	enum share share = SHARE_ALL;

	for (const struct step *step = descent->first_omitted; step && step->kind == STEP_OMIT;
	     step = spec_next_step(descent->spec, step)) {
		if (!strcmp(step->path, descent->path))
			return SHARE_NONE;
		if (path_is_within(step->path, descent->path) && share != SHARE_ENTRIES)
			share = step->flags & OMIT_UNLISTED ? SHARE_ENTRIES : SHARE_SOME;
	}
	return share;
}

static int grant_tree(struct descent *descent, int fd);

static int grant_entries(struct descent *descent, int fd, uint64_t own_access)
{
	size_t end = strlen(descent->path);
	auto_closedir DIR *dir = NULL;
	const struct dirent *entry;
	int ret;

	sources_add_folder(descent->sources, descent->path);
	dir = file_list(fd, ".");
	if (!dir && errno != EACCES && errno != ENOENT)
		return errno == ENOTDIR ? ruleset_grant(descent->ruleset, fd, FS_READ) : -errno;
	ret = ruleset_grant(descent->ruleset, fd, own_access);
	while (!ret && dir && (entry = file_list_next(dir))) {
		auto_close int child = -1;

		if (entry->d_type == DT_LNK ||
		    snprintf(descent->path + end, PATH_MAX - end, "%s%s", end > 1 ? "/" : "",
			     entry->d_name) >= (int)(PATH_MAX - end))
			continue;
		child = open_exact(fd, entry->d_name);
		/* One that has gone, or whose server does not answer, stays unreadable. */
		if (child >= 0)
			ret = grant_tree(descent, child) == -ENOMEM ? -ENOMEM : 0;
	}
	descent->path[end] = '\0';
	return ret;
}

static int grant_tree(struct descent *descent, int fd)
{
	switch (share_of(descent)) {
	case SHARE_ALL:
		return ruleset_grant(descent->ruleset, fd, FS_READ);
	case SHARE_SOME:
		return grant_entries(descent, fd, FS_READ_DIR);
	case SHARE_ENTRIES:
		return grant_entries(descent, fd, 0);
	default:
		return 0;
	}
}

int readable_grant(struct ruleset *ruleset, const struct spec *spec, const char *path,
		   struct sources *sources)
{
	struct descent descent = { ruleset, spec_find_step(spec, STEP_OMIT), spec, sources };
	auto_close int fd = open_exact(AT_FDCWD, path);

	snprintf(descent.path, sizeof(descent.path), "%s", path);
	return fd < 0 ? 0 : grant_tree(&descent, fd);
}
