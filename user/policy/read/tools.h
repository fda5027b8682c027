/* SPDX-License-Identifier: MIT */
/*
 * A policy's `tools` section. Once resolved it is JSON text, or NULL where nothing is allowed:
 * "grants" has an "allow" and a "resources" list for each policy that must agree, and "deny" and
 * the caps lie beside it.
 */
#ifndef SBX_POLICY_READ_TOOLS_H
#define SBX_POLICY_READ_TOOLS_H

#include "policy/read/layers.h"

#define TOOLS_SERVER_NAME_MAX 128
#define TOOLS_TARGET_MAX 4096 /* a tool's name or a resource's URI */

enum tools_cap {
	TOOLS_CALLS, /* of one command */
	TOOLS_REQUEST,
	TOOLS_REPLY,
	TOOLS_TIMEOUT_MS,
	TOOLS_CAPS,
};

enum tools_use {
	TOOLS_CALL,
	TOOLS_READ,
	TOOLS_LIST,
};

/* The caps come first, in their order. */
extern const struct jsonc_field tools_fields[];

/* Sets *TOOLS, which the caller frees, if any layer has the section. */
int tools_resolve(const struct layers *layers, char **tools, struct sbx_error *err);
/* Replaces *TOOLS by what OTHER also allows, with the smaller of each cap. Either may be NULL. */
int tools_narrow(char **tools, const char *other, struct sbx_error *err);

/* These take the parsed text or NULL, and only read it, so threads can share it. */
uint64_t tools_cap(struct json_object *tools, enum tools_cap cap);
/* If the use is refused, adds the rule to RULE unless that is NULL. A listing has no TARGET. */
bool tools_allow(struct json_object *tools, enum tools_use use, const char *server,
		 const char *target, struct buffer *rule);

#endif
