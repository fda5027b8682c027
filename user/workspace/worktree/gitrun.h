/* SPDX-License-Identifier: MIT */
/* Running git with no privilege, no inherited settings, and no reach beyond a few folders. */
#ifndef SBX_WORKSPACE_WORKTREE_GITRUN_H
#define SBX_WORKSPACE_WORKTREE_GITRUN_H

#include "base/buffer.h"

#define GIT_TIMEOUT_MS 300000 /* for one command */
#define GIT_ARGS_MAX 16
#define GIT_OUTPUT_MAX (512U << 20)

/* All that git can touch. It owns none of this. */
struct git_scope {
	const char *folder; /* the git folder, which only sbx has written */
	const char *tree;   /* the checkout, or NULL */
	int common_fd;	    /* the real repository, of which the objects and refs are writable */
	bool deletes_refs;  /* needs to create files beside packed-refs */
	unsigned int timeout_ms;
	bool as_user;	       /* it reads the user's settings and any file, and writes nothing */
	const char *also_read; /* a folder, or NULL */
	int input_fd;	       /* its stdin, unless 0 */
};

/*
 * Runs git with the null-terminated ARGS, and replaces OUT, unless that is NULL, with its output
 * less the last newline. Any status but 0 is an error that quotes git.
 */
int git_run(const struct git_scope *scope, const char *const *args, struct buffer *out,
	    struct sbx_error *err);
/* The same, with INPUT on its stdin. */
int git_feed(const struct git_scope *scope, const char *const *args, const struct buffer *input,
	     struct buffer *out, struct sbx_error *err);
/* The same for commands that say no with status 1. Returns 1 for yes and 0 for no. */
int git_ask(const struct git_scope *scope, const char *const *args, struct buffer *out,
	    struct sbx_error *err);
#define GIT_ARGS(...) ((const char *const[]){ __VA_ARGS__, NULL })

#endif
