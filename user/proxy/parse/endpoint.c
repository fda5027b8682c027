// SPDX-License-Identifier: MIT
#include "proxy/parse/endpoint.h"

#include <stdio.h>
#include <string.h>

#include <sbx_net.h>

const struct in6_addr localhost_addresses[2] = {
	{ .s6_addr = { [10] = 0xff, 0xff, 127, 0, 0, 1 } },
	IN6ADDR_LOOPBACK_INIT,
};

bool endpoint_read_host(struct endpoint *endpoint, const char *text, size_t size)
{
	struct endpoint read = { .port = endpoint->port };

	if (!address_parse(text, size, &read.address) && !net_name_read(text, size, read.name))
		return false;
	*endpoint = read;
	return true;
}

/* Returns 0 for what is no port. */
static uint16_t read_port(const char *text, const char *end)
{
	unsigned int port = 0;

	for (; text < end; text++) {
		port = port * 10 + (*text - '0');
		if (*text < '0' || *text > '9' || port > UINT16_MAX)
			return 0;
	}
	return port;
}

bool endpoint_read(struct endpoint *endpoint, const char *text, size_t size, uint16_t default_port)
{
	const char *end = text + size;
	const char *colon = memrchr(text, ':', size);

	if (!colon || end[-1] == ']')
		colon = end;
	if (size && text[0] != '[' && memchr(text, ':', colon - text))
		return false;
	endpoint->port = colon < end ? read_port(colon + 1, end) : default_port;
	return endpoint->port && endpoint_read_host(endpoint, text, colon - text);
}

bool endpoint_equal(const struct endpoint *a, const struct endpoint *b)
{
	return a->port == b->port && !strcmp(a->name, b->name) &&
	       (a->name[0] || IN6_ARE_ADDR_EQUAL(&a->address, &b->address));
}

bool endpoint_is_localhost(const struct endpoint *endpoint)
{
	if (endpoint->name[0])
		return !strcmp(endpoint->name, "localhost");
	return IN6_ARE_ADDR_EQUAL(&endpoint->address, &localhost_addresses[0]) ||
	       IN6_ARE_ADDR_EQUAL(&endpoint->address, &localhost_addresses[1]);
}

bool endpoint_is_proxy(const struct endpoint *endpoint)
{
	const uint32_t v4 = htonl(SBX_PROXY_ADDRESS);

	return endpoint_equal(endpoint,
			      &(struct endpoint){ "", address_from_v4(&v4), SBX_PROXY_PORT });
}

const char *endpoint_format(const struct endpoint *endpoint, char text[ENDPOINT_TEXT_SIZE])
{
	if (!endpoint->name[0])
		return address_format(&endpoint->address, endpoint->port, text);
	snprintf(text, ENDPOINT_TEXT_SIZE, "%s:%u", endpoint->name, endpoint->port);
	return text;
}
