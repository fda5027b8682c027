/* SPDX-License-Identifier: MIT */
/*
 * A sandbox starts in two halves. The first is the same for every user and policy, and leaves a
 * blank: a child of the agent in new cgroups and namespaces, which waits for its one order.
 */
#ifndef SBX_POOL_SPAWN_H
#define SBX_POOL_SPAWN_H

#include "pool/cgroup.h"
#include "pool/identity.h"

struct site;

/* What a blank must know from the start. Most sandboxes need neither. */
#define BLANK_HOST_NETWORK (1U << 0)
#define BLANK_CPU_LIMIT (1U << 1)

struct blank {
	pid_t pid; /* 0 if there is none */
	int pidfd;
	int control_fd;
	char name[CGROUP_BOX_NAME_SIZE];
	struct cgroup_box box;
};

int spawn_blank(const struct site *site, unsigned int kind, struct blank *out,
		struct sbx_error *err);
/*
 * Makes a worker of it. On its control socket comes "mounted" or an error from the confining code,
 * which the client cannot tamper with, and after that whatever the worker says. DOOR_FD may be -1.
 */
int spawn_order(const struct blank *blank, const struct identity *identity, const struct spec *spec,
		int door_fd, struct sbx_error *err);
/* Kills a blank, if there is one, and clears it away: at once, or else from the loop. */
void spawn_discard(const struct site *site, struct blank *blank);

#endif
