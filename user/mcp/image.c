// SPDX-License-Identifier: MIT
#include "mcp/image.h"

#include <nettle/base64.h>
#include <string.h>

static bool has_at(const char *data, size_t size, size_t offset, const char *mark)
{
	return size >= offset + strlen(mark) && !memcmp(data + offset, mark, strlen(mark));
}

const char *image_type(const char *data, size_t size)
{
	/* A text may begin with "GIF89a" too. */
	if (!size || !memchr(data, '\0', size))
		return NULL;
	if (has_at(data, size, 0, "\x89PNG\r\n\x1a\n"))
		return "image/png";
	if (has_at(data, size, 0, "\xff\xd8\xff"))
		return "image/jpeg";
	if (has_at(data, size, 0, "GIF87a") || has_at(data, size, 0, "GIF89a"))
		return "image/gif";
	if (has_at(data, size, 0, "RIFF") && has_at(data, size, 8, "WEBP"))
		return "image/webp";
	return NULL;
}

struct json_object *image_block(const char *type, const char *data, size_t size)
{
	auto_free char *encoded = calloc(1, BASE64_ENCODE_RAW_LENGTH(size) + 1);
	struct json_object *block = encoded ? json_object_new_object() : NULL;

	if (!block)
		return NULL;
	base64_encode_raw(encoded, size, (const uint8_t *)data);
	field_set_text(block, "type", "image");
	field_set_text(block, "mimeType", type);
	field_set_text(block, "data", encoded);
	return block;
}
