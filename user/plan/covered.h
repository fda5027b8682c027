/* SPDX-License-Identifier: MIT */
/* Grants that have no effect, because a deny wins over all that they cover. */
#ifndef SBX_PLAN_COVERED_H
#define SBX_PLAN_COVERED_H

#include "policy/policy.h"

/* A deny that takes away all that GRANT is for, or NULL. Of two globs, it may miss that one does.
 */
const struct rule *covered_by(const struct policy *policy, const struct rule *grant);

#endif
