// SPDX-License-Identifier: MIT
#include "pool/vm/stream.h"

#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <utlist.h>

#define CHUNK_SIZE (64U << 10)
#define DIRECTIONS (STREAM_READS | STREAM_WRITES)
#define BLOCKING_US 1000
/* More than a terminal holds. It cannot be asked. */
#define TERMINAL_BYTES (128U << 10)

struct stream *stream_open(struct port *port, uint64_t id, int fd, unsigned int flags)
{
	struct stream *stream =
		port->stream_count < VM_STREAMS_MAX ? malloc(sizeof(*stream)) : NULL;

	if (!stream) {
		close_fd(&fd);
		port_send(port, VM_RESET, id, NULL, 0);
		return NULL;
	}
	*stream = (struct stream){ port, id, .fd = fd, .flags = flags, .credit = VM_STREAM_WINDOW };
	DL_APPEND(port->streams, stream);
	port->stream_count++;
	return stream;
}

struct stream *stream_find(struct port *port, uint64_t id)
{
	struct stream *stream;

	DL_FOREACH(port->streams, stream)
		if (stream->id == id && stream->flags & DIRECTIONS && !stream->discards)
			break;
	return stream;
}

static void tell(const struct stream *stream, enum vm_kind kind)
{
	if (!stream->discards && !stream->reset)
		port_send(stream->port, kind, stream->id, NULL, 0);
}

static void close_stream(struct stream *stream)
{
	stream->flags &= ~DIRECTIONS;
	if (stream->flags & STREAM_COPIED)
		shutdown(stream->fd, SHUT_RDWR);
	close_fd(&stream->fd);
}

static void abort_stream(struct stream *stream)
{
	const struct linger at_once = { .l_onoff = 1 };

	if (!(stream->flags & STREAM_SHARED))
		setsockopt(stream->fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once));
	close_stream(stream);
}

void stream_reset(struct stream *stream)
{
	if (stream->flags & DIRECTIONS)
		tell(stream, VM_RESET);
	abort_stream(stream);
}

static void end_direction(struct stream *stream, unsigned int direction)
{
	stream->flags &= ~direction;
	if (!(stream->flags & DIRECTIONS))
		close_stream(stream);
}

/* A blocking call ends with a short count or EINTR, instead of holding up the whole VM. */
static void limit_blocking(const struct stream *stream, suseconds_t us)
{
	int saved = errno;

	if (stream->flags & STREAM_SHARED)
		setitimer(ITIMER_REAL, &(struct itimerval){ { 0, us }, { 0, us } }, NULL);
	errno = saved;
}

static bool is_transient(ssize_t result)
{
	return result < 0 && (errno == EAGAIN || errno == EINTR);
}

static void end_writing(struct stream *stream)
{
	if (stream->reset) {
		abort_stream(stream);
	} else if (stream->flags & STREAM_TERMINAL) {
		close_stream(stream);
	} else {
		if (!(stream->flags & STREAM_SHARED))
			shutdown(stream->fd, SHUT_WR);
		end_direction(stream, STREAM_WRITES);
	}
}

static void write_pending(struct stream *stream)
{
	ssize_t size = 0;

	if (stream->pending.size) {
		limit_blocking(stream, BLOCKING_US);
		size = write(stream->fd, stream->pending.data, stream->pending.size);
		limit_blocking(stream, 0);
	}
	if (size < 0) {
		if (!is_transient(size))
			stream_reset(stream);
		return;
	}
	if (size)
		buffer_consume(&stream->pending, size);
	stream->written += size;
	if (stream->written >= VM_STREAM_WINDOW / 4 && !stream->ended) {
		port_send(stream->port, VM_CREDIT, stream->id, &(uint64_t){ stream->written },
			  sizeof(uint64_t));
		stream->written = 0;
	}
	if (stream->ended && !stream->pending.size)
		end_writing(stream);
}

static void begin_discarding(struct stream *stream)
{
	stream->discards = true;
	stream->finishing = false;
	stream->command = 0;
	end_direction(stream, STREAM_WRITES);
}

static void tell_modes(struct stream *stream)
{
	int saved = errno;
	struct termios now;

	if (stream->flags & STREAM_MASTER && !stream->discards && !tcgetattr(stream->fd, &now) &&
	    (now.c_lflag & VM_MODE_FLAGS) != stream->modes) {
		stream->modes = now.c_lflag & VM_MODE_FLAGS;
		port_send(stream->port, VM_MODES, stream->id, &stream->modes,
			  sizeof(stream->modes));
	}
	errno = saved;
}

static int take_modes(struct stream *stream, const uint64_t *modes, size_t size)
{
	struct termios now;

	if (size != sizeof(*modes) || !(stream->flags & STREAM_TERMINAL))
		return -EPROTO;
	if (!tcgetattr(stream->fd, &now)) {
		now.c_lflag = (now.c_lflag & ~VM_MODE_FLAGS) | (*modes & VM_MODE_FLAGS);
		tcsetattr(stream->fd, TCSANOW, &now);
	}
	return 0;
}

