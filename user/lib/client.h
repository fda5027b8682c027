/* SPDX-License-Identifier: MIT */
#ifndef SBX_LIB_CLIENT_H
#define SBX_LIB_CLIENT_H

#include <sys/types.h>

#include "enforcer/host.h"
#include "lib/link.h"

struct sbx_client {
	struct link agent; /* first, so that it leads back to the client */
	char *socket;	   /* of a shared agent, as an absolute path */
	struct message hello;
	struct host host;
	pid_t private; /* the private agent, or 0 */
	mode_t umask;  /* the process's, when it connected */
};

/*
 * sbx_connect() in two halves, so that a policy can be read while the agent answers or starts. In
 * between, the client serves only one sbx_acquire() of a deferred policy, which does the second.
 */
int client_begin(const struct sbx_connect_opts *opts, struct sbx_client **client,
		 struct sbx_error *err);
int client_await(struct sbx_client *client, struct sbx_error *err);

#endif
