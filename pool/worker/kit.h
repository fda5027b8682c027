/* SPDX-License-Identifier: MIT */
/* What lies in the sandbox for as long as one command runs: its snippet, and its tools' socket. */
#ifndef SBX_WORKER_KIT_H
#define SBX_WORKER_KIT_H

#include "pool/worker/worker.h"

/* Serves "equip". The kit waits in the session for the next command. */
int kit_serve(void *session, struct message *request, struct sbx_error *err);
/* In the command's process. Takes NULL, and returns -errno. */
int kit_enter(const struct kit *kit);
/* From now on, the processes of that leaf may call. */
void kit_start(struct kit *kit, uint64_t leaf_id);
/* Takes NULL. */
void kit_free(struct kit *kit);
DEFINE_CLEANUP(struct kit *, kit_free)
#define auto_kit auto_cleanup(kit_free_ptr)

#endif
