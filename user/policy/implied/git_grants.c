// SPDX-License-Identifier: MIT
/*
 * What a sandbox gets of a repository that reaches outside its workspace. An earlier sandbox may
 * have written any file in the workspace, so a grant needs a git folder outside that points back.
 */
#include <string.h>

#include "base/path.h"
#include "policy/implied/git_guards.h"
#include "policy/implied/git_walk.h"
#include "policy/implied/homes.h"
#include "policy/rule.h"
#include "rules/git/config.h"

/* These grants follow no symlink at all: the sandbox could have made it under the granted name. */
static void grant(struct walk *walk, enum rule_kind kind, const char *prefix)
{
	struct policy *policy = walk->resolver->policy;

	if (walk->error)
		return;
	if (policy_grant(policy, kind, prefix, "the workspace's repository"))
		walk_fail_memory(walk);
	else
		policy->rules[policy->rule_count - 1].origin = ORIGIN_REPOSITORY;
}

/* The common folder of the linked worktree at FOLDER, if all three point at each other. */
static const char *verified_common(struct walk *walk, const char *folder, const char *tree)
{
	const char *back = walk_pointer(walk, folder, "gitdir", "");
	const char *common = walk_pointer(walk, folder, "commondir", "");

	if (!back || !common || strcmp(walk_real(walk, back), walk_join(walk, tree, ".git")) != 0)
		return NULL;
	common = walk_real(walk, common);
	if (strcmp(walk_keep(walk, path_parent(folder)), walk_join(walk, common, "worktrees")) !=
		    0 ||
	    !walk_type(walk, common, "HEAD"))
		return NULL;
	return common;
}

static bool is_submodule_of(struct walk *walk, const char *folder, const char *tree)
{
	const struct buffer *text = walk_content(walk, walk_join(walk, folder, "config"), false);
	const char *inner = strstr(folder, "/.git/modules/");
	struct git_config config;
	int item;

	/* A review drops core.worktree, and a submodule's name is usually its path. */
	if (inner && !strncmp(tree, folder, inner - folder) &&
	    !strcmp(tree + (inner - folder), inner + strlen("/.git/modules")))
		return true;
	git_config_init(&config, text->data, text->size);
	while ((item = git_config_next(&config)) > GIT_END)
		if (item == GIT_ENTRY && git_config_is(&config, "core", "worktree"))
			return !strcmp(walk_real(walk, walk_join(walk, folder, config.value)),
				       tree);
	return false;
}

static void grant_writing(struct walk *walk, const char *folder, const char *common)
{
	grant(walk, RULE_WRITE, common);
	if (folder == common)
		return;
	walk_protect(walk, RULE_DENY_WRITE, walk_join(walk, common, "index"), "another checkout's");
	walk_protect(walk, RULE_DENY_WRITE, walk_join(walk, common, "HEAD"), "another checkout's");
}

/* Sets *FOLDER to TREE's git folder. Returns the one with its objects, if that may be granted. */
static const char *find_common(struct walk *walk, const char *tree, const char **folder)
{
	const struct policy *policy = walk->resolver->policy;
	const char *pointer = walk_pointer(walk, tree, ".git", "gitdir: ");

	*folder = pointer ? walk_real(walk, pointer) : walk_join(walk, tree, ".git");
	/* A repository of the home folder's own files is not this project's. */
	if (path_is_within(*folder, policy->workspace) ||
	    view_type(walk->view, *folder) != S_IFDIR || !walk_type(walk, *folder, "HEAD") ||
	    homes_is_shared(walk->resolver, tree) ||
	    !(policy_rights(policy, policy->workspace) & SBX_RIGHT_READ))
		return NULL;
	if (pointer && !is_submodule_of(walk, *folder, tree))
		return verified_common(walk, *folder, tree);
	return *folder;
}

/* A copy's repository borrows the objects of the original. */
static void grant_origin(struct walk *walk, const char *tree)
{
	const char *folder, *common;

	while (tree[1] && !walk_type(walk, tree, ".git"))
		tree = walk_keep(walk, path_parent(tree));
	common = find_common(walk, tree, &folder);
	if (common)
		grant(walk, RULE_READ, common);
}

void git_grant_repository(struct walk *walk, const char *tree)
{
	const struct policy *policy = walk->resolver->policy;
	const char *origin = walk->resolver->origin, *folder;
	const char *common = find_common(walk, tree, &folder);
	bool is_copy = origin && strcmp(origin, policy->workspace) != 0;

	if (is_copy)
		grant_origin(walk, origin);
	if (!common)
		return;
	if (strcmp(tree, policy->workspace) != 0)
		grant(walk, RULE_READ, tree);
	if (!path_is_within(common, tree))
		grant(walk, RULE_READ, common);
	/* A sandbox in an overlay or a copy must not write to the real repository. */
	if (policy_rights(policy, policy->workspace) & SBX_RIGHT_WRITE &&
	    (!origin || (is_copy && path_is_within(common, tree))))
		grant_writing(walk, folder, common);
}
