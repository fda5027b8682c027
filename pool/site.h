/* SPDX-License-Identifier: MIT */
/* What is the same for all of an agent's sandboxes. */
#ifndef SBX_POOL_SITE_H
#define SBX_POOL_SITE_H

#include <sys/resource.h>

#include "pool/spawn.h"

enum program {
	PROGRAM_WORKER,
	PROGRAM_PROXY,
	PROGRAM_FETCH,
	PROGRAM_COUNT,
};

struct site {
	struct event_base *loop;
	struct cgroup_tree cgroups;
	bool keeps_reserve;
	struct blank reserve;
	struct host host;
	bool user_namespace; /* the agent lacks the capabilities to do without */
	/* Held open, so that an upgrade cannot mix versions. Only the worker's is never -1. */
	int programs[PROGRAM_COUNT];
	char *const *proxy_env;
	struct rlimit open_files; /* as they were before the agent raised its own */
	char *state_path;
	char *socket_path;
	int roster_fd; /* the folder of roster.h, or -1 if no later agent will look for workers */
};

/* Makes SITE safe for site_close(). */
void site_init(struct site *site);
/* Finds the programs, and how to make namespaces. */
int site_open(struct site *site, struct sbx_error *err);
void site_close(struct site *site);
const char *site_program_name(enum program program);

#endif
