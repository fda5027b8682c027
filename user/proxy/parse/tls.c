// SPDX-License-Identifier: MIT
#include "proxy/parse/tls.h"

#include <string.h>

#include "proxy/parse/cursor.h"

#define MAJOR_VERSION 3
#define CLIENT_HELLO 1
#define HANDSHAKE_HEADER 4
#define RANDOM_SIZE 32
#define EXTENSION_SERVER_NAME 0
#define HOST_NAME 0

enum {
	RECORD_CHANGE_CIPHER = 20,
	RECORD_ALERT,
	RECORD_HANDSHAKE
};

/* With a second name, the server might pick another than the one that was judged. */
static bool read_only_name(struct cursor extension, struct endpoint *server)
{
	struct cursor list = cursor_vector(&extension, 2);
	const uint32_t type = cursor_number(&list, 1);
	const struct cursor name = cursor_vector(&list, 2);

	return !list.overrun && !list.left && !extension.left && type == HOST_NAME &&
	       endpoint_read_host(server, (const char *)name.at, name.left);
}

static enum tls_hello read_body(struct cursor body, struct endpoint *server)
{
	enum tls_hello found = TLS_NAMELESS;
	struct cursor extensions = { 0 };

	cursor_take(&body, 2 + RANDOM_SIZE);
	cursor_vector(&body, 1); /* session */
	cursor_vector(&body, 2); /* cipher suites */
	cursor_vector(&body, 1); /* compression methods */
	if (body.left)
		extensions = cursor_vector(&body, 2);
	if (body.overrun || body.left)
		return TLS_MALFORMED;
	while (extensions.left) {
		const uint32_t type = cursor_number(&extensions, 2);
		const struct cursor extension = cursor_vector(&extensions, 2);

		if (extensions.overrun)
			return TLS_MALFORMED;
		if (type != EXTENSION_SERVER_NAME)
			continue;
		if (found == TLS_NAMED || !read_only_name(extension, server))
			return TLS_MALFORMED;
		found = TLS_NAMED;
	}
	return found;
}

static enum tls_hello read_message(struct cursor message, struct endpoint *server)
{
	const uint32_t type = cursor_number(&message, 1), size = cursor_number(&message, 3);

	if (message.overrun)
		return TLS_INCOMPLETE;
	if (type != CLIENT_HELLO || size > TLS_HELLO_MAX - HANDSHAKE_HEADER)
		return TLS_MALFORMED;
	return size > message.left ? TLS_INCOMPLETE
				   : read_body(cursor_take(&message, size), server);
}

/* A hello may be cut into records anywhere. */
static enum tls_hello read_records(struct cursor input, struct endpoint *server)
{
	enum tls_hello found = TLS_INCOMPLETE;
	uint8_t message[TLS_HELLO_MAX];
	size_t size = 0;

	while (found == TLS_INCOMPLETE && input.left) {
		const uint32_t type = cursor_number(&input, 1);
		struct cursor fragment;

		cursor_take(&input, 2); /* the version */
		fragment = cursor_vector(&input, 2);
		if (type != RECORD_HANDSHAKE || (!input.overrun && !fragment.left))
			return TLS_MALFORMED;
		memcpy(message + size, fragment.at, fragment.left);
		size += fragment.left;
		found = read_message((struct cursor){ message, size }, server);
	}
	return found;
}

enum tls_hello tls_read_hello(const void *data, size_t size, struct endpoint *server)
{
	const uint8_t *bytes = data;
	enum tls_hello found;

	/* Some servers skip the other two kinds of record, which could so hide a hello. */
	if ((size > 0 && (bytes[0] < RECORD_CHANGE_CIPHER || bytes[0] > RECORD_HANDSHAKE)) ||
	    (size > 1 && bytes[1] != MAJOR_VERSION))
		return TLS_OTHER_PROTOCOL;
	if (size < 2)
		return TLS_INCOMPLETE;
	if (size < TLS_HELLO_MAX)
		return read_records((struct cursor){ bytes, size }, server);
	found = read_records((struct cursor){ bytes, TLS_HELLO_MAX }, server);
	return found == TLS_INCOMPLETE ? TLS_MALFORMED : found;
}
