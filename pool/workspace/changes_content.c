// SPDX-License-Identifier: MIT
/* What only the content and the attributes of files can tell. */
#include "pool/workspace/changes_scan.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/xattr.h>

#define CHUNK_SIZE ((size_t)1 << 16)
#define FIRST_LINE_MAX 128
#define FNV_PRIME 0x100000001b3ULL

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

	return data >= 0 ? data : errno == ENXIO ? end : at;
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

/* FNV-1a. A sandbox gains nothing from a collision that it could not get by writing a new file. */
static uint64_t hash(const void *data, size_t size)
{
	uint64_t sum = 0xcbf29ce484222325ULL;

	for (size_t i = 0; i < size; i++)
		sum = (sum ^ ((const uint8_t *)data)[i]) * FNV_PRIME;
	return sum;
}

static uint64_t stamp_key(const struct stamp *stamp)
{
	return stamp->size * FNV_PRIME ^ (uint64_t)stamp->mtime_ns;
}

/* Zero if there is none. */
static uint64_t first_line_key(struct trail *trail, const char *path)
{
	const char *name;
	int dir_fd = trail_seek(trail, path, &name);
	struct statx st;
	auto_close int fd = dir_fd < 0 ? -1 : entry_open_as_is(dir_fd, name, &st);
	char line[FIRST_LINE_MAX];
	ssize_t size = fd < 0 ? 0 : read(fd, line, sizeof(line));
	const char *end = size > 0 ? memchr(line, '\n', size) : NULL;

	return size > 0 ? hash(line, end ? end - line : size) : 0;
}

static int compare_keys(const void *a, const void *b)
{
	uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;

	return (left > right) - (left < right);
}

static bool is_suspect(const struct change *change, const struct records *known)
{
	return change->conflict && !strcmp(change->conflict, CONFLICT_DELETED) &&
	       S_ISREG(change->after.mode) && !records_find(known, change->path);
}

static size_t collect_keys(int base_fd, const struct changes *changes, uint64_t *keys)
{
	auto_trail struct trail base = { base_fd };
	size_t count = 0;

	for (size_t i = 0; i < changes->count; i++) {
		const struct change *change = &changes->items[i];

		if (!S_ISREG(change->before.mode))
			continue;
		keys[count++] = stamp_key(&change->before);
		keys[count] = S_ISREG(change->after.mode) ? 0 : first_line_key(&base, change->path);
		count += !!keys[count];
	}
	qsort(keys, count, sizeof(*keys), compare_keys);
	return count;
}

/*
 * Without privileges, overlayfs notes that a file was copied up but not from where. A file counts
 * as renamed if it has the size and time of one that is gone or replaced, or the first line of one
 * that is gone.
 */
int changes_excuse_renames(int upper_fd, int base_fd, struct changes *changes,
			   const struct records *known)
{
	auto_trail struct trail upper = { upper_fd };
	auto_free uint64_t *keys = NULL;
	size_t count = 0;

	for (size_t i = 0; i < changes->count; i++) {
		struct change *change = &changes->items[i];
		uint64_t key = stamp_key(&change->after);

		if (!is_suspect(change, known))
			continue;
		if (!keys) {
			keys = calloc(2 * changes->count, sizeof(*keys));
			if (!keys)
				return -ENOMEM;
			count = collect_keys(base_fd, changes, keys);
		}
		if (!bsearch(&key, keys, count, sizeof(key), compare_keys))
			key = first_line_key(&upper, change->path);
		if (bsearch(&key, keys, count, sizeof(key), compare_keys))
			change->conflict = NULL;
	}
	return 0;
}
