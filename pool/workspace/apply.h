/* SPDX-License-Identifier: MIT */
/* Writing an overlay's changes to the real folder. */
#ifndef SBX_POOL_WORKSPACE_APPLY_H
#define SBX_POOL_WORKSPACE_APPLY_H

#include "policy/policy.h"
#include "pool/workspace/changes.h"

/* How long it waits for its turn at the real folder. */
#define APPLY_WAIT_MS 120000

/*
 * POLICY's workspace is the real folder. Writes nothing if the policy refuses a change
 * (SBX_ERR_POLICY_DENIED), if one conflicts (SBX_ERR_CONFLICT) or if the disk is full. Finishes an
 * apply that was interrupted. The sandbox may be alive, and is best frozen.
 *
 * OUT gets the changes, also after a refusal or a conflict. The caller zeroes it and ends it.
 */
int apply_changes(const struct overlay_folders *folders, const struct policy *policy,
		  struct changes *out, struct sbx_error *err);
/*
 * Before a layer is removed or replaced: clears the temporary files of an interrupted apply from
 * the real folder. Costs one system call if there was none.
 */
int apply_abandon(const struct overlay_folders *folders, struct sbx_error *err);

#endif
