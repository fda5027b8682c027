/* SPDX-License-Identifier: MIT */
/* Files that a model can look at. */
#ifndef SBX_MCP_IMAGE_H
#define SBX_MCP_IMAGE_H

#include "base/field.h"

/* This is 5 MB in base64, the most that some models take. */
#define IMAGE_BYTES_MAX 3750000

/* The media type of a file that starts with DATA, or NULL if it is no such image. */
const char *image_type(const char *data, size_t size);
/* A block of a result's content, or NULL without memory. */
struct json_object *image_block(const char *type, const char *data, size_t size);
struct json_object *image_block_encoded(const char *type, const char *base64);

#endif
