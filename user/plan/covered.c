// SPDX-License-Identifier: MIT
#include "plan/covered.h"

#include <string.h>

#include "base/path.h"
#include "policy/pattern.h"
#include "policy/rule.h"
#include "rules/net.h"

static bool may_overlap(const struct pattern *one, const struct pattern *other)
{
	return path_is_within(one->prefix, other->prefix) ||
	       path_is_within(other->prefix, one->prefix);
}

/* Whether the glob OUTER matches all that the glob INNER does, as far as their texts show. */
static bool glob_includes(const struct pattern *outer, const struct pattern *inner)
{
	const char *names, *end;

	if (!outer->glob || !inner->glob || !path_is_within(inner->prefix, outer->prefix))
		return false;
	if (!glob_is_any_depth(outer->glob))
		return !strcmp(outer->prefix, inner->prefix) && !strcmp(outer->glob, inner->glob);
	names = outer->glob + strlen("**/");
	if (strlen(inner->glob) < strlen(names))
		return false;
	end = inner->glob + strlen(inner->glob) - strlen(names);
	return !strcmp(end, names) && (end == inner->glob || end[-1] == '/');
}

static bool denies_pattern(const struct rule *deny, const struct pattern *pattern)
{
	for (size_t i = 0; i < deny->except_count; i++)
		if (may_overlap(&deny->excepts[i], pattern))
			return false;
	for (size_t i = 0; i < deny->pattern_count; i++)
		if (pattern_match(&deny->patterns[i], pattern->prefix).covers ||
		    glob_includes(&deny->patterns[i], pattern))
			return true;
	return false;
}

static bool denies_paths(const struct rule *deny, const struct rule *grant)
{
	unsigned int purpose =
		grant->kind == RULE_WRITE ? SBX_RIGHT_WRITE : rule_infos[grant->kind].rights;

	if (!(rule_infos[deny->kind].rights & purpose) || !grant->pattern_count)
		return false;
	for (size_t i = 0; i < grant->pattern_count; i++)
		if (!denies_pattern(deny, &grant->patterns[i]))
			return false;
	return true;
}

static bool range_includes(const struct sbx_net_rule *outer, const struct sbx_net_rule *inner)
{
	for (size_t i = 0; i < ARRAY_SIZE(outer->mask); i++)
		if (outer->mask[i] & (~inner->mask[i] | (outer->address[i] ^ inner->address[i])))
			return false;
	return outer->port_min <= inner->port_min && inner->port_max <= outer->port_max;
}

/* A name's ranges hold only its ports. */
static bool denies_destination(const struct rule *deny, const struct net_entry *allowed)
{
	struct net_entry denied;

	if (deny->kind != RULE_NET_DENY || net_parse(deny->entry, SBX_NET_DENY, &denied, NULL) ||
	    (denied.name[0] && !net_name_matches(denied.name, allowed->name)))
		return false;
	for (size_t i = 0; i < allowed->range_count; i++) {
		bool included = false;

		for (size_t j = 0; j < denied.range_count; j++)
			included |= range_includes(&denied.ranges[j], &allowed->ranges[i]);
		if (!included)
			return false;
	}
	return true;
}

const struct rule *covered_by(const struct policy *policy, const struct rule *grant)
{
	struct net_entry allowed;
	bool is_destination = grant->kind == RULE_NET_ALLOW &&
			      !net_parse(grant->entry, SBX_NET_ALLOW, &allowed, NULL);

	if (rule_infos[grant->kind].denies)
		return NULL;
	for_each_rule(deny, policy) {
		if (!rule_infos[deny->kind].denies)
			continue;
		if (is_destination ? denies_destination(deny, &allowed) : denies_paths(deny, grant))
			return deny;
	}
	return NULL;
}
