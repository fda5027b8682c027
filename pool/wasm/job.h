/* SPDX-License-Identifier: MIT */
/* The process of one module, from the fork to its end. wasm_start.h has its messages. */
#ifndef SBX_POOL_WASM_JOB_H
#define SBX_POOL_WASM_JOB_H

/* Waits on the socket FD for a command, becomes confined like one, and runs its module. */
__attribute__((noreturn)) void job_run(int fd);

#endif
