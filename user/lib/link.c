// SPDX-License-Identifier: MIT
#include "lib/link.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "protocol/spec.h"

#define IDLE_LINES_MAX 16
#define BULK_MAX (64U << 20)

static void line_init(struct line *line, struct link *link, int fd)
{
	*line = (struct line){ .wire.fd = fd, .link = link, .sending = PTHREAD_MUTEX_INITIALIZER };
}

static void line_close(struct line *line)
{
	if (line == &line->link->first)
		return;
	wire_done(&line->wire);
	free(line);
}

void link_init(struct link *link, int fd, const char *peer)
{
	*link = (struct link){ peer, .lock = PTHREAD_MUTEX_INITIALIZER, .idle = &link->first, 1 };
	line_init(&link->first, link, fd);
}

void link_done(struct link *link)
{
	while (link->idle) {
		struct line *line = link->idle;

		link->idle = line->next;
		line_close(line);
	}
	if (link->peer)
		wire_done(&link->first.wire);
}

int link_open(struct link *link, struct line **out, struct sbx_error *err)
{
	auto_free struct line *line = malloc(sizeof(*line));
	int ret = link->await ? link->await(link, err) : 0;
	int pair[2];

	if (ret)
		return ret;
	if (!line || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
		return error_system(err, errno, "cannot open a connection to %s", link->peer);
	ret = line_send(&link->first, message_new("open"), &pair[1], 1, err);
	close(pair[1]);
	if (ret) {
		close(pair[0]);
		pair[0] = ret == -ECONNRESET && link->redial ? link->redial(link, err) : ret;
	}
	if (pair[0] < 0)
		return pair[0];
	line_init(line, link, pair[0]);
	*out = take_ptr(&line);
	return 0;
}

int link_take(struct link *link, struct line **out, struct sbx_error *err)
{
	int ret = link->await ? link->await(link, err) : 0;
	struct line *line;

	if (ret)
		return ret;
	pthread_mutex_lock(&link->lock);
	line = link->idle;
	if (line) {
		link->idle = line->next;
		link->idle_count--;
		*out = line;
	}
	pthread_mutex_unlock(&link->lock);
	return line ? 0 : link_open(link, out, err);
}

void line_put(struct line *line)
{
	struct link *link = line->link;
	bool kept;

	pthread_mutex_lock(&link->lock);
	kept = !line->spoiled && link->idle_count < IDLE_LINES_MAX;
	if (kept) {
		line->next = link->idle;
		link->idle = line;
		link->idle_count++;
	}
	pthread_mutex_unlock(&link->lock);
	if (!kept)
		line_close(line);
}

static int name_peer(const struct line *line, int ret, struct sbx_error *err)
{
	if (ret == -ECONNRESET)
		error_set(err, SBX_ERR_UNAVAILABLE, "%s has ended", line->link->peer);
	return ret;
}

int line_send(struct line *line, struct json_object *json, const int *fds, size_t fd_count,
	      struct sbx_error *err)
{
	int ret;

	pthread_mutex_lock(&line->sending);
	ret = wire_send(line->wire.fd, json, fds, fd_count, err);
	pthread_mutex_unlock(&line->sending);
	return name_peer(line, ret, err);
}

int line_receive(struct line *line, int timeout_ms, struct message *message, struct sbx_error *err)
{
	int ret = wire_receive(&line->wire, timeout_ms, message, err);

	if (ret && (timeout_ms || ret != -ETIMEDOUT))
		line->spoiled = true;
	return name_peer(line, ret, err);
}

/* The descriptor keeps its number, since other threads open lines over the first. */
static int reconnect(struct line *line, struct sbx_error *err)
{
	auto_close int fd = line->link->redial(line->link, err);

	if (fd < 0)
		return fd;
	if (dup3(fd, line->wire.fd, O_CLOEXEC) < 0)
		return error_system(err, errno, "cannot connect to %s again", line->link->peer);
	buffer_resize(&line->wire.input, 0);
	line->spoiled = false;
	return 0;
}

int line_call(struct line *line, struct json_object *request, int fd, const char *kind,
	      struct message *reply, struct sbx_error *err)
{
	auto_message struct message unwanted = { 0 };
	auto_json struct json_object *owned = request;
	int ret = line_send(line, json_object_get(owned), &fd, fd >= 0, err);
	bool unsent = ret == -ECONNRESET;

	reply = reply ?: &unwanted;
	/* A peer that refused the connection said why before it closed. */
	if (!ret || ret == -ECONNRESET)
		ret = line_receive(line, -1, reply, err);
	if (ret && unsent && line->link->redial) {
		ret = reconnect(line, err)
			      ?: line_send(line, json_object_get(owned), &fd, fd >= 0, err);
		ret = ret ?: line_receive(line, -1, reply, err);
	}
	return ret || !kind ? ret : message_expect(reply, kind, err);
}

int link_call(struct link *link, struct json_object *request, int fd, const char *kind,
	      struct message *reply, struct sbx_error *err)
{
	auto_line struct line *line = NULL;
	int ret = link_take(link, &line, err);

	if (line)
		return line_call(line, request, fd, kind, reply, err);
	json_object_put(request);
	return ret;
}

int message_bulk(const struct message *reply, struct buffer *out, struct sbx_error *err)
{
	return bulk_read(reply->fd_count ? reply->fds[0] : -1, BULK_MAX, out, err);
}

int link_fetch(struct link *link, struct json_object *request, const char *kind, char **text,
	       struct sbx_error *err)
{
	auto_message struct message reply = { 0 };
	auto_buffer struct buffer content = { 0 };
	int ret = link_call(link, request, -1, kind, &reply, err)
			  ?: message_bulk(&reply, &content, err);

	if (!ret)
		*text = take_ptr(&content.data);
	return ret;
}
