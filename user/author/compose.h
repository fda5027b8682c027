/* SPDX-License-Identifier: MIT */
/* Writing a policy's JSON. */
#ifndef SBX_AUTHOR_COMPOSE_H
#define SBX_AUTHOR_COMPOSE_H

#include "base/buffer.h"
#include "base/json.h"

/* These take VALUE, and return false if memory is short. A null SECTION is the top level. */
bool compose_set(struct json_object *policy, const char *section, const char *key,
		 struct json_object *value);
/* Does not add what the list has already. */
bool compose_append(struct json_object *policy, const char *section, const char *key,
		    struct json_object *value);

/* Indented, and with terminal control characters escaped. The caller frees *OUT. */
int compose_text(struct json_object *policy, char **out, struct sbx_error *err);

#endif
