/* SPDX-License-Identifier: MIT */
/* Puts secrets in the place of their placeholders, in the head of a request. Pure. */
#ifndef SBX_PROXY_PARSE_SWAP_H
#define SBX_PROXY_PARSE_SWAP_H

#include "proxy/parse/http.h"
#include "rules/route.h"

/* Of a head with its secrets put in. */
#define SWAP_HEAD_MAX (4 * (size_t)HTTP_HEAD_MAX)

/* A secret that one connection may use. It is listed once for each of its routes. */
struct swap {
	const char *name; /* of its variable */
	const char *placeholder;
	const char *value;
	struct route route; /* with no glob if any request may use it */
};

struct swaps {
	struct swap *list;
	size_t count;
};

/*
 * Adds the head to send on, which also asks for an answer that can be searched for secrets. Returns
 * NULL, or a secret whose placeholder is in the request although none of its routes matches.
 */
const struct swap *swap_write_request(struct buffer *out, const struct http_request *request,
				      const struct swaps *swaps);

#endif
