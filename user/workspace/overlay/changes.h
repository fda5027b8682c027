/* SPDX-License-Identifier: MIT */
/* What a sandbox changed in its overlay, compared with the real folder. */
#ifndef SBX_WORKSPACE_OVERLAY_CHANGES_H
#define SBX_WORKSPACE_OVERLAY_CHANGES_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/cleanup.h"
#include "base/error.h"

/* More paths than this, or one past PATH_MAX or TREE_DEPTH_MAX, is SBX_ERR_LIMIT. */
#define CHANGES_MAX 1000000

/* Descriptors of the real folder and of the folder that holds "upper". They may be O_PATH. */
struct overlay_folders {
	int base_fd;
	int layer_fd;
};

enum change_kind {
	CHANGE_ADDED,
	CHANGE_MODIFIED, /* in content, and maybe in mode */
	CHANGE_DELETED,
	CHANGE_TYPE,
	CHANGE_MODE,
};

/* Enough of a status to tell that an entry is still the same. All zero if it is absent. */
struct stamp {
	uint64_t inode;
	uint64_t size;
	int64_t mtime_ns;
	int64_t ctime_ns;
	uint32_t mode; /* with the type */
	uint32_t links;
};

struct change {
	char *path; /* raw bytes, from the workspace, which itself is "." */
	enum change_kind kind;
	struct stamp before;  /* in the real folder */
	struct stamp after;   /* in the overlay */
	const char *conflict; /* NULL, or a constant such as "changed outside" */
	bool opaque;	      /* a folder that hides what the real one holds */
};

/* Each entry of an added or deleted folder is listed. A folder comes right before its entries. */
struct changes {
	struct change *items;
	size_t count;
	size_t conflict_count;
};

/* Notes in a new layer that its work starts now. Call it once "upper" exists, before mounting. */
int changes_begin(const struct overlay_folders *folders, struct sbx_error *err);
/* For a snapshot, fork or restore: gives TO_FD what the layer FROM_FD knows of the real folder. */
int changes_inherit(int from_fd, int to_fd, struct sbx_error *err);

int changes_list(const struct overlay_folders *folders, struct changes *out, struct sbx_error *err);
void changes_done(struct changes *changes);
#define auto_changes auto_cleanup(changes_done)
/* "added", "modified", "deleted", "type" or "mode". */
const char *change_kind_name(enum change_kind kind);

#endif
