/* SPDX-License-Identifier: MIT */
/* Turning what a sandbox left into a tree that git can read whole, and without leaving it. */
#ifndef SBX_WORKSPACE_WORKTREE_TIDY_H
#define SBX_WORKSPACE_WORKTREE_TIDY_H

#include "base/buffer.h"

#define TIDY_DEPTH_MAX 256

struct tidy {
	const char *tree;
	int aside_fd;	     /* a folder on the same file system, which this does not own */
	struct buffer moved; /* for each nested .git, its name there and its path */
};

/*
 * Makes all readable for its owner, removes FIFOs and sockets, and moves each .git below the top
 * aside. No process may be writing to the tree. tidy_done() moves them back, after a failure too.
 */
int tidy_tree(struct tidy *tidy, struct sbx_error *err);
void tidy_done(struct tidy *tidy);

#endif
