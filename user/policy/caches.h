/* SPDX-License-Identifier: MIT */
/* The folders in ~/.cache/sbx that the toolchain presets give to sandboxes. */
#ifndef SBX_POLICY_CACHES_H
#define SBX_POLICY_CACHES_H

#include "policy/policy.h"

bool rule_is_cache(const struct rule *rule);

/*
 * Fits a resolved POLICY to the caches that exist: the variables for one that is absent or
 * read-only lead into the private /tmp instead. Changes nothing on disk. WANTED gets what
 * caches_make() should try to make.
 */
int caches_fit(struct policy *policy, struct buffer *wanted, struct sbx_error *err);
/* Returns whether any of WANTED exists now, so that the policy is to be resolved again. */
bool caches_make(const struct buffer *wanted);

#endif
