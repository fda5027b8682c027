/* SPDX-License-Identifier: MIT */
/* One call of getaddrinfo() makes several queries. This finds those that need no report. */
#ifndef SBX_PROXY_PARSE_DNS_DEDUP_H
#define SBX_PROXY_PARSE_DNS_DEDUP_H

#include "proxy/parse/dns.h"
#include "rules/reach.h"

#define DNS_DEDUP_DOMAINS_MAX 8
#define DNS_DEDUP_RECENT_MAX 32
#define DNS_DEDUP_WINDOW_US 1000000

/* Starts zeroed. */
struct dns_dedup {
	char domains[DNS_DEDUP_DOMAINS_MAX][NET_NAME_MAX + 1];
	size_t domain_count;
	struct recent_query {
		char name[NET_NAME_MAX + 1];
		uint16_t partner; /* the type that would complete the pair, or 0 */
		uint64_t time_us;
	} recent[DNS_DEDUP_RECENT_MAX];
	size_t next;
};

/* Takes the search domains from the text of resolv.conf, which it overwrites. */
void dns_dedup_read_domains(struct dns_dedup *dns_dedup, char *settings);
/*
 * Whether a refused QUERY is the second of an A and AAAA pair, or only adds a search domain to a
 * name that is allowed or was just reported. If not, it is remembered as reported.
 */
bool dns_dedup_covers(struct dns_dedup *dns_dedup, const struct reach *reach,
		      const struct dns_query *query, uint64_t now_us);

#endif
