/* SPDX-License-Identifier: MIT */
/* The file rules that a sandbox started with, kept so that its changes can be judged later. */
#ifndef SBX_WORKSPACE_OVERLAY_RULES_H
#define SBX_WORKSPACE_OVERLAY_RULES_H

#include "policy/policy.h"

void rules_encode(const struct policy *policy, struct buffer *out);
int rules_save(int folder_fd, const struct buffer *rules, struct sbx_error *err);
/* The policy has a workspace, flags and rules, which is enough for policy_decide(). */
int rules_load(int folder_fd, struct policy **out, struct sbx_error *err);

#endif
