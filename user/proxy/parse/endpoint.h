/* SPDX-License-Identifier: MIT */
/* Where a client wants to go. */
#ifndef SBX_PROXY_PARSE_ENDPOINT_H
#define SBX_PROXY_PARSE_ENDPOINT_H

#include "proxy/address.h"
#include "rules/net.h"

#define ENDPOINT_TEXT_SIZE (NET_NAME_MAX + sizeof(":65535"))

struct endpoint {
	char name[NET_NAME_MAX + 1]; /* as net_name_read() leaves it, or empty for an address */
	struct in6_addr address;     /* IPv4 is ::ffff:a.b.c.d */
	uint16_t port;
};

/* 127.0.0.1 and ::1 */
extern const struct in6_addr localhost_addresses[2];

/* Reads a name or an address, and keeps the port. */
bool endpoint_read_host(struct endpoint *endpoint, const char *text, size_t size);
/* Reads HOST:PORT or [ADDRESS]:PORT. With a DEFAULT_PORT other than 0, the port may be absent. */
bool endpoint_read(struct endpoint *endpoint, const char *text, size_t size, uint16_t default_port);
bool endpoint_equal(const struct endpoint *a, const struct endpoint *b);
/* That name, or one of its two addresses. */
bool endpoint_is_localhost(const struct endpoint *endpoint);
/* Whether it is what the proxy variables name. */
bool endpoint_is_proxy(const struct endpoint *endpoint);
/* Writes what endpoint_read() reads, and returns TEXT. */
const char *endpoint_format(const struct endpoint *endpoint, char text[ENDPOINT_TEXT_SIZE]);

#endif
