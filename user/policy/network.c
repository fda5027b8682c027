// SPDX-License-Identifier: MIT
/* The net section as the proxy gets it. */
#include <fnmatch.h>
#include <string.h>

#include "base/field.h"
#include "policy/rule.h"
#include "rules/route.h"

const char *const proxy_variable_names[PROXY_VARIABLES] = { "http_proxy", "https_proxy",
							    "no_proxy" };

static struct json_object *list_entries(const struct policy *policy, enum rule_kind kind)
{
	struct json_object *list = json_object_new_array();

	for (size_t i = 0; list && i < policy->rule_count; i++) {
		const struct rule *rule = &policy->rules[i];

		/* A missing deny would widen the policy, and a missing list is refused. */
		if (rule->kind == kind &&
		    json_object_array_add(list, json_object_new_string(rule->entry)))
			json_object_put(take_ptr(&list));
	}
	return list;
}

static struct json_object *list_routes(const struct policy *policy)
{
	struct json_object *list = json_object_new_array();

	for (size_t i = 0; list && i < policy->rule_count; i++) {
		const struct http_rule *http = &policy->rules[i].http;
		struct json_object *item =
			policy->rules[i].kind == RULE_NET_HTTP ? json_object_new_object() : NULL;

		if (!item)
			continue;
		field_set_text(item, "route", http->route);
		field_set_text(item, "header", http->header);
		field_set_text(item, "prefix", http->prefix);
		field_set_text(item, "secret", http->secret);
		if (json_object_array_add(list, item))
			json_object_put(item);
	}
	return list;
}

struct json_object *policy_secret_grants(const struct policy *policy)
{
	struct json_object *list = NULL;

	for_each_rule(rule, policy) {
		struct json_object *item;

		if (rule->kind != RULE_SECRET)
			continue;
		list = list ?: json_object_new_array();
		item = json_object_new_object();
		field_set_text(item, "route", rule->http.route);
		/* Without its route it would be wider, and without its name it is nothing. */
		if (!rule->http.route || field_text(item, "route"))
			field_set_text(item, "env", rule->http.secret + strlen(SECRET_ENV));
		field_set_text(item, "host", rule->entry);
		if (!list || json_object_array_add(list, item))
			json_object_put(item);
	}
	return list;
}

/* The ports of localhost at which env.set names a proxy, as in HTTP_PROXY=http://localhost:3129. */
static struct json_object *list_own_proxies(const struct policy *policy)
{
	static const char pattern[] = "*_proxy=*[/@]@(localhost|127.0.0.1|\\[::1]):+([0-9])?(/)";
	struct json_object *list = json_object_new_array();

	for (char **entry = policy->env_set; list && *entry; entry++) {
		if (fnmatch(pattern, *entry, FNM_CASEFOLD | FNM_EXTMATCH))
			continue;
		json_object_array_add(
			list, json_object_new_int64(strtol(strrchr(*entry, ':') + 1, NULL, 10)));
	}
	return list;
}

struct json_object *policy_network(const struct policy *policy, bool audit)
{
	struct json_object *json = json_object_new_object();
	struct json_object *grants = policy_secret_grants(policy);

	field_set_flag(json, "audit", audit);
	for (enum rule_kind kind = RULE_NET_ALLOW; kind <= RULE_NET_LISTEN; kind++)
		field_set(json, rule_infos[kind].key, list_entries(policy, kind));
	field_set(json, "http", list_routes(policy));
	if (policy->asks)
		field_set_flag(json, "ask", true);
	for (size_t i = 0; i < PROXY_VARIABLES; i++)
		field_set_text(json, proxy_variable_names[i], policy->proxies[i]);
	if (grants)
		field_set(json, "secrets", grants);
	if (!(policy->flags & SBX_TABLE_NOT_DIRECT))
		return json;
	field_set(json, "direct_ports", list_own_proxies(policy));
	/* Without that list the rules would be wider, and no rules are refused. */
	if (!json_object_object_get(json, "direct_ports"))
		json_object_put(take_ptr(&json));
	return json;
}
