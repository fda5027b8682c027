// SPDX-License-Identifier: MIT
#include "lib/link.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "protocol/spec.h"

#define IDLE_CONNECTIONS_MAX 16
#define BULK_MAX (64U << 20)

static void connection_init(struct connection *conn, struct link *link, int fd)
{
	*conn = (struct connection){ .wire.fd = fd,
				     .link = link,
				     .sending = PTHREAD_MUTEX_INITIALIZER };
}

static void connection_close(struct connection *conn)
{
	if (conn == &conn->link->first)
		return;
	wire_done(&conn->wire);
	free(conn);
}

void link_init(struct link *link, int fd, const char *peer)
{
	*link = (struct link){ peer, .lock = PTHREAD_MUTEX_INITIALIZER, .idle = &link->first, 1 };
	connection_init(&link->first, link, fd);
}

void link_done(struct link *link)
{
	while (link->idle) {
		struct connection *conn = link->idle;

		link->idle = conn->next;
		connection_close(conn);
	}
	if (link->peer)
		wire_done(&link->first.wire);
}

int link_open(struct link *link, struct connection **out, struct sbx_error *err)
{
	auto_free struct connection *conn = malloc(sizeof(*conn));
	int ret = link->await ? link->await(link, err) : 0;
	int pair[2];

	if (ret)
		return ret;
	if (!conn || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
		return error_system(err, errno, "cannot open a connection to %s", link->peer);
	ret = connection_send(&link->first, message_new("open"), &pair[1], 1, err);
	close(pair[1]);
	if (ret) {
		close(pair[0]);
		pair[0] = ret == -ECONNRESET && link->redial ? link->redial(link, err) : ret;
	}
	if (pair[0] < 0)
		return pair[0];
	connection_init(conn, link, pair[0]);
	*out = take_ptr(&conn);
	return 0;
}

int link_take(struct link *link, struct connection **out, struct sbx_error *err)
{
	int ret = link->await ? link->await(link, err) : 0;
	struct connection *conn;

	if (ret)
		return ret;
	pthread_mutex_lock(&link->lock);
	conn = link->idle;
	if (conn) {
		link->idle = conn->next;
		link->idle_count--;
		*out = conn;
	}
	pthread_mutex_unlock(&link->lock);
	return conn ? 0 : link_open(link, out, err);
}

void connection_put(struct connection *conn)
{
	struct link *link = conn->link;
	bool kept;

	pthread_mutex_lock(&link->lock);
	kept = !conn->spoiled && link->idle_count < IDLE_CONNECTIONS_MAX;
	if (kept) {
		conn->next = link->idle;
		link->idle = conn;
		link->idle_count++;
	}
	pthread_mutex_unlock(&link->lock);
	if (!kept)
		connection_close(conn);
}

static int name_peer(const struct connection *conn, int ret, struct sbx_error *err)
{
	if (ret == -ECONNRESET)
		error_set(err, SBX_ERR_UNAVAILABLE, "%s has ended", conn->link->peer);
	return ret;
}

int connection_send(struct connection *conn, struct json_object *json, const int *fds,
		    size_t fd_count, struct sbx_error *err)
{
	int ret;

	pthread_mutex_lock(&conn->sending);
	ret = wire_send(conn->wire.fd, json, fds, fd_count, err);
	pthread_mutex_unlock(&conn->sending);
	return name_peer(conn, ret, err);
}

int connection_receive(struct connection *conn, int timeout_ms, struct message *message,
		       struct sbx_error *err)
{
	int ret = wire_receive(&conn->wire, timeout_ms, message, err);

	if (ret && (timeout_ms || ret != -ETIMEDOUT))
		conn->spoiled = true;
	return name_peer(conn, ret, err);
}

/* The descriptor keeps its number, since other threads open connections through it. */
static int reconnect(struct connection *conn, struct sbx_error *err)
{
	auto_close int fd = conn->link->redial(conn->link, err);

	if (fd < 0)
		return fd;
	if (dup3(fd, conn->wire.fd, O_CLOEXEC) < 0)
		return error_system(err, errno, "cannot connect to %s again", conn->link->peer);
	buffer_resize(&conn->wire.input, 0);
	conn->spoiled = false;
	return 0;
}

int connection_call(struct connection *conn, struct json_object *request, int fd, const char *kind,
		    struct message *reply, struct sbx_error *err)
{
	auto_message struct message unwanted = { 0 };
	auto_json struct json_object *owned = request;
	int ret = connection_send(conn, json_object_get(owned), &fd, fd >= 0, err);
	bool unsent = ret == -ECONNRESET;

	reply = reply ?: &unwanted;
	/* A peer that refused the connection said why before it closed. */
	if (!ret || ret == -ECONNRESET)
		ret = connection_receive(conn, -1, reply, err);
	if (ret && unsent && conn->link->redial) {
		ret = reconnect(conn, err)
			      ?: connection_send(conn, json_object_get(owned), &fd, fd >= 0, err);
		ret = ret ?: connection_receive(conn, -1, reply, err);
	}
	return ret || !kind ? ret : message_expect(reply, kind, err);
}

int link_call(struct link *link, struct json_object *request, int fd, const char *kind,
	      struct message *reply, struct sbx_error *err)
{
	auto_connection struct connection *conn = NULL;
	int ret = link_take(link, &conn, err);

	if (conn)
		return connection_call(conn, request, fd, kind, reply, err);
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
