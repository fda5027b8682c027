// SPDX-License-Identifier: MIT
#include "policy/rule.h"

#include <limits.h>
#include <stdarg.h>
#include <string.h>

#include "base/path.h"
#include "policy/pattern.h"
#include "rules/net.h"

/* Each set includes the one before, so that the automaton can forget weaker rules below a deny. */
#define GUARDED (SBX_RIGHT_FILL | SBX_RIGHT_SYMLINK | SBX_RIGHT_POINT | SBX_RIGHT_SHARE)
#define CHANGING (GUARDED | SBX_RIGHT_WRITE | SBX_RIGHT_DEV_WRITE | SBX_RIGHT_NAME)

const struct rule_info rule_infos[RULE_KINDS] = {
	[RULE_READ] = { "fs", "read", SBX_RIGHT_READ },
	[RULE_WRITE] = { "fs", "write", SBX_RIGHT_READ | SBX_RIGHT_WRITE },
	[RULE_DENY_READ] = { "fs", "deny_read", RIGHTS_ALL, true, SBX_RIGHT_SYMLINK },
	[RULE_DENY_WRITE] = { "fs", "deny_write", CHANGING, true, SBX_RIGHT_SYMLINK },
	[RULE_EXEC_ALLOW] = { "exec", "allow", SBX_RIGHT_EXEC },
	[RULE_EXEC_DENY] = { "exec", "deny", SBX_RIGHT_EXEC | SBX_RIGHT_MAP, true,
			     SBX_RIGHT_SYMLINK },
	[RULE_EXEC_LOADER] = { "exec", NULL, SBX_RIGHT_EXEC, true },
	[RULE_GUARD] = { "fs", NULL, GUARDED, true, SBX_RIGHT_SYMLINK },
	[RULE_GUARD_NAMES] = { "fs", NULL, GUARDED, true, SBX_RIGHT_FILL | SBX_RIGHT_SYMLINK },
	[RULE_NO_LINKS] = { "fs", NULL, SBX_RIGHT_POINT, true },
	[RULE_NO_SHARING] = { "fs", NULL, SBX_RIGHT_SHARE, true },
	[RULE_KEEP] = { "fs", "keep", 0, true, SBX_RIGHT_NAME | SBX_RIGHT_SYMLINK },
	[RULE_NET_UNIX] = { "net", "unix", SBX_RIGHT_UNIX },
	[RULE_NET_ALLOW] = { "net", "allow" },
	[RULE_NET_DENY] = { "net", "deny", 0, true },
	[RULE_NET_LISTEN] = { "net", "listen" },
	[RULE_NET_HTTP] = { "net", "http" },
	[RULE_SECRET] = { NULL, "secrets" },
};

static bool names_device(const struct pattern *pattern)
{
	if (!strcmp(pattern->prefix, "/dev"))
		return pattern->glob && !strchr("*?[", pattern->glob[0]);
	return !strncmp(pattern->prefix, "/dev/", 5);
}

unsigned int rule_rights(const struct rule *rule, const struct pattern *pattern)
{
	unsigned int rights = rule_infos[rule->kind].rights;

	if (rule->kind == RULE_READ && names_device(pattern))
		return rights | SBX_RIGHT_DEV_READ;
	if (rule->kind == RULE_WRITE && names_device(pattern))
		return rights | SBX_RIGHT_DEV_READ | SBX_RIGHT_DEV_WRITE;
	return rights;
}

unsigned int policy_default_rights(const struct policy *policy)
{
	return SBX_RIGHT_MAP | SBX_RIGHT_SYMLINK | SBX_ONLY_DENIED |
	       (policy->flags & SBX_TABLE_EXEC_ALLOW ? 0 : SBX_RIGHT_EXEC);
}

struct rule *policy_add_rule(struct policy *policy, enum rule_kind kind, enum rule_origin origin,
			     const char *format, ...)
{
	size_t count = policy->rule_count;
	va_list args;
	char *text;
	int size;

	if (!(count & (count - 1))) {
		struct rule *rules =
			reallocarray(policy->rules, count ? count * 2 : 1, sizeof(*rules));

		if (!rules)
			return NULL;
		policy->rules = rules;
	}
	va_start(args, format);
	size = vasprintf(&text, format, args);
	va_end(args);
	if (size < 0)
		return NULL;
	policy->rules[count] = (struct rule){ .kind = kind, .text = text, .origin = origin };
	return &policy->rules[policy->rule_count++];
}

void rule_done(struct rule *rule)
{
	free(rule->text);
	free(rule->http.route);
	free(rule->http.header);
	free(rule->http.prefix);
	free(rule->http.secret);
	patterns_free(rule->patterns, rule->pattern_count);
	patterns_free(rule->excepts, rule->except_count);
}

