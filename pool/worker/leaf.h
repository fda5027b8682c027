/* SPDX-License-Identifier: MIT */
/*
 * What tells one command's processes from another's: a cgroup of their own or, where the sandbox
 * has no cgroups, their RLIMIT_LOCKS, which the kernel ignores and seccomp keeps them from
 * changing.
 */
#ifndef SBX_WORKER_LEAF_H
#define SBX_WORKER_LEAF_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/buffer.h"

struct leaf {
	uint64_t number;
	uint64_t id; /* the cgroup's, or else the number */
	int fd;	     /* or -1 */
	int cpu_fd;
};

struct leaves {
	int jobs_fd; /* -1 without cgroups */
	int pids_events_fd;
	bool has_memory;
	uint64_t last_number;
	uint64_t latest_id;  /* of the leaf that was taken last */
	struct leaf spare;   /* made ahead of time, if its number is not 0 */
	struct buffer spent; /* numbers of those that are yet to be removed */
};

struct figures {
	uint64_t cpu_us;
	uint64_t memory_peak;
	uint64_t oom_kills;
};

void leaves_init(struct leaves *leaves, int jobs_fd);
/* Does the slow work, for when nobody waits: removes spent leaves and makes the next one. */
void leaves_tidy(struct leaves *leaves);
/* With no process left: marks, which commands can read, start from 1 again. */
void leaves_restart(struct leaves *leaves);
/* How often a fork has failed at the limit of processes. */
uint64_t leaves_refused_forks(const struct leaves *leaves);

/* A leaf serves once: on some kernels, one that was killed kills whatever is cloned into it. */
int leaf_take(struct leaves *leaves, struct leaf *leaf);
/* In the command's process. */
int leaf_mark(const struct leaves *leaves, const struct leaf *leaf, const uint64_t key[2]);
/* The ID of the leaf that a process is in, or 0. Any thread may ask. */
uint64_t leaf_id_of(const struct leaves *leaves, pid_t pid);
/* Kills what is left of a command, also after leaf_put(). Returns whether it found nothing. */
bool leaf_kill(const struct leaves *leaves, uint64_t number);
/* Overwrites the figures that the cgroup knows. */
void leaf_measure(const struct leaves *leaves, const struct leaf *leaf, struct figures *figures);
void leaf_put(struct leaves *leaves, struct leaf *leaf);

#endif
