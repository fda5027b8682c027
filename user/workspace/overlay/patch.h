/* SPDX-License-Identifier: MIT */
/* Changes as a patch in git's format. What that cannot express is a line that starts with "# ". */
#ifndef SBX_WORKSPACE_OVERLAY_PATCH_H
#define SBX_WORKSPACE_OVERLAY_PATCH_H

#include "base/buffer.h"
#include "workspace/overlay/changes.h"

/* A larger file gets a note, and a larger patch is SBX_ERR_LIMIT. */
#define PATCH_FILE_MAX (8 << 20)
#define PATCH_SIZE_MAX (256 << 20)

/* Names are always quoted. FOR_TERMINAL escapes the content too, which then may not apply. */
int patch_make(const struct overlay_folders *folders, const struct changes *changes,
	       bool for_terminal, struct buffer *out, struct sbx_error *err);

#endif
