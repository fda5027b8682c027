/* SPDX-License-Identifier: MIT */
/* The worker's side of a file operation: it starts a child, and forwards the reply. */
#ifndef SBX_POOL_WORKER_FILES_SERVE_H
#define SBX_POOL_WORKER_FILES_SERVE_H

#include "protocol/message.h"

#define FILES_SHAPE "cwd:s! umask:n timeout_ms:n "

/* The route for every kind of file operation. OWNER is a session. */
int files_serve(void *owner, struct message *request, struct sbx_error *err);

#endif
