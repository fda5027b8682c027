/* SPDX-License-Identifier: MIT */
/*
 * The addresses that stand in for names inside a sandbox. Each follows from a hash of its name,
 * so one that a client kept across the proxy's restart is unknown or, short of a collision, still
 * means the same. A zeroed table is empty.
 */
#ifndef SBX_PROXY_PARSE_STANDIN_H
#define SBX_PROXY_PARSE_STANDIN_H

#include <sbx_net.h>

#include "proxy/parse/endpoint.h"

#define STANDIN_SLOTS (1U << (32 - SBX_STANDIN_BITS))
/* Past this, a name that was not used lately is forgotten. */
#define STANDIN_NAMES_MAX 16384

struct standins {
	struct standin *slots[STANDIN_SLOTS];
	uint32_t taken[STANDIN_NAMES_MAX]; /* a ring of slot numbers, where 0 is none */
	size_t hand;
};

void standins_done(struct standins *standins);
bool standin_in_range(const struct in6_addr *address);
/* Fails only without memory, or if every address that NAME could have is taken. */
bool standin_assign(struct standins *standins, const char *name, struct in6_addr *address);
/* Returns NULL, or a name that lasts until the next standin_assign(). */
const char *standin_name(struct standins *standins, const struct in6_addr *address);

#endif
