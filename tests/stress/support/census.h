/* SPDX-License-Identifier: MIT */
/* What the agent holds, as the kernel tells it. */
#ifndef STRESS_CENSUS_H
#define STRESS_CENSUS_H

#include "rig.h"

struct census {
	size_t processes; /* the agent's children, ended ones too */
	size_t cgroups;
	size_t mounts;
	size_t descriptors;
	size_t map_entries;
	size_t state_files;
};

/* Finds the agent's cgroups and pins, for which it must have a sandbox. */
void census_init(void);
/* NULL if the agent has none. */
const char *agent_cgroup(void);
const char *agent_pins(void);
/* Opens one of the pinned maps. */
int open_map(const char *name);
size_t count_matches(const char *pattern);
/* Fills PIDS with the children of PARENT that have the name COMM, or any for NULL. */
size_t list_children(pid_t parent, const char *comm, pid_t *pids, size_t room);
/* A field of a file such as /proc/meminfo. */
long read_figure(const char *path, const char *key);

/* Empties the pool, and counts what is left. */
struct census census_take(void);
/* Reports whether the agent comes to hold no more than it did BEFORE. */
void census_check(const struct census *before);

#endif
