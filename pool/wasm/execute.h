/* SPDX-License-Identifier: MIT */
/* Running a module's `_start` in WasmEdge, within its limits. */
#ifndef SBX_POOL_WASM_EXECUTE_H
#define SBX_POOL_WASM_EXECUTE_H

#include <stdint.h>

#include "base/buffer.h"

/* A limit of 0 is none. */
struct execution {
	const char *const *argv;
	const char *const *env;
	const char *cwd;
	uint64_t fuel;
	uint64_t memory;
	uint64_t open_files;
	struct buffer module; /* from binary_read() */
	struct buffer code;   /* the same as sbx compiled it, or empty */
};

/* Makes what every module needs, once, before the forks. */
void execute_prepare(void);
/* After a fork, while no job waits: takes page faults that the job would take otherwise. */
void execute_warm_up(void);
/* Does nothing if SOFT is 0. Returns -1 with errno set, or 0. */
int execute_lower_limit(int resource, uint64_t soft, uint64_t hard);
__attribute__((noreturn)) void execute(struct execution *execution);

#endif
