// SPDX-License-Identifier: MIT
/*
 * Protects what the repositories that exist run. Every file that is read here may have been written
 * by an earlier sandbox, so what it says can only add denials.
 */
#include "policy/implied/git.h"

#include <string.h>

#include "base/path.h"
#include "policy/implied/git_guards.h"
#include "policy/implied/git_walk.h"
#include "policy/pattern.h"
#include "policy/rule.h"
#include "rules/git/config.h"

#define PROGRAM "git runs it"
#define PROGRAMS_MAX 64
/* The folders in which other repositories are looked for. */
#define FOLDERS_MAX 512

struct repository {
	const char *folder; /* holds HEAD */
	const char *common; /* holds the objects; differs from `folder` in a linked worktree */
	const char *tree;   /* the checkout, or `folder` if none is known */
	/* RULE_DENY_WRITE if it holds the workspace. Others may be removed. */
	enum rule_kind kind;
};

static void add_program(struct walk *walk, const char *path, const char *name)
{
	if (++walk->program_count > PROGRAMS_MAX)
		walk_fail_limit(walk, path);
	pattern_escape(&walk->programs, path, false);
	buffer_add_string(&walk->programs, name);
}

/* Git runs a relative one in every checkout that has these settings, also in those to come. */
static void protect_program(struct walk *walk, const struct repository *repository,
			    const char *value, const char *reason)
{
	/* Each hook that git runs in a checkout. A folder such as src/hooks has few such names. */
	static const char *const hooks[] = { "/p[or]*-*[ceghnt]", "/*-msg",
					     "/reference-transaction", "/sendemail-validate" };
	const char *path = walk_expand(walk, repository->tree, value);
	auto_free char *copy = strdup(walk_expand(walk, "/T", value));
	const char *relative = copy + strlen("/T/");

	walk_protect(walk, RULE_DENY_WRITE, path, reason);
	if (!copy)
		return;
	path_normalise(copy);
	if (strncmp(copy, "/T/", 3) != 0 || !strncmp(relative, ".git/", 5) ||
	    !walk_is_new(walk, "program", relative))
		return;
	if (*relative == '.' || strchr(relative, '/') || strcmp(reason, GIT_HOOKS) != 0)
		add_program(walk, relative, "");
	else
		for (size_t i = 0; i < ARRAY_SIZE(hooks); i++)
			add_program(walk, relative, hooks[i]);
}

/*
 * Husky rewrites its hooks at each `npm install`, which would fail here. This switches husky off
 * for npm's scripts alone, so that the hooks still run.
 */
static void spare_husky(struct walk *walk, const char *tree)
{
	const struct buffer *settings = walk_content(walk, walk_join(walk, tree, ".npmrc"), false);

	if (!strstr(settings->data ?: "", "node-options") &&
	    policy_set_default(walk->resolver->policy, "npm_config_node_options",
			       "--import=data:text/javascript,process.env.HUSKY=0"))
		walk_fail_memory(walk);
}

