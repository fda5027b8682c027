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

void occupant_note(struct json_object *record, pid_t pid);
enum occupancy occupant_find(struct json_object *record);
/* Returns whether it has ended in that time. With FORCE, it is killed first. */
bool occupant_await(struct json_object *record, bool force, int timeout_ms);

#endif
