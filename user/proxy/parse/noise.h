/* SPDX-License-Identifier: MIT */
/* One call of getaddrinfo() makes several queries. This finds those that need no report. */
#ifndef SBX_PROXY_PARSE_NOISE_H
#define SBX_PROXY_PARSE_NOISE_H

#include "policy/reach.h"
#include "proxy/parse/dns.h"

#define NOISE_DOMAINS_MAX 8
#define NOISE_RECENT_MAX 32
#define NOISE_WINDOW_US 1000000

/* Starts zeroed. */
struct noise {
	char domains[NOISE_DOMAINS_MAX][NET_NAME_MAX + 1];
	size_t domain_count;
	struct recent_query {
		char name[NET_NAME_MAX + 1];
		uint16_t partner; /* the type that would complete the pair, or 0 */
		uint64_t time_us;
	} recent[NOISE_RECENT_MAX];
	size_t next;
};

/* Takes the search domains from the text of resolv.conf, which it overwrites. */
void noise_read_domains(struct noise *noise, char *settings);
/*
 * Whether a refused QUERY is the second of an A and AAAA pair, or only adds a search domain to a
 * name that is allowed or was just reported. If not, it is remembered as reported.
 */
bool noise_covers(struct noise *noise, const struct reach *reach, const struct dns_query *query,
		  uint64_t now_us);

#endif
