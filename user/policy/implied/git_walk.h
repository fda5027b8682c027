/* SPDX-License-Identifier: MIT */
/* Reading git's files while rules are added. After the first failure nothing more is visited. */
#ifndef SBX_POLICY_IMPLIED_GIT_WALK_H
#define SBX_POLICY_IMPLIED_GIT_WALK_H

#include "base/json.h"
#include "policy/implied/git.h"

struct walk {
	struct resolver *resolver;
	struct view *view;
	const struct git_options *options;
	struct json_object *seen; /* a set of what was visited or protected, in which role */
	char **strings;		  /* all paths made on the way */
	size_t string_count;
	unsigned int depth;
	int error;
	size_t program_count, folder_count;
	struct buffer folders, programs; /* for git_add_guards() */
};

void walk_done(struct walk *walk);
void walk_fail_limit(struct walk *walk, const char *path);
void walk_fail_memory(struct walk *walk);
/* Keeps an allocated PATH until the walk ends. After a failure, a harmless one stands in. */
const char *walk_keep(struct walk *walk, char *path);
const char *walk_join(struct walk *walk, const char *folder, const char *path);
const char *walk_real(struct walk *walk, const char *path);
mode_t walk_type(struct walk *walk, const char *folder, const char *name);
/* Whether PATH is met in this ROLE for the first time, and the walk may go on. */
bool walk_is_new(struct walk *walk, const char *role, const char *path);
void walk_protect(struct walk *walk, enum rule_kind kind, const char *path, const char *reason);
/* A file's content or a folder's list. What git could not read either counts as empty. */
const struct buffer *walk_content(struct walk *walk, const char *path, bool folder);
/* The name after NAME in a folder's LIST, or the first if NAME is NULL. NULL at the end. */
const char *walk_next_name(const struct buffer *list, const char *name);
/* The path that the file FOLDER/NAME holds after LABEL, made absolute, or NULL. */
const char *walk_pointer(struct walk *walk, const char *folder, const char *name,
			 const char *label);
/* A path as git's settings give it, made absolute. */
const char *walk_expand(struct walk *walk, const char *folder, const char *value);

/* git_grants.c: lets the sandbox use the repository that TREE, at or above its workspace, has. */
void git_grant_repository(struct walk *walk, const char *tree);

#endif
