/* SPDX-License-Identifier: MIT */
/*
 * What tells one command's processes from another's: a cgroup of their own or, where the sandbox
 * has no cgroups, their RLIMIT_LOCKS, which the kernel ignores and seccomp keeps them from
 * changing.
 */
#ifndef SBX_POOL_WORKER_CMD_CGROUP_H
#define SBX_POOL_WORKER_CMD_CGROUP_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/buffer.h"

struct cmd_cgroup {
	uint64_t number;
	uint64_t id; /* the cgroup's, or else the number */
	int fd;	     /* or -1 */
	int cpu_fd;
};

struct cmd_cgroups {
	int jobs_fd; /* -1 without cgroups */
	int pids_events_fd;
	bool has_memory;
	uint64_t last_number;
	uint64_t latest_id;	 /* of the command cgroup that was taken last */
	struct cmd_cgroup spare; /* made ahead of time, if its number is not 0 */
	struct buffer spent;	 /* numbers of those that are yet to be removed */
};

struct figures {
	uint64_t cpu_us;
	uint64_t memory_peak;
	uint64_t oom_kills;
};

void cmd_cgroups_init(struct cmd_cgroups *cgroups, int jobs_fd);
/* Does the slow work while nobody waits: removes used cgroups and makes the next one. */
void cmd_cgroups_tidy(struct cmd_cgroups *cgroups);
/*
 * Call it with no process left. Restarts the RLIMIT_LOCKS marks from 1, as commands can read them.
 */
void cmd_cgroups_restart(struct cmd_cgroups *cgroups);
/* How often a fork has failed at the limit of processes. */
uint64_t cmd_cgroups_refused_forks(const struct cmd_cgroups *cgroups);

/* Each is used once: on some kernels, a killed cgroup kills whatever is cloned into it. */
int cmd_cgroup_take(struct cmd_cgroups *cgroups, struct cmd_cgroup *cmd_cgroup);
/* Sets the RLIMIT_LOCKS mark if there are no cgroups. Runs in the command's process. */
int cmd_cgroup_mark(const struct cmd_cgroups *cgroups, const struct cmd_cgroup *cmd_cgroup,
		    const uint64_t key[2]);
/* The same for another process. */
int cmd_cgroup_mark_other(const struct cmd_cgroups *cgroups, const struct cmd_cgroup *cmd_cgroup,
			  pid_t pid, const uint64_t key[2]);
/* The ID of the command cgroup that a process is in, or 0. Any thread may ask. */
uint64_t cmd_cgroup_id_of(const struct cmd_cgroups *cgroups, pid_t pid);
/* Kills what is left of a command, even after cmd_cgroup_put(). Returns true if nothing was. */
bool cmd_cgroup_kill(const struct cmd_cgroups *cgroups, uint64_t number);
/* Overwrites the figures that the cgroup knows. */
void cmd_cgroup_measure(const struct cmd_cgroups *cgroups, const struct cmd_cgroup *cmd_cgroup,
			struct figures *figures);
void cmd_cgroup_put(struct cmd_cgroups *cgroups, struct cmd_cgroup *cmd_cgroup);

#endif
