// SPDX-License-Identifier: MIT
#include "policy/implied/links.h"

#include <string.h>

#include "base/file.h"
#include "base/path.h"
#include "policy/pattern.h"
#include "policy/rule.h"

struct search {
	struct resolver *resolver;
	const struct pattern *pattern;
	struct rule *targets;
	bool matches_inside; /* it was written with "**" at its end */
	size_t entries;
};

/* A path as the glob is matched against it, and where that really lies. */
struct entry {
	const char *spelled;
	const char *real;
	unsigned int depth_left;
};

static int deny_target(const struct search *search, const char *real)
{
	struct rule *targets = search->targets;

	if (!strcmp(real, "/dev/null") || pattern_match(search->pattern, real).covers)
		return 0;
	if (targets->pattern_count == LINKS_TARGETS_MAX)
		return error_set(search->resolver->err, SBX_ERR_LIMIT,
				 "its symlinks lead to more than %d places", LINKS_TARGETS_MAX);
	if (patterns_add(&targets->patterns, &targets->pattern_count, real, NULL))
		return error_memory(search->resolver->err);
	return 0;
}

/* A link back up the tree is a loop, and one within it leads to no new match for a single name. */
static bool leads_on(const struct search *search, const char *folder, const char *target)
{
	const struct pattern *pattern = search->pattern;
	bool one_name = glob_is_any_depth(pattern->glob) && !strchr(pattern->glob + 3, '/');

	return !path_is_within(folder, target) && !path_is_within(pattern->prefix, target) &&
	       !(one_name && path_is_within(target, pattern->prefix));
}

static int search_folder(struct search *search, const struct entry *folder);

static int visit(struct search *search, const struct entry *folder, const struct dirent *item)
{
	struct view *view = search->resolver->view;
	auto_free char *spelled = path_join(folder->spelled, item->d_name);
	auto_free char *real = path_join(folder->real, item->d_name);
	mode_t type = DTTOIF(item->d_type);
	bool matches;
	int ret = 0;

	if (!spelled || !real)
		return error_memory(search->resolver->err);
	type = type ?: view_type(view, real);
	if (S_ISLNK(type)) {
		auto_free char *link = take_ptr(&real);

		real = view_resolve(view, link);
		if (!real)
			return view_check(view, search->resolver->err);
	}
	matches = pattern_match(search->pattern, spelled).covers;
	if (matches && (S_ISLNK(type) || !pattern_match(search->pattern, folder->spelled).covers))
		ret = deny_target(search, real);
	/* A virtual environment named .env has a link to the system's Python. */
	if (ret || (matches && !search->matches_inside) || folder->depth_left == 1 ||
	    !(S_ISDIR(type) || (S_ISLNK(type) && leads_on(search, folder->real, real))))
		return ret;
	return search_folder(search, &(struct entry){ spelled, real, folder->depth_left - 1 });
}

static int search_folder(struct search *search, const struct entry *folder)
{
	bool is_kernels =
		path_is_within(folder->real, "/proc") || path_is_within(folder->real, "/sys");
	auto_closedir DIR *dir =
		is_kernels ? NULL : view_open_folder(search->resolver->view, folder->real);
	int ret = 0;

	for (const struct dirent *item; !ret && dir && (item = file_list_next(dir));) {
		if (++search->entries > LINKS_ENTRIES_MAX)
			return error_set(search->resolver->err, SBX_ERR_LIMIT,
					 "there are more than %d names to search for symlinks",
					 LINKS_ENTRIES_MAX);
		ret = visit(search, folder, item);
	}
	return ret;
}

static unsigned int depth_of(const char *glob)
{
	unsigned int count = 1;

	if (strstr(glob, "**"))
		return LINKS_DEPTH_MAX;
	for (; *glob; glob++)
		count += *glob == '/';
	return count;
}

int links_add_rule(struct resolver *resolver)
{
	struct policy *policy = resolver->policy;
	const struct rule denied = policy->rules[policy->rule_count - 1];
	struct search search = { resolver,
				 .matches_inside = !strcmp(strchr(denied.text, 0) - 2, "**") };
	int ret = 0;

	search.targets = policy_add_rule(policy, denied.kind, denied.origin,
					 "%s (through a symlink)", denied.text);
	if (!search.targets)
		return error_memory(resolver->err);
	for (size_t i = 0; !ret && i < denied.pattern_count; i++) {
		const struct pattern *pattern = search.pattern = &denied.patterns[i];

		if (pattern->glob)
			ret = search_folder(&search,
					    &(struct entry){ pattern->prefix, pattern->prefix,
							     depth_of(pattern->glob) });
	}
	if (!search.targets->pattern_count)
		rule_done(&policy->rules[--policy->rule_count]);
	return ret;
}
