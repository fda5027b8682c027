// SPDX-License-Identifier: MIT
#include "policy/agents/agents.h"

#include <string.h>

#include "base/path.h"
#include "policy/implied/caches.h"
#include "policy/pattern.h"
#include "policy/rule.h"

/* Whether one of the user's own rules takes any of RIGHTS. */
static bool user_denies(const struct policy *policy, const char *path, unsigned int rights)
{
	struct decision decision = { 0 };

	for_each_rule(rule, policy)
		if (rule->origin == ORIGIN_USER)
			decision_add(&decision, rule, path);
	return decision.denied & rights;
}

static char *spell(struct resolver *resolver, const struct agent_item *item)
{
	return resolver_moved(resolver, item->from)
		       ?: path_join(resolver_home(resolver), item->from);
}

/* The real path of the user's file, or NULL if there is none to give to the agent. */
static char *find_source(struct resolver *resolver, const struct agent_item *item)
{
	auto_free char *path = spell(resolver, item);
	auto_free char *real = resolver_trusted_path(resolver, path);
	mode_t type = real ? view_type(resolver->view, real) : 0;
	unsigned int rights = SBX_RIGHT_READ | (item->kind == ITEM_LOGIN ? SBX_RIGHT_WRITE : 0);

	if (type != S_IFREG && (type != S_IFDIR || item->kind != ITEM_SHOWN))
		return NULL;
	return user_denies(resolver->policy, real, rights) ? NULL : take_ptr(&real);
}

/* No symlink is followed here: a sandbox may have made these names. */
static int open_for_login(struct policy *policy, const char *prefix, const char *glob)
{
	static const enum rule_kind kinds[] = { RULE_WRITE, RULE_NO_LINKS };
	static const char *const texts[] = { "fs.write", "fs.deny_write" };

	for (struct rule *rule = policy->rules; rule < policy->rules + policy->rule_count; rule++) {
		bool is_deny = rule->kind == RULE_DENY_READ || rule->kind == RULE_DENY_WRITE;

		if (rule->origin == ORIGIN_PRESET && is_deny &&
		    patterns_cover(rule->patterns, rule->pattern_count, prefix) &&
		    patterns_add(&rule->excepts, &rule->except_count, prefix, glob))
			return -ENOMEM;
	}
	/* Through a symlink, the agent outside would write its login over another file. */
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		struct rule *rule = policy_add_rule(policy, kinds[i], ORIGIN_IMPLIED,
						    "%s: %s%s%s (the agent's login%s)", texts[i],
						    prefix, glob ? "/" : "", glob ?: "",
						    kinds[i] == RULE_WRITE ? "" : ": no symlinks");

		if (!rule || patterns_add(&rule->patterns, &rule->pattern_count, prefix, glob))
			return -ENOMEM;
	}
	return 0;
}

static int open_helper(struct policy *policy, const char *folder, const char *helper)
{
	auto_buffer struct buffer path = { 0 };

	if (strchr(helper, '*'))
		return open_for_login(policy, folder, helper + 1);
	buffer_printf(&path, "%s%s", folder, helper);
	return path.failed ? -ENOMEM : open_for_login(policy, path.data, NULL);
}

static int share_login(struct policy *policy, const struct coding_agent *agent, const char *login)
{
	auto_free char *folder = path_parent(login);
	int ret = folder ? open_for_login(policy, login, NULL) : -ENOMEM;

	for (const char *const *helper = agent->login_helpers; !ret && *helper; helper++)
		ret = open_helper(policy, folder, *helper);
	return ret;
}

