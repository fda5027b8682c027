/* SPDX-License-Identifier: MIT */
/*
 * What /proc shows depends on who asks. The supervisor is a part of the worker and may trace any
 * command, so it has to refuse for itself what the kernel would refuse the caller.
 */
#ifndef SBX_POOL_WORKER_SUPERVISOR_PROC_H
#define SBX_POOL_WORKER_SUPERVISOR_PROC_H

#include "pool/worker/supervisor/call.h"

/* Whether the ID is that of one of the worker's threads. */
bool proc_is_worker(pid_t tid);
/* The ID of the process whose folder PATH is or lies in, or 0. */
pid_t proc_owner(const char *path);
/* Whether the caller may open PATH, a real one in the sandbox's /proc. */
bool proc_may_open(struct call *call, const char *path, bool writes);

/* Whether DIR_FD, in the sandbox's /proc, belongs to a process, and so holds magic links. */
bool proc_is_of_process(struct call *call, int dir_fd);
/* Returns the file that such a link leads to, or -errno. */
int proc_follow(struct call *call, int dir_fd, const char *name);
/* The same if DIR_FD lists the caller's own descriptors, which its mode may hide from others. */
int proc_follow_own_fd(struct call *call, int dir_fd, const char *name);
/* Gives the target that "self" or "thread-self" has for the caller. Other names are -ENOENT. */
int proc_name_self(struct call *call, const char *name, char *target, size_t size);

#endif
