/* SPDX-License-Identifier: MIT */
/*
 * The worker that has a workspace, as its record names it. It is the sandbox's PID 1 and so ends
 * last, which tells without any agent whether something can still write there.
 */
#ifndef SBX_WORKSPACE_OWNER_H
#define SBX_WORKSPACE_OWNER_H

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/json.h"

enum owner_state {
	OWNER_GONE,
	OWNER_RUNS,
	OWNER_UNSEEN, /* it was started in another PID namespace */
};

/* FOLDER_FD is the workspace's, in the store. */
void owner_note(struct json_object *record, pid_t pid, int folder_fd);
/* Whether the machine has started anew since then, or that folder's disk was mounted anew. */
bool owner_was_cut_off(struct json_object *record, int folder_fd);
enum owner_state owner_find(struct json_object *record);
/* Returns whether it has ended in that time. With FORCE, it is killed first. */
bool owner_await(struct json_object *record, bool force, int timeout_ms);

#endif
