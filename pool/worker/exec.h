/* SPDX-License-Identifier: MIT */
/* From a client's request to a running program. */
#ifndef SBX_POOL_WORKER_EXEC_H
#define SBX_POOL_WORKER_EXEC_H

#include "pool/worker/command.h"

#define EXEC_SHAPE \
	"argv:a env:a bulk:b kit:b passed:n cwd:s! umask:n stdio:s timeout_ms:n policy_hash:s "

/* Starts what REQUEST describes. OUTPUT, unless it is NULL, replaces its stdout and stderr. */
int exec_start(struct session *session, const struct message *request, const int output[2],
	       struct command **out, struct sbx_error *err);

#endif
