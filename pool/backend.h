/* SPDX-License-Identifier: MIT */
/*
 * What the pool needs of a kind of sandbox. Each kind has one process on the host, in cgroups that
 * an enforcer knows, whose end is the sandbox's end. Through its control socket it speaks the
 * worker's protocol, which has the requests to reset and to pause. The pool kills it, and adopts it
 * from an earlier agent, by that process and those cgroups alone.
 */
#ifndef SBX_POOL_BACKEND_H
#define SBX_POOL_BACKEND_H

#include "pool/cgroup.h"
#include "pool/identity.h"
#include "protocol/message.h"

#include <sbx_bpf.h>

struct pool_env;

struct sandbox_process {
	pid_t pid; /* 0 if there is none */
	int pidfd;
	int control_fd;
	char name[CGROUP_BOX_NAME_SIZE];
	struct cgroup_box box;
};

/* What a sandbox reports once it is confined, before any code of its user has run. */
struct sandbox_report {
	dev_t devices[SBX_FS_COUNT]; /* of its private file systems */
	int watch_fd;		     /* for has_changed(); the caller closes it */
};

struct backend {
	/* Whether a sandbox can be reset for another job. Otherwise each serves one. */
	bool resets;
	/* Does ahead of time what it can of a start. It is called whenever that may have been used
	 * up. */
	void (*prepare)(struct pool_env *env);
	/* Drops what was prepared, because the host's mounts have changed or the agent ends. */
	void (*unprepare)(struct pool_env *env);
	/* Makes the process and its cgroups. It does nothing until start(), so that an enforcer can
	 * come first. */
	int (*create)(struct pool_env *env, const struct spec *spec, struct sandbox_process *out,
		      struct sbx_error *err);
	/* ADOPT_FD is the socket on which it listens for a later agent, or -1. */
	int (*start)(const struct sandbox_process *process, const struct identity *identity,
		     const struct spec *spec, int adopt_fd, struct sbx_error *err);
	/* Kills a process that did not get to be a sandbox, and clears it away. */
	void (*discard)(const struct pool_env *env, struct sandbox_process *process);
	/* Reads the first message from its control socket. */
	int (*read_report)(struct message *message, struct sandbox_report *out,
			   struct sbx_error *err);
	/* Whether an idle sandbox is no longer what a new one would be. */
	bool (*has_changed)(int watch_fd);
};

#endif
