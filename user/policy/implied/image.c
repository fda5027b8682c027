// SPDX-License-Identifier: MIT
#include "policy/implied/image.h"

#include <string.h>

#include "base/field.h"
#include "base/path.h"
#include "policy/implied/image_store.h"
#include "policy/implied/loader.h"
#include "policy/pattern.h"
#include "policy/rule.h"
#include "rules/floor.h"

#define HOST_PATHS_MAX 1000
#define RESOLVER_FILE "/etc/resolv.conf"
#define RESOLVER_FILE_MAX (64U << 10)
#define OWN_FILES "image: the root is the sandbox's own"

static int set_defaults(struct policy *policy, const char *const *entries)
{
	int ret = 0;

	for (; !ret && entries && *entries; entries++) {
		const char *value = strchr(*entries, '=');
		auto_free char *key = value ? strndup(*entries, value - *entries) : NULL;

		if (value)
			ret = key ? policy_set_default(policy, key, value + 1) : -ENOMEM;
	}
	return ret;
}

int image_find(struct resolver *resolver, const struct policy_request *request)
{
	/* The caller's values of these describe the host. */
	static const char *const usual[] = {
		"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
		"HOME=/root",
		"USER=root",
		"LOGNAME=root",
		"SHELL=/bin/sh",
		"LANG=C.UTF-8",
		NULL,
	};
	struct policy *policy = resolver->policy;
	bool pinned = request->pinned_image && !strcmp(request->pinned_image, policy->image);
	struct policy_root *root = policy->root = calloc(1, sizeof(*root));
	auto_free const char **env = NULL;
	int ret;

	if (!root)
		return error_memory(resolver->err);
	ret = image_store_find(resolver->view, policy->image, pinned ? request->pinned_id : NULL,
			       root, resolver->err);
	if (ret)
		return ret;
	if (pinned && !*root->id)
		return error_set(resolver->err, SBX_ERR_NOT_FOUND,
				 "it was made in image %.12s of %.300s, which is gone",
				 request->pinned_id, policy->image);
	env = field_texts(root->record, "env");
	ret = set_defaults(policy, env) ?: set_defaults(policy, usual);
	return ret ? error_memory(resolver->err) : 0;
}

/* Nothing lies below /dev/null, as in an image that is not there. */
static char *locate_files(const struct policy_root *root)
{
	return *root->id ? path_join(root->folder, IMAGE_TREE) : strdup("/dev/null");
}

/* Policies name these to let the system's programs run, and the image has its own. */
static bool is_images_system(const struct policy *policy, const char *path)
{
	static const char *const folders[] = { "/usr",	 "/bin",    "/sbin", "/lib", "/lib32",
					       "/lib64", "/libx32", "/etc",  "/opt" };

	for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
		auto_free char *files = NULL, *inside = NULL;

		if (!path_is_within(path, folders[i]))
			continue;
		files = locate_files(policy->root);
		inside = files ? path_join(files, path + 1) : NULL;
		return !strcmp(path, folders[i]) || (inside && view_type(policy->view, inside));
	}
	return false;
}

static bool is_shown_by(const struct policy *policy, const struct rule *rule, const char *path)
{
	if (rule->origin != ORIGIN_USER && rule->origin != ORIGIN_REPOSITORY)
		return false;
	if (!path[1] || (floor_folder_of(path) >= 0 && !floor_hides(path)))
		return false;
	if (rule->kind == RULE_READ)
		return !is_images_system(policy, path);
	return rule->kind == RULE_WRITE || rule->kind == RULE_NET_UNIX;
}

static int compare_sizes(const void *a, const void *b)
{
	const char *one = *(const char *const *)a, *other = *(const char *const *)b;

	return (int)strlen(one) - (int)strlen(other) ?: strcmp(one, other);
}

static bool is_from_host(const struct policy_root *root, const char *path)
{
	for_each_host_path(shown, root)
		if (path_is_within(path, shown))
			return true;
	return false;
}

static void consider(const struct policy *policy, const char *path, struct buffer *list)
{
	mode_t type = view_type(policy->view, path);

	if (type && type != S_IFLNK)
		buffer_add(list, &path, sizeof(path));
}

