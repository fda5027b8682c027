/* SPDX-License-Identifier: MIT */
/*
 * The socket through which one command calls its client's tools. The worker checks who calls, and
 * carries the bytes without reading them.
 */
#ifndef SBX_POOL_WORKER_TOOLS_H
#define SBX_POOL_WORKER_TOOLS_H

#include "pool/worker/worker.h"

struct gate;

/*
 * The socket will be NAME in EXEC_FILES_FOLDER, and the caller removes it. Takes *CLIENT_FD on
 * success.
 */
int gate_new(struct worker *worker, const char *name, int *client_fd, struct gate **out,
	     struct sbx_error *err);
/*
 * Makes the socket, in the command's process before its exec. The LSM would treat a socket that the
 * worker made as outside the sandbox. Returns -errno.
 */
int gate_listen(const struct gate *gate);
void gate_open(struct gate *gate, uint64_t cmd_cgroup_id);
/* First passes on the refusals that the client has reported. Takes NULL. */
void gate_free(struct gate *gate);

#endif
