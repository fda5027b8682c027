// SPDX-License-Identifier: MIT
#include "workspace/worktree/gitfile.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/system.h"

#define FILE_MAX (1U << 30) /* an index can be large */

int gitfile_open_folder(int dir_fd, const char *path)
{
	auto_close int fd = open_exact(dir_fd, path);
	int folder;

	if (fd < 0)
		return take_fd(&fd);
	folder = openat(fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return folder < 0 ? -errno : folder;
}

static int read_file(const char *folder, const char *name, struct buffer *out, struct stat *st)
{
	auto_close int dir_fd = gitfile_open_folder(AT_FDCWD, folder);
	auto_close int fd = -1;

	if (dir_fd < 0)
		return dir_fd;
	fd = openat(dir_fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (fd < 0 || fstat(fd, st) < 0)
		return -errno;
	return S_ISREG(st->st_mode) ? file_read_fd(fd, FILE_MAX, out) : -EBADFD;
}

int gitfile_read(const char *folder, const char *name, struct buffer *out)
{
	struct stat st;

	return read_file(folder, name, out, &st);
}

int gitfile_put(int dir_fd, const char *name, const struct buffer *content)
{
	auto_close int fd = -1;

	if (content->failed)
		return -ENOMEM;
	unlinkat(dir_fd, name, 0);
	fd = openat(dir_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
	return fd < 0 ? -errno : file_write_fd(fd, content->data, content->size);
}

int gitfile_put_line(int dir_fd, const char *name, const char *start, const char *end)
{
	auto_buffer struct buffer line = { 0 };

	buffer_printf(&line, "%s%s\n", start, end);
	return gitfile_put(dir_fd, name, &line);
}

int gitfile_copy(const char *folder, const char *name, int to_fd)
{
	auto_buffer struct buffer text = { 0 };
	struct stat st = { 0 };
	int ret = read_file(folder, name, &text, &st);

	if (ret == -ENOENT)
		return 0;
	ret = ret ?: gitfile_put(to_fd, name, &text);
	if (!ret && utimensat(to_fd, name, (struct timespec[]){ st.st_atim, st.st_mtim },
			      AT_SYMLINK_NOFOLLOW) < 0)
		return -errno;
	return ret;
}
