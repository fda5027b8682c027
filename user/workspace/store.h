/* SPDX-License-Identifier: MIT */
/*
 * A folder in the user's store, for one workspace or one snapshot, with a JSON record in it.
 * Whoever has it open holds its lock. A folder without a record is half made or half removed.
 */
#ifndef SBX_WORKSPACE_STORE_H
#define SBX_WORKSPACE_STORE_H

#include "base/json.h"
#include "rules/denial.h"

#define STORE_ENTRY_VERSION 1

enum store_dir {
	STORE_DIR_WORKSPACES,
	STORE_DIR_SNAPSHOTS,
};

enum store_entry_lock {
	STORE_ENTRY_WAIT,
	STORE_ENTRY_IF_FREE, /* or else -EWOULDBLOCK */
};

struct store_entry {
	char id[SBX_ID_LENGTH + 1];
	char *path; /* canonical; NULL while it is not open */
	int fd;
	struct json_object *record; /* NULL if it cannot be read */
	bool bare;		    /* it has no record at all */
};

void store_entry_close(struct store_entry *stored);
#define auto_store_entry auto_cleanup(store_entry_close)

/* Makes an entry with a new ID and an empty, unsaved record. A full store is SBX_ERR_LIMIT. */
int store_entry_make(enum store_dir which, struct store_entry *stored, struct sbx_error *err);
/* Also opens one whose record is missing or unreadable. An unknown ID or name is -ENOENT. */
int store_entry_open_any(enum store_dir which, const char *given, enum store_entry_lock lock,
			 struct store_entry *stored, struct sbx_error *err);
int store_entry_open(enum store_dir which, const char *id, enum store_entry_lock lock,
		     struct store_entry *stored, struct sbx_error *err);
/* With LASTING, it returns once the record is on disk. */
int store_entry_save(const struct store_entry *stored, bool lasting, struct sbx_error *err);
/* The record as of now, which the caller puts, or NULL. It takes no lock. */
struct json_object *store_entry_peek(enum store_dir which, const char *given);
/* Removes it with all that it holds, and closes it. */
int store_entry_remove(struct store_entry *stored, struct sbx_error *err);

/* Returns how many workspaces have that name, and sets ID to the first one's. */
unsigned int store_find_name(const char *name, char id[SBX_ID_LENGTH + 1]);

/* Opens that folder of the store. The caller closes it. Without MAKE, an absent one is -ENOENT. */
int store_dir_open(enum store_dir which, bool make, char **path, struct sbx_error *err);
/* Calls VISIT with each ID, and the record as of now or NULL, until it fails. It holds no lock. */
int store_dir_visit(enum store_dir which,
		    int (*visit)(const char *id, struct json_object *record, void *context),
		    void *context, struct sbx_error *err);

#endif
