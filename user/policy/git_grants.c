// SPDX-License-Identifier: MIT
/*
 * What a sandbox gets of a repository that reaches outside its workspace. An earlier sandbox may
 * have written any file in the workspace, so a grant needs a git folder outside that points back.
 */
#include <string.h>

#include "git/config.h"
#include "policy/git_guards.h"
#include "policy/git_walk.h"
#include "policy/homes.h"
#include "policy/path.h"
#include "policy/pattern.h"
#include "policy/rule.h"

/* These grants follow no symlink at all: the sandbox could have made it under the granted name. */
static void grant(struct walk *walk, enum rule_kind kind, const char *prefix, const char *glob)
{
	struct rule *rule;

	if (walk->error)
		return;
	rule = policy_add_rule(walk->resolver->policy, kind, true,
			       "fs.%s: %s%s%s (the workspace's repository)", rule_infos[kind].key,
			       prefix, glob ? "/" : "", glob ?: "");
	if (!rule || patterns_add(&rule->patterns, &rule->pattern_count, prefix, glob))
		walk_fail_memory(walk);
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

	/* A review leaves the setting out, and a submodule's name is as a rule its path. */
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

/* A worktree that sbx has made needs no more than this to commit. */
static void grant_for_commits(struct walk *walk, const char *folder, const char *common)
{
	static const char *const shared[] = { "objects",  "refs",     "logs",
					      "reftable", "rr-cache", "lfs" };

	grant(walk, RULE_WRITE, folder, NULL);
	for (size_t i = 0; i < ARRAY_SIZE(shared); i++)
		if (!strcmp(shared[i], "logs") || walk_type(walk, common, shared[i]))
			grant(walk, RULE_WRITE, walk_join(walk, common, shared[i]), NULL);
	/* Git replaces these files through a .lock beside them. */
	grant(walk, RULE_WRITE, common, "packed-refs*");
	if (walk->options->allow_config)
		grant(walk, RULE_WRITE, common, "config*");
}

static void grant_writing(struct walk *walk, const char *folder, const char *common)
{
	if (walk->resolver->origin) {
		grant_for_commits(walk, folder, common);
		return;
	}
	grant(walk, RULE_WRITE, common, NULL);
	if (folder == common)
		return;
	walk_protect(walk, RULE_DENY_WRITE, walk_join(walk, common, "index"), "another checkout's");
	walk_protect(walk, RULE_DENY_WRITE, walk_join(walk, common, "HEAD"), "another checkout's");
}

void git_grant_repository(struct walk *walk, const char *tree)
{
	const struct policy *policy = walk->resolver->policy;
	const char *pointer = walk_pointer(walk, tree, ".git", "gitdir: ");
	const char *folder = pointer ? walk_real(walk, pointer) : walk_join(walk, tree, ".git");
	unsigned int rights = policy_rights(policy, policy->workspace);
	const char *common = folder;

	/* A repository of the home folder's own files is not this project's. */
	if (path_is_within(folder, policy->workspace) || view_type(walk->view, folder) != S_IFDIR ||
	    !walk_type(walk, folder, "HEAD") || homes_is_shared(walk->resolver, tree) ||
	    !(rights & SBX_RIGHT_READ))
		return;
	if (pointer && !is_submodule_of(walk, folder, tree))
		common = verified_common(walk, folder, tree);
	if (!common)
		return;
	if (strcmp(tree, policy->workspace) != 0)
		grant(walk, RULE_READ, tree, NULL);
	if (pointer)
		grant(walk, RULE_READ, common, NULL);
	if (rights & SBX_RIGHT_WRITE && (pointer || !walk->resolver->origin))
		grant_writing(walk, folder, common);
}
