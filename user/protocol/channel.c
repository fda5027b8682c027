// SPDX-License-Identifier: MIT
#include "protocol/channel.h"

#include <fcntl.h>
#include <linux/sockios.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <utlist.h>

#include "base/system.h"

/* Unasked events can pile up behind a peer that does not read. Past this it is dropped. */
#define QUEUE_FRAMES_MAX 1024
/* A reply in a memfd takes no room in the socket, so unread ones need a limit of their own. */
#define UNREAD_MAX (8U << 20)
/* How long a peer may take over one frame once it has begun. */
#define FRAME_TIMEOUT_S 30
/* Enough reads to empty a full socket, so only a peer that keeps sending is cut short. */
#define CATCH_UP_READS 512

struct frame {
	struct buffer bytes;
	size_t sent;
	int fds[MESSAGE_FDS_MAX]; /* its own, once it is queued */
	size_t fd_count;
	struct frame *prev, *next;
};

struct channel {
	struct wire wire;
	struct event *readable;
	struct event *writable;
	const struct channel_handlers *handlers;
	void *owner;
	struct frame *queue;
	size_t queued;
	uint64_t unread; /* in the files that were sent since the peer last had nothing to read */
	bool timed;
	bool failed;
	bool calling;
	bool freed;
};

static void frame_free(struct frame *frame)
{
	buffer_done(&frame->bytes);
	for (size_t i = 0; i < frame->fd_count; i++)
		close_fd(&frame->fds[i]);
	free(frame);
}

void channel_free(struct channel *channel)
{
	struct frame *frame, *next;

	if (!channel)
		return;
	channel->freed = true;
	if (channel->calling)
		return;
	if (channel->readable)
		event_free(channel->readable);
	if (channel->writable)
		event_free(channel->writable);
	DL_FOREACH_SAFE(channel->queue, frame, next)
		frame_free(frame);
	wire_done(&channel->wire);
	free(channel);
}

static void fail(struct channel *channel)
{
	channel->failed = true;
	event_active(channel->readable, EV_READ, 0);
}

/* Returns 0 once the frame is out. */
static int frame_write(int socket_fd, struct frame *frame)
{
	ssize_t sent = wire_write(socket_fd, frame->bytes.data + frame->sent,
				  frame->bytes.size - frame->sent, frame->fds,
				  frame->sent ? 0 : frame->fd_count, MSG_DONTWAIT);

	if (sent < 0)
		return (int)sent;
	frame->sent += sent;
	return frame->sent < frame->bytes.size ? -EAGAIN : 0;
}

static int enqueue(struct channel *channel, struct frame *frame)
{
	struct frame *kept = channel->queued < QUEUE_FRAMES_MAX ? malloc(sizeof(*kept)) : NULL;
	int ret = 0;

	if (!kept)
		return -ENOBUFS;
	*kept = *frame;
	frame->bytes = (struct buffer){ 0 };
	for (size_t i = 0; i < kept->fd_count; i++) {
		kept->fds[i] = fcntl(frame->fds[i], F_DUPFD_CLOEXEC, 3);
		if (kept->fds[i] < 0)
			ret = -EMFILE;
	}
	DL_APPEND(channel->queue, kept);
	channel->queued++;
	if (ret)
		return ret;
	event_del(channel->readable);
	return event_add(channel->writable, NULL) ? -EIO : 0;
}

void channel_send_fds(struct channel *channel, struct json_object *json, const int *fds,
		      size_t fd_count)
{
	struct frame frame = { .fd_count = fd_count };
	int ret = channel->failed ? -EPIPE : wire_encode(&frame.bytes, json, fd_count);
	struct stat st;

	json_object_put(json);
	for (size_t i = 0; i < fd_count; i++) {
		frame.fds[i] = fds[i];
		if (!fstat(fds[i], &st))
			channel->unread += st.st_size;
	}
	if (!ret)
		ret = channel->queue ? -EAGAIN : frame_write(channel->wire.fd, &frame);
	if (ret == -EAGAIN)
		ret = enqueue(channel, &frame);
	buffer_done(&frame.bytes);
	if (ret)
		fail(channel);
}

void channel_send_fd(struct channel *channel, struct json_object *json, int fd)
{
	channel_send_fds(channel, json, &fd, fd >= 0);
}

void channel_send(struct channel *channel, struct json_object *json)
{
	channel_send_fds(channel, json, NULL, 0);
}

int channel_send_list(struct channel *channel, struct json_object *request,
		      struct json_object *value, struct sbx_error *err)
{
	auto_json struct json_object *owned = value;
	const char *text = owned ? json_text(owned) : NULL;
	auto_close int fd = text ? memfd_from(text, strlen(text)) : -ENOMEM;

	if (fd < 0)
		return error_system(err, fd, "cannot send the list");
	channel_send_fd(channel, message_reply(request, "list"), fd);
	return 0;
}

bool channel_is_busy(const struct channel *channel)
{
	return channel->queue || channel->failed;
}

