/* SPDX-License-Identifier: MIT */
/* DNS queries, and the few answers that the resolver gives (RFC 1035). */
#ifndef SBX_PROXY_PARSE_DNS_H
#define SBX_PROXY_PARSE_DNS_H

#include "proxy/parse/endpoint.h"

#define DNS_QUERY_MAX 4096
#define DNS_ANSWER_MAX 512
#define DNS_QUESTION_MAX (255 + 4)
#define DNS_TTL_S 60

enum {
	DNS_TYPE_A = 1,
	DNS_TYPE_AAAA = 28
};

enum dns_code {
	DNS_NO_ERROR,
	DNS_FORMAT_ERROR,
	DNS_SERVER_FAILURE,
	DNS_NO_SUCH_NAME,
	DNS_NOT_IMPLEMENTED,
};

struct dns_query {
	uint16_t id, flags, type;
	char name[NET_NAME_MAX + 1]; /* in lower case, with a '?' for each byte that no name has */
	bool is_host_name;
	uint8_t question[DNS_QUESTION_MAX]; /* as it came, since clients check its letters' case */
	size_t question_size;
};

/* Returns DNS_NO_ERROR, another code to answer with, or -1 for what must get no answer. */
int dns_read_query(const void *data, size_t size, struct dns_query *query);
/* Returns the size. ADDRESS may be NULL, and is left out unless it is of the type asked for. */
size_t dns_write_answer(const struct dns_query *query, enum dns_code code,
			const struct in6_addr *address, uint8_t answer[DNS_ANSWER_MAX]);

#endif
