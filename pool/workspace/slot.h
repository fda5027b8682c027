/* SPDX-License-Identifier: MIT */
/*
 * A folder in the user's store, for one workspace or one snapshot, with a JSON record in it.
 * Whoever has it open holds its lock. A folder without a record is half made or half removed.
 */
#ifndef SBX_POOL_WORKSPACE_SLOT_H
#define SBX_POOL_WORKSPACE_SLOT_H

#include "audit/denial.h"
#include "base/json.h"

#define SLOT_VERSION 1

enum shelf {
	SHELF_WORKSPACES,
	SHELF_SNAPSHOTS,
};

enum slot_lock {
	SLOT_WAIT,
	SLOT_IF_FREE, /* or else -EWOULDBLOCK */
};

struct slot {
	char id[SANDBOX_ID_SIZE + 1];
	char *path; /* canonical; NULL while it is not open */
	int fd;
	struct json_object *record; /* NULL if it cannot be read */
	bool bare;		    /* it has no record at all */
};

void slot_close(struct slot *slot);
#define auto_slot auto_cleanup(slot_close)

/* Under a new ID, with an empty record that is not yet saved. A full shelf is SBX_ERR_LIMIT. */
int slot_make(enum shelf shelf, struct slot *slot, struct sbx_error *err);
/* Also opens one whose record is missing or unreadable. An unknown ID is -ENOENT. */
int slot_open_any(enum shelf shelf, const char *id, enum slot_lock lock, struct slot *slot,
		  struct sbx_error *err);
int slot_open(enum shelf shelf, const char *id, enum slot_lock lock, struct slot *slot,
	      struct sbx_error *err);
/* With LASTING, it returns once the record is on disk. */
int slot_save(const struct slot *slot, bool lasting, struct sbx_error *err);
/* The record as of now, which the caller puts, or NULL. It takes no lock. */
struct json_object *slot_peek(enum shelf shelf, const char *id);
/* Removes it with all that it holds, and closes it. */
int slot_remove(struct slot *slot, struct sbx_error *err);

/* Opens the shelf's own folder, which the caller closes. Without MAKE, an absent one is -ENOENT. */
int shelf_open(enum shelf shelf, bool make, char **path, struct sbx_error *err);
/* Calls VISIT with each ID, and the record as of now or NULL, until it fails. It holds no lock. */
int shelf_visit(enum shelf shelf,
		int (*visit)(const char *id, struct json_object *record, void *context),
		void *context, struct sbx_error *err);

#endif
