/* SPDX-License-Identifier: MIT */
#ifndef SBX_POOL_SPAWN_H
#define SBX_POOL_SPAWN_H

#include <sys/resource.h>

#include "pool/cgroup.h"
#include "pool/identity.h"

/* What is the same for all of an agent's sandboxes. */
struct site {
	struct cgroup_tree cgroups;
	struct host host;
	bool user_namespace;	  /* the agent lacks the capabilities to do without */
	int worker_fd;		  /* the program */
	struct rlimit open_files; /* as they were before the agent raised its own */
	char *state_path;
	char *socket_path;
};

struct spawned {
	pid_t pid;
	int pidfd;
	int control_fd;
};

/*
 * Starts a worker in BOX. On its control socket comes "mounted" or an error from the confining
 * code, which the client cannot tamper with, and after that whatever the worker says.
 */
int spawn_worker(const struct site *site, const struct identity *identity, const struct spec *spec,
		 const struct cgroup_box *box, struct spawned *out, struct sbx_error *err);

#endif
