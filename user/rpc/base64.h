/* SPDX-License-Identifier: MIT */
/* Bytes as JSON strings. */
#ifndef SBX_RPC_BASE64_H
#define SBX_RPC_BASE64_H

#include "base/buffer.h"

/* The caller frees the text, which is NULL without memory. */
char *base64_from(const void *data, size_t size);
/* Adds what TEXT stands for to OUT. Returns false if it is not base64. */
bool base64_add(struct buffer *out, const char *text);

#endif
