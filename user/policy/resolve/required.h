/* SPDX-License-Identifier: MIT */
/* The administrator's policy, which every other one on the host is within. */
#ifndef SBX_POLICY_RESOLVE_REQUIRED_H
#define SBX_POLICY_RESOLVE_REQUIRED_H

#include "policy/view.h"

#define REQUIRED_POLICY "/etc/sbx/required.json"

/* Returns 1 if the host has one and 0 if not. One that others than root could change is an error.
 */
int required_find(struct view *view, struct sbx_error *err);

#endif
