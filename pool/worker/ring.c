// SPDX-License-Identifier: MIT
#include "pool/worker/ring.h"

#include <fcntl.h>

#include "base/system.h"

#define CHUNK 65536

static void stop_reading(struct ring *ring)
{
	int fd = event_get_fd(ring->event);

	event_free(take_ptr(&ring->event));
	close(fd);
}

/* Returns whether there may be more. */
static bool read_chunk(struct ring *ring)
{
	char *end = buffer_reserve(&ring->kept, CHUNK);
	ssize_t size = end ? read(event_get_fd(ring->event), end, CHUNK) : 0;

	if (size <= 0) {
		if (!size || errno != EAGAIN)
			stop_reading(ring);
		return false;
	}
	ring->total += size;
	buffer_resize(&ring->kept, ring->kept.size + size);
	/* Moving the bytes only now and then keeps a fast writer cheap. */
	if (ring->kept.size > RING_KEPT + RING_KEPT / 2)
		buffer_consume(&ring->kept, ring->kept.size - RING_KEPT);
	return true;
}

static void on_readable(int fd, short what, void *context)
{
	struct ring *ring = context;

	if (read_chunk(ring) && ring->grown)
		ring->grown(ring->owner);
}

int ring_init(struct ring *ring, struct event_base *loop)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return -errno;
	ring->event = event_new(loop, ends[0], EV_READ | EV_PERSIST, on_readable, ring);
	if (ring->event && !fd_set_nonblocking(ends[0]) && !event_add(ring->event, NULL))
		return ends[1];
	if (!ring->event)
		close(ends[0]);
	close(ends[1]);
	return -ENOMEM;
}

/* Shrinks SIZE so that the SIZE bytes before END do not start inside a UTF-8 character. */
static size_t from_character(const char *end, size_t size)
{
	for (int skipped = 0; skipped < 3 && (*(end - size) & 0xc0) == 0x80; skipped++)
		size--;
	return size;
}

int ring_read(struct ring *ring, uint64_t offset)
{
	uint64_t size;

	/* Read what is in the pipe now, with a bound, since a writer could keep it full. */
	for (size_t done = 0; done < RING_KEPT && ring->event && read_chunk(ring); done += CHUNK)
		;
	size = offset < ring->total ? ring->total - offset : 0;
	if (size > RING_KEPT)
		size = from_character(ring->kept.data + ring->kept.size, RING_KEPT);
	return memfd_from(size ? ring->kept.data + ring->kept.size - size : "", size);
}

void ring_done(struct ring *ring)
{
	if (ring->event)
		stop_reading(ring);
	buffer_done(&ring->kept);
}
