/* SPDX-License-Identifier: MIT */
/*
 * Landlock in two layers. The worker enters the first, which scopes signals and unix sockets, so
 * that all commands share it and can reach each other. Commands enter the second, with the rules
 * for files and ports.
 *
 * With a supervisor, the first layer also limits what the supervisor can write, and the second
 * grants no writing.
 */
#ifndef SBX_POOL_WORKER_LANDLOCK_H
#define SBX_POOL_WORKER_LANDLOCK_H

#include "pool/worker/readable.h"

struct landlock {
	unsigned int abi; /* 0: not in use, and the functions do nothing */
	const struct spec *spec;
	int ruleset_fd; /* of the second layer */
	uint64_t digest;
	struct sources sources;
};

int landlock_init(struct landlock *landlock, unsigned int abi, const struct spec *spec,
		  struct sbx_error *err);
int landlock_restrict(int ruleset_fd);

/* For a sandbox without a supervisor. Runs in a command's process, and lets it reopen FDS. */
int landlock_enter(const struct landlock *landlock, const int *fds, size_t count);

/* For a supervised sandbox. Returns 1 if the granted files, and so the ruleset, have changed. */
int landlock_refresh(struct landlock *landlock);
/* Sets *RULESET_FD to a new ruleset if a command needs one to reopen INPUTS for reading. */
int landlock_rules_for_inputs(const struct landlock *landlock, const int *inputs, size_t count,
			      int *ruleset_fd);

#endif
