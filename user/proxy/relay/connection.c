// SPDX-License-Identifier: MIT
#include "proxy/relay/connection.h"

#include <fcntl.h>
#include <netinet/tcp.h>
#include <stdarg.h>
#include <string.h>
#include <utlist.h>

#include "base/system.h"
#include "proxy/parse/socks.h"
#include "proxy/relay/reply.h"

static void on_timer(int fd, short what, void *context)
{
	struct connection *connection = context;

	take_ptr (&connection->expired)(connection);
}

void connection_set_timer(struct connection *connection, uint64_t ms, connection_step *expired)
{
	const struct timeval timeout = clock_interval(ms);

	connection->expired = expired;
	evtimer_del(&connection->timer);
	if (!ms || evtimer_add(&connection->timer, &timeout))
		event_active(&connection->timer, EV_TIMEOUT, 0);
}

static void close_if_idle(struct connection *connection)
{
	if (connection->up.moved || connection->down.moved)
		connection_clear_timer(connection);
	else
		connection_reset(connection);
}

void connection_clear_timer(struct connection *connection)
{
	connection->up.moved = connection->down.moved = false;
	connection->expired = NULL;
	evtimer_del(&connection->timer);
	if (connection->idle_ms)
		connection_set_timer(connection, connection->idle_ms, close_if_idle);
}

static void halt(struct connection *connection)
{
	connection->purpose = PURPOSE_NONE;
	connection->decrypted = NULL;
	flow_halt(&connection->up);
	flow_halt(&connection->down);
	lookup_cancel(take_ptr(&connection->lookup));
	dial_cancel(take_ptr(&connection->dial));
	worker_rpc_cancel(&connection->proxy->worker, take_ptr(&connection->rpc));
}

static void connection_free(struct connection *connection)
{
	DL_DELETE(connection->proxy->connections, connection);
	connection->proxy->connection_count--;
	buffer_done(&connection->withheld);
	free(connection->server_name);
	free(connection->upstream);
	free(connection);
}

void connection_close(struct connection *connection)
{
	halt(connection);
	close_fd(&connection->client);
	close_fd(&connection->server);
	connection_set_timer(connection, 0, connection_free);
}

/* So that the peer cannot take what it got for the whole. */
static void close_with_reset(int *fd)
{
	if (*fd >= 0)
		setsockopt(*fd, SOL_SOCKET, SO_LINGER, &(struct linger){ 1, 0 },
			   sizeof(struct linger));
	close_fd(fd);
}

void connection_reset(struct connection *connection)
{
	halt(connection);
	close_with_reset(&connection->client);
	close_with_reset(&connection->server);
	connection_close(connection);
}

static void discard(struct connection *connection)
{
	buffer_done(&connection->up.input);
}

void connection_dismiss(struct connection *connection)
{
	const struct buffer *answer = &connection->withheld;

	halt(connection);
	close_with_reset(&connection->server);
	connection->dialect = DIALECT_NONE;
	if (!answer->size || send(connection->client, answer->data, answer->size, 0) < 0) {
		connection_reset(connection);
		return;
	}
	buffer_done(&connection->withheld);
	/* Closing on a client that is still sending would reset it before it reads the answer. */
	shutdown(connection->client, SHUT_WR);
	flow_run(&connection->up, connection->client, -1, discard);
	connection_set_timer(connection, LINGER_TIMEOUT_MS, connection_close);
}

void connection_fail(struct connection *connection, enum http_status status, int socks_code,
		     const char *format, ...)
{
	char reason[REPLY_REASON_SIZE];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(reason, sizeof(reason), format, arguments);
	va_end(arguments);
	buffer_done(&connection->withheld);
	reply_failure(&connection->withheld, connection->dialect, status, socks_code, reason);
	connection_dismiss(connection);
}

void connection_run_short(struct connection *connection)
{
	connection_fail(connection, HTTP_UNAVAILABLE, SOCKS_FAILURE,
			"the proxy is out of memory, descriptors or look-ups");
}

static void on_reported(void *owner, int fd)
{
	struct connection *connection = owner;

	close_fd(&fd);
	connection->rpc = NULL;
	connection->reported(connection);
}

void connection_report(struct connection *connection, const char *target, struct ruling ruling,
		       connection_step *then)
{
	connection->reported = then;
	connection->rpc = worker_rpc_report(&connection->proxy->worker, target, ruling, "tcp",
					    connection->source_port, on_reported, connection);
	if (!connection->rpc)
		then(connection);
}

