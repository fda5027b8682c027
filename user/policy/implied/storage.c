// SPDX-License-Identifier: MIT
#include "policy/implied/storage.h"

#include <pwd.h>
#include <string.h>

#include "base/file.h"
#include "base/path.h"
#include "base/user_agent.h"
#include "policy/pattern.h"
#include "policy/rule.h"
#include "rules/floor.h"

#define BELOW_HOME ".local/state/" STORAGE_NAME
#define STORE_REASON "other sandboxes' work"
#define AGENT_REASON "your agent's socket"
#define PASSWD_ENTRY_MAX 16384

static bool is_absolute(const char *path)
{
	return path && path[0] == '/';
}

static char *locate(void)
{
	const char *state = secure_getenv("XDG_STATE_HOME"), *home = secure_getenv("HOME");
	struct passwd entry, *found = NULL;
	char room[PASSWD_ENTRY_MAX];

	if (is_absolute(state))
		return path_join(state, STORAGE_NAME);
	if (!is_absolute(home) && !getpwuid_r(geteuid(), &entry, room, sizeof(room), &found))
		home = found ? found->pw_dir : NULL;
	/* sbx never creates the home folder itself. */
	return is_absolute(home) && !access(home, F_OK) ? path_join(home, BELOW_HOME) : NULL;
}

/* Under sudo, HOME may be another user's, who could not use folders that root made there. */
static bool is_in_foreign_folder(const char *path)
{
	auto_free char *parent = path_parent(path);
	struct stat st;

	if (!parent || !path[1])
		return false;
	if (stat(parent, &st) < 0)
		return is_in_foreign_folder(parent);
	return st.st_uid && st.st_uid != geteuid();
}

static int find(bool make, char **out, struct sbx_error *err)
{
	auto_free char *path = locate();
	struct stat st = { 0 };
	int ret = path && stat(path, &st) < 0 ? -errno : 0;

	if (!path)
		return error_set(err, make ? SBX_ERR_INVALID : SBX_ERR_NOT_FOUND,
				 "there is no home folder to store workspaces in");
	if (ret == -ENOENT && !make)
		return error_set(err, SBX_ERR_NOT_FOUND, "%s does not exist", path);
	if (ret == -ENOENT)
		ret = is_in_foreign_folder(path) ? -EPERM : file_make_dirs(path, 0700);
	if (ret || (!st.st_mode && stat(path, &st) < 0))
		ret = error_system(err, ret ?: errno, "cannot store workspaces in %s", path);
	else if (st.st_uid != geteuid() || st.st_mode & (S_IWGRP | S_IWOTH))
		ret = error_set(err, SBX_ERR_FORBIDDEN, "%s is not yours alone", path);
	if (ret) {
		error_hint(err, "XDG_STATE_HOME names another place");
		return ret;
	}
	if (out)
		*out = realpath(path, NULL);
	return !out || *out ? 0 : error_system(err, errno, "cannot find %s", path);
}

int storage_make(char **path, struct sbx_error *err)
{
	return find(true, path, err);
}

int storage_find(char **path, struct sbx_error *err)
{
	return find(false, path, err);
}

/* If the workspace lies in STORE/STORAGE_WORKSPACES/ID/STORAGE_TREE, that tree is its own. */
static int except_own_tree(struct rule *rule, const char *store, const char *workspace)
{
	auto_free char *all = path_join(store, STORAGE_WORKSPACES);
	auto_free char *tree = NULL;
	const char *name;

	if (!all)
		return -ENOMEM;
	if (!path_is_within(workspace, all) || !workspace[strlen(all)])
		return 0;
	name = strchrnul(workspace + strlen(all) + 1, '/');
	if (!path_is_within(name, "/" STORAGE_TREE))
		return 0;
	tree = strndup(workspace, name - workspace + strlen("/" STORAGE_TREE));
	return tree ? patterns_add(&rule->excepts, &rule->except_count, tree, NULL) : -ENOMEM;
}

static int hide(struct resolver *resolver, const char *path, const char *reason, bool in_use)
{
	auto_trace struct view_trace trace = { 0 };
	struct policy *policy = resolver->policy;
	struct rule *rule;
	int ret;

	if (!path)
		return error_memory(resolver->err);
	if (view_trace(resolver->view, path, &trace))
		return view_check(resolver->view, resolver->err);
	if (!in_use && !view_type(resolver->view, trace.real))
		return 0;
	rule = policy_add_rule(policy, RULE_DENY_READ, ORIGIN_STORE, "fs.deny_read: %s (%s)", path,
			       reason);
	ret = rule ? patterns_add(&rule->patterns, &rule->pattern_count, trace.real, NULL)
		   : -ENOMEM;
	for (size_t i = 0; !ret && i < trace.link_count; i++)
		ret = patterns_add(&rule->patterns, &rule->pattern_count, trace.links[i].spelling,
				   NULL);
	ret = ret ?: except_own_tree(rule, trace.real, policy->workspace);
	return ret ? error_memory(resolver->err) : 0;
}

