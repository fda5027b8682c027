/* SPDX-License-Identifier: MIT */
/* A policy handle: naming its bucket to the agent, and sending the spec if the agent lacks it. */
#ifndef SBX_LIB_CLAIM_H
#define SBX_LIB_CLAIM_H

#include "lib/client.h"
#include "lib/profile.h"

struct sbx_policy {
	struct sbx_client *client;
	char *reference;       /* absolute, if it is a file */
	char *workspace;       /* absolute, but not resolved */
	char *origin;	       /* the project's folder, if the workspace is a worktree of it */
	struct buffer protect; /* for the policy_request */
	bool best_effort;
	pthread_mutex_t lock;
	struct resolution *current;
};

#define CLAIM_KEY_SIZE 64

struct claim_details {
	const char *layer; /* to lay over the workspace; may be NULL */
	/* Set on success. */
	struct profile *profile; /* a use, which the caller puts */
	struct buffer *rules;	 /* unless it is NULL, gets what rules_encode() adds */
	char key[CLAIM_KEY_SIZE + 1];
};

/*
 * Sends REQUEST, which it takes, with the fields that name the policy's bucket as of now. Waits
 * for a reply of KIND. DETAILS may be NULL.
 */
int claim_call(struct sbx_policy *policy, struct line *line, struct json_object *request,
	       const char *kind, struct message *reply, struct claim_details *details,
	       struct sbx_error *err);
/* The key of the policy's bucket as of now, without a layer. */
int claim_key(struct sbx_policy *policy, char key[CLAIM_KEY_SIZE + 1], struct sbx_error *err);
/* Opens the same policy for WORKSPACE, which is a worktree of ORIGIN. */
int claim_vary(const struct sbx_policy *policy, const char *workspace, const char *origin,
	       struct sbx_policy **out, struct sbx_error *err);

DEFINE_CLEANUP(struct sbx_policy *, sbx_policy_close)
#define auto_policy_handle auto_cleanup(sbx_policy_close_ptr)

#endif
