/* SPDX-License-Identifier: MIT */
/* What a policy file may hold. All that can be judged from one file alone is judged here. */
#ifndef SBX_POLICY_READ_SCHEMA_H
#define SBX_POLICY_READ_SCHEMA_H

#include "base/jsonc.h"
#include "policy/policy.h"

extern const struct jsonc_field schema_policy[];
/* The keys of "limits", in the order of enum limit_kind. */
extern const struct jsonc_field schema_limits[];

int schema_limit_value(enum limit_kind kind, struct json_object *value, uint64_t *out,
		       struct sbx_error *err);
/* The text of an item in a list of rules: the item itself, its "path" or its "route". */
const char *schema_rule_text(struct json_object *item);

#endif
