// SPDX-License-Identifier: MIT
#include "policy/implied/git_guards.h"

#include <string.h>

#include "base/path.h"
#include "policy/pattern.h"
#include "policy/rule.h"
#include "rules/git/review.h"

/* Each makes the table larger. Past this, one set of rules covers the whole file system. */
#define TREES_MAX 8
#define GLOBS_MAX 7

/*
 * In a glob, G stands for any git folder, and T for the top of a writable tree. INNER matches the
 * two folders that hold more git folders, modules and worktrees. Two globs would double the table.
 */
#define INNER "G[mw]o[dr][uk]*es"
static const struct guard {
	enum rule_kind kind;
	const char *shown;
	const char *reason;
	const char *globs[GLOBS_MAX];
	const char *excepts[GLOBS_MAX];
} guards[] = {
	/* For the name .git, of which this lets only a folder be made without a review. */
	{ RULE_GUARD_NAMES, "**/.git/commondir", GIT_POINTER, { "T**/.git/commondir" } },
	{ RULE_GUARD,
	  "**/HEAD",
	  "makes its folder a repository, so it may lie only in .git and *.git",
	  { "T**/HEAD" },
	  { "GHEAD", INNER, "Glogs/HEAD", "G**/remotes/*/HEAD" } },
	{ RULE_GUARD,
	  "**/*.git/**/commondir",
	  GIT_POINTER,
	  { "G**/commondir", "T**/HEAD/*", "T**/" GIT_REVIEW_DRAFT "*" } },
	/* A hook's name ends in a small letter, but not in "le" as the samples' do. */
	{ RULE_GUARD,
	  "**/*.git/hooks",
	  GIT_HOOKS,
	  { "Ghooks/*[a-df-z]", "Ghooks/*[a-km-z]e", INNER "/**/hooks/*[a-df-z]",
	    INNER "/**/hooks/*[a-km-z]e" } },
	{ RULE_GUARD,
	  "**/*.git/config",
	  GIT_SETTINGS,
	  { "Gconfig", "Gconfig" GIT_LOCK, INNER "/**/config", INNER "/**/config" GIT_LOCK,
	    "G**/config.worktree", "G**/config.worktree" GIT_LOCK } },
	/*
	 * A folder that may have a HEAD gets no objects, and ../.. always stays in the git folder.
	 */
	{ RULE_DENY_WRITE,
	  "**/*.git/**/objects",
	  "would make a second repository in a git folder",
	  { "Glogs/objects", "G**/remotes/*/objects", INNER "/commondir" } },
	{ RULE_GUARD,
	  "**/*.git/remotes",
	  "git takes URLs from there unreviewed",
	  { "Gremotes", "Gbranches" } },
	/* Git outside would write through them. */
	{ RULE_NO_LINKS, "**/*.git/*", "no symlinks", { "G*" } },
};

/* What "anywhere" adds: these are not written at all, reviewed or not. */
static const struct guard everywhere[] = {
	{ RULE_DENY_WRITE,
	  "**/.git/hooks",
	  GIT_HOOKS,
	  { "T**/.git/hooks", "T**/.git/modules/**/hooks" } },
	{ RULE_DENY_WRITE, "**/.git/**/commondir", GIT_POINTER, { "T**/.git/**/commondir" } },
	{ RULE_DENY_WRITE,
	  "**/.git/config",
	  GIT_SETTINGS,
	  { "T**/.git/config", "T**/.git/modules/**/config", "T**/.git/**/config.worktree" } },
};

struct places {
	struct resolver *resolver;
	struct pattern *trees;
	size_t tree_count;
	const struct buffer *folders;
};

static void places_done(struct places *places)
{
	patterns_free(places->trees, places->tree_count);
}

/* A grant inside a git folder needs that folder's rules, which start above it. */
static int add_tree(struct places *places, const char *granted)
{
	auto_free char *path = strdup(granted);
	size_t kept = 0;
	char *inside;

	if (!path)
		return -ENOMEM;
	for (inside = path; (inside = strstr(inside, ".git")) && inside[4] && inside[4] != '/';)
		inside++;
	if (inside && !path_is_within(path, places->resolver->policy->workspace)) {
		inside[4] = '\0';
		path_ascend(path);
	} else if (inside && !inside[4]) {
		path_ascend(path);
	}
	if (patterns_cover(places->trees, places->tree_count, path))
		return 0;
	for (size_t i = 0; i < places->tree_count; i++)
		if (path_is_within(places->trees[i].prefix, path))
			free(places->trees[i].prefix);
		else
			places->trees[kept++] = places->trees[i];
	places->tree_count = kept;
	return kept == TREES_MAX ? add_tree(places, "/")
				 : patterns_add(&places->trees, &places->tree_count, path, NULL);
}

