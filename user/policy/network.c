// SPDX-License-Identifier: MIT
/* The net section as the proxy gets it. */
#include <string.h>

#include "policy/rule.h"
#include "protocol/message.h"

static struct json_object *list_entries(const struct policy *policy, enum rule_kind kind)
{
	struct json_object *list = json_object_new_array();

	for (size_t i = 0; list && i < policy->rule_count; i++) {
		const struct rule *rule = &policy->rules[i];

		/* A missing deny would widen the policy, and a missing list is refused. */
		if (rule->kind == kind &&
		    json_object_array_add(list,
					  json_object_new_string(strchr(rule->text, ' ') + 1)))
			json_object_put(take_ptr(&list));
	}
	return list;
}

struct json_object *policy_network(const struct policy *policy, bool audit)
{
	struct json_object *json = json_object_new_object();

	field_set_flag(json, "audit", audit);
	for (enum rule_kind kind = RULE_NET_ALLOW; kind <= RULE_NET_LISTEN; kind++)
		field_set(json, rule_infos[kind].key, list_entries(policy, kind));
	return json;
}
