/* SPDX-License-Identifier: MIT */
/* A workspace's record, and its provider's part in each step. Nothing here asks an agent. */
#ifndef SBX_WORKSPACE_WORKSPACE_H
#define SBX_WORKSPACE_WORKSPACE_H

#include "workspace/provider.h"
#include "workspace/store.h"

/* Whoever starts a workspace holds its lock, so one that is found in this state was given up. */
#define STATE_STARTING "starting"
#define STATE_SPARE "spare" /* made from a snapshot ahead of time, and never used */
#define STATE_RUNNING "running"
#define STATE_KEPT "kept" /* released, with work in it */

/* A record's field: the snapshot of a restore that has begun and not ended. */
#define RESTORING "restoring"

/* Makes and saves a record in STATE_STARTING. SOCKET, that of its agent, may be NULL. */
int workspace_make(const struct provider *provider, const char *origin, const char *socket,
		   struct store_entry *stored, struct sbx_error *err);
bool workspace_is(struct json_object *record, const char *state);
int workspace_enter(struct store_entry *stored, const char *state, struct sbx_error *err);
/* Its strings are the store entry's. */
struct workspace workspace_of(const struct store_entry *stored);
/* Fails unless it is an overlay, which VERB is said to need. */
int workspace_need_overlay(const struct store_entry *stored, const char *verb,
			   struct sbx_error *err);

int workspace_provision(struct store_entry *stored, struct provision *out, struct sbx_error *err);
/* Waits for what has to be done before a command may run. */
int provision_settle(struct provision *provision, struct sbx_error *err);
void provision_done(struct provision *provision);
#define auto_provision auto_cleanup(provision_done)

/* For these, its sandbox must be gone. They close the store entry if they remove it. */
int workspace_keep(struct store_entry *stored, bool torn, struct sbx_error *err);
int workspace_release(struct store_entry *stored, struct json_object **report,
		      struct sbx_error *err);
int workspace_discard(struct store_entry *stored, struct sbx_error *err);

#endif
