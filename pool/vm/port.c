// SPDX-License-Identifier: MIT
#include "pool/vm/port.h"

#include <string.h>

#define READ_SIZE (256U << 10)
/* The guest's driver gives a page for each read. */
#define FULL_READ_MIN 4096
#define FULL_SIZE (1U << 20)
#define THROTTLE_SIZE (8U << 20)

static size_t padded(size_t size)
{
	return (size + 7) & ~(size_t)7;
}

static size_t queued(const struct port *port)
{
	return port->output.size - port->sent + port->held.size;
}

void port_send_with(struct port *port, enum vm_kind kind, uint64_t id, const void *head,
		    size_t head_size, const void *data, size_t size)
{
	struct buffer *to = port->holding && kind != VM_REPLY ? &port->held : &port->output;
	const struct vm_frame frame = { head_size + size, kind, id };

	buffer_add(to, &frame, sizeof(frame));
	if (head_size)
		buffer_add(to, head, head_size);
	if (size)
		buffer_add(to, data, size);
	buffer_add(to, &(uint64_t){ 0 }, padded(frame.size) - frame.size);
	if (to->failed)
		port->error = -ENOMEM;
}

void port_send(struct port *port, enum vm_kind kind, uint64_t id, const void *data, size_t size)
{
	port_send_with(port, kind, id, NULL, 0, data, size);
}

void port_hold(struct port *port)
{
	port->holding = true;
}

void port_release(struct port *port)
{
	port->holding = false;
	if (port->held.size)
		buffer_add(&port->output, port->held.data, port->held.size);
	buffer_done(&port->held);
}

bool port_is_full(const struct port *port)
{
	return port->holding || queued(port) >= FULL_SIZE;
}

static bool is_throttled(const struct port *port)
{
	return port->throttles && queued(port) >= THROTTLE_SIZE;
}

static void flush(struct port *port)
{
	while (!port->error && port->sent < port->output.size) {
		ssize_t size = write(port->fd, port->output.data + port->sent,
				     port->output.size - port->sent);

		if (size < 0 && errno != EAGAIN && errno != EINTR)
			port->error = -errno;
		if (size <= 0)
			break;
		port->sent += size;
	}
	if (port->sent && port->sent >= port->output.size / 2) {
		buffer_consume(&port->output, port->sent);
		port->sent = 0;
	}
}

static void dispatch(struct port *port)
{
	size_t at = 0;

	while (!port->error && !is_throttled(port) &&
	       port->input.size - at >= sizeof(struct vm_frame)) {
		const struct vm_frame *frame = (const struct vm_frame *)(port->input.data + at);
		size_t size = sizeof(*frame) + padded(frame->size);

		if (frame->size > port->frame_max)
			port->error = -EMSGSIZE;
		if (port->error || port->input.size - at < size)
			break;
		at += size;
		port->error = port->receive(port, frame, frame + 1) ?: port->error;
	}
	if (at)
		buffer_consume(&port->input, at);
}

static void fill(struct port *port)
{
	for (size_t total = 0; total < READ_SIZE;) {
		char *room = buffer_reserve(&port->input, READ_SIZE);
		ssize_t size = room ? read(port->fd, room, READ_SIZE) : -1;

		if (size <= 0) {
			if (!total && (!size || (errno != EAGAIN && errno != EINTR)))
				port->error = -ECONNRESET;
			return;
		}
		buffer_resize(&port->input, port->input.size + size);
		total += size;
		if (size < FULL_READ_MIN)
			return;
	}
}

static void on_ready(void *owner, short events)
{
	struct port *port = owner;

	/* With this much, a whole frame waits. More would pile up behind a throttle. */
	if (events & ~POLLOUT &&
	    port->input.size < sizeof(struct vm_frame) + padded(port->frame_max))
		fill(port);
	flush(port);
	dispatch(port);
}

void port_watch(struct port *port, struct watches *watches)
{
	bool was_throttled = is_throttled(port);
	short events;

	flush(port);
	events = is_throttled(port) ? 0 : POLLIN;
	/* After a throttle, frames may wait in the input, for which nothing else would wake it. */
	if (port->sent < port->output.size || (was_throttled && events))
		events |= POLLOUT;
	watches_add(watches, port->fd, events, on_ready, port);
}

void port_done(struct port *port)
{
	close_fd(&port->fd);
	buffer_done(&port->input);
	buffer_done(&port->output);
	buffer_done(&port->held);
}
