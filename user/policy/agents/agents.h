/* SPDX-License-Identifier: MIT */
/*
 * The rules of the presets for coding agents. Such an agent keeps its state in the same files as
 * the hooks and servers that it runs, so in a sandbox it gets a folder of its own beside the
 * project's cache, which nothing outside reads. Only its login is shared.
 */
#ifndef SBX_POLICY_AGENTS_AGENTS_H
#define SBX_POLICY_AGENTS_AGENTS_H

#include "policy/agents/known.h"
#include "policy/resolver.h"

/* Before narrowing, for each preset that a policy names. Does nothing for other presets. */
int agents_add_rules(struct resolver *resolver, const char *preset);
/* After narrowing: sets the variables, and lists the policy's agent_files. */
int agents_fit(struct resolver *resolver, const char *preset);

#endif
