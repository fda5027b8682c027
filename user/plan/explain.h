/* SPDX-License-Identifier: MIT */
/* What the floor and the rules say of one access, as the bpf enforcer would judge it. */
#ifndef SBX_PLAN_EXPLAIN_H
#define SBX_PLAN_EXPLAIN_H

#include <limits.h>

#include "policy/policy.h"

struct explanation {
	bool allowed;
	const char *rule;   /* static, or the policy's */
	char net_rule[512]; /* where `rule` may point */
	char target[PATH_MAX];
};

/* OP is "read", "write", "exec" or "connect". A relative path starts at the workspace. */
int explain_access(const struct policy *policy, const char *op, const char *target,
		   struct explanation *out, struct sbx_error *err);

#endif