static void deliver(struct channel *channel)
{
	while (!channel->freed && !channel_is_busy(channel)) {
		auto_message struct message message = { 0 };
		struct sbx_error err;
		int ret = wire_take(&channel->wire, &message, &err);

		if (ret < 0) {
			channel_send(channel, message_error(NULL, &err));
			channel->failed = true;
		}
		if (ret <= 0)
			return;
		channel->handlers->message(channel->owner, &message);
		if (message.fd_count && channel->wire.guard)
			channel->wire.guard->may_read(channel->wire.guard);
	}
}

/* Runs the handlers that are due, and frees the channel if one of them asked for that. */
static void dispatch(struct channel *channel, bool drained)
{
	static const struct timeval frame_timeout = { FRAME_TIMEOUT_S, 0 };

	channel->calling = true;
	if (drained && channel->handlers->drained)
		channel->handlers->drained(channel->owner);
	deliver(channel);
	if (channel->failed && !channel->freed)
		channel->handlers->closed(channel->owner);
	channel->calling = false;
	if (channel->freed) {
		channel_free(channel);
	} else if (!channel->queue && (drained || channel->timed != !!channel->wire.input.size)) {
		channel->timed = channel->wire.input.size;
		event_remove_timer(channel->readable);
		event_add(channel->readable, channel->timed ? &frame_timeout : NULL);
	}
}

static void on_readable(int fd, short what, void *context)
{
	struct channel *channel = context;
	int ret = channel->failed || what & EV_TIMEOUT ? -EPIPE : wire_fill(&channel->wire);
	struct sbx_error err;

	if (ret == -EMFILE || ret == -ENOBUFS) {
		error_set(&err, SBX_ERR_LIMIT, "too many %s",
			  ret == -EMFILE ? "descriptors" : "unfinished frames");
		channel_send(channel, message_error(NULL, &err));
	}
	if (ret && ret != -EAGAIN)
		channel->failed = true;
	dispatch(channel, false);
}

void channel_catch_up(struct channel *channel)
{
	int ret = 0;

	if (channel->calling)
		return;
	channel->calling = true;
	for (int i = 0; i < CATCH_UP_READS && !ret && !channel->freed && !channel_is_busy(channel);
	     i++) {
		ret = wire_fill(&channel->wire);
		channel->failed |= ret && ret != -EAGAIN;
		deliver(channel);
	}
	dispatch(channel, false);
}

void channel_finish(struct channel *channel)
{
	channel->calling = true;
	shutdown(channel->wire.fd, SHUT_RD);
	while (!channel_is_busy(channel) && !wire_fill(&channel->wire))
		deliver(channel);
	channel->calling = false;
	channel_free(channel);
}

static void on_writable(int fd, short what, void *context)
{
	struct channel *channel = context;
	int ret = 0;

	while (channel->queue && !(ret = frame_write(fd, channel->queue))) {
		struct frame *frame = channel->queue;

		DL_DELETE(channel->queue, frame);
		channel->queued--;
		frame_free(frame);
	}
	if (ret == -EAGAIN)
		return;
	event_del(channel->writable);
	channel->failed |= ret != 0;
	dispatch(channel, !ret);
}

struct channel *channel_new(struct event_base *loop, int fd,
			    const struct channel_handlers *handlers, void *owner)
{
	struct channel *channel = calloc(1, sizeof(*channel));

	if (!channel)
		return NULL;
	channel->wire.fd = fd;
	channel->handlers = handlers;
	channel->owner = owner;
	channel->readable = event_new(loop, fd, EV_READ | EV_PERSIST, on_readable, channel);
	channel->writable = event_new(loop, fd, EV_WRITE | EV_PERSIST, on_writable, channel);
	if (channel->readable && channel->writable && !event_add(channel->readable, NULL))
		return channel;
	channel->wire.fd = -1;
	channel_free(channel);
	return NULL;
}

void channel_guard(struct channel *channel, struct wire_guard *guard)
{
	channel->wire.guard = guard;
}

static bool has_left_too_much(struct channel *channel)
{
	int waiting = 0;

	if (channel->unread && !channel->queue && !ioctl(channel->wire.fd, SIOCOUTQ, &waiting) &&
	    !waiting)
		channel->unread = 0;
	return channel->unread > UNREAD_MAX;
}

void channel_route(struct channel *channel, const struct request_kind *routes,
		   struct message *request)
{
	struct sbx_error err;
	int ret;

	/*
	 * Errors are not answered: that would loop if the peer had joined two of this server's
	 * sockets.
	 */
	if (message_is(request, "error")) {
		fail(channel);
		return;
	}
	while (routes->kind && !message_is(request, routes->kind))
		routes++;
	if (has_left_too_much(channel))
		ret = error_set(&err, SBX_ERR_LIMIT,
				"more than %u MiB of earlier replies are unread", UNREAD_MAX >> 20);
	else if (!routes->kind)
		ret = error_set(&err, SBX_ERR_UNIMPLEMENTED, "there is no request \"%.64s\"",
				request->kind);
	else
		ret = message_check(request, routes->shape, &err);
	if (!ret)
		ret = routes->serve(channel->owner, request, &err);
	if (ret < 0)
		channel_send(channel, message_error(request->json, &err));
}
