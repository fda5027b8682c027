// SPDX-License-Identifier: MIT
/* Copying, and measuring, which is copying to nowhere. */
#include "workspace/tree.h"

#include <fcntl.h>
#include <search.h>
#include <string.h>
#include <sys/param.h>

#include "base/file.h"
#include "workspace/tree_entry.h"

/* The first name of a file that has several. */
struct first_name {
	uint64_t inode;
	char path[];
};

struct copy {
	struct dir_cursor linked; /* in the copy; its root is -1 when measuring */
	uint64_t limit;
	struct tree_size size;
	uint64_t seen; /* names are counted before they are looked at, to refuse sooner */
	void *first_names;
	struct buffer path;
};

static int compare_inodes(const void *a, const void *b)
{
	uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;

	return (left > right) - (left < right);
}

/* Sets *FIRST if the file was met before, and notes it otherwise. */
static int find_first_name(struct copy *copy, const struct statx *st, const char **first)
{
	struct first_name *name, **found;

	if (st->stx_nlink < 2 || copy->path.size >= PATH_MAX)
		return 0;
	name = malloc(sizeof(*name) + copy->path.size + 1);
	if (!name)
		return -ENOMEM;
	name->inode = st->stx_ino;
	memcpy(name->path, copy->path.data, copy->path.size + 1);
	found = (struct first_name **)tsearch(name, &copy->first_names, compare_inodes);
	if (found && *found == name)
		return 0; /* NOLINT(clang-analyzer-unix.Malloc): the search tree owns it */
	free(name);
	if (found)
		*first = (*found)->path;
	return found ? 0 : -ENOMEM;
}

static int copy_link(struct copy *copy, const char *first, int to_fd, const char *name)
{
	const char *first_name;
	int fd = dir_cursor_seek(&copy->linked, first, &first_name);
	int ret = fd;

	if (fd >= 0)
		ret = linkat(fd, first_name, to_fd, name, 0) < 0 ? -errno : 0;
	dir_cursor_done(&copy->linked);
	return ret;
}

static int copy_metadata(int from_fd, int to_fd, const struct statx *st)
{
	int ret = entry_copy_attributes(from_fd, to_fd, true);

	if (ret)
		return ret;
	/* A group that the user is not in came from a folder above, and cannot be given. */
	if (fchown(to_fd, -1, st->stx_gid) < 0 && errno != EPERM && errno != EINVAL)
		return -errno;
	return fchmod(to_fd, st->stx_mode & ALLPERMS) < 0 ? -errno : entry_set_times(to_fd, "", st);
}

