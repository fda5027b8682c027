// SPDX-License-Identifier: MIT
#include "proxy/relay/entrance.h"

#include "base/system.h"
#include "proxy/parse/socks.h"
#include "proxy/relay/inbound.h"
#include "proxy/relay/outbound.h"
#include "proxy/relay/resolver.h"

static void read_socks_request(struct connection *connection)
{
	struct flow *up = &connection->up;
	const int size = socks_read_request(up->input.data, up->input.size, &connection->target);

	if (size < 0) {
		connection_fail(connection, HTTP_BAD_REQUEST, -size, "the request is malformed");
	} else if (size) {
		buffer_consume(&up->input, size);
		flow_hold(up);
		outbound_start(connection);
	}
}

static void read_socks_greeting(struct connection *connection)
{
	struct flow *up = &connection->up;
	const int size = socks_read_greeting(up->input.data, up->input.size);
	const uint8_t choice[] = { SOCKS_VERSION, size < 0 ? -size : SOCKS_OK };

	connection->dialect = DIALECT_SOCKS;
	if (size < 0) {
		buffer_add(&connection->withheld, choice, sizeof(choice));
		connection_dismiss(connection);
	} else if (size) {
		/* A failure here shows in the next read. */
		send(connection->client, choice, sizeof(choice), 0);
		buffer_consume(&up->input, size);
		flow_run(up, connection->client, -1, read_socks_request);
	}
}

/* The head of a plain request stays in the input, since its new form depends on the way it goes. */
static void read_http_request(struct connection *connection)
{
	struct flow *up = &connection->up;
	struct http_request request;
	const int size = http_read_request(up->input.data, up->input.size, &request);

	if (size < 0) {
		connection_fail(connection, -size, SOCKS_FAILURE, "%s", request.problem);
	} else if (size) {
		if (request.is_connect)
			buffer_consume(&up->input, size);
		else
			connection->dialect = DIALECT_FORWARD;
		connection->target = request.target;
		connection->wants_tls = request.wants_tls;
		flow_hold(up);
		outbound_start(connection);
	}
}

static void read_request(struct connection *connection)
{
	if (connection->up.input.data[0] == SOCKS_VERSION)
		read_socks_greeting(connection);
	else
		read_http_request(connection);
}

static void request_is_late(struct connection *connection)
{
	connection_fail(connection, HTTP_TOO_SLOW, SOCKS_FAILURE, "no whole request came in %d s",
			HANDSHAKE_TIMEOUT_MS / 1000);
}

/* Through the host it would come back in, find no server again, and so on without end. */
static bool would_loop(const struct connection *connection)
{
	return endpoint_is_localhost(&connection->target) &&
	       inbound_has_port(connection->proxy, connection->target.port);
}

static void on_client(int listener, short what, void *context)
{
	struct connection *connection = connection_accept(context, listener);
	union socket_address local;
	struct endpoint *target;

	if (!connection)
		return;
	target = &connection->target;
	if (getsockname(connection->client, &local.any, &(socklen_t){ sizeof(local) }) ||
	    !address_from_socket(&local.any, &target->address, &target->port) || !target->port ||
	    would_loop(connection)) {
		connection_reset(connection);
	} else if (endpoint_is_proxy(target)) {
		connection->dialect = DIALECT_CONNECT;
		connection_set_timer(connection, HANDSHAKE_TIMEOUT_MS, request_is_late);
		flow_run(&connection->up, connection->client, -1, read_request);
	} else if (target->port == SBX_RESOLVER_PORT) {
		resolver_serve_stream(connection);
	} else {
		connection->is_direct = true;
		outbound_start(connection);
	}
}

int entrance_open(struct proxy *proxy, int listener, struct sbx_error *err)
{
	struct event *event;
	int ret = fd_set_nonblocking(listener);

	if (ret)
		return error_system(err, ret, "cannot use the sandbox's listener");
	event = event_new(proxy->loop, listener, EV_READ | EV_PERSIST, on_client, proxy);
	return !event || event_add(event, NULL) ? error_memory(err) : 0;
}