static int choose_host_paths(struct policy *policy, struct sbx_error *err)
{
	struct policy_root *root = policy->root;
	auto_buffer struct buffer list = { 0 };
	size_t count, chosen = 0;
	const char **paths;

	consider(policy, "/dev", &list);
	consider(policy, "/sys", &list);
	consider(policy, policy->workspace, &list);
	for_each_rule(rule, policy)
		for (size_t i = 0; i < rule->pattern_count; i++)
			if (is_shown_by(policy, rule, rule->patterns[i].prefix))
				consider(policy, rule->patterns[i].prefix, &list);
	if (list.failed || !list.size)
		return view_check(policy->view, err) ?: error_memory(err);
	paths = (const char **)list.data;
	count = list.size / sizeof(*paths);
	qsort(paths, count, sizeof(*paths), compare_sizes);
	for (size_t i = 0; i < count; i++) {
		if (is_from_host(root, paths[i]))
			continue;
		if (++chosen > HOST_PATHS_MAX)
			return error_set(err, SBX_ERR_LIMIT,
					 "an image can show %d of the host's paths",
					 HOST_PATHS_MAX);
		buffer_add_string(&root->host_paths, paths[i]);
	}
	return root->host_paths.failed ? error_memory(err) : 0;
}

/* What a command wrote there would go to the image, and vanish with the sandbox. */
static int check_writes(const struct policy *policy, struct sbx_error *err)
{
	for_each_rule(rule, policy) {
		for (size_t i = 0; rule->kind == RULE_WRITE && i < rule->pattern_count; i++) {
			const char *path = rule->patterns[i].prefix;
			int ret;

			if (!is_shown_by(policy, rule, path) || is_from_host(policy->root, path) ||
			    floor_hides(path))
				continue;
			ret = error_set(
				err, SBX_ERR_NOT_FOUND,
				"%.300s: %.300s does not exist, so the image cannot show it",
				rule->text, path);
			error_hint(err, "make it first, or grant the folder above it");
			return ret;
		}
	}
	return 0;
}

static bool reaches_host(const struct policy_root *root, const struct rule *rule,
			 const char *prefix)
{
	for_each_host_path(shown, root)
		if (path_is_within(prefix, shown) ||
		    (path_is_within(shown, prefix) &&
		     !(rule->origin == ORIGIN_STORE &&
		       patterns_cover(rule->excepts, rule->except_count, shown))))
			return true;
	return false;
}

static bool is_about_files(const struct rule *rule)
{
	return rule->kind <= RULE_DENY_WRITE ||
	       (rule->kind >= RULE_GUARD && rule->kind <= RULE_KEEP);
}

/* Returns whether any is left. */
static bool trim_patterns(const struct policy_root *root, struct rule *rule)
{
	size_t kept = 0;

	for (size_t i = 0; i < rule->pattern_count; i++) {
		if (reaches_host(root, rule, rule->patterns[i].prefix)) {
			rule->patterns[kept++] = rule->patterns[i];
		} else {
			free(rule->patterns[i].prefix);
			free(rule->patterns[i].glob);
		}
	}
	rule->pattern_count = kept;
	return kept;
}

/* The presets protect the host's /etc/shadow, which is no reason to keep useradd from the image's.
 */
static void drop_rules_for_absent_host(struct policy *policy)
{
	size_t kept = 0;

	for (size_t i = 0; i < policy->rule_count; i++) {
		struct rule *rule = &policy->rules[i];

		if (rule->origin != ORIGIN_USER && is_about_files(rule) &&
		    !trim_patterns(policy->root, rule)) {
			rule_done(rule);
			continue;
		}
		for (size_t j = 0; j < rule->range_count; j++)
			rule->ranges[j].rule = kept + 1;
		policy->rules[kept++] = *rule;
	}
	policy->rule_count = kept;
}

static void drop_covers_for_absent_host(struct policy *policy)
{
	size_t kept = 0;

	for (size_t i = 0; i < policy->cover_count; i++) {
		if (is_from_host(policy->root, policy->covers[i].path)) {
			policy->covers[kept++] = policy->covers[i];
		} else {
			free(policy->covers[i].path);
			free(policy->covers[i].text);
		}
	}
	policy->cover_count = kept;
}

/* A pulled image names the private network's resolver. */
static int share_resolver(struct policy *policy)
{
	auto_free char *real = NULL;
	const struct buffer *text;

	if (!(policy->flags & SBX_TABLE_HOST_NET) || is_from_host(policy->root, RESOLVER_FILE))
		return 0;
	real = view_resolve(policy->view, RESOLVER_FILE);
	if (!real || !(policy_rights(policy, real) & SBX_RIGHT_READ) ||
	    view_read(policy->view, real, RESOLVER_FILE_MAX, &text))
		return 0;
	return policy_add_cover(policy, RESOLVER_FILE, text->data ?: "", false);
}

