// SPDX-License-Identifier: MIT
#include "proxy/parse/dns_dedup.h"

#include <string.h>

#define BLANKS " \t\r"

void dns_dedup_read_domains(struct dns_dedup *dns_dedup, char *settings)
{
	for (char *line, *rest; (line = strsep(&settings, "\n"));) {
		const char *word = strtok_r(line, BLANKS, &rest);

		if (!word || (strcmp(word, "search") && strcmp(word, "domain")))
			continue;
		dns_dedup->domain_count = 0;
		while (dns_dedup->domain_count < DNS_DEDUP_DOMAINS_MAX &&
		       (word = strtok_r(NULL, BLANKS, &rest)))
			if (net_name_read(word, strlen(word),
					  dns_dedup->domains[dns_dedup->domain_count]))
				dns_dedup->domain_count++;
	}
}

/* Finds one that waits for PARTNER, unless that is 0. */
static struct recent_query *find_recent(struct dns_dedup *dns_dedup, const char *name,
					uint16_t partner, uint64_t now_us)
{
	for (struct recent_query *recent = dns_dedup->recent;
	     recent < dns_dedup->recent + DNS_DEDUP_RECENT_MAX; recent++)
		if (now_us - recent->time_us < DNS_DEDUP_WINDOW_US && !strcmp(recent->name, name) &&
		    (!partner || recent->partner == partner))
			return recent;
	return NULL;
}

static bool is_search_variant(struct dns_dedup *dns_dedup, const struct reach *reach,
			      const char *name, uint64_t now_us)
{
	const size_t size = strlen(name);
	char stem[NET_NAME_MAX + 1];

	for (size_t i = 0; i < dns_dedup->domain_count; i++) {
		const size_t tail = strlen(dns_dedup->domains[i]) + 1;

		if (size > tail && name[size - tail] == '.' &&
		    !strcmp(name + size - tail + 1, dns_dedup->domains[i]) &&
		    net_name_read(name, size - tail, stem) &&
		    (!reach_name(reach, stem, 0).reported ||
		     find_recent(dns_dedup, stem, 0, now_us)))
			return true;
	}
	return false;
}

bool dns_dedup_covers(struct dns_dedup *dns_dedup, const struct reach *reach,
		      const struct dns_query *query, uint64_t now_us)
{
	const bool for_address = query->type == DNS_TYPE_A || query->type == DNS_TYPE_AAAA;
	struct recent_query *recent =
		for_address ? find_recent(dns_dedup, query->name, query->type, now_us) : NULL;

	if (recent) {
		recent->partner = 0;
		return true;
	}
	if (is_search_variant(dns_dedup, reach, query->name, now_us))
		return true;
	recent = &dns_dedup->recent[dns_dedup->next++ % DNS_DEDUP_RECENT_MAX];
	memcpy(recent->name, query->name, sizeof(recent->name));
	recent->partner = for_address ? DNS_TYPE_A + DNS_TYPE_AAAA - query->type : 0;
	recent->time_us = now_us;
	return false;
}
