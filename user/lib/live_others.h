/* SPDX-License-Identifier: MIT */
/* Root's live change in other users' sandboxes. Only their owner can resolve the policy. */
#ifndef SBX_LIB_LIVE_OTHERS_H
#define SBX_LIB_LIVE_OTHERS_H

#include "lib/client.h"

/* Adds an outcome to ALL for each of SANDBOXES, the agent's list from "reload_owners". */
void live_change_others(struct sbx_client *client, const char *name, uint64_t flags,
			struct json_object *sandboxes, struct json_object *all);

#endif
