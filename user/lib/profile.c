// SPDX-License-Identifier: MIT
#include "lib/profile.h"

#include <string.h>

#include "base/jsonc.h"
#include "base/path.h"
#include "policy/root.h"
#include "protocol/message.h"

#define OUTPUT_DEFAULT (1U << 20)
/* More are summed up in a last entry, so that the profile stays within its limit. */
#define UNENFORCED_BYTES_MAX (SPEC_PROFILE_MAX / 4)

/* What only the sandbox's owner may be told, or may act on. */
static void read_own_fields(struct profile *profile)
{
	profile->warnings = profile->warnings ?: field_texts(profile->json, "warnings");
	profile->unguarded = profile->unguarded ?: field_texts(profile->json, "unguarded");
	profile->git_folders = profile->git_folders ?: field_texts(profile->json, "git_folders");
}

/* Takes JSON. */
static int profile_new(struct json_object *json, bool own, struct profile **out,
		       struct sbx_error *err)
{
	struct profile *profile = malloc(sizeof(*profile));

	if (!profile) {
		json_object_put(json);
		return error_memory(err);
	}
	*profile = (struct profile){
		.users = 1,
		.text = strdup(json_text(json) ?: ""),
		.workspace = field_text(json, "workspace"),
		.env_pass = field_texts(json, "env_pass"),
		.env_set = field_texts(json, "env_set"),
		.secrets = field_texts(json, "secrets"),
		.secret_grants = field_get(json, "secret_grants", json_type_array),
		.policy_hash = field_text(json, "policy_hash"),
		.isolation = field_text(json, "isolation") ?: isolation_names[ISOLATION_PROCESS],
		.own = own,
		.unenforced = field_texts(json, "unenforced"),
		.timeout_ms = field_number(json, "timeout_ms"),
		.output_limit = field_number(json, "output") ?: OUTPUT_DEFAULT,
		.chooses_ports = field_flag(json, "chooses_ports"),
		.proxied = field_flag(json, "proxy"),
		.tools = field_get(json, "tools", json_type_object),
		.json = json,
	};
	if (own)
		read_own_fields(profile);
	if (!profile->text || !profile->workspace || !profile->env_pass || !profile->env_set ||
	    !profile->unenforced) {
		profile_put(profile);
		return error_set(err, SBX_ERR_PROTOCOL, "the sandbox's profile is malformed");
	}
	*out = profile;
	return 0;
}

static struct json_object *list_unenforced(const struct plan *plan)
{
	struct json_object *list = json_object_new_array();
	size_t bytes = 0;

	for (size_t i = 0; list && i < plan->unenforced_count && bytes <= UNENFORCED_BYTES_MAX;
	     i++) {
		bytes += strlen(plan->unenforced[i].rule);
		json_object_array_add(
			list,
			json_object_new_string(bytes <= UNENFORCED_BYTES_MAX
						       ? plan->unenforced[i].rule
						       : "and more: see `sbxctl policy check`"));
	}
	return list;
}

static struct json_object *list_strings(const struct buffer *strings)
{
	struct json_object *list = json_object_new_array();

	for (size_t at = 0; list && at < strings->size && at <= UNENFORCED_BYTES_MAX;
	     at += strlen(strings->data + at) + 1)
		json_object_array_add(list, json_object_new_string(strings->data + at));
	return list;
}

/* The unenforced limits that do not stop a run. They become warnings, since nobody waived them. */
static struct json_object *list_unenforced_limits(const struct plan *plan)
{
	struct json_object *list = json_object_new_array();
	auto_buffer struct buffer line = { 0 };

	for (enum limit_kind kind = 0; kind < LIMIT_KINDS; kind++) {
		const struct unenforced *limit = plan_find_unenforced(plan, plan_limit_name(kind));

		if (limit && !limit->fatal)
			buffer_printf(&line, "%s%s: %s", line.size ? "; " : "the preset's ",
				      limit->rule, limit->why);
	}
	if (list && line.size)
		json_object_array_add(list, json_object_new_string(line.data));
	return list;
}

/* The first that the policy denies is the caller's. One in the workspace may be the project's. */
static const char *find_store(const struct policy *policy)
{
	for_each_rule(rule, policy) {
		if (rule->origin != ORIGIN_STORE)
			continue;
		return path_is_within(rule->patterns->prefix, policy->workspace)
			       ? NULL
			       : rule->patterns->prefix;
	}
	return NULL;
}

int profile_from_plan(const struct plan *plan, const struct policy_request *loaded,
		      struct profile **out, struct sbx_error *err)
{
	const struct policy *policy = plan->policy;
	struct json_object *json = json_object_new_object();
	char hash[POLICY_HASH_SIZE];

