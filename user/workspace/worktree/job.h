/* SPDX-License-Identifier: MIT */
/*
 * The worktree provider. The sandbox gets a checkout with a repository of its own, which borrows
 * the real one's objects. The git that sbx runs never sees that repository's settings or index, but
 * git folders in the store that no sandbox can reach.
 */
#ifndef SBX_WORKSPACE_WORKTREE_JOB_H
#define SBX_WORKSPACE_WORKTREE_JOB_H

#include "workspace/provider.h"
#include "workspace/worktree/gitrepo.h"
#include "workspace/worktree/gitrun.h"

#define HEADS "refs/heads/"
/* The refs that the sandbox started with, as in packed-refs. */
#define FIRST_REFS "refs"

struct commit {
	char id[65]; /* empty for none */
};

enum job_text {
	TEXT_NAME,
	TEXT_REF,
	TEXT_TREE,
	TEXT_OWN,    /* the sandbox's git folder */
	TEXT_SHARED, /* sbx's, for the real repository */
	TEXT_SEEN,   /* sbx's, for the sandbox's */
	TEXT_COMMON,
	TEXT_ENTRY,
	TEXTS
};

struct job {
	const struct workspace *workspace;
	struct buffer texts[TEXTS]; /* which the fields below point into */
	struct commit base;
	bool is_linked; /* stored in version 1, where the sandbox had the real objects and refs */
	struct git_scope real, seen;
	struct gitrepo_entry entry;
	const char *tree;
	struct json_object *left; /* what no commit holds */
	size_t left_count;
	struct sbx_error *err;
};

void job_done(struct job *job);
#define auto_job auto_cleanup(job_done)
#define JOB(owner, error) ((struct job){ owner, .real.common_fd = -1, .err = (error) })
int job_open(struct job *job, const char *common);

/* The registration file exists while the real repository has something of this workspace. */
int job_register(const struct job *job);
/* Returns 1 with the job open, or 0 if it is not registered. */
int job_load_registration(struct job *job);
int job_unregister(const struct job *job);

/* Runs a command that prints an object's ID. If it is OPTIONAL, status 1 leaves OUT empty. */
int job_get_id(const struct job *job, const struct git_scope *scope, const char *const *args,
	       bool optional, struct commit *out);
int job_peel(const struct job *job, const struct git_scope *scope, const char *name,
	     const char *type, struct commit *out);
/* In the real repository. */
int job_set_ref(const struct job *job, const char *ref, const struct commit *commit);
void job_leave(struct job *job, const char *name, const char *reason);

/*
 * own_repo.c. The first copies the user's rules for sbx's git. The second makes the checkout's
 * repository.
 */
int worktree_take_settings(const struct job *job, const struct gitrepo *repo);
int worktree_make_own(const struct job *job);
/* Lets `seen` read what the sandbox has left in its repository. */
int worktree_open_own(struct job *job);
/* files.c. Writes the tree of the checkout's files, less those that are left uncommitted. */
int worktree_write_tree(struct job *job, const struct commit *parent, struct commit *tree);
/* release.c */
int worktree_release(struct workspace *workspace, struct json_object *report,
		     struct sbx_error *err);
int worktree_discard(struct workspace *workspace, struct sbx_error *err);

#endif
