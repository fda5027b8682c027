// SPDX-License-Identifier: MIT
#include "pool/worker/spool.h"

#include <fcntl.h>

#include "base/system.h"

#define CHUNK 65536

static void stop_reading(struct spool *spool)
{
	int fd = event_get_fd(spool->event);

	event_free(take_ptr(&spool->event));
	close(fd);
}

/* Returns whether there may be more. */
static bool read_chunk(struct spool *spool)
{
	char *end = buffer_reserve(&spool->kept, CHUNK);
	ssize_t size = end ? read(event_get_fd(spool->event), end, CHUNK) : 0;

	if (size <= 0) {
		if (!size || errno != EAGAIN)
			stop_reading(spool);
		return false;
	}
	spool->total += size;
	buffer_resize(&spool->kept, spool->kept.size + size);
	/* Moving the bytes only now and then keeps a fast writer cheap. */
	if (spool->kept.size > SPOOL_KEPT + SPOOL_KEPT / 2)
		buffer_consume(&spool->kept, spool->kept.size - SPOOL_KEPT);
	return true;
}

static void on_readable(int fd, short what, void *spool)
{
	read_chunk(spool);
}

int spool_init(struct spool *spool, struct event_base *loop)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return -errno;
	spool->event = event_new(loop, ends[0], EV_READ | EV_PERSIST, on_readable, spool);
	if (spool->event && !fd_set_nonblocking(ends[0]) && !event_add(spool->event, NULL))
		return ends[1];
	if (!spool->event)
		close(ends[0]);
	close(ends[1]);
	return -ENOMEM;
}

/* How many of the SIZE bytes before END are left without the rest of a UTF-8 character. */
static size_t from_character(const char *end, size_t size)
{
	for (int skipped = 0; skipped < 3 && (*(end - size) & 0xc0) == 0x80; skipped++)
		size--;
	return size;
}

int spool_read(struct spool *spool, uint64_t offset)
{
	uint64_t size;

	/* All that was in the pipe at this moment, but no more than that could be. */
	for (size_t done = 0; done < SPOOL_KEPT && spool->event && read_chunk(spool); done += CHUNK)
		;
	size = offset < spool->total ? spool->total - offset : 0;
	if (size > SPOOL_KEPT)
		size = from_character(spool->kept.data + spool->kept.size, SPOOL_KEPT);
	return memfd_from(size ? spool->kept.data + spool->kept.size - size : "", size);
}

void spool_done(struct spool *spool)
{
	if (spool->event)
		stop_reading(spool);
	buffer_done(&spool->kept);
}
