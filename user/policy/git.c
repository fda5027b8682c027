// SPDX-License-Identifier: MIT
/*
 * Every file that is read here may have been written by an earlier sandbox. What it says can add
 * denials, but a grant needs a git folder outside the workspace that points back at it.
 */
#include "policy/git.h"

#include <string.h>

#include "base/jsonc.h"
#include "policy/gitconfig.h"
#include "policy/path.h"
#include "policy/pattern.h"
#include "policy/rule.h"

#define HOOKS "git hooks"
#define SETTINGS "git settings; see fs.allow_git_config"
#define POINTER "tells git where its repository is"

/* After the first failure nothing more is visited, so callers need not check each step. */
struct walk {
	struct resolver *resolver;
	struct view *view;
	const struct git_options *options;
	struct json_object *seen; /* a set of what was visited or protected, in which role */
	char **strings;		  /* all paths made on the way */
	size_t string_count;
	unsigned int depth;
	int error;
};

struct repository {
	const char *folder; /* holds HEAD */
	const char *common; /* holds the objects; differs from `folder` in a linked worktree */
	const char *tree;   /* the checkout, or `folder` if none is known */
};

static void fail_limit(struct walk *walk, const char *path)
{
	if (walk->error)
		return;
	walk->error =
		error_set(walk->resolver->err, SBX_ERR_LIMIT,
			  "cannot protect the git repository: too much to follow at %s", path);
	error_hint(walk->resolver->err, "check that path, or set fs.protect_git to false");
}

/* An earlier command may have taken the permission away, to hide what the next must not write. */
static void fail_closed_off(struct walk *walk, const char *path)
{
	if (walk->error)
		return;
	walk->error = error_system(walk->resolver->err, EACCES,
				   "cannot protect the git repository: cannot read %s", path);
	error_hint(walk->resolver->err, "restore the permissions, or set fs.protect_git to false");
}

static void fail_memory(struct walk *walk)
{
	walk->error = walk->error ?: view_check(walk->view, walk->resolver->err);
	walk->error = walk->error ?: error_memory(walk->resolver->err);
}

/* Keeps an allocated PATH until the walk ends. After a failure, a harmless one stands in. */
static const char *keep(struct walk *walk, char *path)
{
	size_t count = walk->string_count;
	char **strings = walk->strings;

	if (path && (count == GIT_STEPS_MAX || strlen(path) > PATTERN_SIZE_MAX))
		fail_limit(walk, path);
	if (!walk->error && !(count & (count - 1)))
		strings = reallocarray(strings, count ? count * 2 : 1, sizeof(*strings));
	if (strings)
		walk->strings = strings;
	if (!path || !strings || walk->error) {
		free(path);
		fail_memory(walk);
		return "/";
	}
	return strings[walk->string_count++] = path;
}

static const char *join(struct walk *walk, const char *folder, const char *path)
{
	return keep(walk, path_join(folder, path));
}

static const char *real(struct walk *walk, const char *path)
{
	return keep(walk, view_resolve(walk->view, path));
}

static mode_t type_of(struct walk *walk, const char *folder, const char *name)
{
	return view_type(walk->view, real(walk, join(walk, folder, name)));
}

/* Whether PATH is met in this ROLE for the first time, and the walk may go on. */
static bool is_new(struct walk *walk, const char *role, const char *path)
{
	auto_buffer struct buffer key = { 0 };

	if (walk->depth > GIT_DEPTH_MAX || json_object_object_length(walk->seen) >= GIT_PATHS_MAX)
		fail_limit(walk, path);
	buffer_printf(&key, "%s\n%s", role, path);
	if (walk->error || (!key.failed && json_object_object_get_ex(walk->seen, key.data, NULL)))
		return false;
	if (key.failed || json_object_object_add(walk->seen, key.data, NULL))
		fail_memory(walk);
	return !walk->error;
}

static void protect(struct walk *walk, const char *path, const char *reason)
{
	/* A hooksPath of /dev/null is how hooks are switched off. */
	if (strcmp(path, "/dev/null") != 0 && is_new(walk, "protected", path))
		walk->error = resolver_protect(walk->resolver, path, reason);
}

