/* SPDX-License-Identifier: MIT */
/*
 * The `overlay` provider. Its layer holds what a sandbox changed; pool/process/overlay.c mounts it.
 */
#ifndef SBX_WORKSPACE_OVERLAY_OVERLAY_H
#define SBX_WORKSPACE_OVERLAY_OVERLAY_H

#include "workspace/overlay/changes.h"
#include "workspace/provider.h"
#include "workspace/tree.h"

/* In a workspace's folder, and in a snapshot's. */
#define OVERLAY_LAYER "layer"
/* In that, once a sandbox in an image has started: its changes to the root. */
#define OVERLAY_ROOT_UPPER LAYER_ROOT "/" LAYER_UPPER

/* FOLDERS needs overlay_close() even after a failure. */
int overlay_open(const struct workspace *workspace, struct overlay_folders *folders,
		 struct sbx_error *err);
void overlay_close(struct overlay_folders *folders);
#define auto_overlay auto_cleanup(overlay_close)
#define OVERLAY_CLOSED \
	{              \
		-1, -1 \
	}

/* Copies the layer in the folder FROM_FD to NAME in TO_FD. */
int overlay_copy(int from_fd, int to_fd, const char *name, struct sbx_error *err);
/* As changes_list(), but marks all as conflicts after a crash. */
int overlay_list(const struct workspace *workspace, const struct overlay_folders *folders,
		 struct changes *out, struct sbx_error *err);
/* As `sbxctl diff --json` prints it. */
struct json_object *overlay_describe(const struct change *change);

#endif
