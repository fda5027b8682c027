// SPDX-License-Identifier: MIT
/* Reads the input as a client's first bytes. Once there is a verdict, more may not change it. */
#include "proxy/parse/tls.h"

#include "support/endpoint.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct endpoint server = { .port = 443 }, early = server;
	const enum tls_hello whole = tls_read_hello(data, size, &server);

	require(whole != TLS_INCOMPLETE || size < TLS_HELLO_MAX);
	if (whole == TLS_NAMED)
		require_sound(&server);
	for (size_t part = 0; part < size; part += 1 + part / 2) {
		const enum tls_hello found = tls_read_hello(data, part, &early);

		require(found == TLS_INCOMPLETE || found == whole);
		require(found != TLS_NAMED || endpoint_equal(&early, &server));
	}
	return 0;
}
