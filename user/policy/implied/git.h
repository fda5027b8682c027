/* SPDX-License-Identifier: MIT */
/* Keeping a sandbox from planting what git would later run outside it. */
#ifndef SBX_POLICY_IMPLIED_GIT_H
#define SBX_POLICY_IMPLIED_GIT_H

#include "policy/resolver.h"

struct git_options {
	bool anywhere;	   /* no git folder's hooks or settings change, reviewed or not */
	bool allow_config; /* leave the settings files writable */
};

/* Adds the rules for the workspace's repository, once the written rules are there. */
int git_add_rules(struct resolver *resolver, const struct git_options *options);

#endif