	field_set_text(json, "workspace", policy->workspace);
	field_set_text(json, "policy_hash", policy_hash(policy, hash));
	field_set_text(
		json, "isolation",
		isolation_names[plan_runs_only_modules(plan) ? ISOLATION_WASM : policy->isolation]);
	field_set_text(json, "store", find_store(policy));
	field_set_text(json, "image", policy->image);
	field_set_text(json, "image_id", policy->root ? policy->root->id : NULL);
	field_set_text(json, "template", plan->template);
	field_set_texts(json, "env_pass", (const char *const *)policy->env_pass);
	field_set_texts(json, "env_set", (const char *const *)policy->env_set);
	if (policy->secrets)
		field_set_texts(json, "secrets", policy->secrets);
	field_set(json, "secret_grants", policy_secret_grants(policy));
	field_set(json, "unenforced", list_unenforced(plan));
	if (plan->unguarded.size)
		field_set(json, "unguarded", list_strings(&plan->unguarded));
	if (policy->git_folders.size)
		field_set(json, "git_folders", list_strings(&policy->git_folders));
	field_set(json, "warnings", list_unenforced_limits(plan));
	field_set_number(json, "timeout_ms", policy->limits[LIMIT_TIMEOUT_MS].value);
	field_set_number(json, "output", policy->limits[LIMIT_OUTPUT].value);
	field_set_flag(json, "proxy", policy->flags & SBX_TABLE_PROXY);
	for_each_rule(rule, policy)
		if (rule_takes_any_host_port(rule))
			field_set_flag(json, "chooses_ports", true);
	if (loaded) {
		auto_buffer struct buffer variables = { 0 };

		view_list_variables(policy->view, &variables);
		field_set(json, "resolved_with", list_strings(&variables));
		field_set_text(json, "origin", loaded->origin);
		if (loaded->protect->size)
			field_set(json, "protect", list_strings(loaded->protect));
	}
	if (policy->tools)
		field_set(json, "tools", json_tokener_parse(policy->tools));
	if (strlen(json_text(json) ?: "") < SPEC_PROFILE_MAX)
		return profile_new(json, true, out, err);
	json_object_put(json);
	return error_set(err, SBX_ERR_LIMIT, "the policy's env section is over %u KiB",
			 SPEC_PROFILE_MAX >> 10);
}

int profile_from_text(const char *text, struct profile **out, struct sbx_error *err)
{
	return profile_new(json_tokener_parse(text ?: ""), false, out, err);
}

void profile_set_owner(struct profile *profile, uid_t owner)
{
	profile->own = owner == geteuid();
	if (profile->own) {
		read_own_fields(profile);
		return;
	}
	profile->env_pass[0] = NULL;
	profile->tools = NULL;
}

struct profile *profile_get(struct profile *profile)
{
	profile->users++;
	return profile;
}

void profile_put(struct profile *profile)
{
	if (!profile || --profile->users)
		return;
	free(profile->text);
	free((void *)profile->env_pass);
	free((void *)profile->env_set);
	free((void *)profile->secrets);
	free((void *)profile->unenforced);
	free((void *)profile->warnings);
	free((void *)profile->unguarded);
	free((void *)profile->git_folders);
	json_object_put(profile->json);
	free(profile);
}

/* The worker would put the placeholder in its place, but must not see the value either. */
static bool is_real_secret(const struct profile *profile, const char *entry)
{
	for (size_t i = 0; i < jsonc_count(profile->secret_grants); i++) {
		const char *name = field_text(jsonc_item(profile->secret_grants, i), "env") ?: "";
		const size_t size = strlen(name);

		if (!strncmp(entry, name, size) && entry[size] == '=' &&
		    !strcmp(entry + size + 1, secure_getenv(name) ?: ""))
			return true;
	}
	return false;
}

int profile_environment(const struct profile *profile, const char *const *overrides, char ***out,
			struct sbx_error *err)
{
	const struct policy policy = { .env_pass = (char **)profile->env_pass,
				       .env_set = (char **)profile->env_set,
				       .secrets = profile->secrets };
	auto_buffer struct buffer kept = { 0 };

	for (; overrides && *overrides; overrides++)
		if (!is_real_secret(profile, *overrides))
			buffer_add(&kept, overrides, sizeof(*overrides));
	buffer_add(&kept, &(const char *){ NULL }, sizeof(char *));
	if (kept.failed)
		return error_memory(err);
	return policy_environment(&policy, environ, (const char *const *)kept.data, out, err);
}
