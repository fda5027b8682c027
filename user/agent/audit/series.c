// SPDX-License-Identifier: MIT
#include "agent/audit/series.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/system.h"

#define WINDOW_SIZE (64U << 10)
#define PATH_SIZE 80
#define LOCK_PATIENCE_US 1000000
#define LOCK_RETRY_US 200
#define OPEN_FLAGS (O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK)

_Static_assert(WINDOW_SIZE > RECORD_MAX, "a window holds any line");

static const char *const kind_names[SERIES_KINDS] = { "denials", "floods", "commands", "policies" };

static const char *locate(char path[PATH_SIZE], uid_t uid, enum series_kind kind, uint64_t number)
{
	snprintf(path, PATH_SIZE, SERIES_FOLDER "/%u.%s.%08" PRIu64 ".v1.jsonl", uid,
		 kind_names[kind], number);
	return path;
}

bool series_parse_name(const char *name, uid_t *uid, enum series_kind *kind, uint64_t *number)
{
	char path[PATH_SIZE];
	char *end;

	*uid = strtoul(name, &end, 10);
	end = *end ? strchr(end + 1, '.') : NULL;
	*number = end ? strtoull(end + 1, NULL, 10) : 0;
	for (*kind = 0; *kind < SERIES_KINDS; ++*kind)
		if (!strcmp(locate(path, *uid, *kind, *number) + sizeof(SERIES_FOLDER), name))
			return true;
	return false;
}

static int open_file(const struct series *series, uint64_t number, int flags)
{
	char path[PATH_SIZE];
	int fd = openat(series->home->state_fd, locate(path, series->uid, series->kind, number),
			flags | OPEN_FLAGS, 0600);

	return fd < 0 ? -errno : fd;
}

int series_init(struct series *series, const struct series_home *home, uid_t uid,
		enum series_kind kind)
{
	*series = (struct series){ home, uid, kind, calloc(home->keep, sizeof(struct segment)) };
	return series->segments ? 0 : -ENOMEM;
}

void series_done(struct series *series)
{
	while (series->first < series->end)
		close_fd(&series_segment(series, series->first++)->fd);
	free(take_ptr(&series->segments));
	buffer_done(&series->window);
}

struct segment *series_segment(const struct series *series, uint64_t index)
{
	return &series->segments[index % series->home->keep];
}

static struct segment *newest(const struct series *series)
{
	return series->end ? series_segment(series, series->end - 1) : NULL;
}

static void push(struct series *series, struct segment segment)
{
	int state_fd = series->home->state_fd;
	char path[PATH_SIZE];

	if (series->end && state_fd >= 0)
		close_fd(&newest(series)->fd);
	if (series->end - series->first == series->home->keep) {
		struct segment *oldest = series_segment(series, series->first++);

		close_fd(&oldest->fd);
		if (state_fd >= 0)
			unlinkat(state_fd, locate(path, series->uid, series->kind, oldest->number),
				 0);
	}
	*series_segment(series, series->end++) = segment;
}

static void adopt(struct series *series, uint64_t number)
{
	struct segment segment = { number, .fd = open_file(series, number, O_RDWR | O_APPEND) };
	struct stat st;

	if (segment.fd < 0)
		segment.fd = open_file(series, number, O_RDONLY);
	if (!fstat(segment.fd, &st) && S_ISREG(st.st_mode)) {
		segment.size = st.st_size;
		segment.written_us = st.st_mtime * 1000000ULL;
	} else {
		close_fd(&segment.fd);
	}
	push(series, segment);
}

bool series_mend(struct series *series)
{
	struct segment *segment = newest(series);
	struct record record;
	bool torn = false;

	while (segment && segment->size &&
	       !series_read(series, series->end - 1, segment->size, true, &record) && record.text &&
	       record.text[record.size - 1] != '\n') {
		segment->size -= record.size;
		torn = true;
	}
	buffer_done(&series->window);
	/* If the torn line cannot be cut off, the next record goes to a new file. */
	if (torn && ftruncate(segment->fd, (off_t)segment->size) < 0)
		close_fd(&segment->fd);
	return torn;
}

void series_find_end(struct series *series, uint64_t *seq)
{
	struct record record;
	int ret = 0;

	for (uint64_t index = series->end; ret <= 0 && index-- > series->first;) {
		uint64_t at = series_segment(series, index)->size;

		while (at && !(ret = series_read(series, index, at, true, &record)))
			at -= record.size;
	}
	if (ret > 0 && record.seq > *seq)
		*seq = record.seq;
	buffer_done(&series->window);
}

static int rotate(struct series *series)
{
	struct segment segment = { series->end ? newest(series)->number : 0, .fd = -EEXIST };

	if (series->home->state_fd < 0) {
		segment.fd = memfd_create("audit", MFD_CLOEXEC);
		if (segment.fd < 0)
			return -errno;
	} else if (mkdirat(series->home->state_fd, SERIES_FOLDER, 0700) < 0 && errno != EEXIST) {
		return -errno;
	}
	while (segment.fd == -EEXIST)
		segment.fd =
			open_file(series, ++segment.number, O_RDWR | O_APPEND | O_CREAT | O_EXCL);
	if (segment.fd < 0)
		return segment.fd;
	push(series, segment);
	return 0;
}

