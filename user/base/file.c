// SPDX-License-Identifier: MIT
#include "base/file.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

int file_read_fd(int fd, size_t limit, struct buffer *out)
{
	size_t total = 0;

	for (;;) {
		size_t chunk = total < 4096 ? 4096 : total;
		char *end = buffer_reserve(out, chunk);
		ssize_t got;

		if (!end)
			return -ENOMEM;
		got = TEMP_FAILURE_RETRY(read(fd, end, chunk));
		if (got <= 0)
			return got < 0 ? -errno : 0;
		buffer_resize(out, out->size + got);
		total += got;
		if (total > limit)
			return -EFBIG;
	}
}

int file_read(int dir_fd, const char *path, size_t limit, struct buffer *out)
{
	auto_close int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);

	return fd < 0 ? -errno : file_read_fd(fd, limit, out);
}

ssize_t file_read_into(int dir_fd, const char *path, char *text, size_t size)
{
	auto_close int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	ssize_t got = fd < 0 ? -1 : TEMP_FAILURE_RETRY(read(fd, text, size - 1));

	text[got < 0 ? 0 : got] = '\0';
	return got < 0 ? -errno : got;
}

int file_write_fd(int fd, const void *data, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t put = TEMP_FAILURE_RETRY(write(fd, (const char *)data + done, size - done));

		if (put < 0)
			return -errno;
		done += put;
	}
	return 0;
}

int file_write_control(int dir_fd, const char *path, const char *text)
{
	auto_close int fd = openat(dir_fd, path, O_WRONLY | O_CLOEXEC | O_NOFOLLOW);

	return fd < 0 ? -errno : file_write_fd(fd, text, strlen(text));
}

int file_replace(int dir_fd, const char *path, const void *data, size_t size, mode_t mode)
{
	char draft[PATH_MAX];
	auto_close int fd = -1;
	int ret;

	if (snprintf(draft, sizeof(draft), "%s~", path) >= (int)sizeof(draft))
		return -ENAMETOOLONG;
	fd = openat(dir_fd, draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, mode);
	if (fd < 0)
		return -errno;
	ret = file_write_fd(fd, data, size);
	if (!ret && (fsync(fd) < 0 || renameat(dir_fd, draft, dir_fd, path) < 0))
		ret = -errno;
	if (ret)
		unlinkat(dir_fd, draft, 0);
	return ret;
}

int file_make_dirs(const char *path, mode_t mode)
{
	auto_free char *parent = NULL;
	const char *slash = strrchr(path, '/');
	int ret;

	if (!mkdir(path, mode) || errno == EEXIST)
		return 0;
	if (errno != ENOENT || !slash || slash == path)
		return -errno;
	parent = strndup(path, slash - path);
	ret = parent ? file_make_dirs(parent, mode) : -ENOMEM;
	if (ret)
		return ret;
	return !mkdir(path, mode) || errno == EEXIST ? 0 : -errno;
}

bool file_is_closed_by_owner(const char *folder)
{
	struct stat st;

	return access(folder, R_OK | X_OK) && errno == EACCES && !lstat(folder, &st) &&
	       st.st_uid == geteuid();
}

DIR *file_list(int dir_fd, const char *path)
{
	int fd = openat(dir_fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC | O_NOFOLLOW);
	DIR *dir = fd < 0 ? NULL : fdopendir(fd);

	if (!dir)
		close_fd(&fd);
	return dir;
}

struct dirent *file_list_next(DIR *dir)
{
	struct dirent *entry;

	do
		entry = readdir(dir);
	while (entry && (!strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..")));
	return entry;
}