/* Whether EXCEPT covers a folder that holds all of one of the rule's patterns, and more. */
static bool lies_above(const struct pattern *except, const struct rule *rule)
{
	for (size_t i = 0; i < rule->pattern_count; i++) {
		char folder[PATH_MAX];

		snprintf(folder, sizeof(folder), "%s", rule->patterns[i].prefix);
		if ((rule->patterns[i].glob || path_ascend(folder)) &&
		    pattern_match(except, folder).covers)
			return true;
	}
	return false;
}

bool rule_has_except_above(const struct rule *rule)
{
	for (size_t i = 0; i < rule->except_count; i++)
		if (lies_above(&rule->excepts[i], rule))
			return true;
	return false;
}

void rule_drop_excepts_above(struct rule *rule, size_t first)
{
	for (size_t i = rule->except_count; i-- > first;) {
		if (!lies_above(&rule->excepts[i], rule))
			continue;
		free(rule->excepts[i].prefix);
		free(rule->excepts[i].glob);
		rule->excepts[i] = rule->excepts[--rule->except_count];
	}
}

int policy_set_destination(struct policy *policy, struct rule *rule, const char *text,
			   struct sbx_error *err)
{
	static const enum sbx_net_kind kinds[RULE_KINDS] = { [RULE_NET_ALLOW] = SBX_NET_ALLOW,
							     [RULE_NET_DENY] = SBX_NET_DENY,
							     [RULE_NET_LISTEN] = SBX_NET_LISTEN };
	struct net_entry entry;
	int ret = net_parse(text, kinds[rule->kind], &entry, err);

	if (ret)
		return ret;
	if (entry.name[0] && policy->flags & SBX_TABLE_HOST_NET) {
		ret = error_set(err, SBX_ERR_INVALID,
				"\"%s\": the host's network is judged by address, not by name",
				text);
		error_hint(err, "leave net.mode out, or list addresses such as \"10.0.0.0/8\"");
		return ret;
	}
	if (entry.any_host_port && policy->flags & SBX_TABLE_HOST_NET)
		return error_set(err, SBX_ERR_INVALID,
				 "\"%s\": on the host's network, a server takes its own port",
				 text);
	rule->entry = rule->text + strlen(rule->text) - strlen(text);
	/* Only the proxy sees names. */
	if (entry.name[0])
		return 0;
	rule->range_count = entry.range_count;
	for (size_t i = 0; i < entry.range_count; i++) {
		rule->ranges[i] = entry.ranges[i];
		rule->ranges[i].rule = policy->rule_count;
	}
	return 0;
}

bool rule_takes_any_host_port(const struct rule *rule)
{
	return rule->kind == RULE_NET_LISTEN &&
	       !strncmp(rule->entry, NET_ANY_HOST_PORT, strlen(NET_ANY_HOST_PORT));
}

void decision_add_pattern(struct decision *decision, const struct rule *rule,
			  const struct pattern *pattern, const char *path)
{
	const struct match match = pattern_match(pattern, path);
	bool denies = rule_infos[rule->kind].denies;
	const struct rule **by = denies ? decision->denied_by : decision->granted_by;
	unsigned int rights = match.covers ? rule_rights(rule, pattern) : 0;

	if (match.names)
		rights |= rule_infos[rule->kind].name_rights;
	if (!rights || patterns_cover(rule->excepts, rule->except_count, path))
		return;
	*(denies ? &decision->denied : &decision->granted) |= rights;
	for (size_t bit = 0; bit < ARRAY_SIZE(decision->denied_by); bit++)
		if (rights >> bit & 1 && (!by[bit] || rule < by[bit]))
			by[bit] = rule;
}

void decision_add(struct decision *decision, const struct rule *rule, const char *path)
{
	for (size_t i = 0; i < rule->pattern_count; i++)
		decision_add_pattern(decision, rule, &rule->patterns[i], path);
}

void policy_decide(const struct policy *policy, const char *path, struct decision *out)
{
	*out = (struct decision){ .granted = policy_default_rights(policy) };
	for (size_t i = 0; i < policy->rule_count; i++)
		decision_add(out, &policy->rules[i], path);
}

unsigned int policy_rights(const struct policy *policy, const char *path)
{
	struct decision decision;

	policy_decide(policy, path, &decision);
	return decision.granted & ~decision.denied;
}

int policy_grant(struct policy *policy, enum rule_kind kind, const char *path, const char *reason)
{
	struct rule *rule = policy_add_rule(policy, kind, ORIGIN_IMPLIED, "fs.%s: %s (%s)",
					    rule_infos[kind].key, path, reason);

	return rule ? patterns_add(&rule->patterns, &rule->pattern_count, path, NULL) : -ENOMEM;
}
