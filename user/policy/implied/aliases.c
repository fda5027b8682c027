// SPDX-License-Identifier: MIT
#include "policy/implied/aliases.h"

#include <string.h>

#include "base/json.h"
#include "base/mountinfo.h"
#include "base/path.h"
#include "policy/pattern.h"
#include "policy/rule.h"
#include "rules/floor.h"

#define ALIASES_MAX 100000

struct mount {
	char *device, *root, *point;
	struct mount *twin; /* the next of the same file system, in a ring; or NULL */
};

struct mounts {
	struct buffer list;
	struct mount *items;
	size_t count;
	size_t alias_count;
	struct view *view;
};

static void mounts_done(struct mounts *mounts)
{
	struct mount *items = (struct mount *)mounts->list.data;

	for (size_t i = 0; i < mounts->list.size / sizeof(*items); i++) {
		free(items[i].device);
		free(items[i].root);
		free(items[i].point);
	}
	buffer_done(&mounts->list);
}

static int note_mount(const struct mount_line *line, void *context)
{
	struct mounts *mounts = context;
	struct mount *mount;

	if (floor_is_kernel_fs(line->type) || *line->root != '/')
		return 0;
	mount = (struct mount *)buffer_reserve(&mounts->list, sizeof(*mount));
	if (!mount)
		return -ENOMEM;
	*mount = (struct mount){ strdup(line->device), strdup(line->root), strdup(line->point) };
	buffer_resize(&mounts->list, mounts->list.size + sizeof(*mount));
	return mount->device && mount->root && mount->point ? 0 : -ENOMEM;
}

/* Returns whether any file system is mounted twice. */
static bool link_twins(struct mounts *mounts)
{
	auto_json struct json_object *firsts = json_object_new_object();
	bool any = false;

	for (struct mount *it = mounts->items; firsts && it < mounts->items + mounts->count; it++) {
		struct json_object *index = json_object_object_get(firsts, it->device);
		struct mount *first = index ? &mounts->items[json_object_get_uint64(index)] : NULL;

		if (!first) {
			json_object_object_add(firsts, it->device,
					       json_object_new_uint64(it - mounts->items));
			continue;
		}
		it->twin = first->twin ?: first;
		first->twin = it;
		any = true;
	}
	return any;
}

/* A later mount covers an earlier one at or below its point. */
static const struct mount *mount_of(const struct mounts *mounts, const char *path)
{
	const struct mount *found = NULL;

	for (const struct mount *it = mounts->items; it < mounts->items + mounts->count; it++)
		if (path_is_within(path, it->point) &&
		    (!found || strlen(it->point) >= strlen(found->point)))
			found = it;
	return found;
}

/* PATH lies within FROM. Returns the same place within TO, which the caller frees. */
static char *transpose(const char *path, const char *from, const char *to)
{
	const char *rest = path + strlen(from);
	char *moved = path_join(to, rest + strspn(rest, "/"));

	if (moved)
		path_normalise(moved);
	return moved;
}

/* With PARTS, a mount that shows only a part of what a pattern covers counts too. */
static int add_aliases(struct mounts *mounts, struct pattern **patterns, size_t *count, bool parts)
{
	int ret = 0;

	for (size_t i = 0, end = *count; !ret && i < end; i++) {
		const struct pattern pattern = (*patterns)[i];
		const struct mount *own = mount_of(mounts, pattern.prefix);
		auto_free char *inner =
			own && own->twin ? transpose(pattern.prefix, own->point, own->root) : NULL;

		for (const struct mount *it = inner ? own->twin : own; !ret && it != own;
		     it = it->twin) {
			auto_free char *alias = NULL;

			if (path_is_within(inner, it->root))
				alias = transpose(inner, it->root, it->point);
			else if (parts && !pattern.glob && path_is_within(it->root, inner))
				alias = strdup(it->point);
			if (!alias || path_is_within(alias, pattern.prefix) ||
			    mount_of(mounts, alias) != it || !view_type(mounts->view, it->point))
				continue;
			if (++mounts->alias_count > ALIASES_MAX)
				return -E2BIG;
			ret = patterns_add(patterns, count, alias, pattern.glob);
		}
	}
	return ret;
}

/* Another name for an exception must not cancel a deny that the written name leaves in force. */
static int add_to_deny(struct mounts *mounts, struct rule *rule)
{
	const bool was_cancelled = rule_has_except_above(rule);
	int ret = add_aliases(mounts, &rule->patterns, &rule->pattern_count, true);

	ret = ret ?: add_aliases(mounts, &rule->excepts, &rule->except_count, false);
	if (!was_cancelled)
		rule_drop_excepts_above(rule, 0);
	return ret;
}

int aliases_add(struct resolver *resolver)
{
	auto_cleanup(mounts_done) struct mounts mounts = { .view = resolver->view };
	const struct policy *policy = resolver->policy;
	int ret = mountinfo_visit(note_mount, &mounts);

	mounts.items = (struct mount *)mounts.list.data;
	mounts.count = mounts.list.size / sizeof(*mounts.items);
	if (!ret && !link_twins(&mounts))
		return 0;
	for (struct rule *rule = policy->rules; !ret && rule < policy->rules + policy->rule_count;
	     rule++) {
		if (rule->kind == RULE_DENY_READ || rule->kind == RULE_DENY_WRITE ||
		    rule->kind == RULE_KEEP)
			ret = add_to_deny(&mounts, rule);
		else if (rule->kind <= RULE_WRITE)
			ret = add_aliases(&mounts, &rule->excepts, &rule->except_count, false);
	}
	if (ret == -E2BIG)
		return error_set(resolver->err, SBX_ERR_LIMIT,
				 "other mounts show the denied paths in more than %d places",
				 ALIASES_MAX);
	return ret ? error_system(resolver->err, ret, "cannot list the mounts") : 0;
}
