// SPDX-License-Identifier: MIT
/* The methods that examine, store and write policies. */
#include "serve/policies.h"

#include <string.h>

#include "base/jsonc.h"
#include "serve/commands.h"
#include "serve/stream.h"

struct sbx_policy_opts policy_opts_of(const struct call *call)
{
	return (struct sbx_policy_opts){
		.size = sizeof(struct sbx_policy_opts),
		.flags = param_bit(call, "best_effort", SBX_POLICY_BEST_EFFORT) |
			 param_bit(call, "explain", SBX_POLICY_EXPLAIN) |
			 param_bit(call, "emulate", SBX_POLICY_EMULATE) |
			 param_bit(call, "no_supervisor", SBX_POLICY_NO_SUPERVISOR),
		.policy = param_text(call, "policy"),
		.workspace = param_text(call, "folder"),
		.snapshot = param_text(call, "snapshot"),
	};
}

static bool add_items(struct json_object *list, struct json_object *items)
{
	for (size_t i = 0; list && i < jsonc_count(items); i++)
		if (json_object_array_add(list, json_object_get(jsonc_item(items, i))))
			return false;
	return list;
}

/* An object that means the same as POLICY, which may be a name, a file, a text or NULL. */
static int parse_policy(const char *policy, struct json_object **json, struct sbx_error *err)
{
	static const struct jsonc_field anything[2] = { { "*", ~0U, ~0U, anything }, { NULL } };
	const struct sbx_rule_opts rules = { sizeof(rules), (const char *[]){ policy, NULL } };
	auto_free char *composed = NULL;
	int ret = policy && *policy == '{' ? 0 : sbx_policy_compose(&rules, &composed, err);
	const char *source = composed ?: policy ?: "";

	return ret ?: jsonc_parse("the policy", source, strlen(source), anything, json, err);
}

int policy_set_key(const char *policy, const char *key, const char *value, char **text,
		   struct sbx_error *err)
{
	auto_json struct json_object *json = NULL;
	int ret = parse_policy(policy, &json, err);

	if (ret)
		return ret;
	json_object_object_del(json, key);
	field_set_text(json, key, value);
	*text = field_text(json, key) ? strdup(json_text(json) ?: "{") : NULL;
	return *text ? 0 : error_memory(err);
}

int policy_allow_tools(const char *policy, struct json_object *allowed, char **text,
		       struct sbx_error *err)
{
	auto_json struct json_object *list = json_object_new_array();
	auto_json struct json_object *json = NULL;
	int ret = parse_policy(policy, &json, err);

	if (ret)
		return ret;
	if (!jsonc_get(json, "tools"))
		field_set(json, "tools", json_object_new_object());
	if (!field_get(json, "tools", json_type_object))
		return error_set(err, SBX_ERR_INVALID, "the policy's \"tools\" must be an object");
	if (!add_items(list, jsonc_get(jsonc_get(json, "tools"), "allow")) ||
	    !add_items(list, allowed))
		return error_memory(err);
	field_set(jsonc_get(json, "tools"), "allow", take_ptr(&list));
	*text = strdup(json_text(json) ?: "{");
	return *text ? 0 : error_memory(err);
}

static int check(struct call *call)
{
	const struct sbx_policy_opts opts = policy_opts_of(call);

	return sbx_policy_check(call->client, &opts, &call->json, &call->err);
}

static int explain(struct call *call)
{
	const struct sbx_policy_opts opts = policy_opts_of(call);

	return sbx_policy_explain(call->client, &opts, param_text(call, "op"),
				  param_text(call, "target"), &call->json, &call->err);
}

static int compose(struct call *call)
{
	auto_free const char **policies = NULL, **readable = NULL, **writable = NULL;
	auto_free const char **hosts = NULL, **unreadable = NULL;
	int ret = param_list(call, "policies", &policies)
			  ?: param_list(call, "allow_read", &readable);

	ret = ret ?: param_list(call, "allow_write", &writable);
	ret = ret ?: param_list(call, "allow_host", &hosts);
	ret = ret ?: param_list(call, "deny_read", &unreadable);
	if (ret)
		return ret;
	return sbx_policy_compose(&(struct sbx_rule_opts){ sizeof(struct sbx_rule_opts), policies,
							   readable, writable, hosts, unreadable,
							   param_text(call, "image"),
							   param_text(call, "isolation") },
				  &call->text, &call->err);
}

