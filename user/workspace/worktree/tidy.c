// SPDX-License-Identifier: MIT
/*
 * Git passes over a folder that it cannot list with only a warning, waits for ever on a FIFO named
 * .gitignore, and runs `git status` in a nested repository under that repository's settings.
 */
#include "workspace/worktree/tidy.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"

static int allow(int dir_fd, const char *name, const struct stat *st, mode_t needed)
{
	if ((st->st_mode & needed) == needed)
		return 0;
	return fchmodat(dir_fd, name, (st->st_mode & ALLPERMS) | needed, AT_SYMLINK_NOFOLLOW) < 0
		       ? -errno
		       : 0;
}

static int move_aside(struct tidy *tidy, int dir_fd, const char *path, const struct stat *st)
{
	char name[64];

	/* The inode keeps the name apart from those that an interrupted release left. */
	snprintf(name, sizeof(name), "nested-%ju-%zu", (uintmax_t)st->st_ino, tidy->moved.size);
	if (!buffer_reserve(&tidy->moved, sizeof(name) + strlen(path) + 1))
		return -ENOMEM;
	if (renameat(dir_fd, ".git", tidy->aside_fd, name) < 0)
		return -errno;
	buffer_add_string(&tidy->moved, name);
	buffer_add_string(&tidy->moved, path);
	return 0;
}

/* PATH is NAME's. After a failure it is that of the file at fault. */
static int visit(struct tidy *tidy, int dir_fd, const char *name, struct buffer *path, int depth)
{
	auto_closedir DIR *dir = NULL;
	size_t size = path->size;
	struct stat st;
	int ret;

	if (path->failed)
		return -ENOMEM;
	if (size >= PATH_MAX || depth > TIDY_DEPTH_MAX)
		return -ENAMETOOLONG;
	if (fstatat(dir_fd, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
		return errno == ENOENT ? 0 : -errno;
	if (!S_ISDIR(st.st_mode) && !S_ISREG(st.st_mode) && !S_ISLNK(st.st_mode))
		return unlinkat(dir_fd, name, 0) < 0 ? -errno : 0;
	ret = allow(dir_fd, name, &st, S_ISDIR(st.st_mode) ? S_IRWXU : S_IRUSR);
	if (!ret && depth > 1 && !strcmp(name, ".git") &&
	    strncmp(path->data + strlen(tidy->tree), "/.git/", 6) != 0)
		return move_aside(tidy, dir_fd, path->data, &st);
	if (ret || !S_ISDIR(st.st_mode))
		return ret;
	dir = file_list(dir_fd, name);
	if (!dir)
		return -errno;
	for (struct dirent *entry; !ret && (entry = file_list_next(dir));) {
		buffer_resize(path, size);
		buffer_printf(path, "/%s", entry->d_name);
		ret = visit(tidy, dirfd(dir), entry->d_name, path, depth + 1);
	}
	return ret;
}

int tidy_tree(struct tidy *tidy, struct sbx_error *err)
{
	auto_buffer struct buffer path = { 0 };
	int ret;

	buffer_add_text(&path, tidy->tree);
	ret = visit(tidy, AT_FDCWD, tidy->tree, &path, 0);
	return ret ? error_system(err, ret, "cannot read %.300s", path.data ?: tidy->tree) : 0;
}

void tidy_done(struct tidy *tidy)
{
	for (size_t at = 0; at < tidy->moved.size;) {
		const char *name = tidy->moved.data + at;
		const char *path = name + strlen(name) + 1;

		renameat(tidy->aside_fd, name, AT_FDCWD, path);
		at += strlen(name) + strlen(path) + 2;
	}
	buffer_done(&tidy->moved);
}
