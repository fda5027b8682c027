/* SPDX-License-Identifier: MIT */
/* The `overlay` provider. Its layer holds what a sandbox changed; pool/overlay.c mounts it. */
#ifndef SBX_POOL_WORKSPACE_OVERLAY_H
#define SBX_POOL_WORKSPACE_OVERLAY_H

#include "pool/workspace/changes.h"
#include "pool/workspace/provider.h"
#include "pool/workspace/tree.h"

/* In a workspace's folder, and in a snapshot's. */
#define OVERLAY_LAYER "layer"

/* FOLDERS needs overlay_close() even after a failure. */
int overlay_open(const struct workspace *workspace, struct overlay_folders *folders,
		 struct sbx_error *err);
void overlay_close(struct overlay_folders *folders);
#define auto_overlay auto_cleanup(overlay_close)
#define OVERLAY_CLOSED \
	{              \
		-1, -1 \
	}

/* Copies the layer in the folder FROM_FD to NAME in TO_FD. SIZE may be NULL. */
int overlay_copy(int from_fd, int to_fd, const char *name, uint64_t limit, struct tree_size *size,
		 struct sbx_error *err);
/* Lets a layer that was mounted before be mounted again. Does no harm to one that still is. */
int overlay_rearm(int folder_fd, struct sbx_error *err);
/* The first MOST changes, as `sbxctl diff --json` prints them. */
struct json_object *overlay_describe(const struct changes *changes, size_t most);

#endif
