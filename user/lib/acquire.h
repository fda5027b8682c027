/* SPDX-License-Identifier: MIT */
/* Naming a policy's bucket to the agent, and sending the spec if the agent lacks it. */
#ifndef SBX_LIB_ACQUIRE_H
#define SBX_LIB_ACQUIRE_H

#include "lib/resolution.h"

struct acquire_details {
	const char *layer; /* to lay over the workspace; may be NULL */
	/* Set on success. */
	struct profile *profile; /* a reference, which the caller puts */
	struct buffer *rules;	 /* unless it is NULL, gets what rules_encode() adds */
	char key[ACQUIRE_KEY_SIZE + 1];
};

/*
 * Sends REQUEST, which it takes, with the fields that name the policy's bucket as of now. Waits
 * for a reply of KIND. DETAILS may be NULL. Sets CONN, which must be NULL, to the connection that
 * it used. It takes that only after resolving the policy, so that a new agent starts meanwhile.
 */
int acquire_call(struct sbx_policy *policy, struct connection **conn, struct json_object *request,
		 const char *kind, struct message *reply, struct acquire_details *details,
		 struct sbx_error *err);
/* The key of the policy's bucket as of now, without a layer. */
int acquire_key(struct sbx_policy *policy, char key[ACQUIRE_KEY_SIZE + 1], struct sbx_error *err);
#endif
