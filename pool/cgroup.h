/* SPDX-License-Identifier: MIT */
/*
 * The agent's cgroups, on v2 only:
 *
 *   BASE/sbx/AGENT/SANDBOX/worker
 *   BASE/sbx/AGENT/SANDBOX/jobs/N     limits sit on `jobs`, where they cannot hit the worker
 */
#ifndef SBX_POOL_CGROUP_H
#define SBX_POOL_CGROUP_H

#include <limits.h>

#include "base/host.h"
#include "protocol/spec.h"

#define CGROUP_NAME_SIZE 32
#define CGROUP_BOX_NAME_SIZE 24

struct cgroup_tree {
	int parent_fd;
	int fd; /* locked for as long as the agent lives; -1 if it has no cgroups */
	char name[CGROUP_NAME_SIZE];
	char path[PATH_MAX];
	uint64_t id;
	unsigned int level;
	unsigned int controllers;	 /* HOST_LIMIT_* */
	struct sbx_error no_controllers; /* why there are none, if that is known */
};

/*
 * Opens the tree NAME, or a new one if NAME is NULL, below BASE. A null BASE means the highest
 * cgroup that this user has. Also removes the trees of dead agents, once they are empty.
 */
int cgroup_tree_open(struct cgroup_tree *tree, const char *base, const char *name,
		     struct sbx_error *err);
bool cgroup_tree_is_populated(const struct cgroup_tree *tree);
/*
 * Kills and removes each sandbox unless SPARE, which may be NULL, returns true for it. Returns
 * whether all of those are gone.
 */
bool cgroup_tree_purge(const struct cgroup_tree *tree,
		       bool (*spare)(void *context, const char *name), void *context,
		       int timeout_ms);
/* Leaves the tree in place if it still has processes. */
void cgroup_tree_close(struct cgroup_tree *tree);

/* A name that no other tree or sandbox has. */
void cgroup_random_name(char *name, size_t size, const char *prefix);

struct cgroup_box {
	char name[CGROUP_BOX_NAME_SIZE]; /* empty if there is none */
	unsigned int controllers;
	int worker_fd;
	int jobs_fd;
	uint64_t worker_id;
	uint64_t jobs_id;
};

/* Makes one sandbox's cgroups, if the agent has any. The caller removes BOX even on failure. */
int cgroup_box_make(const struct cgroup_tree *tree, const char *name, bool limit_cpu,
		    struct cgroup_box *box, struct sbx_error *err);
/* Sets the limits, and lets UID create, freeze, kill and remove command cgroups below `jobs`. */
int cgroup_box_assign(const struct cgroup_box *box, const struct spec_header *spec, uid_t uid,
		      struct sbx_error *err);
/* Finds a sandbox of an earlier agent. BOX stays empty if it is gone. */
void cgroup_box_find(const struct cgroup_tree *tree, const char *name, struct cgroup_box *box);
/* Returns the worker's cgroup, which the caller closes, or -errno. */
int cgroup_box_open_worker(const struct cgroup_tree *tree, const struct cgroup_box *box);
void cgroup_box_kill(const struct cgroup_tree *tree, const struct cgroup_box *box);
/* -EBUSY while processes remain. */
int cgroup_box_remove(const struct cgroup_tree *tree, struct cgroup_box *box);
/* Kills the remaining processes, waits for them and removes the cgroups. */
void cgroup_box_purge(const struct cgroup_tree *tree, struct cgroup_box *box, int timeout_ms);

#endif
