/* SPDX-License-Identifier: MIT */
/* What the network programs give up before they read what a sandbox or a server sent. */
#ifndef SBX_PROXY_CONFINE_H
#define SBX_PROXY_CONFINE_H

#include "base/error.h"

/*
 * Leaves the process its descriptors, TCP and UDP, and reading the resolver's files and those in
 * FILES, a null-terminated list that may be NULL. Without Landlock it can read what its user can.
 * A call that is not allowed fails with ENOSYS. The process must have one thread.
 */
int confine(const char *const *files, struct sbx_error *err);
/* Leaves it only its descriptors, and those that it is sent. */
int confine_offline(struct sbx_error *err);

#endif
