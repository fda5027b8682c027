// SPDX-License-Identifier: MIT
#include "proxy/relay/tunnel.h"

#include "proxy/parse/tls.h"
#include "proxy/relay/reply.h"

#define BAD_HELLO "floor: a TLS hello must be well formed, at most 32 KiB and prompt"

static bool is_loopback(const struct in6_addr *address)
{
	return IN6_IS_ADDR_LOOPBACK(address) ||
	       (IN6_IS_ADDR_V4MAPPED(address) && address->s6_addr[12] == IN_LOOPBACKNET);
}

struct ruling tunnel_judge_server_name(const struct connection *connection,
				       const struct endpoint *named)
{
	const struct reach *reach = &connection->proxy->reach;

	if (endpoint_is_localhost(named) && connection->peers.count &&
	    is_loopback(connection->peers.list))
		return (struct ruling){ .allowed = true };
	return named->name[0] ? reach_name(reach, named->name, named->port)
			      : reach_address(reach, &named->address, named->port);
}

static void let_pass(struct connection *connection)
{
	connection_clear_timer(connection);
	flow_run(&connection->up, connection->client, connection->server, NULL);
}

static void refuse_hello(struct connection *connection, const struct endpoint *target,
			 const char *rule)
{
	connection->dialect = DIALECT_TLS;
	connection_refuse(connection, target, rule);
}

static void refuse_bad_hello(struct connection *connection)
{
	refuse_hello(connection, &connection->target, BAD_HELLO);
}

static void judge_other_name(struct connection *connection, const struct endpoint *named)
{
	const struct ruling ruling = tunnel_judge_server_name(connection, named);
	char text[ENDPOINT_TEXT_SIZE];

	if (!ruling.allowed) {
		refuse_hello(connection, named, ruling.rule);
		return;
	}
	connection->server_name = malloc(sizeof(*named));
	if (!connection->server_name) {
		connection_run_short(connection);
		return;
	}
	*connection->server_name = *named;
	flow_hold(&connection->up);
	if (ruling.reported)
		connection_report(connection, endpoint_format(named, text), ruling, let_pass);
	else
		let_pass(connection);
}

static void read_first_bytes(struct connection *connection)
{
	const struct buffer *input = &connection->up.input;
	struct endpoint named = { .port = connection->target.port };
	const enum tls_hello hello = tls_read_hello(input->data, input->size, &named);

	if (hello == TLS_INCOMPLETE) {
		if (connection->expired != refuse_bad_hello)
			connection_set_timer(connection, HANDSHAKE_TIMEOUT_MS, refuse_bad_hello);
	} else if (hello == TLS_MALFORMED) {
		refuse_bad_hello(connection);
	} else if (hello == TLS_NAMED && !endpoint_equal(&named, &connection->target)) {
		judge_other_name(connection, &named);
	} else {
		let_pass(connection);
	}
}

void tunnel_start(struct connection *connection)
{
	reply_success(&connection->down.output, connection->dialect);
	connection->dialect = DIALECT_NONE;
	connection_clear_timer(connection);
	/* The server's bytes do not wait, since in some protocols it speaks first. */
	flow_run(&connection->down, connection->server, connection->client, NULL);
	flow_run(&connection->up, connection->client, connection->server, read_first_bytes);
}
