/* SPDX-License-Identifier: MIT */
#ifndef SBX_SERVE_COMMANDS_H
#define SBX_SERVE_COMMANDS_H

#include "serve/params.h"

#define SHAPE_COMMAND "argv:l shell:s language:s code:t env:o cwd:s timeout_ms:n "

/* From the parameters of SHAPE_COMMAND. OPTS needs an exec_opts_done(), also after a failure. */
int exec_opts_of(struct call *call, struct sbx_exec_opts *opts);
void exec_opts_done(struct sbx_exec_opts *opts);
#define auto_exec_opts auto_cleanup(exec_opts_done)

/* Sends the output that RESULT holds, and makes the rest the call's result. Frees RESULT. */
int command_conclude(struct call *call, struct sbx_result *result);

#endif
