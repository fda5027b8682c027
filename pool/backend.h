/* SPDX-License-Identifier: MIT */
/*
 * The interface between the pool and one kind of sandbox. Every sandbox has one process on the
 * host, in cgroups that the enforcer knows, and ends when that process does. The process speaks the
 * worker's protocol on its control socket, including the requests to reset and to pause. The pool
 * needs only the process and the cgroups to kill a sandbox, or to adopt one from an earlier agent.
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
	/*
	 * Does part of the next start in advance. Called whenever that work may have been used up.
	 */
	void (*prepare)(struct pool_env *env);
	/* Drops what was prepared, because the host's mounts have changed or the agent ends. */
	void (*unprepare)(struct pool_env *env);
	/*
	 * Makes the process and its cgroups. The process waits for start(), so that the enforcer
	 * can be set up first.
	 */
	int (*create)(struct pool_env *env, const struct spec *spec, struct sandbox_process *out,
		      struct sbx_error *err);
	/* ADOPT_FD is the socket on which it listens for a later agent, or -1. */
	int (*start)(const struct sandbox_process *process, const struct identity *identity,
		     const struct spec *spec, int adopt_fd, struct sbx_error *err);
	/* Kills and cleans up a process that never became a sandbox. */
	void (*discard)(const struct pool_env *env, struct sandbox_process *process);
	/* Reads the first message from its control socket. */
	int (*read_report)(struct message *message, struct sandbox_report *out,
			   struct sbx_error *err);
	/* Rewrites the error of a failed start if the cause is the host, and not that sandbox. */
	void (*explain)(const struct pool_env *env, struct sbx_error *err);
	/* Whether an idle sandbox now differs from a newly started one. */
	bool (*has_changed)(int watch_fd);
};

#endif
