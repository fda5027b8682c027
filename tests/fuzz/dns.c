// SPDX-License-Identifier: MIT
/* Reads the input as a query, and answers it. */
#include "proxy/parse/dns.h"

#include "support/endpoint.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct dns_query query, again;
	const int code = dns_read_query(data, size, &query);
	struct endpoint host = { .port = 1 };
	uint8_t answer[DNS_ANSWER_MAX];

	if (code < 0)
		return 0;
	size = dns_write_answer(&query, code, code ? NULL : &localhost_addresses[size % 2], answer);
	require(size <= sizeof(answer) && !memcmp(answer, data, 2));
	/* Two servers must not be able to keep answering each other. */
	require(dns_read_query(answer, size, &again) < 0);
	if (code)
		return 0;
	answer[2] &= 0x7f;
	require(!dns_read_query(answer, size, &again) && !strcmp(again.name, query.name));
	memcpy(host.name, query.name, sizeof(host.name));
	if (query.is_host_name)
		require_sound(&host);
	return 0;
}
