// SPDX-License-Identifier: MIT
#include "policy/resolve/secrets.h"

#include <string.h>

#include "policy/read/schema.h"
#include "policy/resolve/http.h"
#include "policy/rule.h"
#include "rules/route.h"

struct grant {
	const char *source, *host;
	const char *route; /* NULL for any request */
	enum rule_origin origin;
};

static int add_grant(struct policy *policy, const struct grant *grant, struct sbx_error *err)
{
	struct rule *rule;

	if (policy->rule_count > POLICY_RULES_MAX * 2)
		return error_set(err, SBX_ERR_LIMIT, "the secrets have too many hosts and routes");
	rule = policy_add_rule(policy, RULE_SECRET, grant->origin, "secrets: %s%s%s to %s",
			       grant->source + strlen(SECRET_ENV), grant->route ? " for " : "",
			       grant->route ?: "", grant->host);
	if (!rule)
		return error_memory(err);
	rule->entry = rule->text + strlen(rule->text) - strlen(grant->host);
	rule->http.secret = strdup(grant->source);
	rule->http.route = grant->route ? strdup(grant->route) : NULL;
	if (!rule->http.secret || !rule->http.route != !grant->route)
		return error_memory(err);
	return http_list_secret(policy, rule->http.secret, err);
}

/* A route with a secret of its own is for the caller's requests. */
static bool narrows(const struct rule *rule, const char *host)
{
	auto_route struct route route = { 0 };
	struct net_entry entry;

	if (rule->kind != RULE_NET_HTTP || rule->http.secret ||
	    route_parse(rule->http.route, false, &route, NULL) ||
	    net_parse(host, SBX_NET_ALLOW, &entry, NULL))
		return false;
	return route.host.name[0] && (net_name_matches(entry.name, route.host.name) ||
				      net_name_matches(route.host.name, entry.name));
}

static int allow_host(struct policy *policy, const struct grant *grant, struct sbx_error *err)
{
	struct rule *rule;

	/* The presets list names, which mean nothing on the host's network. */
	if (policy->flags & SBX_TABLE_HOST_NET && grant->origin != ORIGIN_USER)
		return 0;
	rule = policy_add_rule(policy, RULE_NET_ALLOW, grant->origin, "net.allow: %s", grant->host);
	return rule ? policy_set_destination(policy, rule, grant->host, err) : error_memory(err);
}

static int add_host(struct policy *policy, const struct written_rule *written, const char *host,
		    struct sbx_error *err)
{
	auto_buffer struct buffer source = { 0 }, entry = { 0 };
	const size_t count = policy->rule_count;
	struct grant grant;
	int ret = 0;

	buffer_printf(&source, SECRET_ENV "%s", schema_rule_text(written->item));
	buffer_printf(&entry, strchr(host, ':') ? "%s" : "%s:443", host);
	if (source.failed || entry.failed)
		return error_memory(err);
	grant = (struct grant){ source.data, entry.data, NULL, layer_origin(written->layer) };
	for (size_t i = 0; !ret && i < count; i++) {
		if (!narrows(&policy->rules[i], entry.data))
			continue;
		grant.route = policy->rules[i].http.route;
		ret = add_grant(policy, &grant, err);
	}
	if (!ret && !grant.route)
		ret = add_grant(policy, &grant, err);
	return ret ?: allow_host(policy, &grant, err);
}

int secrets_add_rules(struct policy *policy, const struct layers *layers, struct sbx_error *err)
{
	for (const struct written_rule *rule = layers->rules;
	     rule < layers->rules + layers->rule_count; rule++) {
		struct json_object *hosts = NULL;
		int ret = 0;

		if (rule->kind == RULE_SECRET && !rule->dropped)
			hosts = jsonc_get(rule->item, "hosts");
		for (size_t i = 0; !ret && i < jsonc_count(hosts); i++)
			ret = add_host(policy, rule, json_object_get_string(jsonc_item(hosts, i)),
				       err);
		if (ret) {
			written_rule_blame(rule, err);
			return ret;
		}
	}
	return 0;
}

static bool allows(const struct policy *policy, const struct rule *wanted)
{
	for_each_rule(rule, policy)
		if (rule->kind == RULE_SECRET && !strcmp(rule->http.secret, wanted->http.secret) &&
		    !strcasecmp(rule->entry, wanted->entry) &&
		    (!rule->http.route || !strcmp(rule->http.route, wanted->http.route ?: "")))
			return true;
	return policy_passes(policy, wanted->http.secret + strlen(SECRET_ENV));
}

static int keep_allowed(struct policy *result, const struct policy *from,
			const struct policy *other, struct sbx_error *err)
{
	for_each_rule(rule, from) {
		const struct grant grant = { rule->http.secret, rule->entry, rule->http.route,
					     rule->origin };
		int ret = 0;

		if (rule->kind == RULE_SECRET && allows(other, rule))
			ret = add_grant(result, &grant, err);
		if (ret)
			return ret;
	}
	return 0;
}

int secrets_narrow(const struct narrowing *narrowing, struct sbx_error *err)
{
	return keep_allowed(narrowing->result, narrowing->own, narrowing->parent, err)
		       ?: keep_allowed(narrowing->result, narrowing->parent, narrowing->own, err);
}
