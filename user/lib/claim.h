/* SPDX-License-Identifier: MIT */
/* A policy handle: naming its bucket to the agent, and sending the spec if the agent lacks it. */
#ifndef SBX_LIB_CLAIM_H
#define SBX_LIB_CLAIM_H

#include "lib/client.h"
#include "lib/profile.h"

struct sbx_policy {
	struct sbx_client *client;
	char *reference; /* absolute, if it is a file */
	char *workspace; /* absolute, but not resolved */
	bool best_effort;
	pthread_mutex_t lock;
	struct resolution *current;
};

/*
 * Sends REQUEST, which it takes, with the fields that name the policy's bucket as of now. Waits
 * for a reply of KIND. PROFILE, which may be NULL, gets a use of that bucket's profile.
 */
int claim_call(struct sbx_policy *policy, struct line *line, struct json_object *request,
	       const char *kind, struct message *reply, struct profile **profile,
	       struct sbx_error *err);

#endif
