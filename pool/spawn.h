/* SPDX-License-Identifier: MIT */
#ifndef SBX_POOL_SPAWN_H
#define SBX_POOL_SPAWN_H

#include "pool/identity.h"
#include "pool/site.h"

struct spawned {
	pid_t pid;
	int pidfd;
	int control_fd;
};

/*
 * Starts a worker in BOX. On its control socket comes "mounted" or an error from the confining
 * code, which the client cannot tamper with, and after that whatever the worker says. DOOR_FD may
 * be -1.
 */
int spawn_worker(struct site *site, const struct identity *identity, const struct spec *spec,
		 const struct cgroup_box *box, int door_fd, struct spawned *out,
		 struct sbx_error *err);

#endif
