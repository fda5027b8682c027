// SPDX-License-Identifier: MIT
#include "policy/implied/nested.h"

#include <string.h>

#include "base/file.h"
#include "base/path.h"

#define REASON "fs.protect_depth"
#define GIT_CONFIG "/.git/config"

static const char *const files[] = {
	"/.bashrc",    "/.bash_profile", "/.profile",	"/.zshrc",    "/.zprofile",
	"/.gitconfig", "/.gitmodules",	 "/.ripgreprc", "/.mcp.json", NULL,
};

static const char *const folders[] = {
	"/.vscode", "/.idea", "/.claude/commands", "/.claude/agents", "/.git/hooks", NULL,
};

struct search {
	struct resolver *resolver;
	bool allow_git_config;
};

/* Case is ignored, since the project may later be opened on a file system that ignores it. */
static bool ends_in(const char *path, const char *ending)
{
	size_t size = strlen(path), tail = strlen(ending);

	return size >= tail && !strcasecmp(path + size - tail, ending);
}

static bool ends_in_any(const char *path, const char *const *endings)
{
	while (*endings && !ends_in(path, *endings))
		endings++;
	return *endings;
}

static int protect(const struct search *search, const char *path)
{
	return resolver_protect(search->resolver, RULE_DENY_WRITE, path, REASON);
}

static int search_folder(const struct search *search, const char *folder, unsigned int depth);

static int visit(const struct search *search, const char *path, mode_t type, unsigned int depth)
{
	if (S_ISREG(type) &&
	    (ends_in_any(path, files) || (!search->allow_git_config && ends_in(path, GIT_CONFIG))))
		return protect(search, path);
	if (!S_ISDIR(type) || depth == 1 || !strcmp(basename(path), "node_modules"))
		return 0;
	/* An earlier command may have closed the folder, for this one to open it again. */
	if (ends_in_any(path, folders) || file_is_closed_by_owner(path))
		return protect(search, path);
	return search_folder(search, path, depth - 1);
}

/* The workspace's own repository is protected at any depth, and has no need of a search. */
static bool is_own_repository(const struct search *search, const char *folder, const char *name)
{
	return !strcmp(name, ".git") && !strcmp(folder, search->resolver->policy->workspace);
}

static int protect_repository(const struct search *search, const char *folder)
{
	auto_free char *hooks = path_join(folder, "hooks");
	auto_free char *config = path_join(folder, "config");
	int ret = hooks && config ? protect(search, hooks) : error_memory(search->resolver->err);

	return ret || search->allow_git_config ? ret : protect(search, config);
}

static int search_folder(const struct search *search, const char *folder, unsigned int depth)
{
	struct view *view = search->resolver->view;
	auto_closedir DIR *dir = view_open_folder(view, folder);
	int ret = 0;

	for (const struct dirent *entry; !ret && dir && (entry = file_list_next(dir));) {
		auto_free char *path = path_join(folder, entry->d_name);
		mode_t type = DTTOIF(entry->d_type);

		if (!path)
			return error_memory(search->resolver->err);
		if (entry->d_type == DT_UNKNOWN)
			type = view_type(view, path);
		if (S_ISDIR(type) && is_own_repository(search, folder, entry->d_name))
			ret = protect_repository(search, path);
		else
			ret = visit(search, path, type, depth);
	}
	return ret;
}

int nested_add_rules(struct resolver *resolver, unsigned int depth, bool allow_git_config)
{
	const struct search search = { resolver, allow_git_config };

	return depth ? search_folder(&search, resolver->policy->workspace, depth) : 0;
}
