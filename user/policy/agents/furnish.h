/* SPDX-License-Identifier: MIT */
/* Filling a coding agent's own folder with links to the user's files, and copies of them. */
#ifndef SBX_POLICY_AGENTS_FURNISH_H
#define SBX_POLICY_AGENTS_FURNISH_H

#include "policy/policy.h"

/* Before each sandbox, after caches_make(). Nothing is ever copied back. */
int agents_furnish(const struct policy *policy, struct sbx_error *err);

#endif
