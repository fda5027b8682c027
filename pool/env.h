/* SPDX-License-Identifier: MIT */
/* Resources and settings that all of an agent's sandboxes share. */
#ifndef SBX_POOL_ENV_H
#define SBX_POOL_ENV_H

#include <sys/resource.h>

#include "pool/backend.h"

enum program {
	PROGRAM_WORKER,
	PROGRAM_PROXY,
	PROGRAM_FETCH,
	PROGRAM_TLS,
	PROGRAM_VM,
	PROGRAM_COUNT,
};

struct pool_env {
	struct event_base *loop;
	struct cgroup_tree cgroups;
	const struct backend *backend;
	bool keeps_spare;
	struct sandbox_process spare; /* made in advance by the back end */
	struct host host;
	bool user_namespace; /* the agent lacks the capabilities to do without */
	/* Held open, so that an upgrade cannot mix versions. Only the worker's is never -1. */
	int programs[PROGRAM_COUNT];
	int programs_fd; /* their folder */
	char *const *proxy_env;
	struct rlimit open_files; /* as they were before the agent raised its own */
	char *state_path;
	char *socket_path;
	int state_fd; /* the folder of state files; -1 if no later agent will adopt workers */
};

/* Makes ENV safe for pool_env_close(). */
void pool_env_init(struct pool_env *env, const struct backend *backend);
/* Finds the programs, and how to make namespaces. */
int pool_env_open(struct pool_env *env, struct sbx_error *err);
void pool_env_close(struct pool_env *env);
const char *pool_env_program_name(enum program program);

#endif
