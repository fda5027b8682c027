/* SPDX-License-Identifier: MIT */
#ifndef SBX_FUZZ_ENDPOINT_H
#define SBX_FUZZ_ENDPOINT_H

#include <string.h>

#include "proxy/parse/endpoint.h"
#include "target.h"

/* Its text goes into headers and reports, so it must be plain and mean the same again. */
static inline void require_sound(const struct endpoint *endpoint)
{
	char text[ENDPOINT_TEXT_SIZE];
	struct endpoint again;

	endpoint_format(endpoint, text);
	require(!text[strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789-_.:[]")]);
	require(endpoint_read(&again, text, strlen(text), 0) && endpoint_equal(&again, endpoint));
}

#endif
