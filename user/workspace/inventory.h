/* SPDX-License-Identifier: MIT */
/*
 * What the real folder held when a sandbox started: every path with its stamp. The file is made
 * once, shared by snapshots and forks, and searched where it lies.
 */
#ifndef SBX_WORKSPACE_INVENTORY_H
#define SBX_WORKSPACE_INVENTORY_H

#include "workspace/overlay/changes.h"

#define INVENTORY_FILE "inventory"
/* No further folder is listed once there are this many paths. */
#define INVENTORY_MAX 2000000

struct inventory_entry;

/* Empty for a layer that has none. */
struct inventory {
	const char *data;
	size_t size;
};

/* What is known of one path. Where it is not LISTED, nothing is. */
struct inventory_match {
	bool listed;
	const struct inventory_entry *entry; /* NULL if it was absent */
};

/* Takes it in a thread of its own. Returns NULL if it cannot start. */
struct inventory_job *inventory_begin(const struct overlay_folders *folders);
/* Returns once it is on disk, and frees JOB. All that changes afterwards will look changed. */
int inventory_finish(struct inventory_job *job, struct sbx_error *err);

int inventory_open(int layer_fd, struct inventory *inventory, struct sbx_error *err);
void inventory_close(struct inventory *inventory);
#define auto_inventory auto_cleanup(inventory_close)

struct inventory_match inventory_top(const struct inventory *inventory);
struct inventory_match inventory_find(const struct inventory *inventory,
				      struct inventory_match folder, const char *name);
struct inventory_match inventory_find_path(const struct inventory *inventory, const char *path);
struct stamp inventory_stamp(struct inventory_match match);

#endif
