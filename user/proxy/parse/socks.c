// SPDX-License-Identifier: MIT
#include "proxy/parse/socks.h"

#include <string.h>

#include "proxy/parse/cursor.h"

#define METHOD_NONE 0
#define COMMAND_CONNECT 1

enum {
	ADDRESS_V4 = 1,
	ADDRESS_NAME = 3,
	ADDRESS_V6 = 4
};

int socks_read_greeting(const void *data, size_t size)
{
	struct cursor input = { data, size };
	const uint32_t version = cursor_number(&input, 1);
	const struct cursor methods = cursor_vector(&input, 1);

	if (input.overrun)
		return 0;
	if (version != SOCKS_VERSION || !memchr(methods.at, METHOD_NONE, methods.left))
		return -SOCKS_NO_METHOD;
	return size - input.left;
}

int socks_read_request(const void *data, size_t size, struct endpoint *target)
{
	struct cursor input = { data, size }, host;
	const uint32_t version = cursor_number(&input, 1);
	const uint32_t command = cursor_number(&input, 1);
	const uint32_t reserved = cursor_number(&input, 1);
	const uint32_t type = cursor_number(&input, 1);

	if (input.overrun)
		return 0;
	if (version != SOCKS_VERSION || reserved)
		return -SOCKS_FAILURE;
	if (command != COMMAND_CONNECT)
		return -SOCKS_BAD_COMMAND;
	if (type == ADDRESS_NAME)
		host = cursor_vector(&input, 1);
	else if (type == ADDRESS_V4 || type == ADDRESS_V6)
		host = cursor_take(&input, type == ADDRESS_V4 ? 4 : 16);
	else
		return -SOCKS_BAD_ADDRESS;
	*target = (struct endpoint){ .port = cursor_number(&input, 2) };
	if (input.overrun)
		return 0;
	if (type == ADDRESS_V4)
		target->address = address_from_v4(host.at);
	else if (type == ADDRESS_V6)
		memcpy(&target->address, host.at, host.left);
	else if (!endpoint_read_host(target, (const char *)host.at, host.left))
		return -SOCKS_BAD_ADDRESS;
	return target->port ? (int)(size - input.left) : -SOCKS_BAD_ADDRESS;
}
