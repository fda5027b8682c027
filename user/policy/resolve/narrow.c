// SPDX-License-Identifier: MIT
#include "policy/resolve/narrow.h"

#include <fnmatch.h>
#include <string.h>

#include "base/path.h"
#include "policy/limits.h"
#include "policy/pattern.h"
#include "policy/read/tools.h"
#include "policy/resolve/prefixes.h"
#include "policy/resolve/secrets.h"
#include "policy/rule.h"
#include "rules/floor.h"
#include "rules/route.h"

#define PATTERNS_MAX (2 * POLICY_RULES_MAX)
#define WILDCARDS "*?[\\"

uint32_t narrow_flags(uint32_t own, uint32_t parent)
{
	const uint32_t openings = SBX_TABLE_AUDIT | SBX_TABLE_HOST_NET;

	return (own & parent & openings) | (own & ~openings) |
	       (parent & ~(openings | SBX_TABLE_PROXY));
}

/* Bit N stands for the glob from its name N on, and the bit after the last for a whole match. */
static uint64_t skip_any_depth(char *const *names, size_t count, uint64_t positions)
{
	for (size_t i = 0; i < count; i++)
		if (positions >> i & 1 && glob_is_any_depth(names[i]))
			positions |= 2ULL << i;
	return positions;
}

/* Adds the patterns that say of the paths at and below FOLDER what OUTER says of them. */
static int add_remainders(struct rule *rule, const struct pattern *outer, const char *folder)
{
	auto_free char *glob = strdup(outer->glob ?: "");
	auto_free char *below = strdup(folder + (outer->prefix[1] ? strlen(outer->prefix) : 0));
	char *names[PATTERN_GLOB_NAMES_MAX], *rest = glob;
	uint64_t positions = 1;
	size_t count = 0;
	int ret = glob && below ? 0 : -ENOMEM;

	while (!ret && rest && count < ARRAY_SIZE(names))
		names[count++] = strsep(&rest, "/");
	for (char *name = below; !ret && name[0] && name[1];) {
		char *end = strchrnul(name + 1, '/'), after = *end;
		uint64_t now = skip_any_depth(names, count, positions);

		*end = '\0';
		positions = 0;
		for (size_t i = 0; i < count; i++) {
			if (now >> i & 1 && glob_is_any_depth(names[i]))
				positions |= 1ULL << i;
			else if (now >> i & 1 &&
				 pattern_match(&(struct pattern){ "/", names[i] }, name).covers)
				positions |= 2ULL << i;
		}
		*end = after;
		name = end;
	}
	for (size_t i = 0; !ret && i < count; i++)
		if (positions >> i & 1)
			ret = patterns_add(&rule->patterns, &rule->pattern_count, folder,
					   outer->glob + (names[i] - glob));
	return ret;
}

/* Adds what INNER and OUTER both cover. INNER's prefix is OUTER's, or lies below it. */
static int add_overlap(struct rule *rule, const struct pattern *inner, const struct pattern *outer)
{
	auto_cleanup(rule_done) struct rule remainders = { 0 };
	bool same = pattern_match(outer, inner->prefix).covers;
	int ret = 0;

	if (!same && !inner->glob)
		return add_remainders(rule, outer, inner->prefix);
	if (!same)
		ret = add_remainders(&remainders, outer, inner->prefix);
	for (size_t i = 0; i < remainders.pattern_count; i++)
		same |= !strcmp(remainders.patterns[i].glob, inner->glob);
	if (ret || !same)
		return ret;
	return patterns_add(&rule->patterns, &rule->pattern_count, inner->prefix, inner->glob);
}

/*
 * A grant also opens a device that it names, and shows a host's path in a private folder. Neither
 * may come of an intersection with a grant that does not.
 */
static bool says_more(const struct narrowing *narrowing, const struct rule *rule,
		      const struct pattern *result, const struct pattern *source)
{
	return rule_rights(rule, result) & ~rule_rights(rule, source) ||
	       (rule->kind != RULE_EXEC_ALLOW && floor_hides(result->prefix) &&
		!floor_hides(source->prefix) &&
		!path_is_within(result->prefix, narrowing->own->workspace));
}

