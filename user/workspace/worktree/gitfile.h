/* SPDX-License-Identifier: MIT */
/*
 * Files of a git folder that a sandbox may have written. No symlink is followed. All return -errno.
 */
#ifndef SBX_WORKSPACE_WORKTREE_GITFILE_H
#define SBX_WORKSPACE_WORKTREE_GITFILE_H

#include "base/buffer.h"

int gitfile_open_folder(int dir_fd, const char *path);
/* Adds a regular file's content to OUT. */
int gitfile_read(const char *folder, const char *name, struct buffer *out);
/* Whatever has the name is replaced, not written through. */
int gitfile_put(int dir_fd, const char *name, const struct buffer *content);
int gitfile_put_line(int dir_fd, const char *name, const char *start, const char *end);
/*
 * An absent file is no fault. The copy keeps the times: with a newer index, git would overlook an
 * edit that was made in the second of the checkout.
 */
int gitfile_copy(const char *folder, const char *name, int to_fd);

#endif
