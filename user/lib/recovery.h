/* SPDX-License-Identifier: MIT */
/*
 * Reaching the sandbox that a workspace's record names, and clearing up after those that are gone.
 */
#ifndef SBX_LIB_RECOVERY_H
#define SBX_LIB_RECOVERY_H

#include "lib/sandbox.h"
#include "workspace/overlay/snapshot.h"
#include "workspace/workspace.h"

/* A CLIENT may be NULL everywhere, and is not used if the record names another agent. */

/* Opens a workspace that has started. One whose start was abandoned is removed instead. */
int recovery_open(struct sbx_client *client, const char *id, struct store_entry *stored,
		  struct sbx_error *err);
/* The same for an overlay, which VERB needs. An apply that was interrupted is settled first. */
int recovery_open_overlay(struct sbx_client *client, const char *id, const char *verb,
			  struct store_entry *stored, struct sbx_error *err);
/* Returns once its sandbox is gone. Kills that itself if no agent does. */
int recovery_end(struct sbx_client *client, const struct store_entry *stored,
		 struct sbx_error *err);
/* Ends its sandbox and drops its work. */
int recovery_discard(struct sbx_client *client, struct store_entry *stored, struct sbx_error *err);

/* A frozen sandbox, or all NULL. It goes on after frozen_done(), or once this process ends. */
struct frozen {
	struct sbx_client *own_client;
	struct sbx_sandbox *own_sandbox;
	struct connection *conn;
};
void frozen_done(struct frozen *frozen);
#define auto_frozen auto_cleanup(frozen_done)
int frozen_take(struct sbx_sandbox *sandbox, struct frozen *frozen, struct sbx_error *err);
/* Leaves `line` NULL if the sandbox has ended. */
int recovery_freeze(struct sbx_client *client, const struct store_entry *stored,
		    struct frozen *frozen, struct sbx_error *err);

int recovery_temporaries(struct sbx_sandbox *sandbox, struct temporaries *folders,
			 struct sbx_error *err);

/* Releases the workspaces whose sandboxes are gone. With IF_DUE, only once in a while. */
void recovery_sweep(struct sbx_client *client, bool if_due);
/* Drops the spares of SNAPSHOT, or all for NULL. */
void recovery_drop_spares(struct sbx_client *client, const char *snapshot);

#endif
