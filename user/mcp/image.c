// SPDX-License-Identifier: MIT
#include "mcp/image.h"

#include <string.h>

#include "rpc/base64.h"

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

struct json_object *image_block_encoded(const char *type, const char *base64)
{
	struct json_object *block = json_object_new_object();

	field_set_text(block, "type", "image");
	field_set_text(block, "mimeType", type);
	field_set_text(block, "data", base64);
	return block;
}

struct json_object *image_block(const char *type, const char *data, size_t size)
{
	auto_free char *encoded = base64_from(data, size);

	return encoded ? image_block_encoded(type, encoded) : NULL;
}
