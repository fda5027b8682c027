/* SPDX-License-Identifier: MIT */
/* fs.read_system: all that lies outside people's home folders, and the tools in the caller's. */
#ifndef SBX_POLICY_IMPLIED_HOMES_H
#define SBX_POLICY_IMPLIED_HOMES_H

#include "policy/resolver.h"

int homes_add_rules(struct resolver *resolver);
/* Whether a canonical FOLDER holds much else than one install or project, as ~ and ~/.local do. */
bool homes_is_shared(struct resolver *resolver, const char *folder);

#endif
