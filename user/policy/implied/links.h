/* SPDX-License-Identifier: MIT */
/* A glob matches real paths only. With "links", a deny also covers what it reaches by symlinks. */
#ifndef SBX_POLICY_IMPLIED_LINKS_H
#define SBX_POLICY_IMPLIED_LINKS_H

#include "policy/resolver.h"

/* Adds a rule for what the newest one's globs reach through the symlinks that exist now. */
int links_add_rule(struct resolver *resolver);

#endif