/* As on the host, a deny covers both a symlink and its target. */
static int follow_deny(struct view *view, struct rule *rule)
{
	const size_t count = rule->pattern_count;
	int ret = 0;

	for (size_t i = 0; !ret && i < count; i++) {
		auto_trace struct view_trace trace = { 0 };
		const char *glob = rule->patterns[i].glob;

		ret = view_trace(view, rule->patterns[i].prefix, &trace);
		for (size_t j = 1; !ret && j < trace.link_count; j++)
			ret = patterns_add(&rule->patterns, &rule->pattern_count,
					   trace.links[j].spelling, glob);
		if (!ret && trace.link_count && strcmp(trace.real, "/dev/null") != 0)
			ret = patterns_add(&rule->patterns, &rule->pattern_count, trace.real, glob);
	}
	return ret;
}

/* No symlink of the image's opens anything of the host's, also not by naming a folder above it. */
static void follow_grant(const struct resolver *resolver, struct rule *rule)
{
	const struct policy_root *root = resolver->policy->root;

	for (struct pattern *it = rule->patterns; it < rule->patterns + rule->pattern_count; it++) {
		auto_free char *real = resolver_trusted_path(resolver, it->prefix);

		if (!real || (reaches_host(root, rule, real) && !is_from_host(root, it->prefix)))
			continue;
		free(it->prefix);
		it->prefix = take_ptr(&real);
	}
}

static int follow_images_links(const struct resolver *resolver)
{
	const struct policy *policy = resolver->policy;
	int ret = 0;

	for (struct rule *rule = policy->rules; !ret && rule < policy->rules + policy->rule_count;
	     rule++) {
		if (rule->kind == RULE_EXEC_ALLOW)
			follow_grant(resolver, rule);
		else if (rule->origin == ORIGIN_USER && rule_infos[rule->kind].denies)
			ret = follow_deny(resolver->view, rule);
	}
	return ret;
}

/* Or a command could put any program under a listed name. */
static int protect_listed_programs(struct policy *policy)
{
	struct rule *guard = policy_add_rule(policy, RULE_DENY_WRITE, ORIGIN_IMPLIED,
					     "fs.deny_write: what exec.allow lists in the image");
	int ret = guard ? 0 : -ENOMEM;

	for_each_rule(rule, policy) {
		for (size_t i = 0; rule->kind == RULE_EXEC_ALLOW && i < rule->pattern_count; i++) {
			const struct pattern *it = &rule->patterns[i];

			if (!ret && !reaches_host(policy->root, rule, it->prefix) &&
			    floor_folder_of(it->prefix) < 0)
				ret = patterns_add(&guard->patterns, &guard->pattern_count,
						   it->prefix, it->glob);
		}
	}
	if (!ret && !guard->pattern_count)
		rule_done(&policy->rules[--policy->rule_count]);
	return ret;
}

/* Any sandbox may list /dev. The floor decides about the devices in it. */
static int grant_own_files(struct policy *policy, enum rule_kind kind)
{
	struct rule *rule = policy_add_rule(policy, kind, ORIGIN_IMPLIED, OWN_FILES "%s",
					    kind == RULE_READ ? " to read" : "");
	int ret = rule ? patterns_add(&rule->patterns, &rule->pattern_count, "/", NULL) : -ENOMEM;

	for_each_host_path(path, policy->root)
		if (!ret && (kind == RULE_WRITE || strcmp(path, "/dev") != 0))
			ret = patterns_add(&rule->excepts, &rule->except_count, path, NULL);
	return ret;
}

static int check_fit(const struct policy *policy, struct sbx_error *err)
{
	if (!policy->workspace[1])
		return error_set(err, SBX_ERR_INVALID, "in an image, the workspace cannot be /");
	if (policy->agent_file_count)
		return error_set(
			err, SBX_ERR_INVALID,
			"a coding agent's preset needs your home folder, which an image replaces");
	return 0;
}

int image_fit_rules(struct resolver *resolver)
{
	struct policy *policy = resolver->policy;
	auto_free char *files = locate_files(policy->root);
	int ret = check_fit(policy, resolver->err);

	ret = ret ?: choose_host_paths(policy, resolver->err);
	ret = ret ?: check_writes(policy, resolver->err);
	if (ret)
		return ret;
	drop_covers_for_absent_host(policy);
	ret = files ? share_resolver(policy) : -ENOMEM;
	drop_rules_for_absent_host(policy);
	ret = ret ?: view_set_root(resolver->view, files, &policy->root->host_paths);
	ret = ret ?: follow_images_links(resolver);
	ret = ret ?: protect_listed_programs(policy);
	ret = ret ?: grant_own_files(policy, RULE_WRITE);
	ret = ret ?: grant_own_files(policy, RULE_READ);
	if (ret)
		return view_check(resolver->view, resolver->err) ?: error_memory(resolver->err);
	return policy->flags & SBX_TABLE_EXEC_ALLOW ? loader_add_rule(resolver) : 0;
}
