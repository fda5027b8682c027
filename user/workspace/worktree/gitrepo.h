/* SPDX-License-Identifier: MIT */
/*
 * The user's repository, read and changed without git, which would obey its settings. A sandbox
 * may have written any of it, so no symlink is followed and only regular files are read.
 */
#ifndef SBX_WORKSPACE_WORKTREE_GITREPO_H
#define SBX_WORKSPACE_WORKTREE_GITREPO_H

#include "base/buffer.h"

#define GITREPO_NO_REF "refs/heads/.invalid" /* git's own, for a HEAD file that means nothing */

/* In sbx's git folders: the user's settings that decide what a commit holds. */
#define GITREPO_USER_SETTINGS "user"
/* The lock timeouts are for many jobs at once. The caches are files that a sandbox can forge. */
#define GITREPO_SETTINGS                                                                                   \
	"[core]\nrepositoryFormatVersion = 1\nhooksPath = /dev/null\nlogAllRefUpdates = false\n"           \
	"safecrlf = false\ncommitGraph = false\nmultiPackIndex = false\n"                                  \
	"filesRefLockTimeout = 10000\npackedRefsTimeout = 30000\n[include]\npath = " GITREPO_USER_SETTINGS \
	"\n"

/* Canonical paths. */
struct gitrepo {
	char *top;    /* of the checkout */
	char *folder; /* holds its HEAD */
	char *common; /* holds the objects */
};

/* Finds the repository around the canonical PATH. The caller has to own it. */
int gitrepo_find(const char *path, struct gitrepo *repo, struct sbx_error *err);
void gitrepo_done(struct gitrepo *repo);

/* Makes FOLDER a git folder with the objects and refs of COMMON, and settings of its own. */
int gitrepo_share(const char *common, const char *folder, struct sbx_error *err);
bool gitrepo_has_reftable(const char *folder); /* of such a FOLDER */

/* Makes NAME in DIR_FD a symlink to the same name in COMMON. Returns -errno. */
int gitrepo_share_name(int dir_fd, const char *common, const char *name);

/* A workspace's part in the real repository. */
struct gitrepo_entry {
	const char *common;
	const char *name; /* of the linked worktree, for a version 1 registration */
	const char *ref;
	bool reftable;
};

/* What the shared folder calls the HEAD in FOLDER, which the caller frees, or NULL. */
char *gitrepo_name_head(const struct gitrepo_entry *entry, const char *folder);
/* Also removes what an interrupted call left. */
int gitrepo_remove_entry(const struct gitrepo_entry *entry, struct sbx_error *err);
void gitrepo_remove_reflog(const struct gitrepo_entry *entry);

#endif