/* To make room, an operator may remove or empty a file at any time. */
static bool is_intact(const struct series *series, const struct segment *segment)
{
	struct stat st;

	return !fstat(segment->fd, &st) && (uint64_t)st.st_size == segment->size &&
	       (st.st_nlink || series->home->state_fd < 0);
}

int series_lock(const struct series_home *home)
{
	uint64_t give_up_us = clock_now_us() + LOCK_PATIENCE_US;

	while (home->state_fd >= 0 && flock(home->state_fd, LOCK_EX | LOCK_NB) < 0 &&
	       errno == EWOULDBLOCK) {
		if (clock_now_us() > give_up_us)
			return -EBUSY;
		usleep(LOCK_RETRY_US);
	}
	return 0;
}

void series_unlock(const struct series_home *home)
{
	if (home->state_fd >= 0)
		flock(home->state_fd, LOCK_UN);
}

/* The lowest number above AFTER that a file of the series has, or 0. */
static uint64_t find_next(const struct series *series, uint64_t after)
{
	auto_closedir DIR *dir = file_list(series->home->state_fd, SERIES_FOLDER);
	const struct dirent *entry;
	uint64_t next = 0, number;
	enum series_kind kind;
	uid_t uid;

	while (dir && (entry = file_list_next(dir)))
		if (series_parse_name(entry->d_name, &uid, &kind, &number) && uid == series->uid &&
		    kind == series->kind && number > after && (!next || number < next))
			next = number;
	return next;
}

bool series_advance(struct series *series, uint64_t known, uint64_t *at)
{
	struct segment *segment = newest(series);
	uint64_t last = segment ? segment->number : 0, next = last + 1;
	char path[PATH_SIZE];
	struct stat st;

	if (series->home->state_fd < 0)
		return false;
	if (segment && !fstat(segment->fd, &st) && (uint64_t)st.st_size > segment->size) {
		*at = segment->size;
		segment->size = st.st_size;
		segment->written_us = clock_wall_us();
		return true;
	}
	if (faccessat(series->home->state_fd, locate(path, series->uid, series->kind, next), F_OK,
		      AT_SYMLINK_NOFOLLOW))
		next = known <= last && segment && is_intact(series, segment)
			       ? 0
			       : find_next(series, last);
	if (next)
		adopt(series, next);
	*at = 0;
	return next;
}

int series_append(struct series *series, const struct buffer *lines)
{
	struct segment *segment = newest(series);
	int ret = 0;

	if (segment && !is_intact(series, segment))
		close_fd(&segment->fd);
	if (!segment || segment->fd < 0 ||
	    (segment->size && segment->size + lines->size > series->home->max_size))
		ret = rotate(series);
	if (ret)
		return ret;
	segment = newest(series);
	ret = file_write_fd(segment->fd, lines->data, lines->size);
	if (ret) {
		/* If a part stays, the file no longer counts as intact. */
		if (!ftruncate(segment->fd, (off_t)segment->size))
			lseek(segment->fd, 0, SEEK_END);
		return ret;
	}
	segment->size += lines->size;
	segment->written_us = clock_wall_us();
	return 0;
}

/* A file that is gone or has shrunk leaves the window empty. */
static int load_window(struct series *series, uint64_t index, uint64_t at, size_t size)
{
	const struct segment *segment = series_segment(series, index);
	auto_close int own = segment->fd < 0 ? open_file(series, segment->number, O_RDONLY) : -1;
	ssize_t got;

	buffer_done(&series->window);
	if (segment->fd < 0 && own < 0)
		return own == -ENOENT ? 0 : own;
	if (!buffer_reserve(&series->window, size))
		return -ENOMEM;
	got = pread(own < 0 ? segment->fd : own, series->window.data, size, (off_t)at);
	if (got < 0)
		return -errno;
	buffer_resize(&series->window, (size_t)got == size ? size : 0);
	series->window_index = index;
	series->window_at = at;
	return 0;
}

/* Sets only `text` and `size`. Returns whether the window holds the whole line. */
static bool find_line(const struct series *series, uint64_t at, bool back, struct record *line)
{
	const char *start = series->window.data, *end = start + series->window.size;
	const char *here = start + (at - series->window_at);
	const char *newline;

	if (back) {
		newline = memrchr(start, '\n', here - 1 - start);
		line->text = newline ? newline + 1 : start;
		line->size = here - line->text;
		return newline || !series->window_at;
	}
	newline = memchr(here, '\n', end - here);
	line->text = here;
	line->size = (newline ? newline + 1 : end) - here;
	return newline;
}

int series_read(struct series *series, uint64_t index, uint64_t at, bool back,
		struct record *record)
{
	uint64_t left = back ? at : series_segment(series, index)->size - at;
	size_t size = left < WINDOW_SIZE ? left : WINDOW_SIZE;

	if (index != series->window_index || at - back - series->window_at >= series->window.size ||
	    !find_line(series, at, back, record)) {
		int ret = load_window(series, index, back ? at - size : at, size);

		*record = (struct record){ .size = left };
		if (ret || !series->window.size)
			return ret;
		find_line(series, at, back, record);
	}
	return record_scan(record, record->text, record->size);
}
