// SPDX-License-Identifier: MIT
#include "pool/worker/files/walk.h"

#include <fcntl.h>
#include <string.h>

#include "pool/worker/files/refusal.h"

#define OPEN_FOLDER (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

static int is_below(const struct dirent *entry)
{
	return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

static int by_name(const struct dirent **a, const struct dirent **b)
{
	return strcmp((*a)->d_name, (*b)->d_name);
}

static int walk_folder(struct walk *walk, int fd, uint64_t state, int depth);

static int walk_entry(struct walk *walk, int dir_fd, const struct dirent *entry, uint64_t state,
		      int depth)
{
	bool may_be_folder = entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN;
	bool descend = may_be_folder && glob_goes_on(&walk->glob, state);
	bool matches = glob_accepts(&walk->glob, state);
	auto_close int fd = -1;
	struct stat st;
	int ret;

	if (!matches && !descend)
		return 0;
	if (fstatat(dir_fd, entry->d_name, &st, AT_SYMLINK_NOFOLLOW) < 0) {
		walk->entries.skipped += errno != ENOENT;
		return 0;
	}
	ret = matches ? walk->visit(walk, dir_fd, entry->d_name, &st) : 0;
	if (ret || !descend || !S_ISDIR(st.st_mode))
		return ret;
	if (depth < FILES_DEPTH_MAX)
		fd = openat(dir_fd, entry->d_name, OPEN_FOLDER | O_NOFOLLOW);
	if (fd >= 0)
		return walk_folder(walk, fd, state, depth + 1);
	walk->entries.skipped++;
	return 0;
}

static int walk_folder(struct walk *walk, int fd, uint64_t state, int depth)
{
	struct buffer *path = &walk->path;
	struct dirent **list = NULL;
	int count = scandirat(fd, ".", &list, is_below, by_name);
	size_t size;
	int ret = 0;

	if (count < 0 && !depth)
		return refusal_report(walk->op, errno, USE_LOOK, "list",
				      path->size ? path->data : ".");
	walk->entries.skipped += count < 0;
	if (path->size && path->data[path->size - 1] != '/')
		buffer_add_text(path, "/");
	size = path->size;
	for (int i = 0; i < count; i++) {
		auto_free struct dirent *entry = list[i];

		if (ret || walk->entries.truncated || !strcmp(entry->d_name, walk->ignored ?: ""))
			continue;
		buffer_add_text(path, entry->d_name);
		if (path->failed) {
			ret = error_memory(walk->op->err);
			continue;
		}
		ret = walk_entry(walk, fd, entry, glob_step(&walk->glob, state, entry->d_name),
				 depth);
		buffer_resize(path, size);
	}
	free((void *)list);
	return ret;
}

int walk_run(struct walk *walk, const char *folder)
{
	auto_close int fd = open(folder, OPEN_FOLDER);
	int ret = fd < 0 ? refusal_report(walk->op, errno, USE_READ, "list", folder)
			 : walk_folder(walk, fd, glob_start(&walk->glob), 0);

	buffer_done(&walk->path);
	entries_finish(&walk->entries, walk->op);
	return ret;
}
