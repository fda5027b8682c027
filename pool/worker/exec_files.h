/* SPDX-License-Identifier: MIT */
/* Files that exist in the sandbox while one command runs: its snippet and its tools' socket. */
#ifndef SBX_POOL_WORKER_EXEC_FILES_H
#define SBX_POOL_WORKER_EXEC_FILES_H

#include "pool/worker/worker.h"

/* Serves "equip". The files wait in the session for the next command. */
int exec_files_serve(void *session, struct message *request, struct sbx_error *err);
/* Runs in the command's process. Accepts NULL, and returns -errno. */
int exec_files_enter(const struct exec_files *exec_files);
/* From now on, the processes in that cgroup may call the tools. */
void exec_files_start(struct exec_files *exec_files, uint64_t cmd_cgroup_id);
/* Takes NULL. */
void exec_files_free(struct exec_files *exec_files);
DEFINE_CLEANUP(struct exec_files *, exec_files_free)
#define auto_exec_files auto_cleanup(exec_files_free_ptr)
/* Makes a file in that folder which stays, with the content of the memfd SOURCE_FD. */
int exec_files_put(const struct worker *worker, const char *name, int source_fd,
		   struct sbx_error *err);

#endif
