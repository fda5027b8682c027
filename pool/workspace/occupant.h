/* SPDX-License-Identifier: MIT */
/*
 * The worker that has a workspace, as its record names it. It is the sandbox's PID 1 and so ends
 * last, which tells without any agent whether something can still write there.
 */
#ifndef SBX_POOL_WORKSPACE_OCCUPANT_H
#define SBX_POOL_WORKSPACE_OCCUPANT_H

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/json.h"

enum occupancy {
	OCCUPANT_GONE,
	OCCUPANT_RUNS,
	OCCUPANT_UNSEEN, /* it was started in another PID namespace */
};

/* FOLDER_FD is the workspace's, in the store. */
void occupant_note(struct json_object *record, pid_t pid, int folder_fd);
/* Whether the machine has started anew since then, or that folder's disk was mounted anew. */
bool occupant_was_cut_off(struct json_object *record, int folder_fd);
enum occupancy occupant_find(struct json_object *record);
/* Returns whether it has ended in that time. With FORCE, it is killed first. */
bool occupant_await(struct json_object *record, bool force, int timeout_ms);

#endif
