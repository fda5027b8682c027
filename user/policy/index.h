/* SPDX-License-Identifier: MIT */
/* A policy's rules by their literal prefixes, for asking about many paths without compiling it. */
#ifndef SBX_POLICY_INDEX_H
#define SBX_POLICY_INDEX_H

#include "policy/policy.h"

struct rule_index {
	const struct policy *policy;
	struct buffer entries;
};

/* Returns -ENOMEM or 0. */
int index_init(struct rule_index *index, const struct policy *policy);
void index_done(struct rule_index *index);
/* Like policy_decide(), but for the rights of a name, which rules below PATH can take away too. */
struct decision index_decide(const struct rule_index *index, const char *path);
/* Whether TEST holds for a pattern whose prefix is PATH or a folder above it. */
bool index_any_above(const struct rule_index *index, const char *path,
		     bool (*test)(const struct rule *rule, const struct pattern *pattern,
				  void *context),
		     void *context);

#endif
