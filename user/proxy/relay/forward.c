// SPDX-License-Identifier: MIT
#include "proxy/relay/forward.h"

#include "proxy/parse/socks.h"

static void pass_body(struct connection *connection)
{
	struct flow *up = &connection->up;
	const ssize_t size = http_read_body(&connection->body, up->input.data, up->input.size);

	if (size < 0) {
		connection_fail(connection, HTTP_BAD_REQUEST, SOCKS_FAILURE,
				"the chunked body is malformed");
		return;
	}
	flow_pass(up, size);
	if (connection->body.state != BODY_END)
		return;
	if (connection->upgrade == UPGRADE_AGREED)
		flow_run(up, up->from, up->to, NULL);
	else if (connection->upgrade == UPGRADE_NONE)
		buffer_done(&up->input);
	else if (up->input.size)
		flow_hold(up);
}

/* The final head has come, and says what becomes of the client's further bytes. */
static void pass_rest(struct connection *connection, bool switched)
{
	connection->upgrade = switched ? UPGRADE_AGREED : UPGRADE_NONE;
	flow_run(&connection->down, connection->server, connection->client, NULL);
	if (!connection->up.ended)
		flow_run(&connection->up, connection->client, connection->server, pass_body);
}

static void pass_heads(struct connection *connection)
{
	struct flow *down = &connection->down;
	int size, status = 0;

	while ((size = http_read_response(down->input.data, down->input.size, &status)) > 0) {
		if (status == HTTP_SWITCHING && connection->upgrade != UPGRADE_ASKED)
			break;
		connection->dialect = DIALECT_NONE;
		if (status < HTTP_OK) {
			flow_pass(down, size);
		} else {
			http_write_response(&down->output, (struct span){ down->input.data, size });
			buffer_consume(&down->input, size);
		}
		if (status >= HTTP_OK || status == HTTP_SWITCHING) {
			pass_rest(connection, status == HTTP_SWITCHING);
			return;
		}
	}
	if (size)
		connection_fail(connection, HTTP_BAD_GATEWAY, SOCKS_FAILURE,
				"the server's answer is malformed or its head too large");
}

void forward_start(struct connection *connection, const char *upstream_fields)
{
	struct flow *up = &connection->up;
	struct http_request request;
	const int size = http_read_request(up->input.data, up->input.size, &request);

	/* What was judged, where the URL had a fake address. */
	request.target = connection->target;
	http_write_request(&up->output, &request, upstream_fields);
	connection->body = request.body;
	connection->upgrade = request.wants_upgrade ? UPGRADE_ASKED : UPGRADE_NONE;
	buffer_consume(&up->input, size);
	connection_clear_timer(connection);
	flow_run(up, connection->client, connection->server, pass_body);
	flow_run(&connection->down, connection->server, connection->client, pass_heads);
}