static int intersect(const struct narrowing *narrowing, struct rule *rule, const struct pattern *a,
		     const struct pattern *b)
{
	auto_cleanup(rule_done) struct rule both = { rule->kind };
	int ret = 0;

	if (path_is_within(a->prefix, b->prefix) && (strcmp(a->prefix, b->prefix) != 0 || a->glob))
		ret = add_overlap(&both, a, b);
	else if (path_is_within(b->prefix, a->prefix))
		ret = add_overlap(&both, b, a);
	for (const struct pattern *it = both.patterns;
	     !ret && it < both.patterns + both.pattern_count; it++)
		if (!says_more(narrowing, rule, it, a) && !says_more(narrowing, rule, it, b))
			ret = patterns_add(&rule->patterns, &rule->pattern_count, it->prefix,
					   it->glob);
	return ret;
}

/* What two grants have in common, or RULE_KINDS for nothing. */
static enum rule_kind common_kind(enum rule_kind a, enum rule_kind b)
{
	if (a <= RULE_WRITE && b <= RULE_WRITE)
		return a == b ? a : RULE_READ;
	return a == b ? a : RULE_KINDS;
}

static int copy_patterns(struct pattern **patterns, size_t *count, const struct pattern *from,
			 size_t from_count)
{
	int ret = 0;

	for (size_t i = 0; !ret && i < from_count; i++)
		ret = patterns_add(patterns, count, from[i].prefix, from[i].glob);
	return ret;
}

static int add_overlaps(const struct narrowing *narrowing, struct rule *rule,
			const struct rule *own, const struct rule *other)
{
	size_t pairs = own->pattern_count * other->pattern_count;
	int ret = 0;

	if (common_kind(own->kind, other->kind) != rule->kind)
		return 0;
	for (size_t i = 0; !ret && i < pairs; i++) {
		const struct pattern *a = &own->patterns[i % own->pattern_count];
		const struct pattern *b = &other->patterns[i / own->pattern_count];

		if (!patterns_cover(own->excepts, own->except_count, b->prefix) &&
		    !patterns_cover(other->excepts, other->except_count, a->prefix))
			ret = intersect(narrowing, rule, a, b);
	}
	return ret;
}

/* A grant's exceptions are literal paths. */
static int copy_excepts_in(struct rule *rule, const struct rule *from)
{
	int ret = 0;

	for (size_t i = 0; !ret && i < from->except_count; i++) {
		const char *path = from->excepts[i].prefix;
		bool matters = false;

		for (size_t j = 0; j < rule->pattern_count; j++)
			matters |= path_is_within(path, rule->patterns[j].prefix);
		if (matters)
			ret = patterns_add(&rule->excepts, &rule->except_count, path, NULL);
	}
	return ret;
}

/* The numbers of the parent's grants that lie above or below one of the policy's own. */
struct related {
	const size_t *numbers;
	ssize_t count;
};

/*
 * Intersects OWN with ONLY, a grant of the parent's that has exceptions, or if that is NULL with
 * all of the parent's other grants.
 */
static int add_grant_with(const struct narrowing *narrowing, const struct rule *own,
			  enum rule_kind kind, struct related related, const struct rule *only)
{
	const struct policy *parent = narrowing->parent;
	struct policy *result = narrowing->result;
	struct rule *rule = policy_add_rule(result, kind, own->origin, "%s%s", own->text,
					    kind == own->kind ? "" : " (within: only to read)");
	int ret = rule ? 0 : -ENOMEM;

	if (!ret && only)
		ret = add_overlaps(narrowing, rule, own, only);
	for (ssize_t i = 0; !ret && !only && i < related.count; i++)
		if (!parent->rules[related.numbers[i]].except_count)
			ret = add_overlaps(narrowing, rule, own,
					   &parent->rules[related.numbers[i]]);
	ret = ret ?: copy_excepts_in(rule, own);
	if (!ret && only)
		ret = copy_excepts_in(rule, only);
	if (!ret && !rule->pattern_count)
		rule_done(&result->rules[--result->rule_count]);
	return ret;
}

static int add_grant(const struct narrowing *narrowing, const struct rule *own, enum rule_kind kind,
		     struct related related)
{
	int ret = add_grant_with(narrowing, own, kind, related, NULL);

	for (ssize_t i = 0; !ret && i < related.count; i++) {
		const struct rule *other = &narrowing->parent->rules[related.numbers[i]];

		if (other->except_count)
			ret = add_grant_with(narrowing, own, kind, related, other);
	}
	return ret;
}

