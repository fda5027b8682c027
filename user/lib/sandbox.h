/* SPDX-License-Identifier: MIT */
#ifndef SBX_LIB_SANDBOX_H
#define SBX_LIB_SANDBOX_H

#include "lib/acquire.h"
#include "rules/denial.h"

struct sbx_sandbox {
	struct sbx_client *client;
	char id[SBX_ID_LENGTH + 1];
	struct link worker;
	struct connection *lease; /* the connection to the agent that holds the lease, or NULL */
	struct profile *profile;
	struct ask_broker *ask_broker; /* or NULL */
	struct interpreter *interpreters;
	atomic_bool dirty;
	pid_t pid;	     /* of its worker, if this handle started it */
	bool owns_workspace; /* it is leased, and its workspace is yet to be released */
};

DEFINE_CLEANUP(struct sbx_sandbox *, sbx_release)
#define auto_sandbox auto_cleanup(sbx_release_ptr)

struct sandbox_order {
	struct sbx_sandbox_opts opts;
	bool keep;	/* a created sandbox, not a leased one */
	const char *id; /* NULL lets the agent choose */
	struct acquire_details details;
};

/* Fills a zeroed ORDER from a caller's options. */
int sandbox_take_order(struct sandbox_order *order, const struct sbx_sandbox_opts *opts, bool keep,
		       struct sbx_error *err);
/* Gets a worker from the agent, whatever the order's options say of the workspace. */
int sandbox_acquire(struct sbx_policy *policy, struct sandbox_order *order,
		    struct sbx_sandbox **out, struct sbx_error *err);

/* A request to the agent about the sandbox with that ID. */
struct json_object *sandbox_request(const char *kind, const char *id);
/* Makes an acquired sandbox a created one. */
int sandbox_keep(struct sbx_sandbox *sandbox, uint64_t lifetime_ms, struct sbx_error *err);
/* As sbx_attach(), for callers that may hold the workspace's lock. */
int sandbox_attach(struct sbx_client *client, const char *id, struct sbx_sandbox **out,
		   struct sbx_error *err);

#endif
