/* SPDX-License-Identifier: MIT */
/* Taking over the sandboxes that the last agent on this socket left running. */
#ifndef SBX_AGENT_SUCCESSION_H
#define SBX_AGENT_SUCCESSION_H

#include "agent/agent.h"

/* Opens the roster, and names the tree of cgroups that all agents on this socket share. */
int succession_open(struct agent *agent, char tree_name[CGROUP_NAME_SIZE], struct sbx_error *err);
/* Running sandboxes decide what "auto" means, and rule out the other enforcer. */
int succession_choose_enforcer(struct agent *agent, struct sbx_error *err);
/* Whatever cannot be taken over is destroyed. */
void succession_adopt(struct agent *agent);
/* Ends them all instead. Needs no enforcer, so it works whichever version started them. */
int succession_tear_down(struct agent *agent, struct sbx_error *err);

#endif