/* A file's content or a folder's list. What git could not read either counts as empty. */
static const struct buffer *content_of(struct walk *walk, const char *path, bool folder)
{
	static const struct buffer empty;
	const struct buffer *content = &empty;
	int ret;

	path = real(walk, path);
	ret = folder ? view_list(walk->view, path, &content)
		     : view_read(walk->view, path, GIT_FILE_MAX, &content);
	if (ret == -EFBIG)
		fail_limit(walk, path);
	else if (ret == -EACCES && path_is_within(path, walk->resolver->policy->workspace))
		fail_closed_off(walk, path);
	else if (ret && ret != -ENOENT && ret != -ENOTDIR && ret != -EBADFD && ret != -EACCES &&
		 ret != -ENAMETOOLONG && !walk->error)
		walk->error = error_system(walk->resolver->err, ret, "cannot read %s", path);
	return ret || walk->error ? &empty : content;
}

/* The name after NAME in a folder's LIST, or the first if NAME is NULL. NULL at the end. */
static const char *next_name(const struct buffer *list, const char *name)
{
	size_t at = name ? name - list->data + strlen(name) + 1 : 0;

	return at < list->size ? list->data + at : NULL;
}

/* The path that the file FOLDER/NAME holds after LABEL, made absolute, or NULL. */
static const char *read_pointer(struct walk *walk, const char *folder, const char *name,
				const char *label)
{
	const struct buffer *text = content_of(walk, join(walk, folder, name), false);
	size_t skip = strlen(label), size = text->size;

	while (size && (text->data[size - 1] == '\n' || text->data[size - 1] == '\r'))
		size--;
	if (size <= skip || strncmp(text->data, label, skip) != 0)
		return NULL;
	return join(walk, folder, keep(walk, strndup(text->data + skip, size - skip)));
}

static const char *expand(struct walk *walk, const char *folder, const char *value)
{
	const char *home = strncmp(value, "~/", 2) ? NULL : resolver_home(walk->resolver);

	return home ? join(walk, home, value + 1 + strspn(value + 1, "/"))
		    : join(walk, folder, value);
}

static void visit_hooks(struct walk *walk, const char *path)
{
	const struct buffer *names;

	if (!is_new(walk, "hooks", path))
		return;
	protect(walk, path, HOOKS);
	names = content_of(walk, path, true);
	path = real(walk, path);
	for (const char *name = NULL; (name = next_name(names, name));) {
		const char *hook = join(walk, path, name);

		if (S_ISLNK(view_type(walk->view, hook)))
			protect(walk, hook, HOOKS);
	}
}

static void visit_tree(struct walk *walk, const char *tree);

/* Conditions on includes are not judged: what any branch or folder would include counts. */
static void visit_config(struct walk *walk, const struct repository *repository, const char *path,
			 bool protected)
{
	auto_cleanup(gitconfig_done) struct gitconfig config = { 0 };
	int ret;

	if (protected && !walk->options->allow_config)
		protect(walk, path, SETTINGS);
	if (!is_new(walk, repository->tree, path))
		return;
	gitconfig_init(&config, content_of(walk, path, false));
	walk->depth++;
	while ((ret = gitconfig_next(&config)) > 0 && !walk->error) {
		const char *value = config.value.data;

		if (gitconfig_is(&config, "core", "hookspath"))
			visit_hooks(walk, expand(walk, repository->tree, value));
		else if (gitconfig_is(&config, "core", "worktree"))
			visit_tree(walk, real(walk, join(walk, repository->folder, value)));
		else if (gitconfig_is(&config, "include", "path") ||
			 gitconfig_is(&config, "includeif", "path"))
			visit_config(walk, repository,
				     expand(walk, real(walk, keep(walk, path_parent(path))), value),
				     true);
	}
	walk->depth--;
	if (ret < 0)
		fail_memory(walk);
}

/* The usual files are protected by the presets' own rules, which a policy can drop. */
static void visit_user_config(struct walk *walk, const struct repository *repository)
{
	const char *named = view_getenv(walk->view, "GIT_CONFIG_GLOBAL");
	const char *settings = view_getenv(walk->view, "XDG_CONFIG_HOME");
	const char *home = resolver_home(walk->resolver);

	visit_config(walk, repository, "/etc/gitconfig", false);
	if (named && named[0] == '/')
		visit_config(walk, repository, named, true);
	if (settings && settings[0] == '/')
		visit_config(walk, repository, join(walk, settings, "git/config"), true);
	if (home) {
		visit_config(walk, repository, join(walk, home, ".config/git/config"), false);
		visit_config(walk, repository, join(walk, home, ".gitconfig"), false);
	}
}