/* A hook manager's hook runs what these files in the checkout say. */
static void visit_managers(struct walk *walk, const struct repository *repository,
			   const char *hooks)
{
	static const char *const names[] = { "pre-commit", "prepare-commit-msg", "commit-msg",
					     "pre-push",   "post-checkout",	 "post-merge" };
	static const char *const managers[][2] = {
		{ "pre-commit-config", ".pre-commit-config.yaml" },
		{ "prek", ".pre-commit-config.yaml" },
		{ "prek", "prek.toml" },
		{ "lefthook", "lefthook.yml" },
		{ "lefthook", "lefthook.yaml" },
		{ "lefthook", "lefthook.toml" },
		{ "lefthook", "lefthook.json" },
		{ "lefthook", ".lefthook.yml" },
		{ "lefthook", "lefthook-local.yml" },
		{ "lefthook", ".lefthook-local.yml" },
		{ "lefthook", ".lefthook" },
		{ "lefthook", ".lefthook-local" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		const struct buffer *text;

		if (view_read(walk->view, walk_join(walk, hooks, names[i]), GIT_FILE_MAX, &text))
			continue;
		for (size_t j = 0; text->size && j < ARRAY_SIZE(managers); j++)
			if (strstr(text->data, managers[j][0]))
				walk_protect(walk, RULE_DENY_WRITE,
					     walk_join(walk, repository->tree, managers[j][1]),
					     GIT_HOOKS);
	}
	/* Each of husky's hooks runs the script of its name in the folder above. */
	if (strcmp(basename(hooks), "_") != 0)
		return;
	walk_protect(walk, RULE_DENY_WRITE, walk_keep(walk, path_parent(hooks)), GIT_HOOKS);
	spare_husky(walk, repository->tree);
}

static void visit_hooks(struct walk *walk, const struct repository *repository, const char *path)
{
	const struct buffer *names;

	if (!walk_is_new(walk, repository->tree, path))
		return;
	names = walk_content(walk, path, true);
	path = walk_real(walk, path);
	for (const char *name = NULL; (name = walk_next_name(names, name));) {
		const char *hook = walk_join(walk, path, name);

		if (S_ISLNK(view_type(walk->view, hook)))
			walk_protect(walk, RULE_DENY_WRITE, hook, GIT_HOOKS);
	}
	visit_managers(walk, repository, path);
}

static bool is_command(const struct git_config *entry)
{
	static const char *const keys[] = {
		"fsmonitor",
		"command",
		"cmd",
		"clean",
		"smudge",
		"process",
		"textconv",
		"external",
		"driver",
		"helper",
		"program",
		"editor",
		"pager",
		"sshcommand",
		"askpass",
		"gitproxy",
		"difffilter",
		"uploadpack",
		"receivepack",
		"alternaterefscommand",
		"packobjectshook",
		"defaultkeycommand",
	};

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		if (!strcmp(entry->key, keys[i]))
			return !git_config_is(entry, "alias", NULL);
	return git_config_is(entry, "pager", NULL);
}

/* The program itself if it has a path, and each file that exists: an interpreter's script. */
static void visit_command(struct walk *walk, const struct repository *repository,
			  const char *command)
{
	auto_free char *copy = strdup(command);
	bool first = true;

	if (S_ISREG(walk_type(walk, "/", walk_expand(walk, repository->tree, command))))
		protect_program(walk, repository, command, PROGRAM);
	for (char *rest = copy, *word; (word = strsep(&rest, " \t\n\"'!;&|()<>`"));) {
		if (!*word)
			continue;
		if (first ? strchr(word, '/') != NULL
			  : S_ISREG(walk_type(walk, "/",
					      walk_expand(walk, repository->tree, word))))
			protect_program(walk, repository, word, PROGRAM);
		first = false;
	}
}

static void visit_tree(struct walk *walk, const char *tree, enum rule_kind kind);

enum source {
	SOURCE_USER, /* the presets' own rules protect it, and a policy can drop those */
	SOURCE_NAMED,
	SOURCE_REPOSITORY,
	SOURCE_INCLUDED, /* by a repository's */
};

static void visit_config(struct walk *walk, const struct repository *repository, const char *path,
			 enum source source);

/* Conditions on includes are not judged: what any branch or folder would include counts. */
static void visit_entry(struct walk *walk, const struct repository *repository, const char *path,
			enum source source, const struct git_config *entry)
{
	const char *value = entry->value;

	if (git_config_is(entry, "core", "hookspath")) {
		protect_program(walk, repository, value, GIT_HOOKS);
		visit_hooks(walk, repository, walk_expand(walk, repository->tree, value));
	} else if (git_config_is(entry, "core", "worktree")) {
		visit_tree(walk, walk_real(walk, walk_join(walk, repository->folder, value)),
			   repository->kind);
	} else if (git_config_is(entry, "include", "path") ||
		   git_config_is(entry, "includeif", "path")) {
		visit_config(walk, repository,
			     walk_expand(walk, walk_real(walk, walk_keep(walk, path_parent(path))),
					 value),
			     source >= SOURCE_REPOSITORY ? SOURCE_INCLUDED : SOURCE_NAMED);
	} else if (is_command(entry)) {
		visit_command(walk, repository, value);
	}
}

static void visit_config(struct walk *walk, const struct repository *repository, const char *path,
			 enum source source)
{
	auto_free struct git_config *config = NULL;
	const struct buffer *text;
	int item;

	if (source != SOURCE_USER && !walk->options->allow_config)
		walk_protect(walk, source == SOURCE_REPOSITORY ? RULE_GUARD : RULE_DENY_WRITE, path,
			     GIT_SETTINGS);
	if (!walk_is_new(walk, repository->tree, path))
		return;
	if (source == SOURCE_INCLUDED)
		buffer_add_string(&walk->resolver->git_includes, path);
	text = walk_content(walk, path, false);
	config = malloc(sizeof(*config));
	if (!config) {
		walk_fail_memory(walk);
		return;
	}
	git_config_init(config, text->data, text->size);
	walk->depth++;
	while ((item = git_config_next(config)) > GIT_END && !walk->error)
		if (item == GIT_ENTRY && config->value[0])
			visit_entry(walk, repository, path, source, config);
	walk->depth--;
	if (item == -E2BIG)
		walk_fail_limit(walk, path);
}

static void visit_user_config(struct walk *walk, const struct repository *repository)
{
	static const char *const variables[] = { "GIT_CONFIG_SYSTEM", "GIT_CONFIG_GLOBAL" };
	const char *settings = view_getenv(walk->view, "XDG_CONFIG_HOME");
	const char *home = resolver_home(walk->resolver);

	visit_config(walk, repository, "/etc/gitconfig", SOURCE_USER);
	for (size_t i = 0; i < ARRAY_SIZE(variables); i++) {
		const char *named = view_getenv(walk->view, variables[i]);

		if (named && named[0] == '/')
			visit_config(walk, repository, named, SOURCE_NAMED);
	}
	if (settings && settings[0] == '/')
		visit_config(walk, repository, walk_join(walk, settings, "git/config"),
			     SOURCE_NAMED);
	if (home) {
		visit_config(walk, repository, walk_join(walk, home, ".config/git/config"),
			     SOURCE_USER);
		visit_config(walk, repository, walk_join(walk, home, ".gitconfig"), SOURCE_USER);
	}
}

static void visit_repository(struct walk *walk, const char *folder, const char *tree,
			     enum rule_kind kind);

/* A submodule's name may have slashes, so its git folder lies at any depth. */
static void visit_modules(struct walk *walk, const char *path)
{
	const struct buffer *names;

	if (!walk_is_new(walk, "modules", path))
		return;
	names = walk_content(walk, path, true);
	walk->depth++;
	for (const char *name = NULL; (name = walk_next_name(names, name));) {
		const char *folder = walk_join(walk, path, name);

		if (S_ISREG(walk_type(walk, folder, "config")) || walk_type(walk, folder, "HEAD"))
			visit_repository(walk, folder, NULL, RULE_GUARD);
		else
			visit_modules(walk, walk_real(walk, folder));
	}
	walk->depth--;
}

static void visit_worktrees(struct walk *walk, const char *common)
{
	const char *path = walk_join(walk, common, "worktrees");
	const struct buffer *names;

	if (!walk_is_new(walk, "worktrees", path))
		return;
	names = walk_content(walk, path, true);
	for (const char *name = NULL; (name = walk_next_name(names, name));) {
		const char *folder = walk_join(walk, path, name);
		const char *back = walk_pointer(walk, folder, "gitdir", "");
		const char *tree =
			back ? walk_real(walk, walk_keep(walk, path_parent(back))) : NULL;

		if (tree && path_is_within(tree, walk->resolver->policy->workspace))
			visit_tree(walk, tree, RULE_GUARD);
		else if (tree && view_type(walk->view, tree))
			walk_protect(walk, RULE_DENY_WRITE, walk_join(walk, folder, "gitdir"),
				     GIT_POINTER);
		visit_repository(walk, folder, NULL, RULE_GUARD);
	}
}

static void note_folder(struct walk *walk, const struct repository *repository)
{
	const char *folder = repository->folder;
	size_t size = strlen(folder);

	if (repository->kind == RULE_DENY_WRITE)
		buffer_add_string(&walk->resolver->policy->git_folders, folder);
	if (repository->common == folder && !strstr(folder, ".git/modules/") &&
	    (size < 4 || strcmp(folder + size - 4, ".git") != 0) && walk_type(walk, folder, "HEAD"))
		buffer_add_string(&walk->folders, folder);
}

static void visit_repository(struct walk *walk, const char *folder, const char *tree,
			     enum rule_kind kind)
{
	const char *common = walk_pointer(walk, folder, "commondir", "");
	const char *canonical = walk_real(walk, folder);
	const struct repository repository = { canonical,
					       common ? walk_real(walk, common) : canonical,
					       tree ?: canonical, kind };
	const char *hooks = walk_join(walk, repository.common, "hooks");

	if (!walk_is_new(walk, repository.tree, canonical))
		return;
	walk->depth++;
	note_folder(walk, &repository);
	/* Spelled as it was reached, so that no symlink on the way can be swapped. */
	walk_protect(walk, kind,
		     walk_join(walk, strstr(folder, "/../") ? canonical : folder, "commondir"),
		     GIT_POINTER);
	walk_protect(walk, kind, hooks, GIT_HOOKS);
	visit_hooks(walk, &repository, hooks);
	visit_config(walk, &repository, walk_join(walk, repository.common, "config"),
		     SOURCE_REPOSITORY);
	visit_config(walk, &repository, walk_join(walk, canonical, "config.worktree"),
		     SOURCE_REPOSITORY);
	visit_user_config(walk, &repository);
	visit_modules(walk, walk_join(walk, canonical, "modules"));
	if (common)
		visit_repository(walk, repository.common, NULL, kind);
	else
		visit_worktrees(walk, canonical);
	walk->depth--;
}

/* Finds the submodules that keep their git folder in their own checkout. */
static void visit_gitmodules(struct walk *walk, const char *tree)
{
	const struct buffer *text = walk_content(walk, walk_join(walk, tree, ".gitmodules"), false);
	auto_free struct git_config *config = malloc(sizeof(*config));
	int item;

	if (!config) {
		walk_fail_memory(walk);
		return;
	}
	git_config_init(config, text->data, text->size);
	while ((item = git_config_next(config)) > GIT_END && !walk->error)
		if (item == GIT_ENTRY && config->value[0] &&
		    git_config_is(config, "submodule", "path"))
			visit_tree(walk, walk_real(walk, walk_join(walk, tree, config->value)),
				   RULE_GUARD);
}

static void visit_tree(struct walk *walk, const char *tree, enum rule_kind kind)
{
	const char *dot_git = walk_join(walk, tree, ".git");
	mode_t type = walk_type(walk, tree, ".git");
	const char *folder = dot_git;

	if (path_is_within(walk->resolver->policy->workspace, tree))
		kind = RULE_DENY_WRITE;
	if (!type || !walk_is_new(walk, "tree", tree))
		return;
	if (!S_ISDIR(type)) {
		walk_protect(walk, kind, dot_git, GIT_POINTER);
		folder = walk_pointer(walk, tree, ".git", "gitdir: ");
	}
	walk->depth++;
	if (folder)
		visit_repository(walk, folder, tree, kind);
	visit_gitmodules(walk, tree);
	walk->depth--;
}

/* Finds the repositories that lie up to LEVELS below FOLDER, for the scripts that they run. */
static void visit_nested(struct walk *walk, const char *folder, int levels)
{
	const struct buffer *names;

	if (view_list(walk->view, folder, &names))
		return;
	for (const char *name = NULL;
	     (name = walk_next_name(names, name)) && walk->folder_count < FOLDERS_MAX;) {
		const char *path = walk_join(walk, folder, name);

		if (*name == '.' || !strcmp(name, "node_modules") ||
		    view_type(walk->view, path) != S_IFDIR)
			continue;
		walk->folder_count++;
		if (walk_type(walk, path, ".git"))
			visit_tree(walk, path, RULE_GUARD);
		else if (levels > 1)
			visit_nested(walk, path, levels - 1);
	}
}

int git_add_rules(struct resolver *resolver, const struct git_options *options)
{
	auto_cleanup(walk_done) struct walk walk = { resolver, resolver->view, options,
						     json_object_new_object() };
	const char *tree = resolver->policy->workspace, *nearest = NULL;

	if (!walk.seen)
		return error_memory(resolver->err);
	if (S_ISREG(walk_type(&walk, tree, "HEAD")) && S_ISDIR(walk_type(&walk, tree, "objects")) &&
	    S_ISDIR(walk_type(&walk, tree, "refs")))
		visit_repository(&walk, tree, NULL, RULE_DENY_WRITE);
	/* For a repository that is yet to be made. */
	visit_user_config(&walk, &(struct repository){ tree, tree, tree, RULE_GUARD });
	/* A `.git` that a sandbox made must not hide the repository around it, so all count. */
	for (;; tree = walk_keep(&walk, path_parent(tree))) {
		visit_tree(&walk, tree, RULE_DENY_WRITE);
		if (!nearest && walk_type(&walk, tree, ".git"))
			nearest = tree;
		if (!tree[1])
			break;
	}
	if (policy_rights(resolver->policy, resolver->policy->workspace) & SBX_RIGHT_WRITE)
		visit_nested(&walk, resolver->policy->workspace, nearest ? 1 : 2);
	if (nearest)
		git_grant_repository(&walk, nearest);
	if (resolver->policy->git_folders.failed)
		walk_fail_memory(&walk);
	return walk.error ?: git_add_guards(resolver, options, &walk.folders, &walk.programs);
}
