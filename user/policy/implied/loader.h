/* SPDX-License-Identifier: MIT */
/* The dynamic loader runs any program it is given, so an allowed folder must not allow it. */
#ifndef SBX_POLICY_IMPLIED_LOADER_H
#define SBX_POLICY_IMPLIED_LOADER_H

#include "policy/resolver.h"

/* Adds the RULE_EXEC_LOADER rule, once the exec.allow rules are there. */
int loader_add_rule(struct resolver *resolver);

#endif