static void visit_repository(struct walk *walk, const char *folder, const char *tree);

/* A submodule's name may have slashes, so its git folder lies at any depth. */
static void visit_modules(struct walk *walk, const char *path)
{
	const struct buffer *names;

	if (!is_new(walk, "modules", path))
		return;
	names = content_of(walk, path, true);
	walk->depth++;
	for (const char *name = NULL; (name = next_name(names, name));) {
		const char *folder = join(walk, path, name);

		if (S_ISREG(type_of(walk, folder, "config")) || type_of(walk, folder, "HEAD"))
			visit_repository(walk, folder, NULL);
		else
			visit_modules(walk, real(walk, folder));
	}
	walk->depth--;
}

static void visit_worktrees(struct walk *walk, const char *common)
{
	const char *path = join(walk, common, "worktrees");
	const struct buffer *names;

	if (!is_new(walk, "worktrees", path))
		return;
	names = content_of(walk, path, true);
	for (const char *name = NULL; (name = next_name(names, name));) {
		const char *folder = join(walk, path, name);
		const char *back = read_pointer(walk, folder, "gitdir", "");
		const char *tree = back ? real(walk, keep(walk, path_parent(back))) : NULL;

		protect(walk, join(walk, folder, "gitdir"), POINTER);
		if (tree && path_is_within(tree, walk->resolver->policy->workspace))
			visit_tree(walk, tree);
		visit_repository(walk, folder, NULL);
	}
}

static void visit_repository(struct walk *walk, const char *folder, const char *tree)
{
	const char *common = read_pointer(walk, folder, "commondir", "");
	const char *canonical = real(walk, folder);
	const struct repository repository = { canonical, common ? real(walk, common) : canonical,
					       tree ?: canonical };

	if (!is_new(walk, repository.tree, canonical))
		return;
	walk->depth++;
	/* Spelled as it was reached, so that no symlink on the way can be swapped. */
	protect(walk, join(walk, strstr(folder, "/../") ? canonical : folder, "commondir"),
		POINTER);
	visit_hooks(walk, join(walk, repository.common, "hooks"));
	visit_config(walk, &repository, join(walk, repository.common, "config"), true);
	visit_config(walk, &repository, join(walk, canonical, "config.worktree"), true);
	visit_user_config(walk, &repository);
	visit_modules(walk, join(walk, canonical, "modules"));
	if (common)
		visit_repository(walk, repository.common, NULL);
	else
		visit_worktrees(walk, canonical);
	walk->depth--;
}

/* Finds the submodules that keep their git folder in their own checkout. */
static void visit_gitmodules(struct walk *walk, const char *tree)
{
	auto_cleanup(gitconfig_done) struct gitconfig config = { 0 };
	int ret;

	gitconfig_init(&config, content_of(walk, join(walk, tree, ".gitmodules"), false));
	while ((ret = gitconfig_next(&config)) > 0 && !walk->error)
		if (gitconfig_is(&config, "submodule", "path"))
			visit_tree(walk, real(walk, join(walk, tree, config.value.data)));
	if (ret < 0)
		fail_memory(walk);
}

static void visit_tree(struct walk *walk, const char *tree)
{
	const char *dot_git = join(walk, tree, ".git");
	mode_t type = type_of(walk, tree, ".git");
	const char *folder = dot_git;

	if (!type || !is_new(walk, "tree", tree))
		return;
	if (!S_ISDIR(type)) {
		protect(walk, dot_git, POINTER);
		folder = read_pointer(walk, tree, ".git", "gitdir: ");
	}
	walk->depth++;
	if (folder)
		visit_repository(walk, folder, tree);
	visit_gitmodules(walk, tree);
	walk->depth--;
}

/* These grants follow no symlink at all: the sandbox could have made it under the granted name. */
static void grant(struct walk *walk, enum rule_kind kind, const char *prefix, const char *glob)
{
	struct rule *rule;

	if (walk->error)
		return;
	rule = policy_add_rule(walk->resolver->policy, kind, true,
			       "fs.%s: %s%s%s (the linked worktree's repository)",
			       rule_infos[kind].key, prefix, glob ? "/" : "", glob ?: "");
	if (!rule || patterns_add(&rule->patterns, &rule->pattern_count, prefix, glob))
		fail_memory(walk);
}

