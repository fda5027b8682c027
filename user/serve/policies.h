/* SPDX-License-Identifier: MIT */
#ifndef SBX_SERVE_POLICIES_H
#define SBX_SERVE_POLICIES_H

#include "serve/params.h"

#define SHAPE_POLICY \
	"policy:s folder:s snapshot:s best_effort:b explain:b no_supervisor:b emulate:b "

/* From the parameters of SHAPE_POLICY. */
struct sbx_policy_opts policy_opts_of(const struct call *call);
/* Sets TEXT, which the caller frees, to POLICY with each of ALLOWED added to its `tools.allow`. */
int policy_allow_tools(const char *policy, struct json_object *allowed, char **text,
		       struct sbx_error *err);
/* Likewise, to POLICY with VALUE for KEY, which must be a literal. */
int policy_set_key(const char *policy, const char *key, const char *value, char **text,
		   struct sbx_error *err);

#endif
