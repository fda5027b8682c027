/* SPDX-License-Identifier: MIT */
/* The server name in the first bytes that a TLS client sends (RFC 8446, RFC 6066). */
#ifndef SBX_PROXY_PARSE_TLS_H
#define SBX_PROXY_PARSE_TLS_H

#include "proxy/parse/endpoint.h"

/* With its records' headers. */
#define TLS_HELLO_MAX (32 * 1024)

enum tls_hello {
	TLS_INCOMPLETE,
	TLS_OTHER_PROTOCOL,
	TLS_MALFORMED, /* or too large, or open to two readings */
	TLS_NAMELESS,
	TLS_NAMED,
};

/* For TLS_NAMED, sets the host of SERVER and keeps its port. */
enum tls_hello tls_read_hello(const void *data, size_t size, struct endpoint *server);

#endif
