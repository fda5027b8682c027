/* SPDX-License-Identifier: MIT */
/*
 * Landlock in two layers. The worker enters the first, which scopes signals and unix sockets, so
 * that all commands share it and can reach each other. Each command enters the second, with the
 * rules for files and ports, which would keep the worker from its cgroups.
 */
#ifndef SBX_WORKER_LANDLOCK_H
#define SBX_WORKER_LANDLOCK_H

#include "protocol/spec.h"

struct landlock {
	unsigned int abi; /* 0: not in use, and the functions do nothing */
	const struct spec *spec;
	int ruleset_fd;
};

int landlock_init(struct landlock *landlock, unsigned int abi, const struct spec *spec,
		  struct sbx_error *err);
/* In a command's process. It may reopen the files that are its stdio, as it has them. */
int landlock_enter(const struct landlock *landlock, const int stdio[3]);

#endif