static int copy_rule(struct policy *result, const struct rule *from, const char *parent)
{
	struct rule *rule;
	int ret;

	if (parent)
		rule = policy_add_rule(result, from->kind, from->origin, "%s (within %s)",
				       from->text, parent);
	else
		rule = policy_add_rule(result, from->kind, from->origin, "%s", from->text);
	if (!rule)
		return -ENOMEM;
	/* The policy's own rule has the store masked already. */
	if (parent && rule->origin == ORIGIN_STORE)
		rule->origin = ORIGIN_IMPLIED;
	ret = copy_patterns(&rule->patterns, &rule->pattern_count, from->patterns,
			    from->pattern_count);
	if (ret)
		return ret;
	return copy_patterns(&rule->excepts, &rule->except_count, from->excepts,
			     from->except_count);
}

static bool are_equal(const struct pattern *a, size_t a_count, const struct pattern *b,
		      size_t b_count)
{
	for (size_t i = 0; a_count == b_count && i < a_count; i++)
		if (strcmp(a[i].prefix, b[i].prefix) != 0 ||
		    strcmp(a[i].glob ?: "", b[i].glob ?: "") != 0)
			return false;
	return a_count == b_count;
}

/* Both usually have the same preset. */
static bool has_twin(const struct policy *policy, const struct rule *rule)
{
	for (const struct rule *it = policy->rules;
	     rule->origin != ORIGIN_USER && it < policy->rules + policy->rule_count; it++)
		if (it->kind == rule->kind && !strcmp(it->text, rule->text) &&
		    are_equal(it->patterns, it->pattern_count, rule->patterns,
			      rule->pattern_count) &&
		    are_equal(it->excepts, it->except_count, rule->excepts, rule->except_count))
			return true;
	return false;
}

static int index_grants(struct prefixes *grants, const struct policy *policy)
{
	for_each_rule(rule, policy)
		for (size_t i = 0; i < rule->pattern_count && !rule_infos[rule->kind].denies; i++)
			prefixes_add(grants, rule->patterns[i].prefix, rule - policy->rules);
	return prefixes_sort(grants);
}

static int add_own(const struct narrowing *narrowing, const struct rule *rule,
		   struct prefixes *grants)
{
	struct related related = { 0 };
	int ret;

	if (rule_infos[rule->kind].denies ||
	    (rule->kind == RULE_EXEC_ALLOW && !(narrowing->parent->flags & SBX_TABLE_EXEC_ALLOW)))
		return copy_rule(narrowing->result, rule, NULL);
	for (size_t i = 0; i < rule->pattern_count; i++)
		prefixes_find(grants, rule->patterns[i].prefix);
	related.count = prefixes_take(grants, &related.numbers);
	ret = related.count < 0 ? -ENOMEM : add_grant(narrowing, rule, rule->kind, related);
	if (!ret && rule->kind == RULE_WRITE)
		ret = add_grant(narrowing, rule, RULE_READ, related);
	return ret;
}

static int add_parents(const struct narrowing *narrowing, const struct rule *rule)
{
	bool applies;

	if (rule_infos[rule->kind].denies)
		applies = !has_twin(narrowing->own, rule);
	else
		applies = rule->kind == RULE_EXEC_ALLOW &&
			  !(narrowing->own->flags & SBX_TABLE_EXEC_ALLOW);
	return applies ? copy_rule(narrowing->result, rule, narrowing->parent->name) : 0;
}

/* Users' rules come before presets', since a denial names the rule with the lowest number. */
static int narrow_paths(const struct narrowing *narrowing, struct sbx_error *err)
{
	const struct policy *own = narrowing->own, *parent = narrowing->parent;
	const struct policy *result = narrowing->result;
	size_t all = own->rule_count + parent->rule_count, patterns = 0;
	auto_prefixes struct prefixes grants = { 0 };

	if (index_grants(&grants, parent))
		return error_memory(err);
	for (size_t i = 0; i < 2 * all; i++) {
		bool is_own = i % all < own->rule_count;
		const struct rule *rule =
			is_own ? &own->rules[i % all] : &parent->rules[i % all - own->rule_count];
		size_t before = result->rule_count;

		if ((rule->origin != ORIGIN_USER) != (i >= all) || !rule_has_paths(rule->kind))
			continue;
		if (is_own ? add_own(narrowing, rule, &grants) : add_parents(narrowing, rule))
			return error_memory(err);
		while (!rule_infos[rule->kind].denies && before < result->rule_count)
			patterns += result->rules[before++].pattern_count;
		if (patterns > PATTERNS_MAX)
			return error_set(err, SBX_ERR_LIMIT,
					 "the grants overlap in more than %d ways", PATTERNS_MAX);
	}
	return 0;
}

