// SPDX-License-Identifier: MIT
#include "pool/worker/inherit.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/file.h"

static int reopen_by_name(int fd, const struct stat *st, int flags)
{
	char link[32], path[PATH_MAX] = "";
	auto_close int again = -1;
	struct stat found;

	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	if (readlink(link, path, sizeof(path) - 1) < 0 || lstat(path, &found) < 0 ||
	    found.st_dev != st->st_dev || found.st_ino != st->st_ino)
		return -ENOENT;
	/* Another command may swap the name meanwhile. */
	again = open(path, (flags & O_ACCMODE) | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (again < 0 || fstat(again, &found) < 0 || found.st_dev != st->st_dev ||
	    found.st_ino != st->st_ino || fcntl(again, F_SETFL, flags) < 0)
		return -ENOENT;
	lseek(again, lseek(fd, 0, SEEK_CUR), SEEK_SET);
	return take_fd(&again);
}

static int copy_rest(int fd)
{
	auto_close int copy = open("/tmp", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
	char data[16384];
	ssize_t size = 0;
	int ret = copy < 0 ? -errno : 0;

	while (!ret && (size = read(fd, data, sizeof(data))) > 0)
		ret = file_write_fd(copy, data, size);
	if (!ret && (size < 0 || lseek(copy, 0, SEEK_SET) < 0))
		ret = -errno;
	return ret ?: take_fd(&copy);
}

int inherit_safely(int fd)
{
	struct stat st;
	int flags, again;

	if (fd < 0 || fstat(fd, &st) < 0 || !(S_ISREG(st.st_mode) || S_ISCHR(st.st_mode)))
		return fd;
	flags = fcntl(fd, F_GETFL);
	/* It would pass for read-only, and be reopened with a right that it never had. */
	if (flags & O_PATH)
		return -EBADF;
	/* Output has to share its offset with the caller's, and a terminal is the sandbox's own. */
	if (S_ISREG(st.st_mode) ? (flags & O_ACCMODE) != O_RDONLY : isatty(fd))
		return fd;
	again = reopen_by_name(fd, &st, flags);
	if (again >= 0)
		return again;
	return S_ISREG(st.st_mode) ? copy_rest(fd) : fd;
}