static void read_up_to(struct stream *stream, size_t limit)
{
	static char chunk[CHUNK_SIZE];
	size_t room = stream->discards || stream->credit > CHUNK_SIZE ? CHUNK_SIZE : stream->credit;
	ssize_t size;

	limit_blocking(stream, BLOCKING_US);
	size = read(stream->fd, chunk, MIN(room, limit));
	limit_blocking(stream, 0);
	if (size > 0 && !stream->discards) {
		tell_modes(stream);
		port_send(stream->port, VM_DATA, stream->id, chunk, size);
		stream->credit -= size;
		stream->last_bytes -= MIN((size_t)size, stream->last_bytes);
	}
	if (size > 0 || is_transient(size)) {
		if (stream->finishing && (size < 0 || !stream->last_bytes)) {
			tell(stream, VM_END);
			begin_discarding(stream);
		}
	} else if (size < 0 && !(stream->flags & STREAM_TERMINAL)) {
		stream_reset(stream);
	} else {
		tell(stream, VM_END);
		end_direction(stream, STREAM_READS);
	}
}

static bool precedes(const struct stream *other, const struct stream *stream)
{
	return stream->command && other->command == stream->command &&
	       !(other->flags & STREAM_FOLLOWS);
}

/* Whether earlier output is held up: on the host to be written, or in the guest to be read. */
static bool is_behind(const struct stream *stream, unsigned int direction)
{
	const struct stream *other;

	if (!(stream->flags & STREAM_FOLLOWS) ||
	    direction != (stream->flags & STREAM_SHARED ? STREAM_WRITES : STREAM_READS))
		return false;
	DL_FOREACH(stream->port->streams, other)
		if (precedes(other, stream) && other->flags & direction &&
		    (direction == STREAM_WRITES ? other->pending.size : !other->credit))
			return true;
	return false;
}

static bool may_read(const struct stream *stream)
{
	if (!(stream->flags & STREAM_READS) || stream->reset)
		return false;
	return stream->discards ||
	       (stream->credit && !port_is_full(stream->port) && !is_behind(stream, STREAM_READS));
}

static bool may_write(const struct stream *stream)
{
	return stream->flags & STREAM_WRITES && (stream->pending.size || stream->ended) &&
	       !is_behind(stream, STREAM_WRITES);
}

static void read_more(struct stream *stream)
{
	struct stream *other;
	int ready = 0;

	if ((stream->flags & (STREAM_FOLLOWS | STREAM_SHARED)) == STREAM_FOLLOWS)
		ioctl(stream->fd, FIONREAD, &ready);
	for (other = stream->port->streams; ready && other; other = other->next)
		if (precedes(other, stream) && may_read(other))
			read_up_to(other, CHUNK_SIZE);
	if (may_read(stream))
		read_up_to(stream, ready ? (size_t)ready : CHUNK_SIZE);
}

void stream_finish(struct stream *stream)
{
	int size = TERMINAL_BYTES;

	if (!(stream->flags & STREAM_READS)) {
		stream_reset(stream);
		return;
	}
	if (!(stream->flags & STREAM_TERMINAL))
		ioctl(stream->fd, FIONREAD, &size);
	stream->finishing = true;
	stream->last_bytes = size;
}

void stream_abandon(struct stream *stream)
{
	if (stream->command || stream->discards)
		begin_discarding(stream);
	else
		abort_stream(stream);
}

static int take_data(struct stream *stream, const void *data, size_t size)
{
	if (!(stream->flags & STREAM_WRITES) || stream->ended ||
	    stream->pending.size + size > VM_STREAM_WINDOW)
		return -EPROTO;
	buffer_add(&stream->pending, data, size);
	return stream->pending.failed ? -ENOMEM : 0;
}

static int take_credit(struct stream *stream, const uint64_t *credit, size_t size)
{
	if (size != sizeof(*credit) || *credit > VM_STREAM_WINDOW - stream->credit)
		return -EPROTO;
	stream->credit += *credit;
	return 0;
}

int stream_receive(struct port *port, const struct vm_frame *frame, const void *payload)
{
	struct stream *stream = stream_find(port, frame->id);

	/* It may have ended on this side while the frame was on its way. */
	if (!stream)
		return 0;
	if (frame->kind == VM_DATA)
		return take_data(stream, payload, frame->size);
	if (frame->kind == VM_CREDIT)
		return take_credit(stream, payload, frame->size);
	if (frame->kind == VM_MODES)
		return take_modes(stream, payload, frame->size);
	stream->ended = true;
	stream->reset |= frame->kind == VM_RESET;
	if (stream->flags & STREAM_WRITES && !stream->pending.size && stream->fd >= 0)
		end_writing(stream);
	else if (stream->reset && !stream->pending.size)
		abort_stream(stream);
	return 0;
}

static void on_ready(void *owner, short events)
{
	struct stream *stream = owner;

	if (events & ~POLLIN && may_write(stream))
		write_pending(stream);
	if (events & ~POLLOUT && may_read(stream))
		read_more(stream);
}

void stream_watch_all(struct port *port, struct watches *watches)
{
	struct stream *stream, *next;

	DL_FOREACH_SAFE(port->streams, stream, next) {
		while (stream->finishing && may_read(stream))
			read_more(stream);
		if (stream->flags & DIRECTIONS) {
			tell_modes(stream);
			watches_add(watches, stream->fd,
				    (may_read(stream) ? POLLIN : 0) |
					    (may_write(stream) ? POLLOUT : 0),
				    on_ready, stream);
			continue;
		}
		DL_DELETE(port->streams, stream);
		port->stream_count--;
		buffer_done(&stream->pending);
		free(stream);
	}
}
