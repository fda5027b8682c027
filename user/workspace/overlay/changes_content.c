// SPDX-License-Identifier: MIT
/* What only the content and the attributes of files can tell. */
#include "workspace/overlay/changes_scan.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/xattr.h>

#define CHUNK_SIZE ((size_t)1 << 16)

/* Listing attributes needs no permission, and reading one does. */
bool changes_has_mark(int dir_fd, const char *name, const char *mark)
{
	auto_free char *names = NULL;
	char path[NAME_MAX + 48], wanted[32];
	ssize_t size;

	snprintf(path, sizeof(path), "/proc/thread-self/fd/%d/%s", dir_fd, name);
	snprintf(wanted, sizeof(wanted), OVERLAY_ATTRIBUTE "%s", mark);
	size = llistxattr(path, NULL, 0);
	names = size > 0 ? malloc(size) : NULL;
	size = names ? llistxattr(path, names, size) : 0;
	for (ssize_t at = 0; at < size; at += (ssize_t)strlen(names + at) + 1)
		if (!strcmp(names + at, wanted))
			return true;
	return false;
}

static off_t next_data(int fd, off_t at, off_t end)
{
	off_t data = lseek(fd, at, SEEK_DATA);

	if (data >= 0)
		return data;
	return errno == ENXIO ? end : at;
}

static int same_data(int left, int right, off_t end)
{
	auto_free char *chunks = malloc(2 * CHUNK_SIZE);

	if (!chunks)
		return -ENOMEM;
	for (off_t at = 0; at < end;) {
		ssize_t size = pread(left, chunks, CHUNK_SIZE, at);
		ssize_t other = size < 0 ? size : pread(right, chunks + CHUNK_SIZE, CHUNK_SIZE, at);
		off_t left_data, right_data;

		if (other < 0)
			return -errno;
		if (!size || size != other || memcmp(chunks, chunks + CHUNK_SIZE, size) != 0)
			return 0;
		left_data = next_data(left, at + size, end);
		right_data = next_data(right, at + size, end);
		at = MIN(left_data, right_data);
	}
	return 1;
}

static int same_target(int upper_fd, int base_fd, const char *name)
{
	char upper[PATH_MAX], base[PATH_MAX];
	int ret = entry_read_link(upper_fd, name, upper) ?: entry_read_link(base_fd, name, base);

	return ret ?: !strcmp(upper, base);
}

int changes_same_content(int upper_fd, int base_fd, const char *name, mode_t type)
{
	auto_close int upper = -1;
	auto_close int base = -1;
	struct statx st;

	if (!S_ISREG(type))
		return S_ISLNK(type) ? same_target(upper_fd, base_fd, name) : 1;
	base = entry_open_as_is(base_fd, name, &st);
	upper = base < 0 ? base : entry_open(upper_fd, name, &st);
	return upper < 0 ? upper : same_data(upper, base, (off_t)st.stx_size);
}
