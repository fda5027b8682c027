/* SPDX-License-Identifier: MIT */
/*
 * What the supervisor does for each kind of call. A handler may answer CALL_CONTINUE only where
 * the command's Landlock domain would refuse whatever another thread puts in the arguments' place.
 */
#ifndef SBX_POOL_WORKER_SUPERVISOR_HANDLERS_H
#define SBX_POOL_WORKER_SUPERVISOR_HANDLERS_H

#include "pool/worker/supervisor/judge.h"

typedef long handler_fn(struct call *call);

/* open.c */
handler_fn serve_open, serve_openat2;
/* names.c */
handler_fn serve_mkdir, serve_mknod, serve_symlink, serve_unlink, serve_link, serve_rename;
/* metadata.c */
handler_fn serve_chmod, serve_chown, serve_truncate, serve_utimensat, serve_utimes, serve_utime;
handler_fn serve_watch;
/* attributes.c */
handler_fn serve_setxattr, serve_removexattr, serve_getxattr, serve_file_setattr, serve_ioctl;
/* programs.c */
handler_fn serve_exec, serve_mmap;
/* sockets.c */
handler_fn serve_bind, serve_connect;
void sockets_forget(void);
/* reviews.c */
/* The only file handlers under the bpf enforcer, where the LSM checks the rest. */
handler_fn serve_reviewed_open, serve_reviewed_rename, serve_after_reviews;
/* review_takes_*() say whether a call writes one of git's files. If so, review_*() serve it. */
bool review_takes_open(struct call *call, struct place *place, int flags);
long review_open(struct call *call, struct place *place, int flags, mode_t mode);
bool review_takes_rename(struct call *call, const struct place *old, struct place *new,
			 unsigned int flags);
long review_rename(struct call *call, struct place *old, struct place *new);
/* Finds the path with that INDEX among the call's, if it could be one of git's reviewed files. */
bool review_find(struct call *call, struct place *place, int index, enum find how);
/* moves.c. For a rename that the rules allow. */
bool move_takes_rename(const struct place *old, const struct place *new, unsigned int flags);
long move_rename(const struct place *old, const struct place *new, unsigned int flags);
/* For a rename that the user has allowed. No other name or descriptor leads to the new file. */
long move_by_copy(const struct place *old, const struct place *new, unsigned int flags);
/* addresses.c */
handler_fn serve_inet_bind, serve_inet_connect, serve_loopback_connect;
/* listeners.c */
bool listeners_only_on_host(uint16_t port);
/* processes.c */
handler_fn serve_sigaction, serve_other_process, serve_user_namespace;

/* arguments.c */
/* Resolves the call's first or second path. OP names the use, in case a mask is in the way. */
int find_argument(struct call *call, struct place *place, int index, enum find how, enum sbx_op op);
/*
 * Resolves the first path to a file that exists: by descriptor, or as AT_* flags among FLAGS say.
 */
int find_file(struct call *call, struct place *place, int flags, enum sbx_op op);
/* Calls find_file() with the call's own flags, and judges a change to the file. */
int find_changed_file(struct call *call, struct place *place, enum use use);
/* Like place_find(), for a path that has been read from the caller. */
int find_path(struct call *call, struct place *place, int dir, const char *path, enum find how,
	      enum sbx_op op);

/* Whether the kernel's own look-up would end with that error too, rather than find a file. */
static inline bool leads_nowhere(long error)
{
	return error == -ENOENT || error == -ENOTDIR || error == -EACCES;
}

static inline long result_of(long ret)
{
	return ret < 0 ? -errno : ret;
}

#endif
