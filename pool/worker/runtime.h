/* SPDX-License-Identifier: MIT */
/*
 * The worker's side of `sbx-wasm serve`, which holds WasmEdge loaded and forks the modules'
 * processes. Like the worker it is outside the policy, so a policy need not grant its libraries.
 * It starts with a sandbox's first module, and stays across jobs that ran nothing but modules.
 */
#ifndef SBX_POOL_WORKER_RUNTIME_H
#define SBX_POOL_WORKER_RUNTIME_H

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

struct worker;

struct runtime {
	pid_t pid; /* 0 unless it runs; the next two count only then */
	int fd;
	struct event *event;
	char complaint[300];	      /* why it did not start */
	struct module_process *spare; /* forked ahead of time; may be NULL */
	unsigned int
		native_commands; /* of this job: each could have left a process, or changed it */
};

/* Starts it if need be, and asks for a process in CGROUP_FD, or -1. Returns that one's socket. */
int runtime_fork(struct worker *worker, int cgroup_fd, struct sbx_error *err);
/* Why a process that was asked for never came. */
const char *runtime_complaint(struct worker *worker);
/* Kills it. Modules that already run go on. */
void runtime_stop(struct worker *worker);

#endif
