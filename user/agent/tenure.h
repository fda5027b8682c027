/* SPDX-License-Identifier: MIT */
/* When a user's own agent ends: once it is idle, has lost its socket, or makes way for another. */
#ifndef SBX_AGENT_TENURE_H
#define SBX_AGENT_TENURE_H

#include <event2/event.h>
#include <sys/stat.h>

#include "protocol/message.h"

struct agent;

struct tenure {
	struct event *tick; /* NULL for any other agent */
	uint64_t busy_us;   /* when it last had a client or a sandbox */
	struct json_object *traits;
	char *program;
	struct stat program_then, config_then;
};

int tenure_begin(struct agent *agent, struct sbx_error *err);
void tenure_done(struct tenure *tenure);
/* Adds what tells a client whether this agent can stand in for one that it would start. */
void tenure_describe(const struct agent *agent, struct json_object *hello);
int tenure_serve_retire(void *peer, struct message *request, struct sbx_error *err);

#endif
