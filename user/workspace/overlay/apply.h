/* SPDX-License-Identifier: MIT */
/* Writing an overlay's changes to the real folder. */
#ifndef SBX_WORKSPACE_OVERLAY_APPLY_H
#define SBX_WORKSPACE_OVERLAY_APPLY_H

#include "policy/policy.h"
#include "workspace/overlay/changes.h"

/*
 * POLICY's workspace is the real folder. Writes nothing if the policy refuses a change
 * (SBX_ERR_POLICY_DENIED), if one conflicts (SBX_ERR_CONFLICT) or if the disk is full. The sandbox
 * may be alive, and is best frozen. With LINKS it must have ended, and its files are not copied.
 *
 * OUT gets the changes, also after a refusal or a conflict. The caller zeroes it and ends it.
 */
int apply_changes(const struct overlay_folders *folders, const struct policy *policy, bool links,
		  struct changes *out, struct sbx_error *err);
/* Takes an interrupted apply back, or completes it. Costs two system calls if there was none. */
int apply_recover(const struct overlay_folders *folders, struct sbx_error *err);

#endif
