/* SPDX-License-Identifier: MIT */
/*
 * Whole trees that a sandbox wrote. Nothing here follows a link, enters a mount or blocks on a
 * FIFO. Entries whose mode keeps their owner out are opened up while they are read, so two callers
 * must not read one tree at the same time. Descriptors may be O_PATH.
 */
#ifndef SBX_WORKSPACE_TREE_H
#define SBX_WORKSPACE_TREE_H

#include <stdint.h>

#include "base/error.h"

/* Past these, copying and measuring fail with SBX_ERR_LIMIT. Removing has no limits. */
#define TREE_DEPTH_MAX 200
#define TREE_ENTRIES_MAX 2000000
/* What each name counts for, so that a limit also bounds empty files. */
#define TREE_ENTRY_BYTES 256

struct tree_size {
	uint64_t bytes; /* without holes, and once for all the hard links to a file */
	uint64_t entries;
};

/* Adds to SIZE. */
int tree_measure(int fd, struct tree_size *size, struct sbx_error *err);
/*
 * Copies what FROM_FD holds into TO_FD, and gives that its mode and times. Keeps whiteouts, user
 * attributes, ACLs, modes, times, hard links and holes; leaves out mounts, sockets and devices.
 * Folders that TO_FD has already are filled. More than LIMIT bytes is SBX_ERR_LIMIT. After a
 * failure the caller removes the partial copy. SIZE may be NULL.
 */
int tree_copy(int from_fd, int to_fd, uint64_t limit, struct tree_size *size,
	      struct sbx_error *err);
/* Puts the folder itself and the files directly in it on disk. Returns -errno. */
int tree_sync_top(int fd);
/* The same for all of its file system. */
int tree_sync_all(int fd);
/* Removes NAME, which is one name of any type, with all below it. It may be absent. */
int tree_remove(int dir_fd, const char *name, struct sbx_error *err);
/* Removes all that FD holds, but for mounts and the folders that lead to them. */
int tree_empty(int fd, struct sbx_error *err);

#endif
