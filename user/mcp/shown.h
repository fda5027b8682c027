/* SPDX-License-Identifier: MIT */
/*
 * Fitting bytes into a result. Clients refuse one of over about 25,000 tokens, and a token is at
 * least a byte. Sizes here are those in JSON, where a control character takes six bytes.
 */
#ifndef SBX_MCP_SHOWN_H
#define SBX_MCP_SHOWN_H

#include "base/field.h"

/* For each form of a result: its text, and its structuredContent. */
#define SHOWN_MAX 24000
/* What is left of that for content, beside a few short notes. */
#define SHOWN_CONTENT_MAX (SHOWN_MAX - 500)

/* The size of DATA as a JSON string. Any size above SHOWN_MAX only means that it is too long. */
size_t shown_size(const char *data, size_t size);
size_t shown_json_size(struct json_object *json);
/* How many bytes from the start of DATA fit into ROOM. */
size_t shown_start(const char *data, size_t size, size_t room);
/* Adds DATA as valid UTF-8. If it exceeds ROOM, this keeps the start and the end, and says so. */
void show_text(struct buffer *out, const char *data, size_t size, size_t room);

#endif
