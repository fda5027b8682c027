/* SPDX-License-Identifier: MIT */
#ifndef SBX_LIB_CLIENT_H
#define SBX_LIB_CLIENT_H

#include <sys/types.h>

#include "base/host.h"
#include "lib/link.h"

struct sbx_client {
	struct link agent; /* first, so that it leads back to the client */
	char *socket;	   /* of a shared agent, as an absolute path */
	pthread_mutex_t greeting;
	struct message hello;
	struct host host;
	pid_t private;	    /* the private agent, or 0 */
	bool per_user;	    /* the agent is the user's own */
	const char *misfit; /* how that one differs from what the caller would start, or NULL */
	mode_t umask;	    /* the process's, when it connected */
};

/* Waits for the agent's greeting, unless it has come. `hello` and `host` are set only then. */
int client_await(struct sbx_client *client, struct sbx_error *err);
/* Like sbx_connect(), to a new private agent even if a shared one runs. */
int client_connect_private(struct sbx_client **out, struct sbx_error *err);
/* Fails if the agent serves this caller only with the sandboxes that it has already. */
int client_check_fit(const struct sbx_client *client, struct sbx_error *err);

#endif
