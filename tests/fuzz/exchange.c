// SPDX-License-Identifier: MIT
/* A decrypted connection. The input is the size of its pieces, a client's bytes, a NUL, a server's.
 */
#include "proxy/parse/exchange.h"

#include "support/target.h"

#define SECRET "s3cret/value"
#define PLACEHOLDER "sbx-secret-0"

static const struct endpoint server = { "web.test", .port = 443 };

static bool has_secret(const char *data, size_t size)
{
	return size && memmem(data, size, SECRET, strlen(SECRET));
}

/* The server must find the requests that were judged, and a secret only where its route allows. */
static void check_requests(const struct buffer *sent)
{
	static struct http_request request;
	struct span rest = { sent->data, sent->size };

	while (rest.size) {
		int head = http_read_direct_request(rest.at, rest.size, &server, &request);
		ssize_t body;

		if (head == -HTTP_TOO_LARGE)
			return;
		require(head > 0);
		if (has_secret(rest.at, head))
			require(span_is(request.method, SPAN("GET")) &&
				span_starts_with(request.path, SPAN("/ok/")));
		rest = span_skip(rest, head);
		body = http_read_body(&request.body, rest.at, rest.size);
		require(body >= 0);
		if (request.wants_upgrade)
			return;
		rest = span_skip(rest, body);
	}
}

static void feed(struct span *rest, size_t piece, struct buffer *in)
{
	piece = piece < rest->size ? piece : rest->size;
	buffer_add(in, rest->at, piece);
	*rest = span_skip(*rest, piece);
}

static void converse(struct exchange *exchange, struct span up, struct span down, size_t piece)
{
	auto_buffer struct buffer from_client = { 0 }, to_server = { 0 };
	auto_buffer struct buffer from_server = { 0 }, to_client = { 0 };
	int ret = 0;

	while (!ret && (up.size || down.size)) {
		feed(&up, piece, &from_client);
		ret = exchange_up(exchange, &from_client, &to_server);
		if (ret || (up.size && exchange->state == AWAITING_REQUEST))
			continue;
		feed(&down, piece, &from_server);
		ret = exchange_down(exchange, &from_server, &to_client);
	}
	require(!ret || exchange->problem[0]);
	if (!ret)
		exchange_end(exchange, &to_client);
	require(!has_secret(to_client.data, to_client.size));
	check_requests(&to_server);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct masks masks;
	struct exchange exchange = { server, { calloc(1, sizeof(struct swap)), 1 }, &masks };
	struct span down = { (const char *)data + !!size, size - !!size };
	const struct span up = span_cut(&down, '\0');

	require(exchange.swaps.list && (masks.span || !masks_add(&masks, SECRET)));
	*exchange.swaps.list = (struct swap){ "TOKEN", PLACEHOLDER, SECRET };
	require(!route_parse("GET web.test/ok/*", false, &exchange.swaps.list->route, NULL));
	if (size && !has_secret(up.at, up.size))
		converse(&exchange, up, down, data[0] + 1);
	exchange_done(&exchange);
	return 0;
}
