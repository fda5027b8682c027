/* SPDX-License-Identifier: MIT */
/* Makes a caller's descriptor safe to use as a command's stdio. */
#ifndef SBX_POOL_WORKER_INHERIT_H
#define SBX_POOL_WORKER_INHERIT_H

/*
 * A descriptor from the caller lies on the host's own mounts, where no mask or read-only flag of
 * the sandbox applies: through /proc/self/fd, a file given for reading could be overwritten.
 * Returns a descriptor with the same content on the sandbox's mounts, or FD itself where none is
 * needed, or -errno.
 */
int inherit_safely(int fd);

#endif
