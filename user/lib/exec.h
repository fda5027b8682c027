/* SPDX-License-Identifier: MIT */
/* The request that starts a command, in the foreground or as a job. */
#ifndef SBX_LIB_EXEC_H
#define SBX_LIB_EXEC_H

#include "lib/sandbox.h"

/* STDIO has descriptors, or SBX_STDIO_DEFAULT for /dev/null, or SBX_STDIO_CLOSED. */
int exec_send(struct sbx_sandbox *sandbox, struct connection *conn, const char *kind,
	      const struct sbx_exec_opts *opts, const int stdio[3], struct sbx_error *err);

#endif
