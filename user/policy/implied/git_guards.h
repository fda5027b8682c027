/* SPDX-License-Identifier: MIT */
/* The rules that protect every git folder in a writable tree, present or not. */
#ifndef SBX_POLICY_IMPLIED_GIT_GUARDS_H
#define SBX_POLICY_IMPLIED_GIT_GUARDS_H

#include "policy/implied/git.h"

#define GIT_HOOKS "git hooks"
#define GIT_SETTINGS "git settings; see fs.allow_git_config"
#define GIT_POINTER "tells git where its repository is"

/*
 * After all write grants. FOLDERS are git folders whose names do not end in .git, and PROGRAMS are
 * paths that git runs from the top of any checkout. Each has its NUL.
 */
int git_add_guards(struct resolver *resolver, const struct git_options *options,
		   const struct buffer *folders, const struct buffer *programs);

#endif
