/* SPDX-License-Identifier: MIT */
/*
 * fs.protect_depth: write-protects the settings of shells, editors, agents and git that lie in the
 * workspace's folders at the start. A glob would also keep git and npm from making new ones.
 */
#ifndef SBX_POLICY_IMPLIED_NESTED_H
#define SBX_POLICY_IMPLIED_NESTED_H

#include "policy/resolver.h"

/* DEPTH counts the names of a file's path in the workspace, so 1 is the top. */
int nested_add_rules(struct resolver *resolver, unsigned int depth, bool allow_git_config);

#endif
