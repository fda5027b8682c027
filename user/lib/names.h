/* SPDX-License-Identifier: MIT */
/* Sandboxes' names. The agent knows those of running sandboxes, and the store those of workspaces.
 */
#ifndef SBX_LIB_NAMES_H
#define SBX_LIB_NAMES_H

#include "lib/sandbox.h"

/* Fails if a new sandbox cannot have NAME, or a workspace that is kept has it. NAME may be NULL. */
int names_check_new(struct sbx_client *client, const char *name, struct sbx_error *err);
/* Has the agent give NAME, unless that is NULL, to a sandbox that was just acquired. */
int names_give(struct sbx_sandbox *sandbox, const char *name, struct sbx_error *err);
/* Returns ID, filled in, if a sandbox or a workspace has the name GIVEN, and otherwise GIVEN. */
const char *names_resolve(struct sbx_client *client, const char *given, char id[SBX_ID_LENGTH + 1]);

#endif
