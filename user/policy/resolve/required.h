/* SPDX-License-Identifier: MIT */
/* The administrator's policy, which every other one on the host is within. */
#ifndef SBX_POLICY_RESOLVE_REQUIRED_H
#define SBX_POLICY_RESOLVE_REQUIRED_H

#include "policy/view.h"

/* Returns 1 if the host has one, or else 0. It is an error if others than root may change it. */
int required_find(struct view *view, struct sbx_error *err);

#endif
