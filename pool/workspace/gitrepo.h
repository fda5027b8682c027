/* SPDX-License-Identifier: MIT */
/*
 * The user's repository, read and changed without git, which would obey its settings. A sandbox
 * may have written any of it, so no symlink is followed and only regular files are read.
 */
#ifndef SBX_WORKSPACE_GITREPO_H
#define SBX_WORKSPACE_GITREPO_H

#include "base/buffer.h"

/* Only git can write a reftable, so an entry gets a copy of the HEAD in this shared subfolder. */
#define GITREPO_MODEL "model"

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

/* What tells git of a linked worktree. */
struct gitrepo_entry {
	const char *common;
	const char *name;
	const char *tree;
	const char *ref;
	const char *shared; /* as gitrepo_share() made it, with the index to copy */
	bool reftable;
};

/* What the shared folder calls the HEAD in FOLDER, which the caller frees, or NULL. */
char *gitrepo_name_head(const struct gitrepo_entry *entry, const char *folder);

/* Other gits see the whole entry or none of it. */
int gitrepo_add_entry(const struct gitrepo_entry *entry);
/* Gives an existing entry its HEAD and its index anew. */
int gitrepo_reset_entry(const struct gitrepo_entry *entry);
/* Also removes what an interrupted call left. */
int gitrepo_remove_entry(const struct gitrepo_entry *entry, struct sbx_error *err);
void gitrepo_remove_reflog(const struct gitrepo_entry *entry);

#endif
