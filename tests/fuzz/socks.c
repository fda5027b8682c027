// SPDX-License-Identifier: MIT
/* Reads the input as a greeting and then a request. */
#include "proxy/parse/socks.h"

#include "support/endpoint.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const int greeting = socks_read_greeting(data, size);
	struct endpoint target;
	int request;

	if (greeting <= 0)
		return 0;
	require((size_t)greeting <= size && !socks_read_greeting(data, greeting - 1));
	request = socks_read_request(data + greeting, size - greeting, &target);
	if (request <= 0)
		return 0;
	require((size_t)request <= size - greeting);
	require_sound(&target);
	require(!socks_read_request(data + greeting, request - 1, &target));
	return 0;
}
