/* SPDX-License-Identifier: MIT */
/* One request, on a thread of its own. */
#ifndef SBX_SERVE_CALL_H
#define SBX_SERVE_CALL_H

#include "serve/peer.h"

struct call;

enum agent_need {
	AGENT_NONE,
	AGENT_ANY,
	AGENT_SHARED, /* one that outlasts this process */
};

struct method {
	const char *name;
	int (*run)(struct call *call);
	/* NAME:TYPE for each parameter, with a "!" if it is required. See params.h. */
	const char *shape;
	enum agent_need agent;
};

/* Each ends in an empty entry. */
extern const struct method sandbox_methods[], command_methods[], job_methods[], file_methods[],
	workspace_methods[], policy_methods[], host_methods[];

struct call {
	struct peer *peer;
	const struct method *method;
	struct json_object *id;
	struct json_object *params;
	struct sbx_sandbox *sandbox; /* that "handle" names */
	struct sbx_client *client; /* of the open sandbox that "id" names, or as the method needs */
	int cancel_fd;
	int wake_fd;
	struct sbx_error err;
	/* The method sets at most one. */
	struct json_object *result;
	char *json;
	char *text; /* the result is this string */

	/* Under the peer's lock. */
	struct handle *handle;
	struct sbx_process *process; /* that other calls may signal */
	struct buffer inbox;
	const char *input_fault; /* why input was dropped; static */
	bool input_ended;
	bool was_closed;
	uint64_t untaken; /* the cost of events that the client has yet to take */
	struct call *prev, *next;
};

/* For the reading thread. May take the content of BYTES. */
void call_start(struct peer *peer, const struct method *method, struct rpc_request *request,
		struct buffer *bytes);
/* Needs the peer's lock. */
struct call *call_find(struct peer *peer, struct json_object *id);

bool call_was_cancelled(const struct call *call);

#endif