static int find_trees(struct places *places)
{
	const struct policy *policy = places->resolver->policy;
	int ret = 0;

	for_each_rule(rule, policy) {
		for (size_t i = 0; rule->kind == RULE_WRITE && i < rule->pattern_count; i++) {
			const char *prefix = rule->patterns[i].prefix;
			mode_t type = view_type(policy->view, prefix);

			if (!ret && (!type || type == S_IFDIR))
				ret = add_tree(places, prefix);
		}
	}
	return ret;
}

static int add_glob(const struct places *places, enum rule_kind kind, struct pattern **patterns,
		    size_t *count, const char *glob)
{
	const struct buffer *folders = places->folders;
	auto_buffer struct buffer whole = { 0 };
	int ret = 0;

	buffer_printf(&whole, "%s%s", *glob == 'G' ? "**/*.git/" : "", glob + 1);
	for (size_t i = 0; !ret && i < places->tree_count; i++) {
		auto_free char *tree = strdup(places->trees[i].prefix);

		/* An absent tree may yet become a file. */
		while (tree && kind == RULE_GUARD_NAMES &&
		       !view_type(places->resolver->view, tree) && path_ascend(tree))
			;
		ret = tree && !whole.failed ? patterns_add(patterns, count, tree, whole.data)
					    : -ENOMEM;
	}
	for (size_t at = 0; !ret && *glob == 'G' && at < folders->size;
	     at += strlen(folders->data + at) + 1)
		ret = patterns_add(patterns, count, folders->data + at, glob + 1);
	return ret;
}

static int add_guard(const struct places *places, const struct guard *guard,
		     const struct git_options *options)
{
	struct rule *rule;
	int ret = 0;

	if (options->allow_config && !strcmp(guard->reason, GIT_SETTINGS))
		return 0;
	rule = policy_add_rule(places->resolver->policy, guard->kind, ORIGIN_IMPLIED,
			       "fs.deny_write: %s (%s)", guard->shown, guard->reason);
	if (!rule)
		return -ENOMEM;
	for (const char *const *glob = guard->globs; !ret && *glob; glob++)
		ret = add_glob(places, rule->kind, &rule->patterns, &rule->pattern_count, *glob);
	for (const char *const *glob = guard->excepts; !ret && *glob; glob++)
		ret = add_glob(places, rule->kind, &rule->excepts, &rule->except_count, *glob);
	return ret;
}

static int guard_program(const struct places *places, const char *path,
			 const struct git_options *options)
{
	auto_buffer struct buffer glob = { 0 };

	buffer_add_text(&glob, "T**/");
	buffer_add_text(&glob, path);
	if (glob.failed)
		return -ENOMEM;
	return add_guard(places,
			 &(struct guard){ RULE_GUARD, glob.data + 1, "git runs it", { glob.data } },
			 options);
}

int git_add_guards(struct resolver *resolver, const struct git_options *options,
		   const struct buffer *folders, const struct buffer *programs)
{
	static const struct buffer none;
	struct pattern workspace = { resolver->policy->workspace };
	auto_cleanup(places_done) struct places places = { resolver, .folders = folders };
	int ret = find_trees(&places);

	for (size_t i = 0; !ret && options->anywhere && i < ARRAY_SIZE(everywhere); i++)
		ret = add_guard(&(struct places){ resolver, &workspace, 1, &none }, &everywhere[i],
				options);
	for (size_t i = 0; !ret && places.tree_count && i < ARRAY_SIZE(guards); i++)
		ret = add_guard(&places, &guards[i], options);
	for (size_t at = 0; !ret && places.tree_count && at < programs->size;
	     at += strlen(programs->data + at) + 1)
		ret = guard_program(&places, programs->data + at, options);
	return ret || folders->failed || programs->failed ? error_memory(resolver->err) : 0;
}