/* A private folder shows only the workspace, and what a rule names in it. */
static bool shows(const struct policy *policy, const char *path)
{
	if (!floor_hides(path) || path_is_within(path, policy->workspace))
		return true;
	for_each_rule(rule, policy) {
		for (size_t i = 0; i < rule->pattern_count; i++) {
			const char *prefix = rule->patterns[i].prefix;

			if (floor_hides(prefix) &&
			    (path_is_within(path, prefix) || path_is_within(prefix, path)))
				return true;
		}
	}
	return false;
}

static bool can_write(const struct policy *policy, const char *path)
{
	return shows(policy, path) && policy_rights(policy, path) & SBX_RIGHT_WRITE;
}

/* Whether a command could make FOLDER or NAME in it, or change a symlink on the way there. */
static bool could_plant(const struct resolver *resolver, const char *folder, const char *name)
{
	auto_trace struct view_trace trace = { 0 };
	char path[PATH_MAX];

	if (!folder || view_trace(resolver->view, folder, &trace))
		return true;
	for (size_t i = 0; i < trace.link_count; i++)
		if (can_write(resolver->policy, trace.links[i].path))
			return true;
	snprintf(path, sizeof(path), "%s/%s", trace.real, name);
	return can_write(resolver->policy, trace.real) || can_write(resolver->policy, path);
}

/*
 * At other times the caller may use the default place, with this HOME or the account's. Later runs
 * trust the tables in a store, so no command may make one there either.
 */
static int hide_stores(struct resolver *resolver)
{
	const char *state = view_getenv(resolver->view, "XDG_STATE_HOME");
	const char *home = resolver_home(resolver), *account = resolver_account_home(resolver);
	auto_free char *chosen = is_absolute(state) ? path_join(state, STORAGE_NAME) : NULL;
	auto_free char *usual = home ? path_join(home, BELOW_HOME) : NULL;
	auto_free char *accounts = account ? path_join(account, BELOW_HOME) : NULL;
	int ret = is_absolute(state) ? hide(resolver, chosen, STORE_REASON, true) : 0;

	if (!ret && home && !(chosen && usual && !strcmp(chosen, usual)))
		ret = hide(resolver, usual, STORE_REASON,
			   !chosen || could_plant(resolver, usual, STORAGE_TABLES));
	if (!ret && account && strcmp(account, home ?: "") != 0 &&
	    could_plant(resolver, accounts, STORAGE_TABLES))
		ret = hide(resolver, accounts, STORE_REASON, true);
	return ret;
}

static int hide_agent_in(struct resolver *resolver, const char *folder)
{
	if (!could_plant(resolver, folder, USER_AGENT_SOCKET))
		return 0;
	return hide(resolver, folder, AGENT_REASON, true);
}

/*
 * Whoever listens where the user's agent does is sent their next commands. That agent may start
 * later, and with other variables. Few policies can write there, and the rest get no rule.
 */
static int hide_agent(struct resolver *resolver)
{
	const char *named = view_getenv(resolver->view, "XDG_RUNTIME_DIR");
	auto_free char *chosen = is_absolute(named) ? path_join(named, USER_AGENT_FOLDER) : NULL;
	int ret = is_absolute(named) ? hide_agent_in(resolver, chosen) : 0;
	char usual[32], fallback[32];

	snprintf(usual, sizeof(usual), "/run/user/%u/" USER_AGENT_FOLDER, geteuid());
	snprintf(fallback, sizeof(fallback), USER_AGENT_FALLBACK, geteuid());
	ret = ret ?: hide_agent_in(resolver, usual);
	return ret ?: hide_agent_in(resolver, fallback);
}

int storage_add_rules(struct resolver *resolver)
{
	return hide_stores(resolver) ?: hide_agent(resolver);
}

static bool is_due(const struct policy *policy, const char *store)
{
	auto_free char *parent = path_parent(store);

	if (view_type(policy->view, store) || path_is_within(store, policy->workspace))
		return false;
	if (!parent || view_type(policy->view, parent) || policy->flags & SBX_TABLE_AUDIT)
		return true;
	return policy_rights(policy, parent) & SBX_RIGHT_WRITE;
}

bool storage_needs_making(const struct policy *policy)
{
	for (size_t i = 0; i < policy->rule_count; i++)
		if (policy->rules[i].origin == ORIGIN_STORE &&
		    is_due(policy, policy->rules[i].patterns->prefix))
			return true;
	return false;
}

bool storage_make_denied(const struct policy *policy)
{
	bool made = false;

	for_each_rule(rule, policy) {
		if (rule->origin != ORIGIN_STORE || !is_due(policy, rule->patterns->prefix))
			continue;
		if (strstr(rule->text, AGENT_REASON))
			made |= !mkdir(rule->patterns->prefix, 0700);
		else
			made |= !storage_make(NULL, NULL) && !access(rule->patterns->prefix, F_OK);
	}
	return made;
}
