/* SPDX-License-Identifier: MIT */
/*
 * Watches folders and mounts for changes, where that is as reliable as rechecking them. For one
 * thread.
 */
#ifndef SBX_POLICY_WATCH_H
#define SBX_POLICY_WATCH_H

#include <stdbool.h>

struct watch;

/* Returns NULL if the kernel has none to spare. */
struct watch *watch_new(void);
/* This waits for the kernel for some milliseconds. */
void watch_free(struct watch *watch);
/* Forgets what has happened so far. Returns false if the watch is of no use, as after a fork(). */
bool watch_restart(struct watch *watch);
/* Returns false if changes to the names in FOLDER could be missed. */
bool watch_add(struct watch *watch, const char *folder);
/*
 * Whether, since the last call or the restart, the mounts and the folders themselves have stayed as
 * they were, and so has each name in them for which MATTERS is true.
 */
bool watch_is_quiet(struct watch *watch, bool (*matters)(const void *context, const char *name),
		    const void *context);

#endif
