// SPDX-License-Identifier: MIT
#include "rpc/base64.h"

#include <nettle/base64.h>
#include <string.h>

char *base64_from(const void *data, size_t size)
{
	char *text = calloc(1, BASE64_ENCODE_RAW_LENGTH(size) + 1);

	if (text)
		base64_encode_raw(text, size, data);
	return text;
}

bool base64_add(struct buffer *out, const char *text)
{
	size_t length = strlen(text), size = BASE64_DECODE_LENGTH(length);
	char *end = buffer_reserve(out, size);
	struct base64_decode_ctx decoder;

	base64_decode_init(&decoder);
	if (!end || !base64_decode_update(&decoder, &size, (uint8_t *)end, length, text) ||
	    !base64_decode_final(&decoder))
		return false;
	buffer_resize(out, out->size + size);
	return true;
}