/* Whether every variable that INNER matches is one that OUTER matches. */
static bool passes_all_of(const char *outer, const char *inner)
{
	size_t start = strcspn(outer, WILDCARDS);

	if (!inner[strcspn(inner, WILDCARDS)])
		return !fnmatch(outer, inner, 0);
	return !strcmp(outer, inner) ||
	       (!strcmp(outer + start, "*") && !strncmp(outer, inner, start));
}

/* Of two env.pass patterns, the one that the other includes, or NULL. */
static const char *narrower_pass(const char *own, const char *other)
{
	if (passes_all_of(other, own))
		return own;
	return passes_all_of(own, other) ? other : NULL;
}

/* A policy keeps its secrets from its sandboxes, whatever it passes. */
static bool passes_secret(const struct policy *policy, const struct policy *result,
			  const char *pattern)
{
	for (const char **source = policy->secrets; source && *source; source++) {
		bool kept = false;

		for (const char **own = result->secrets; own && *own; own++)
			kept |= !strcmp(*own, *source);
		if (!kept && !strncmp(*source, SECRET_ENV, strlen(SECRET_ENV)) &&
		    !fnmatch(pattern, *source + strlen(SECRET_ENV), 0))
			return true;
	}
	return false;
}

static int narrow_environment(const struct narrowing *narrowing, struct sbx_error *err)
{
	char **list = narrowing->result->env_pass = calloc(POLICY_ENV_MAX + 1, sizeof(*list));
	size_t count = 0;

	for (char **own = narrowing->own->env_pass; list && *own; own++) {
		for (char **other = narrowing->parent->env_pass; *other && count < POLICY_ENV_MAX;
		     other++) {
			const char *both = narrower_pass(*own, *other);

			if (!both || passes_secret(narrowing->parent, narrowing->result, both) ||
			    passes_secret(narrowing->own, narrowing->result, both))
				continue;
			list[count] = strdup(both);
			if (!list[count++])
				return error_memory(err);
		}
	}
	return list ? 0 : error_memory(err);
}

/* A cover stays where the other policy shows that file too, whole or covered. */
static int narrow_covers(const struct narrowing *narrowing, struct sbx_error *err)
{
	const struct policy *both[] = { narrowing->own, narrowing->parent };

	for (int side = 0; side < 2; side++) {
		for (size_t i = 0; i < both[side]->cover_count; i++) {
			const struct cover *cover = &both[side]->covers[i];

			if ((policy_find_cover(both[!side], cover->path) ||
			     policy_rights(both[!side], cover->path) & SBX_RIGHT_READ) &&
			    policy_add_cover(narrowing->result, cover->path, cover->text, false))
				return error_memory(err);
		}
	}
	return 0;
}

/* A run may go without a preset's limit, but not if someone wrote a higher one. */
static void narrow_limit(struct limit *own, const struct limit *parent)
{
	if (!parent->value)
		return;
	own->preset = parent->preset && (own->preset || !own->value);
	if (!own->value || parent->value < own->value)
		own->value = parent->value;
}

int policy_narrow(struct policy *policy, uint32_t own_flags, const struct policy *parent,
		  struct sbx_error *err)
{
	auto_policy struct policy *own = calloc(1, sizeof(*own));
	const struct narrowing narrowing = { policy, own, parent };
	int ret;

	if (own)
		own->workspace = strdup(policy->workspace);
	if (!own || !own->workspace)
		return error_memory(err);
	own->flags = own_flags;
	own->rules = take_ptr(&policy->rules);
	own->rule_count = policy->rule_count;
	own->env_pass = take_ptr(&policy->env_pass);
	own->secrets = take_ptr(&policy->secrets);
	own->covers = take_ptr(&policy->covers);
	own->cover_count = policy->cover_count;
	policy->rule_count = policy->cover_count = 0;
	for (int kind = 0; kind < LIMIT_KINDS; kind++)
		narrow_limit(&policy->limits[kind], &parent->limits[kind]);
	ret = narrow_paths(&narrowing, err) ?: narrow_network(&narrowing, err);
	ret = ret ?: secrets_narrow(&narrowing, err);
	ret = ret ?: narrow_covers(&narrowing, err);
	ret = ret ?: narrow_environment(&narrowing, err);
	return ret ?: tools_narrow(&policy->tools, parent->tools, err);
}
