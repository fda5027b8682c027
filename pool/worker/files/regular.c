// SPDX-License-Identifier: MIT
#include "pool/worker/files/regular.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/vfs.h>

#include "base/file.h"
#include "base/system.h"
#include "pool/worker/files/refusal.h"

/* This process is a copy of the worker, whose memory holds the key to its seccomp filter. */
static bool is_process_memory(int fd, const struct stat *st)
{
	char link[32], path[PATH_MAX];
	struct statfs fs;
	ssize_t size;

	/* No file in /proc takes up blocks. */
	if (st->st_blocks || (!fstatfs(fd, &fs) && fs.f_type != PROC_SUPER_MAGIC))
		return false;
	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	size = readlink(link, path, sizeof(path));
	return size < 4 || !memcmp(path + size - 4, "/mem", 4);
}

static int check_type(const struct stat *st)
{
	return S_ISREG(st->st_mode) ? 0 : S_ISDIR(st->st_mode) ? -EISDIR : -EBADFD;
}

int regular_open_seen(int dir_fd, const char *path, int flags, struct stat *st)
{
	auto_close int fd = -1;

	/* Merely opening a FIFO or a device has effects. The second look closes the race. */
	if (check_type(st))
		return check_type(st);
	fd = openat(dir_fd, path, flags | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (fd < 0 || fstat(fd, st) < 0)
		return -errno;
	if (check_type(st))
		return check_type(st);
	return is_process_memory(fd, st) ? -EBADFD : take_fd(&fd);
}

int regular_open(int dir_fd, const char *path, int flags, struct stat *st)
{
	if (fstatat(dir_fd, path, st, flags & O_NOFOLLOW ? AT_SYMLINK_NOFOLLOW : 0) < 0)
		return -errno;
	return regular_open_seen(dir_fd, path, flags, st);
}

/* The sizes in /proc and /sys, whose files take up no blocks, mean nothing. */
bool regular_is_whole(const struct stat *st, ssize_t got)
{
	return st->st_blocks && got == st->st_size && got < FILES_CHUNK;
}

int regular_report(struct operation *op, int errnum, int flags, const char *path)
{
	bool reading = (flags & O_ACCMODE) == O_RDONLY;
	const char *action = reading ? "read" : "write";

	if (errnum == -EBADFD)
		return error_set(op->err, SBX_ERR_IO, "cannot %s %.900s: not a regular file",
				 action, path);
	return refusal_report(op, errnum, reading ? USE_READ : USE_WRITE, action, path);
}

int regular_copy(struct operation *op, int from, int to, uint64_t *left)
{
	static char chunk[FILES_CHUNK];

	while (!left || *left) {
		size_t wanted = left && *left < sizeof(chunk) ? *left : sizeof(chunk);
		ssize_t got = TEMP_FAILURE_RETRY(read(from, chunk, wanted));
		int ret;

		if (got <= 0)
			return got < 0 ? -errno : 0;
		ret = file_write_fd(to, chunk, got);
		if (ret)
			return ret;
		if (left)
			*left -= got;
		*op->moved_us = clock_now_us();
	}
	return 0;
}
