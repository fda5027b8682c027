/* SPDX-License-Identifier: MIT */
/* SOCKS5 (RFC 1928): CONNECT, with no authentication. */
#ifndef SBX_PROXY_PARSE_SOCKS_H
#define SBX_PROXY_PARSE_SOCKS_H

#include "proxy/parse/endpoint.h"

#define SOCKS_VERSION 5
#define SOCKS_REPLY_SIZE 10

enum socks_code {
	SOCKS_OK = 0,
	SOCKS_FAILURE = 1,
	SOCKS_NOT_ALLOWED = 2,
	SOCKS_UNREACHABLE = 4,
	SOCKS_REFUSED = 5,
	SOCKS_BAD_COMMAND = 7,
	SOCKS_BAD_ADDRESS = 8,
	SOCKS_NO_METHOD = 0xff,
};

/* Both return the message's size, 0 if it is not whole yet, or the negated code to reply with. */
int socks_read_greeting(const void *data, size_t size);
int socks_read_request(const void *data, size_t size, struct endpoint *target);

#endif
