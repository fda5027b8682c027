/* SPDX-License-Identifier: MIT */
/*
 * A file system can be mounted twice. What a policy takes away under one path, it takes under all.
 */
#ifndef SBX_POLICY_IMPLIED_ALIASES_H
#define SBX_POLICY_IMPLIED_ALIASES_H

#include "policy/resolver.h"

/* After all rules. The view does not notice mounts that come later. */
int aliases_add(struct resolver *resolver);

#endif
