/* SPDX-License-Identifier: MIT */
/* Opening and copying regular files, the only kind whose content is served. */
#ifndef SBX_POOL_WORKER_FILES_REGULAR_H
#define SBX_POOL_WORKER_FILES_REGULAR_H

#include <sys/stat.h>

#include "pool/worker/files/operation.h"

/* Returns a descriptor and sets ST, or -errno: -EBADFD for what is no regular file. */
int regular_open(int dir_fd, const char *path, int flags, struct stat *st);
/* The same where the caller has just looked at PATH, and ST has what it saw. */
int regular_open_seen(int dir_fd, const char *path, int flags, struct stat *st);
/*
 * Whether a file has ended if the first read of a chunk gave GOT bytes. This spares the read that
 * would only find the end.
 */
bool regular_is_whole(const struct stat *st, ssize_t got);
/* Sets the error for a failed regular_open() with FLAGS. */
int regular_report(struct operation *op, int errnum, int flags, const char *path);
/*
 * Copies from the position of FROM to that of TO, until the end or until *LEFT is used up. LEFT may
 * be NULL. Returns 0 or -errno.
 */
int regular_copy(struct operation *op, int from, int to, uint64_t *left);

#endif
