/* SPDX-License-Identifier: MIT */
/* A snapshot does not hold the real folder, so what was applied since would show through it. */
#ifndef SBX_WORKSPACE_OVERLAY_DRIFT_H
#define SBX_WORKSPACE_OVERLAY_DRIFT_H

#include "workspace/provider.h"

/*
 * Before WORKSPACE is restored to the snapshot in SNAPSHOT_FD: fails with SBX_ERR_CONFLICT if it
 * would then show what one of its applies wrote. Notes what they wrote for later restores.
 */
int drift_check(const struct workspace *workspace, int snapshot_fd, struct sbx_error *err);

#endif
