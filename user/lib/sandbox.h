/* SPDX-License-Identifier: MIT */
#ifndef SBX_LIB_SANDBOX_H
#define SBX_LIB_SANDBOX_H

#include "audit/denial.h"
#include "lib/client.h"
#include "lib/profile.h"

struct sbx_sandbox {
	struct sbx_client *client;
	char id[SANDBOX_ID_SIZE + 1];
	struct link worker;
	struct line *lease; /* the agent's line that a leased sandbox ends with, or NULL */
	struct profile *profile;
	atomic_bool dirty;
};

/* A request to the agent about the sandbox with that ID. */
struct json_object *sandbox_request(const char *kind, const char *id);

#endif
