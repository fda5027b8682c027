// SPDX-License-Identifier: MIT
#include "pool/worker/files/walk.h"

#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "pool/worker/files/refusal.h"

#define OPEN_FOLDER (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

static int by_name(const void *a, const void *b)
{
	return strcmp((*(struct dirent *const *)a)->d_name, (*(struct dirent *const *)b)->d_name);
}

/* Returns 0 or an errno. LIST gets pointers that the caller owns, even after a failure. */
static int read_entries(DIR *dir, struct buffer *list)
{
	for (;;) {
		struct dirent *entry, *copy;

		errno = 0;
		entry = file_list_next(dir);
		if (!entry)
			return errno;
		copy = malloc(entry->d_reclen);
		if (copy)
			buffer_add(list, (void *)&copy, sizeof(struct dirent *));
		if (!copy || list->failed) {
			free(copy);
			return ENOMEM;
		}
		memcpy(copy, entry, entry->d_reclen);
	}
}

/*
 * Like scandirat(FD, "."), but without opening the folder again, which the supervisor may judge.
 * Returns 0 or -errno.
 */
static int list_folder(int fd, struct dirent ***out, int *out_count)
{
	auto_buffer struct buffer list = { 0 };
	auto_close int copy = -1;
	struct dirent **entries;
	struct stat st;
	size_t count;
	int errnum;
	DIR *dir;

	/* A folder that cannot be searched counts as one failure, not one for each entry. */
	if (fstatat(fd, ".", &st, 0) < 0)
		return -errno;
	copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	dir = copy < 0 ? NULL : fdopendir(copy);
	if (!dir)
		return -errno;
	copy = -1;
	errnum = read_entries(dir, &list);
	closedir(dir);
	entries = (struct dirent **)list.data;
	count = list.size / sizeof(struct dirent *);
	if (errnum) {
		while (count)
			free(entries[--count]);
		return -errnum;
	}
	if (count)
		qsort((void *)entries, count, sizeof(struct dirent *), by_name);
	*out = (struct dirent **)take_ptr(&list.data);
	*out_count = (int)count;
	return 0;
}

/* Frees those of the first entries that need no visit, and leaves NULL in their place. */
static void sift_ahead(struct walk *walk, int fd, uint64_t state, struct dirent **list, int count)
{
	const char *names[FILES_AHEAD_MAX];
	int places[FILES_AHEAD_MAX];
	size_t chosen = 0;

	for (int i = 0; i < count && i < FILES_AHEAD_MAX; i++) {
		if (list[i]->d_type != DT_REG || !strcmp(list[i]->d_name, walk->ignored ?: "") ||
		    !glob_accepts(&walk->glob, glob_step(&walk->glob, state, list[i]->d_name)))
			continue;
		names[chosen] = list[i]->d_name;
		places[chosen++] = i;
	}
	walk->sift(walk, fd, names, chosen);
	for (size_t i = 0; i < chosen; i++)
		if (!names[i])
			free(take_ptr(&list[places[i]]));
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
	int count = 0, ret = 0;
	int failure = list_folder(fd, &list, &count);
	size_t size;

	if (failure && !depth)
		return refusal_report(walk->op, -failure, USE_LOOK, "list",
				      path->size ? path->data : ".");
	walk->entries.skipped += failure != 0;
	if (path->size && path->data[path->size - 1] != '/')
		buffer_add_text(path, "/");
	size = path->size;
	for (int i = 0; i < count; i++) {
		bool ended = ret || walk->entries.truncated;
		auto_free struct dirent *entry = NULL;

		if (!ended && walk->sift && i % FILES_AHEAD_MAX == 0)
			sift_ahead(walk, fd, state, list + i, count - i);
		entry = list[i];
		if (ended || !entry || !strcmp(entry->d_name, walk->ignored ?: ""))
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
