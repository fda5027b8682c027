/* SPDX-License-Identifier: MIT */
/* Judging an overlay's changes as the sandbox's own writes would be, git's files included. */
#ifndef SBX_WORKSPACE_OVERLAY_APPLY_POLICY_H
#define SBX_WORKSPACE_OVERLAY_APPLY_POLICY_H

#include "policy/policy.h"
#include "workspace/overlay/changes.h"

int apply_check_policy(const struct policy *policy, const struct changes *changes, int base_fd,
		       int upper_fd, struct sbx_error *err);

#endif
