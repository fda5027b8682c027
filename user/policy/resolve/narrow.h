/* SPDX-License-Identifier: MIT */
/*
 * "within": leaving a policy only what another also allows. The result is an ordinary policy, with
 * the denies of both and the intersection of their grants. Where patterns cannot spell that
 * intersection, as for two different globs, it is left out: the result only ever errs towards less.
 */
#ifndef SBX_POLICY_RESOLVE_NARROW_H
#define SBX_POLICY_RESOLVE_NARROW_H

#include "policy/policy.h"

/* The flags that a policy can have within a parent's. */
uint32_t narrow_flags(uint32_t own, uint32_t parent);
/*
 * POLICY's flags are narrowed already, and were OWN_FLAGS. After a failure it is only fit to free.
 */
int policy_narrow(struct policy *policy, uint32_t own_flags, const struct policy *parent,
		  struct sbx_error *err);

/* For the two halves. RESULT gets the rules, and OWN is the policy as it was. */
struct narrowing {
	struct policy *result;
	const struct policy *own;
	const struct policy *parent;
};
int narrow_network(const struct narrowing *narrowing, struct sbx_error *err);

#endif
