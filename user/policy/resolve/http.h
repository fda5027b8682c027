/* SPDX-License-Identifier: MIT */
/* Resolving the entries of net.http. */
#ifndef SBX_POLICY_RESOLVE_HTTP_H
#define SBX_POLICY_RESOLVE_HTTP_H

#include "policy/read/layers.h"
#include "policy/resolver.h"

/* Adds the rule, and for a secret's file a rule that denies reading it. */
int http_add_rule(struct resolver *resolver, const struct written_rule *written);

/* Adds a resolved rule of another policy. */
int http_copy_rule(struct policy *policy, const struct rule *from, struct sbx_error *err);
/* Adds SOURCE, which a rule owns, to the policy's `secrets`. */
int http_list_secret(struct policy *policy, const char *source, struct sbx_error *err);

#endif
