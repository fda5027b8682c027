// SPDX-License-Identifier: MIT
#include "pool/worker/files/names.h"

#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "pool/worker/files/draft.h"
#include "pool/worker/files/place.h"
#include "pool/worker/files/refusal.h"
#include "pool/worker/files/regular.h"

static int make_folder(struct operation *op, const char *path, bool may_exist)
{
	struct stat st;
	int errnum;

	if (!mkdir(path, 0777))
		return 0;
	errnum = errno;
	if (may_exist && !stat(path, &st) && S_ISDIR(st.st_mode))
		return 0;
	return refusal_report(op, errnum, USE_NAME, "make the folder", path);
}

int names_make_parents(struct operation *op, const char *path)
{
	auto_free char *copy = place_trim(path);
	int ret = 0;

	if (!copy)
		return error_memory(op->err);
	for (char *slash = copy; !ret && *slash && (slash = strchr(slash + 1, '/'));) {
		*slash = '\0';
		ret = make_folder(op, copy, true);
		*slash = '/';
	}
	return ret;
}

int operation_mkdir(struct operation *op)
{
	const char *path = field_text(op->request, "path");
	bool recursive = field_flag(op->request, "recursive");
	int ret = recursive ? names_make_parents(op, path) : 0;

	return ret ?: make_folder(op, path, recursive);
}

static int remove_name(int dir_fd, const char *name)
{
	struct stat st;

	if (fstatat(dir_fd, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
		return -errno;
	if (!unlinkat(dir_fd, name, S_ISDIR(st.st_mode) ? AT_REMOVEDIR : 0))
		return 0;
	return errno == EEXIST ? -ENOTEMPTY : -errno;
}

/*
 * A folder is entered only after rmdir has failed with ENOTEMPTY. That keeps the walk out of mount
 * points, "." and folders that may not be removed, before anything is deleted.
 */
static int remove_tree(struct operation *op, int dir_fd, const char *name, struct buffer *path,
		       int depth)
{
	auto_closedir DIR *dir = NULL;
	const struct dirent *entry;
	size_t size = path->size;
	int ret = remove_name(dir_fd, name);

	if (ret != -ENOTEMPTY || !field_flag(op->request, "recursive"))
		return !ret || (depth && ret == -ENOENT)
			       ? 0
			       : refusal_report(op, ret, USE_NAME, "remove", path->data);
	if (depth == FILES_DEPTH_MAX)
		return error_set(op->err, SBX_ERR_LIMIT, "a tree to remove may be %d folders deep",
				 FILES_DEPTH_MAX);
	dir = file_list(dir_fd, name);
	if (!dir)
		return refusal_report(op, errno, USE_READ, "list", path->data);
	while ((entry = file_list_next(dir))) {
		buffer_printf(path, "/%s", entry->d_name);
		ret = path->failed ? error_memory(op->err)
				   : remove_tree(op, dirfd(dir), entry->d_name, path, depth + 1);
		if (ret)
			return ret;
		buffer_resize(path, size);
	}
	ret = remove_name(dir_fd, name);
	return ret ? refusal_report(op, ret, USE_NAME, "remove", path->data) : 0;
}

int operation_remove(struct operation *op)
{
	/* With a slash at its end, the name of a symlink would stand for its target. */
	auto_free char *name = place_trim(field_text(op->request, "path"));
	auto_buffer struct buffer path = { 0 };
	const char *last;

	buffer_add_text(&path, name ?: "");
	if (!name || path.failed)
		return error_memory(op->err);
	last = basename(name);
	if (!last[0] || !strcmp(last, ".") || !strcmp(last, ".."))
		return error_set(op->err, SBX_ERR_INVALID,
				 "a path to remove must end in a name other than . and ..");
	return remove_tree(op, AT_FDCWD, name, &path, 0);
}

static uint64_t mount_of_parent(const char *path)
{
	auto_free char *parent = place_parent(path);
	struct statx found;

	return parent && !statx(AT_FDCWD, parent, 0, STATX_MNT_ID, &found) ? found.stx_mnt_id : 0;
}

/* Whether PATH's name could be removed. Renaming a file to itself asks only the policy. */
static int try_removal(const char *path)
{
	auto_free char *parent = place_parent(path);
	struct statx found;

	if (!parent || rename(path, path) < 0 || access(parent, W_OK | X_OK) < 0 ||
	    statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, STATX_TYPE, &found) < 0)
		return -errno;
	return found.stx_attributes & STATX_ATTR_MOUNT_ROOT ? -EBUSY : 0;
}

static int move_by_copy(struct operation *op, const char *from, const char *to)
{
	auto_draft struct draft draft = DRAFT_INIT;
	struct stat st, other;
	auto_close int fd = regular_open(AT_FDCWD, from, O_RDONLY | O_NOFOLLOW, &st);
	int ret;

	if (fd < 0)
		return regular_report(op, fd, O_RDONLY, from);
	/* Two mounts can show one file, and removing the source would then remove the copy. */
	if (!lstat(to, &other) && other.st_dev == st.st_dev && other.st_ino == st.st_ino)
		return 0;
	ret = draft_open_like(op, &draft, to, &st);
	if (ret)
		return ret;
	ret = regular_copy(op, fd, draft.fd, NULL);
	if (ret)
		return error_system(op->err, ret, "cannot copy %s to %s", from, to);
	ret = draft_commit(op, &draft);
	if (ret)
		return ret;
	/* As for mv, the times are kept where that is possible. */
	utimensat(AT_FDCWD, to, (struct timespec[]){ st.st_atim, st.st_mtim }, AT_SYMLINK_NOFOLLOW);
	return unlink(from) < 0 ? refusal_report(op, errno, USE_NAME, "remove", from) : 0;
}

/* EXDEV comes before any other check, so a copy has to make up for those. */
static int move_across(struct operation *op, const char *from, const char *to, const char *both)
{
	struct stat st;
	int ret = lstat(from, &st) < 0 ? -errno : try_removal(from);

	if (ret)
		return refusal_report(op, ret, USE_NAME, "move", from);
	ret = try_removal(to);
	if (ret && ret != -ENOENT)
		return refusal_report(op, ret, USE_NAME, "write", to);
	if (S_ISREG(st.st_mode))
		return move_by_copy(op, from, to);
	if (mount_of_parent(from) == mount_of_parent(to))
		return refusal_by_policy(op, "move", both);
	return error_system(op->err, EXDEV, "cannot move %s", both);
}

/* A folder that changes its parent has its ".." rewritten. */
static bool is_fixed_folder(const char *path)
{
	struct stat st;

	return !lstat(path, &st) && S_ISDIR(st.st_mode) && access(path, W_OK) < 0 &&
	       errno == EACCES;
}

int operation_rename(struct operation *op)
{
	const char *from = field_text(op->request, "from");
	const char *to = field_text(op->request, "to");
	auto_buffer struct buffer both = { 0 };
	int errnum;

	buffer_printf(&both, "%s to %s", from, to);
	if (both.failed)
		return error_memory(op->err);
	if (!rename(from, to))
		return 0;
	errnum = errno;
	if (errnum == EXDEV)
		return move_across(op, from, to, both.data);
	if (refusal_is_policy(op, errnum, USE_NAME, from) &&
	    refusal_is_policy(op, errnum, USE_NAME, to) &&
	    (errnum != EACCES || !is_fixed_folder(from)))
		return refusal_by_policy(op, "move", both.data);
	return error_system(op->err, errnum, "cannot move %s", both.data);
}