void connection_refuse(struct connection *connection, const struct endpoint *target,
		       const char *rule)
{
	char text[ENDPOINT_TEXT_SIZE], reason[REPLY_REASON_SIZE];

	halt(connection);
	close_with_reset(&connection->server);
	snprintf(reason, sizeof(reason), "%s is refused (%s)", endpoint_format(target, text), rule);
	reply_failure(&connection->withheld, connection->dialect, HTTP_FORBIDDEN, SOCKS_NOT_ALLOWED,
		      reason);
	connection_set_timer(connection, HANDSHAKE_TIMEOUT_MS, connection_dismiss);
	connection_report(connection, text, (struct ruling){ .rule = rule }, connection_dismiss);
}

static void on_flow_end(struct connection *connection, struct flow *flow, int error)
{
	const bool up = flow == &connection->up;

	/* The server's bytes are filtered only while its answer is awaited. */
	if (!up && flow->filter && error != -EPIPE) {
		connection_fail(connection, HTTP_BAD_GATEWAY, SOCKS_FAILURE,
				"the server closed the connection without an answer");
	} else if (error == -EPROTO) {
		connection_fail(connection, HTTP_BAD_REQUEST, SOCKS_FAILURE,
				"the request ended early");
	} else if (error && error != -EPIPE) {
		connection_reset(connection);
	} else if (connection->server < 0 || (connection->up.ended && connection->down.ended)) {
		connection_close(connection);
	} else {
		/* A peer that takes no more may still have sent something that is worth having. */
		shutdown(flow->to, SHUT_WR);
		connection->idle_ms = error ? LINGER_TIMEOUT_MS : HALF_CLOSED_TIMEOUT_MS;
		connection_clear_timer(connection);
	}
}

static void send_without_delay(int fd)
{
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
}

void connection_set_server(struct connection *connection, int fd)
{
	connection->server = fd;
	send_without_delay(fd);
}

/* Takes FD. Nothing was read, so a client of the proxy's port is answered in HTTP. */
static void turn_away(int fd)
{
	auto_buffer struct buffer answer = { 0 };
	union socket_address local;
	struct endpoint asked = { 0 };

	if (!getsockname(fd, &local.any, &(socklen_t){ sizeof(local) }) &&
	    address_from_socket(&local.any, &asked.address, &asked.port) &&
	    endpoint_is_proxy(&asked)) {
		reply_failure(&answer, DIALECT_CONNECT, HTTP_UNAVAILABLE, SOCKS_FAILURE,
			      "the sandbox has too many connections");
		send(fd, answer.data, answer.size, 0);
		close(fd);
	} else {
		close_with_reset(&fd);
	}
}

/* Left in the queue, the client would wait, and the loop would spin. */
static void turn_away_with_spare(struct proxy *proxy, int listener)
{
	int fd;

	close_fd(&proxy->spare_fd);
	fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	if (fd >= 0)
		turn_away(fd);
	proxy->spare_fd = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
}

struct connection *connection_accept(struct proxy *proxy, int listener)
{
	union socket_address source;
	struct connection *connection;
	struct in6_addr address;
	const int fd = accept4(listener, &source.any, &(socklen_t){ sizeof(source) },
			       SOCK_NONBLOCK | SOCK_CLOEXEC);

	if (fd < 0) {
		if (errno == EMFILE || errno == ENFILE)
			turn_away_with_spare(proxy, listener);
		return NULL;
	}
	worker_rpc_mark_used(&proxy->worker);
	connection = proxy->connection_count < CONNECTIONS_MAX ? malloc(sizeof(*connection)) : NULL;
	if (!connection) {
		turn_away(fd);
		return NULL;
	}
	*connection = (struct connection){ .proxy = proxy, .client = fd, .server = -1 };
	address_from_socket(&source.any, &address, &connection->source_port);
	send_without_delay(fd);
	flow_init(&connection->up, proxy->loop, &proxy->relays, on_flow_end, connection);
	flow_init(&connection->down, proxy->loop, &proxy->relays, on_flow_end, connection);
	evtimer_assign(&connection->timer, proxy->loop, on_timer, connection);
	DL_APPEND(proxy->connections, connection);
	proxy->connection_count++;
	return connection;
}
