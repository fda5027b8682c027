/* SPDX-License-Identifier: MIT */
#ifndef SBX_BASE_JSON_H
#define SBX_BASE_JSON_H

#include <json-c/json.h>

#include "base/cleanup.h"
#include "base/error.h"

/* A parsed value takes about 100 bytes, and an object as much as ten, whatever their text took. */
#define JSON_VALUES_MAX 500000
#define JSON_OBJECT_WEIGHT 10

/*
 * Parses all SIZE bytes of untrusted TEXT. Too many
 * values are SBX_ERR_LIMIT, before any is made. *OUT is NULL for a null.
 */
int json_parse(const char *text, size_t size, int depth, struct json_object **out,
	       struct sbx_error *err);

DEFINE_CLEANUP(struct json_object *, json_object_put)
#define auto_json auto_cleanup(json_object_put_ptr)

#endif
