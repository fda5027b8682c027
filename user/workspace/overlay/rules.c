// SPDX-License-Identifier: MIT
#include "workspace/overlay/rules.h"

#include <fcntl.h>
#include <string.h>

#include "base/field.h"
#include "base/file.h"
#include "base/jsonc.h"
#include "base/path.h"
#include "policy/pattern.h"
#include "policy/rule.h"

#define RULES_FILE "record.rules"
#define RULES_VERSION 1
#define RULES_MAX (64U << 20)

/* Those that judge a change. */
static const char *const kinds[RULE_KINDS] = {
	[RULE_READ] = "read",		[RULE_WRITE] = "write",
	[RULE_DENY_READ] = "deny_read", [RULE_DENY_WRITE] = "deny_write",
	[RULE_GUARD] = "guard",		[RULE_GUARD_NAMES] = "guard_names",
	[RULE_NO_LINKS] = "no_links",	[RULE_KEEP] = "keep",
};

static struct json_object *encode_patterns(const struct pattern *patterns, size_t count)
{
	struct json_object *list = json_object_new_array();

	for (size_t i = 0; list && i < count; i++) {
		json_object_array_add(list, json_object_new_string(patterns[i].prefix));
		json_object_array_add(list, json_object_new_string(patterns[i].glob ?: ""));
	}
	return list;
}

static struct json_object *encode_rule(const struct rule *rule)
{
	struct json_object *json = json_object_new_object();

	field_set_text(json, "kind", kinds[rule->kind]);
	field_set_text(json, "text", rule->text);
	field_set(json, "patterns", encode_patterns(rule->patterns, rule->pattern_count));
	if (rule->except_count)
		field_set(json, "excepts", encode_patterns(rule->excepts, rule->except_count));
	return json;
}

/* A rule whose path has nothing to do with the workspace cannot matter there. */
static bool matters(const struct rule *rule, const char *workspace)
{
	for (size_t i = 0; kinds[rule->kind] && i < rule->pattern_count; i++)
		if (path_is_within(rule->patterns[i].prefix, workspace) ||
		    path_is_within(workspace, rule->patterns[i].prefix))
			return true;
	return false;
}

void rules_encode(const struct policy *policy, struct buffer *out)
{
	auto_json struct json_object *json = json_object_new_object();
	struct json_object *list = json_object_new_array();
	size_t count = 0;

	for (size_t i = 0; list && i < policy->rule_count; i++) {
		if (matters(&policy->rules[i], policy->workspace)) {
			json_object_array_add(list, encode_rule(&policy->rules[i]));
			count++;
		}
	}
	field_set_number(json, "version", RULES_VERSION);
	field_set_text(json, "workspace", policy->workspace);
	field_set_flag(json, "audit", policy->flags & SBX_TABLE_AUDIT);
	field_set_number(json, "count", count);
	field_set(json, "rules", list);
	buffer_add_text(out, json_text(json) ?: "");
}

/* Nothing reads it before the record says that the sandbox has started. */
int rules_save(int folder_fd, const struct buffer *rules, struct sbx_error *err)
{
	auto_close int fd =
		openat(folder_fd, RULES_FILE, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	int ret = fd < 0 ? -errno : file_write_fd(fd, rules->data, rules->size);

	if (!ret && fsync(fd) < 0)
		ret = -errno;
	if (rules->failed)
		return error_memory(err);
	return ret ? error_system(err, ret, "cannot store the workspace's rules") : 0;
}

static bool load_patterns(struct json_object *list, struct pattern **patterns, size_t *count)
{
	for (size_t i = 0; i + 1 < jsonc_count(list); i += 2) {
		const char *prefix = json_object_get_string(jsonc_item(list, i));
		const char *glob = json_object_get_string(jsonc_item(list, i + 1));

		if (!prefix || !glob || *prefix != '/' ||
		    patterns_add(patterns, count, prefix, *glob ? glob : NULL))
			return false;
	}
	return true;
}

static bool load_rule(struct policy *policy, struct json_object *json)
{
	struct rule *rule = NULL;

	for (enum rule_kind kind = 0; kind < RULE_KINDS; kind++)
		if (kinds[kind] && !strcmp(kinds[kind], field_text(json, "kind") ?: ""))
			rule = policy_add_rule(policy, kind, ORIGIN_USER, "%s",
					       field_text(json, "text") ?: "");
	return rule &&
	       load_patterns(field_get(json, "patterns", json_type_array), &rule->patterns,
			     &rule->pattern_count) &&
	       rule->pattern_count &&
	       load_patterns(field_get(json, "excepts", json_type_array), &rule->excepts,
			     &rule->except_count);
}

int rules_load(int folder_fd, struct policy **out, struct sbx_error *err)
{
	auto_policy struct policy *policy = calloc(1, sizeof(*policy));
	auto_buffer struct buffer text = { 0 };
	int ret = policy ? file_read(folder_fd, RULES_FILE, RULES_MAX, &text) : -ENOMEM;
	auto_json struct json_object *json = NULL;
	struct json_object *list;
	bool sound;

	if (ret)
		return error_system(err, ret, "cannot read the workspace's rules");
	json = json_tokener_parse(text.data ?: "");
	list = field_get(json, "rules", json_type_array);
	sound = field_number(json, "version") == RULES_VERSION && list &&
		field_number(json, "count") == jsonc_count(list);
	policy->workspace = strdup(field_text(json, "workspace") ?: "");
	policy->flags = field_flag(json, "audit") ? SBX_TABLE_AUDIT : 0;
	for (size_t i = 0; sound && i < jsonc_count(list); i++)
		sound = load_rule(policy, jsonc_item(list, i));
	if (!sound || !policy->workspace)
		return error_set(err, SBX_ERR_INVALID,
				 "the workspace's rules are damaged, or of another version of sbx");
	*out = take_ptr(&policy);
	return 0;
}