static int presets(struct call *call)
{
	call->result = json_object_new_object();
	field_set_texts(call->result, "presets", sbx_presets());
	return 0;
}

static int load(struct call *call)
{
	return sbx_policy_load(call->client, param_text(call, "file"), &call->text, &call->err);
}

static int reload(struct call *call)
{
	return sbx_policy_reload(call->client, param_text(call, "name"),
				 param_bit(call, "best_effort", SBX_POLICY_BEST_EFFORT),
				 &call->json, &call->err);
}

static int show(struct call *call)
{
	return sbx_policy_show(call->client, param_text(call, "name"), &call->text, &call->err);
}

static int list(struct call *call)
{
	return sbx_policy_list(call->client, &call->json, &call->err);
}

static int forget(struct call *call)
{
	return sbx_policy_remove(call->client, param_text(call, "name"), &call->err);
}

static void send_output(void *call, const char *data, size_t size)
{
	stream_send(call, "stdout", data, size);
}

static struct sbx_author_opts author_opts_of(struct call *call)
{
	return (struct sbx_author_opts){ sizeof(struct sbx_author_opts),
					 param_bit(call, "widen", SBX_AUTHOR_WIDEN),
					 param_text(call, "folder"),
					 param_text(call, "policy"),
					 param_number(call, "timeout_ms"),
					 stream_send_note,
					 send_output,
					 call };
}

static int init(struct call *call)
{
	const struct sbx_author_opts opts = author_opts_of(call);

	return sbx_policy_init(&opts, &call->text, &call->err);
}

static int import(struct call *call)
{
	const struct sbx_author_opts opts = author_opts_of(call);

	return sbx_policy_import(param_text(call, "format"), param_text(call, "file"), &opts,
				 &call->text, &call->err);
}

static int learn(struct call *call)
{
	const struct sbx_author_opts opts = author_opts_of(call);
	auto_exec_opts struct sbx_exec_opts command = { 0 };
	auto_free char *text = NULL;
	int ret = exec_opts_of(call, &command);
	int exit_code = 0;

	ret = ret ?: sbx_policy_learn(call->client, &command, &opts, &exit_code, &text, &call->err);
	call->result = json_object_new_object();
	field_set_text(call->result, "policy", text);
	field_set_number(call->result, "exit_code", exit_code);
	return ret;
}

static int suggest(struct call *call)
{
	const struct sbx_author_opts opts = author_opts_of(call);

	return sbx_policy_suggest(call->client, param_text(call, "source"), &opts, &call->text,
				  &call->err);
}

const struct method policy_methods[] = {
	{ "policy_check", check, SHAPE_POLICY, AGENT_ANY },
	{ "policy_explain", explain, SHAPE_POLICY "op:s! target:s!", AGENT_ANY },
	{ "policy_compose", compose,
	  "policies:l allow_read:l allow_write:l allow_host:l deny_read:l image:s isolation:s" },
	{ "policy_presets", presets, "" },
	{ "policy_load", load, "file:s!", AGENT_ANY },
	{ "policy_reload", reload, "name:s! best_effort:b", AGENT_ANY },
	{ "policy_show", show, "name:s!", AGENT_ANY },
	{ "policy_list", list, "", AGENT_ANY },
	{ "policy_remove", forget, "name:s!", AGENT_ANY },
	{ "policy_init", init, "folder:s timeout_ms:n" },
	{ "policy_import", import, "format:s! file:s! folder:s widen:b" },
	{ "policy_learn", learn, SHAPE_COMMAND "folder:s", AGENT_ANY },
	{ "policy_suggest", suggest, "source:s! folder:s policy:s", AGENT_ANY },
	{ NULL },
};
