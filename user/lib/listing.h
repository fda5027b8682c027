/* SPDX-License-Identifier: MIT */
/* What the store holds, as JSON for a caller. */
#ifndef SBX_LIB_LISTING_H
#define SBX_LIB_LISTING_H

#include "workspace/store.h"

/* Sets *TEXT, which the caller frees, unless TEXT is NULL. A null JSON is "null". */
int listing_give(struct json_object *json, char **text, struct sbx_error *err);
/*
 * Lists the entries of a store folder, oldest first. DESCRIBE calls listing_add() and adds to its
 * result.
 */
int listing_make(enum store_dir which,
		 int (*describe)(const char *id, struct json_object *record, void *list),
		 char **text, struct sbx_error *err);
struct json_object *listing_add(struct json_object *list, struct json_object *record);

#endif
