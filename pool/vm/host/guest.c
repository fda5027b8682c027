// SPDX-License-Identifier: MIT
#include "pool/vm/host/guest.h"

#include <string.h>
#include <sys/socket.h>

#include "pool/vm/host/commands.h"
#include "pool/vm/host/files.h"
#include "pool/vm/stream.h"

static void finish_call(struct guest *guest, uint64_t id, struct vm_reply reply, int fd)
{
	if (fd > 0 && fd < GUEST_FILES_MAX) {
		guest->opened[fd] = true;
		reply.result = fd;
	} else if (fd >= 0) {
		close(fd);
		reply.result = -ENFILE;
	}
	port_send(&guest->port, VM_REPLY, id, &reply, sizeof(reply));
}

static void finish_connect(struct guest *guest, uint64_t id, int fd)
{
	struct stream *stream = stream_find(&guest->port, id);

	if (stream && stream->fd < 0 && fd >= 0)
		stream->fd = take_fd(&fd);
	else if (stream)
		stream_reset(stream);
	shutdown(fd, SHUT_RDWR);
	close_fd(&fd);
}

/* A query that gets no answer is forgotten when a later one takes its place. */
static void finish_query(struct guest *guest, uint64_t id, int fd)
{
	struct query *query = &guest->queries[id % VM_QUERIES_MAX];

	close_fd(&query->fd);
	*query = (struct query){ guest, id, fd };
	if (fd < 0)
		port_send(&guest->port, VM_ANSWER, id, NULL, 0);
}

static void on_answer(void *owner, short events)
{
	struct query *query = owner;
	char answer[VM_QUERY_MAX];
	ssize_t size = recv(query->fd, answer, sizeof(answer), MSG_DONTWAIT);

	if (query->fd < 0 || (size < 0 && errno == EAGAIN))
		return;
	port_send(&query->guest->port, VM_ANSWER, query->id, answer, size < 0 ? 0 : size);
	close_fd(&query->fd);
}

void guest_finish_errand(struct guest *guest, const struct vm_frame *frame, struct vm_reply reply,
			 int fd)
{
	if (frame->kind == VM_CALL)
		finish_call(guest, frame->id, reply, fd);
	else if (frame->kind == VM_CONNECT)
		finish_connect(guest, frame->id, fd);
	else
		finish_query(guest, frame->id, fd);
}

void guest_run_errand(struct guest *guest, const struct vm_frame *frame, const void *payload)
{
	int fd;
	struct vm_reply reply = errand_run(frame, payload, guest->root_fd, NULL, &fd);

	guest_finish_errand(guest, frame, reply, fd);
}

static int serve_call(struct guest *guest, const struct vm_frame *frame, const void *payload)
{
	auto_buffer struct buffer data = { 0 };
	struct vm_reply reply = { 0 };
	struct file_call call;
	int ret = file_call_parse(payload, frame->size, &call);
	uint32_t handle;

	if (ret)
		return ret;
	handle = call.head->handle;
	if (!handle && call.head->op >= VM_FIRST_JUDGED) {
		commands_run_errand(guest, frame, payload);
		return 0;
	}
	if (handle >= GUEST_FILES_MAX || (handle && !guest->opened[handle])) {
		reply.result = -ESTALE;
	} else if (handle && call.head->op == VM_CLOSE) {
		guest->opened[handle] = false;
		close((int)handle);
	} else if (call.head->op == VM_WRITE &&
		   commands_is_killed(guest, call.head->caller.command)) {
		reply.result = -EINTR;
	} else {
		reply = file_call_make(&call, guest->root_fd, handle ? (int)handle : -1, &data);
	}
	port_send_with(&guest->port, VM_REPLY, frame->id, &reply, sizeof(reply), data.data,
		       data.size);
	return 0;
}

static int serve_dial(struct guest *guest, const struct vm_frame *frame, const void *payload)
{
	size_t more = frame->kind == VM_QUERY ? VM_QUERY_MAX : 0;

	if (frame->size < sizeof(struct vm_dial) || frame->size > sizeof(struct vm_dial) + more)
		return -EPROTO;
	if (frame->kind == VM_CONNECT) {
		if (!(frame->id & VM_GUEST_STREAM) || stream_find(&guest->port, frame->id))
			return -EPROTO;
		if (!stream_open(&guest->port, frame->id, -1,
				 STREAM_READS | STREAM_WRITES | STREAM_COPIED))
			return 0;
	}
	commands_run_errand(guest, frame, payload);
	return 0;
}

static int advance(struct guest *guest, enum guest_state from, enum guest_state to)
{
	if (guest->state != from)
		return -EPROTO;
	guest->state = to;
	return 0;
}

static int receive(struct port *port, const struct vm_frame *frame, const void *payload)
{
	struct guest *guest = (struct guest *)port;

	/* While a snapshot is taken, no file may change. */
	if (guest->state == GUEST_CLONED || guest->state == GUEST_PAUSED)
		return -EPROTO;
	switch (frame->kind) {
	case VM_DATA:
	case VM_END:
	case VM_CREDIT:
	case VM_RESET:
	case VM_MODES:
		return stream_receive(port, frame, payload);
	case VM_READY:
		return advance(guest, GUEST_STARTING, GUEST_RUNNING);
	case VM_PAUSED:
		return advance(guest, GUEST_PAUSING, GUEST_PAUSED);
	case VM_FAILED:
		snprintf(guest->failure, sizeof(guest->failure), "%.*s", (int)frame->size,
			 (const char *)payload);
		return -EIO;
	case VM_CALL:
		return serve_call(guest, frame, payload);
	case VM_EXIT:
	case VM_STOPPED:
		return commands_receive(guest, frame, payload);
	case VM_CONNECT:
	case VM_QUERY:
		return serve_dial(guest, frame, payload);
	default:
		return -EPROTO;
	}
}

void guest_init(struct guest *guest, int port_fd, int root_fd)
{
	memset(guest, 0, sizeof(*guest));
	guest->port = (struct port){ port_fd, VM_GUEST_FRAME_MAX, receive, .throttles = true };
	guest->root_fd = root_fd;
	for (size_t i = 0; i < VM_QUERIES_MAX; i++)
		guest->queries[i].fd = -1;
}

void guest_watch(struct guest *guest, struct watches *watches)
{
	stream_watch_all(&guest->port, watches);
	commands_watch(guest, watches);
	for (size_t i = 0; i < VM_QUERIES_MAX; i++)
		watches_add(watches, guest->queries[i].fd, POLLIN, on_answer, &guest->queries[i]);
	port_watch(&guest->port, watches);
}

void guest_done(struct guest *guest, const char *why)
{
	commands_end_all(guest, why);
	for (struct stream *stream = guest->port.streams; stream; stream = stream->next)
		stream_reset(stream);
	stream_watch_all(&guest->port, NULL);
	for (size_t i = 0; i < VM_QUERIES_MAX; i++)
		close_fd(&guest->queries[i].fd);
	for (int fd = 0; fd < GUEST_FILES_MAX; fd++)
		if (guest->opened[fd])
			close(fd);
	port_done(&guest->port);
}
