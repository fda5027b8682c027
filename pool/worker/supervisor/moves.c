// SPDX-License-Identifier: MIT
/* Renames that cannot be left to the kernel. */
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>

#include "pool/worker/supervisor/handlers.h"

#define DEPTH_MAX 200
#define COPY_SIZE_MAX (64 << 20)
#define OPEN_FOLDER (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

static int move_folder(int from_fd, const char *from, int to_fd, const char *to, int depth);

static int move_entries(int from_fd, int to_fd, int depth)
{
	char room[1024] __attribute__((aligned(8)));
	ssize_t size;

	while ((size = getdents64(from_fd, room, sizeof(room))) > 0) {
		for (char *at = room; at < room + size; at += ((struct dirent64 *)at)->d_reclen) {
			const char *name = ((struct dirent64 *)at)->d_name;
			int ret;

			if (!strcmp(name, ".") || !strcmp(name, ".."))
				continue;
			ret = (int)result_of(
				renameat2(from_fd, name, to_fd, name, RENAME_NOREPLACE));
			if (ret == -EXDEV && depth < DEPTH_MAX)
				ret = move_folder(from_fd, name, to_fd, name, depth + 1);
			if (ret)
				return ret;
		}
	}
	return (int)result_of(size);
}

/* After a failure, what has moved goes back. */
static int move_folder(int from_fd, const char *from, int to_fd, const char *to, int depth)
{
	auto_close int old = openat(from_fd, from, OPEN_FOLDER);
	auto_close int new = -1;
	struct stat st;
	int ret;

	if (old < 0 || fstat(old, &st) < 0 || mkdirat(to_fd, to, 0700) < 0)
		return -errno;
	new = openat(to_fd, to, OPEN_FOLDER);
	ret = new < 0 ? -errno : move_entries(old, new, depth);
	ret = ret ?: (int)result_of(unlinkat(from_fd, from, AT_REMOVEDIR));
	if (ret) {
		move_entries(new, old, DEPTH_MAX);
		unlinkat(to_fd, to, AT_REMOVEDIR);
		return ret;
	}
	futimens(new, (struct timespec[]){ st.st_atim, st.st_mtim });
	return (int)result_of(fchmod(new, st.st_mode & ALLPERMS));
}

/*
 * Without privileges, overlayfs renames no folder of its lower layer. Programs such as git take
 * that for an error, so the folder is moved for them, entry by entry.
 */
bool move_takes_rename(const struct place *old, const struct place *new, unsigned int flags)
{
	return supervisor.flags & (SPEC_OVERLAY | SPEC_IMAGE) && place_type(old) == S_IFDIR &&
	       !(flags & ~RENAME_NOREPLACE) && !places_are_apart(old, new);
}

long move_rename(const struct place *old, const struct place *new, unsigned int flags)
{
	long ret = result_of(renameat2(old->dir_fd, old->name, new->dir_fd, new->name, flags));

	if (ret != -EXDEV)
		return ret;
	if (place_type(new) && unlinkat(new->dir_fd, new->name, AT_REMOVEDIR) < 0)
		return -errno;
	return move_folder(old->dir_fd, old->name, new->dir_fd, new->name, 0) ? -EXDEV : 0;
}

/* The copy has no temporary name, since the command could link to that or replace it. */
static int replace_with_copy(const struct place *place, int from, const struct stat *st)
{
	auto_close int to = -1;
	ssize_t sent = 1;

	if (place_type(place) && unlinkat(place->dir_fd, place->name, 0) < 0)
		return -errno;
	to = openat(place->dir_fd, place->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (to < 0)
		return -errno;
	for (off_t at = 0; sent > 0 && at < st->st_size;)
		sent = sendfile(to, from, &at, st->st_size - at);
	if (sent < 0 || fchmod(to, st->st_mode & ACCESSPERMS) < 0)
		return -errno;
	futimens(to, (struct timespec[]){ st->st_atim, st->st_mtim });
	return (int)result_of(fsync(to));
}

long move_by_copy(const struct place *old, const struct place *new, unsigned int flags)
{
	auto_close int from = -1;
	struct stat st;

	if (flags & ~RENAME_NOREPLACE || place_type(old) != S_IFREG)
		return -EXDEV;
	from = openat(old->dir_fd, old->name,
		      O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (from < 0 || fstat(from, &st) < 0)
		return -errno;
	if (!S_ISREG(st.st_mode) || st.st_size > COPY_SIZE_MAX)
		return -EXDEV;
	/* Between two names of one file, a rename does nothing. */
	if (place_type(new) && new->st.stx_ino == st.st_ino)
		return 0;
	return replace_with_copy(new, from, &st) ?: result_of(unlinkat(old->dir_fd, old->name, 0));
}