static int add_item_rules(struct resolver *resolver, const struct coding_agent *agent,
			  const struct agent_item *item)
{
	auto_free char *source = find_source(resolver, item);
	struct policy *policy = resolver->policy;
	int ret = 0;

	if (!source)
		return 0;
	if (item->kind == ITEM_LOGIN)
		ret = share_login(policy, agent, source);
	/* People link their settings into a repository, which may be the workspace. */
	else if (policy_rights(policy, source) & SBX_RIGHT_WRITE)
		return resolver_protect(resolver, RULE_DENY_WRITE, source, "the agent's settings");
	else if (item->kind == ITEM_SHOWN)
		ret = policy_grant(policy, RULE_READ, source, "the agent's settings");
	return ret ? error_memory(resolver->err) : 0;
}

static int refuse(struct resolver *resolver, const char *preset, const char *why, const char *hint)
{
	int ret = error_set(resolver->err, SBX_ERR_INVALID,
			    "the preset %s needs a folder in ~/" CACHES_BELOW_HOME ", but %s",
			    preset, why);

	error_hint(resolver->err, "%s", hint);
	return ret;
}

int agents_add_rules(struct resolver *resolver, const char *preset)
{
	const struct coding_agent *agent = coding_agent_find(preset);
	auto_free char *folder = agent ? caches_locate(resolver, preset) : NULL;
	struct rule *rule;
	int ret = 0;

	if (!agent)
		return 0;
	if (!folder)
		return refuse(resolver, preset, "that is in the workspace, or behind a symlink",
			      "run it in a project's folder, with HOME set");
	rule = policy_add_rule(resolver->policy, RULE_WRITE, ORIGIN_CACHE,
			       "fs.write: ~/" CACHES_BELOW_HOME " (the folder of %s)", preset);
	if (!rule || patterns_add(&rule->patterns, &rule->pattern_count, folder, NULL))
		return error_memory(resolver->err);
	for (const struct agent_item *item = agent->items; !ret && item->from; item++)
		ret = add_item_rules(resolver, agent, item);
	return ret;
}

static int list_file(struct policy *policy, const struct agent_item *item, const char *folder,
		     const char *source)
{
	struct agent_file *files =
		reallocarray(policy->agent_files, policy->agent_file_count + 1, sizeof(*files));

	if (!files)
		return -ENOMEM;
	policy->agent_files = files;
	files += policy->agent_file_count++;
	*files = (struct agent_file){ item, strdup(folder), source ? strdup(source) : NULL };
	return files->folder && !files->source == !source ? 0 : -ENOMEM;
}

static int fit_item(struct resolver *resolver, const struct coding_agent *agent,
		    const struct agent_item *item, const char *folder)
{
	auto_free char *source = find_source(resolver, item);
	struct policy *policy = resolver->policy;
	unsigned int rights = source ? policy_rights(policy, source) : 0;

	if ((item->kind == ITEM_SHOWN && !(rights & SBX_RIGHT_READ)) ||
	    (item->kind == ITEM_LOGIN && !(rights & SBX_RIGHT_WRITE)))
		free(take_ptr(&source));
	if (item->kind == ITEM_LOGIN && source)
		policy->shared_login = item->from;
	if (item->kind != ITEM_LOGIN || !agent->login_variable)
		return list_file(policy, item, folder, source);
	if (!source)
		return 0;
	path_ascend(source);
	return policy_set_default(policy, agent->login_variable, source);
}

int agents_fit(struct resolver *resolver, const char *preset)
{
	const struct coding_agent *agent = coding_agent_find(preset);
	auto_free char *folder = agent ? caches_locate(resolver, preset) : NULL;
	int ret;

	if (!agent)
		return 0;
	if (!folder || !(policy_rights(resolver->policy, folder) & SBX_RIGHT_WRITE))
		return refuse(
			resolver, preset, "the policy does not let it write there",
			"remove the deny, or extend this preset in each policy of \"within\"");
	ret = policy_set_default(resolver->policy, agent->variable, folder);
	for (const struct agent_item *item = agent->items; !ret && item->from; item++)
		ret = fit_item(resolver, agent, item, folder);
	return ret ? error_memory(resolver->err) : 0;
}
