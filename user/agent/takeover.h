/* SPDX-License-Identifier: MIT */
/* Taking over the sandboxes that the last agent on this socket left running. */
#ifndef SBX_AGENT_TAKEOVER_H
#define SBX_AGENT_TAKEOVER_H

#include "agent/agent.h"

/* Opens the state folder, and names the tree of cgroups that all agents on this socket share. */
int takeover_open(struct agent *agent, char tree_name[CGROUP_NAME_SIZE], struct sbx_error *err);
/* Running sandboxes decide what "auto" means, and rule out the other enforcer. */
int takeover_choose_enforcer(struct agent *agent, struct sbx_error *err);
/* Whatever cannot be taken over is destroyed. */
void takeover_adopt(struct agent *agent);
/* Ends the sandboxes instead. Needs no enforcer, so it works whichever version started them. */
int takeover_tear_down(struct agent *agent, struct sbx_error *err);

#endif
