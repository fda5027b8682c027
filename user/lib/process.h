/* SPDX-License-Identifier: MIT */
#ifndef SBX_LIB_PROCESS_H
#define SBX_LIB_PROCESS_H

#include "lib/sandbox.h"

DEFINE_CLEANUP(struct sbx_process *, sbx_process_free)
#define auto_process auto_cleanup(sbx_process_free_ptr)

/* The shorter of WANTED_MS and the policy's timeout, where 0 is none. */
uint64_t process_timeout_ms(const struct sbx_sandbox *sandbox, uint64_t wanted_ms);
/* As sbx_spawn(), for options that are checked already. The policy's timeout does not apply. */
int process_spawn(struct sbx_sandbox *sandbox, const struct sbx_exec_opts *opts,
		  struct sbx_process **process, struct sbx_error *err);
/*
 * Sets STATE, which the process owns, to what result_make() needs: the worker's "checkpoint", or
 * its "exit" if the command has ended.
 */
int process_checkpoint(struct sbx_process *process, struct json_object **state,
		       struct sbx_error *err);

#endif