static int copy_file(struct copy *copy, int from_fd, int to_fd, const char *name)
{
	struct statx st;
	auto_close int from = entry_open(from_fd, name, &st);
	auto_close int to = -1;

	if (from < 0)
		return from;
	to = openat(to_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (to < 0)
		return -errno;
	return entry_copy_data(from, to, st.stx_size, &copy->size.bytes, copy->limit)
		       ?: copy_metadata(from, to, &st);
}

/* Not inlined, to keep its buffer out of each level of the recursion. */
static __attribute__((noinline)) int copy_special(int from_fd, int to_fd, const char *name,
						  const struct statx *st)
{
	char target[PATH_MAX];
	int ret = 0;

	if (S_ISLNK(st->stx_mode)) {
		ret = entry_read_link(from_fd, name, target);
		if (!ret && symlinkat(target, to_fd, name) < 0)
			ret = -errno;
	} else if (mknodat(to_fd, name, st->stx_mode, 0) < 0 ||
		   fchmodat(to_fd, name, st->stx_mode & ALLPERMS, AT_SYMLINK_NOFOLLOW) < 0) {
		ret = -errno;
	}
	return ret ?: entry_set_times(to_fd, name, st);
}

static bool is_copied(const struct statx *st)
{
	if (entry_is_mount(st) || S_ISSOCK(st->stx_mode) || S_ISBLK(st->stx_mode))
		return false;
	return !S_ISCHR(st->stx_mode) || (!st->stx_rdev_major && !st->stx_rdev_minor);
}

/* Whether ERROR came from a mount that has the name in the copy. */
static bool is_covered(int to_fd, const char *name, int error)
{
	struct statx st;

	return (error == -EXDEV || error == -EEXIST) && !entry_look(to_fd, name, &st) &&
	       entry_is_mount(&st);
}

static int copy_folder(struct copy *copy, int from_fd, int to_fd, const char *name, int depth);

static int copy_entry(struct copy *copy, int from_fd, int to_fd, const char *name, int depth)
{
	const char *first = NULL;
	struct statx st;
	int ret = entry_look(from_fd, name, &st);

	if (ret || !is_copied(&st))
		return ret == -ENOENT ? 0 : ret;
	copy->size.bytes += TREE_ENTRY_BYTES;
	if (++copy->size.entries > TREE_ENTRIES_MAX || copy->size.bytes > copy->limit)
		return -E2BIG;
	if (S_ISDIR(st.stx_mode)) {
		if (to_fd >= 0 && mkdirat(to_fd, name, 0700) < 0 && errno != EEXIST)
			return -errno;
		return copy_folder(copy, from_fd, to_fd, name, depth + 1);
	}
	ret = find_first_name(copy, &st, &first);
	if (!ret && to_fd < 0 && !first && S_ISREG(st.stx_mode))
		copy->size.bytes += MIN(st.stx_size, st.stx_blocks * S_BLKSIZE);
	if (ret || to_fd < 0)
		return ret;
	ret = first ? copy_link(copy, first, to_fd, name) : -EMLINK;
	if (ret != -EMLINK)
		return ret;
	return S_ISREG(st.stx_mode) ? copy_file(copy, from_fd, to_fd, name)
				    : copy_special(from_fd, to_fd, name, &st);
}

/* After a failure, the copy's path names the entry. */
static int copy_folder(struct copy *copy, int from_fd, int to_fd, const char *name, int depth)
{
	auto_folder struct folder from = { .fd = -1 };
	auto_folder struct folder to = { .fd = -1 };
	auto_buffer struct buffer names = { 0 };
	size_t end = copy->path.size;
	struct statx st;
	int ret = depth > TREE_DEPTH_MAX ? -E2BIG : entry_look(from_fd, name, &st);

	ret = ret ?: folder_enter(&from, from_fd, name) ?: folder_names(from.fd, &names);
	for (const char *child = NULL; !ret && (child = names_next(&names, child));)
		ret = ++copy->seen > TREE_ENTRIES_MAX ? -E2BIG : 0;
	if (!ret && to_fd >= 0)
		ret = folder_enter(&to, to_fd, name) ?: folder_widen(&to, S_IRWXU);
	if (ret)
		return ret;
	for (const char *child = NULL; (child = names_next(&names, child));) {
		buffer_printf(&copy->path, "%s%s", end ? "/" : "", child);
		ret = copy->path.failed ? -ENOMEM : copy_entry(copy, from.fd, to.fd, child, depth);
		if (ret && !is_covered(to.fd, child, ret))
			return ret;
		buffer_resize(&copy->path, end);
	}
	to.widened = false;
	ret = to_fd < 0 ? 0 : copy_metadata(from.fd, to.fd, &st);
	/* A folder that was there already, such as /tmp, may be another's. */
	return ret == -EPERM ? 0 : ret;
}

static int explain(const struct copy *copy, int ret, struct sbx_error *err)
{
	if (ret != -E2BIG)
		return error_system(err, ret, "cannot %s %.200s",
				    copy->linked.root_fd < 0 ? "measure" : "copy",
				    copy->path.size ? copy->path.data : "the folder");
	if (copy->size.bytes > copy->limit)
		return error_set(err, SBX_ERR_LIMIT, "the files take more than %llu bytes",
				 (unsigned long long)copy->limit);
	if (MAX(copy->size.entries, copy->seen) > TREE_ENTRIES_MAX)
		return error_set(err, SBX_ERR_LIMIT, "there are more than %d files",
				 TREE_ENTRIES_MAX);
	return error_set(err, SBX_ERR_LIMIT, "folders are nested more than %d deep in %.200s",
			 TREE_DEPTH_MAX, copy->path.data);
}

static int walk(int from_fd, int to_fd, uint64_t limit, struct tree_size *size,
		struct sbx_error *err)
{
	struct copy copy = { .linked.root_fd = to_fd,
			     .limit = limit,
			     .size = to_fd < 0 ? *size : (struct tree_size){ 0 } };
	int ret = copy_folder(&copy, from_fd, to_fd, "", 0);

	if (ret)
		ret = explain(&copy, ret, err);
	else if (size)
		*size = copy.size;
	tdestroy(copy.first_names, free);
	buffer_done(&copy.path);
	return ret;
}

int tree_measure(int fd, struct tree_size *size, struct sbx_error *err)
{
	return walk(fd, -1, UINT64_MAX, size, err);
}

int tree_copy(int from_fd, int to_fd, uint64_t limit, struct tree_size *size, struct sbx_error *err)
{
	return to_fd < 0 ? error_system(err, EBADF, "cannot copy the folder")
			 : walk(from_fd, to_fd, limit, size, err);
}

int tree_sync_top(int fd)
{
	auto_closedir DIR *dir = file_list(fd, ".");
	const struct dirent *entry;

	while (dir && (entry = file_list_next(dir))) {
		struct statx st;
		auto_close int file =
			entry->d_type == DT_DIR ? -1 : entry_open(fd, entry->d_name, &st);

		if (file >= 0 && fsync(file) < 0)
			return -errno;
	}
	return !dir || fsync(dirfd(dir)) < 0 ? -errno : 0;
}

int tree_sync_all(int fd)
{
	auto_close int folder = openat(fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return folder < 0 || syncfs(folder) < 0 ? -errno : 0;
}
