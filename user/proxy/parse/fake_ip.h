/* SPDX-License-Identifier: MIT */
/*
 * The addresses that stand in for names inside a sandbox. Each follows from a hash of its name,
 * so one that a client kept across the proxy's restart is unknown or, short of a collision, still
 * means the same. A zeroed table is empty.
 */
#ifndef SBX_PROXY_PARSE_FAKE_IP_H
#define SBX_PROXY_PARSE_FAKE_IP_H

#include <sbx_net.h>

#include "proxy/parse/endpoint.h"

#define FAKE_IP_SLOTS (1U << (32 - SBX_FAKE_IP_BITS))
/* Past this, a name that was not used lately is forgotten. */
#define FAKE_IP_NAMES_MAX 16384

struct fake_ips {
	struct fake_ip *slots[FAKE_IP_SLOTS];
	uint32_t taken[FAKE_IP_NAMES_MAX]; /* a ring of slot numbers, where 0 is none */
	size_t hand;
};

void fake_ips_done(struct fake_ips *fake_ips);
bool fake_ip_in_range(const struct in6_addr *address);
/* Fails only without memory, or if every address that NAME could have is taken. */
bool fake_ip_assign(struct fake_ips *fake_ips, const char *name, struct in6_addr *address);
/* Returns NULL, or a name that lasts until the next fake_ip_assign(). */
const char *fake_ip_name(struct fake_ips *fake_ips, const struct in6_addr *address);

#endif