/* The common folder of the linked worktree at FOLDER, if all three point at each other. */
static const char *verified_common(struct walk *walk, const char *folder)
{
	const char *workspace = walk->resolver->policy->workspace;
	const char *back = read_pointer(walk, folder, "gitdir", "");
	const char *common = read_pointer(walk, folder, "commondir", "");

	if (!back || !common || path_is_within(folder, workspace) ||
	    strcmp(real(walk, back), join(walk, workspace, ".git")) != 0)
		return NULL;
	common = real(walk, common);
	if (strcmp(keep(walk, path_parent(folder)), join(walk, common, "worktrees")) != 0 ||
	    !type_of(walk, common, "HEAD"))
		return NULL;
	return common;
}

static void grant_linked_worktree(struct walk *walk)
{
	static const char *const shared[] = { "objects",  "refs",     "logs",
					      "reftable", "rr-cache", "lfs" };
	const struct policy *policy = walk->resolver->policy;
	const char *folder = read_pointer(walk, policy->workspace, ".git", "gitdir: ");
	const char *common;
	struct decision decision;
	unsigned int rights;

	folder = folder ? real(walk, folder) : NULL;
	common = folder ? verified_common(walk, folder) : NULL;
	if (!common)
		return;
	policy_decide(policy, policy->workspace, &decision);
	rights = decision.granted & ~decision.denied;
	if (rights & SBX_RIGHT_READ)
		grant(walk, RULE_READ, common, NULL);
	if (!(rights & SBX_RIGHT_WRITE))
		return;
	grant(walk, RULE_WRITE, folder, NULL);
	for (size_t i = 0; i < ARRAY_SIZE(shared); i++)
		if (!strcmp(shared[i], "logs") || type_of(walk, common, shared[i]))
			grant(walk, RULE_WRITE, join(walk, common, shared[i]), NULL);
	/* Git replaces these files through a .lock beside them. */
	grant(walk, RULE_WRITE, common, "packed-refs*");
	if (walk->options->allow_config)
		grant(walk, RULE_WRITE, common, "config*");
}

static int protect_anywhere(struct resolver *resolver, const struct git_options *options)
{
	static const struct {
		const char *pattern;
		const char *reason;
		bool settings;
	} rules[] = {
		{ "**/.git/hooks", HOOKS },
		{ "**/.git/modules/**/hooks", HOOKS },
		{ "**/.git/**/commondir", POINTER },
		{ "**/.git/config", SETTINGS, true },
		{ "**/.git/modules/**/config", SETTINGS, true },
		{ "**/.git/**/config.worktree", SETTINGS, true },
	};
	int ret = 0;

	for (size_t i = 0; !ret && i < ARRAY_SIZE(rules); i++) {
		struct rule *rule;

		if (rules[i].settings && options->allow_config)
			continue;
		rule = policy_add_rule(resolver->policy, RULE_DENY_WRITE, true,
				       "fs.deny_write: %s (%s)", rules[i].pattern, rules[i].reason);
		ret = rule ? resolver_add_pattern(resolver, rule, rules[i].pattern)
			   : error_memory(resolver->err);
	}
	return ret;
}

int git_add_rules(struct resolver *resolver, const struct git_options *options)
{
	auto_json struct json_object *seen = json_object_new_object();
	struct walk walk = { resolver, resolver->view, options, seen };
	const char *tree = resolver->policy->workspace;

	if (!seen)
		return error_memory(resolver->err);
	if (S_ISREG(type_of(&walk, tree, "HEAD")) && S_ISDIR(type_of(&walk, tree, "objects")) &&
	    S_ISDIR(type_of(&walk, tree, "refs")))
		visit_repository(&walk, tree, NULL);
	/* A `.git` that a sandbox made must not hide the repository around it, so all count. */
	for (visit_tree(&walk, tree); tree[1]; visit_tree(&walk, tree))
		tree = keep(&walk, path_parent(tree));
	grant_linked_worktree(&walk);
	for (size_t i = 0; i < walk.string_count; i++)
		free(walk.strings[i]);
	free(walk.strings);
	if (walk.error || !options->anywhere)
		return walk.error;
	return protect_anywhere(resolver, options);
}
