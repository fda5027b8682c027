// SPDX-License-Identifier: MIT
/* Applies a reloaded policy to running sandboxes. */
#include <string.h>

#include "base/jsonc.h"
#include "base/system.h"
#include "lib/client.h"
#include "lib/live_others.h"
#include "lib/options.h"
#include "lib/profile.h"
#include "lib/sandbox.h"
#include "lib/store.h"

#define WORKER_TIMEOUT_MS 10000

/* What the starts of a workspace's sandboxes added to their policy. A change must not lift it. */
struct additions {
	struct buffer protect;
	char *origin;
};

static void additions_done(struct additions *additions)
{
	buffer_done(&additions->protect);
	free(additions->origin);
}

static void add_once(struct buffer *paths, const char *path)
{
	for (size_t at = 0; at < paths->size; at += strlen(paths->data + at) + 1)
		if (!strcmp(paths->data + at, path))
			return;
	buffer_add_string(paths, path);
}

static int note_additions(struct sbx_client *client, const char *id, struct additions *additions,
			  struct sbx_error *err)
{
	auto_sandbox struct sbx_sandbox *sandbox = NULL;
	struct json_object *protect;
	const char *origin;
	int ret = sandbox_attach(client, id, &sandbox, err);

	if (ret)
		return err->code == SBX_ERR_NOT_FOUND ? 0 : ret;
	protect = field_get(sandbox->profile->json, "protect", json_type_array);
	for (size_t i = 0; i < jsonc_count(protect); i++)
		add_once(&additions->protect, json_object_get_string(jsonc_item(protect, i)) ?: "");
	origin = field_text(sandbox->profile->json, "origin");
	if (origin && !additions->origin)
		additions->origin = strdup(origin);
	return additions->protect.failed || (origin && !additions->origin) ? error_memory(err) : 0;
}

/* Returns a memfd with the spec. Unenforced rules are refused here as they are at a start. */
static int make_spec(struct sbx_client *client, const char *name, const char *workspace,
		     struct json_object *ids, uint64_t flags, struct sbx_error *err)
{
	auto_cleanup(additions_done) struct additions additions = { 0 };
	struct policy_request request = { name, workspace, NULL, store_fetch_text, client };
	auto_policy struct policy *policy = NULL;
	auto_cleanup(plan_done) struct plan plan = { 0 };
	auto_buffer struct buffer spec = { 0 };
	struct profile *profile = NULL;
	int ret = 0;

	for (size_t i = 0; !ret && i < jsonc_count(ids); i++)
		ret = note_additions(client, json_object_get_string(jsonc_item(ids, i)), &additions,
				     err);
	request.protect = &additions.protect;
	request.origin = additions.origin;
	ret = ret ?: policy_resolve(&request, &policy, err);
	if (ret)
		return ret;
	if (strcmp(policy->workspace, workspace) != 0)
		return error_set(err, SBX_ERR_INVALID, "it is now a symlink to %s",
				 policy->workspace);
	plan = (struct plan){ &client->host, policy, flags };
	ret = plan_make(&plan, err) ?: plan_check(&plan, err);
	ret = ret ?: profile_from_plan(&plan, &request, &profile, err);
	ret = ret ?: plan_encode(&plan, profile->text, NULL, &spec, err);
	profile_put(profile);
	if (ret)
		return ret;
	ret = memfd_from(spec.data, spec.size);
	return ret < 0 ? error_system(err, ret, "cannot send the policy") : ret;
}

static int ask(struct sbx_client *client, struct json_object *request, int fd, enum json_type type,
	       struct json_object **out, struct sbx_error *err)
{
	auto_message struct message reply = { 0 };
	auto_buffer struct buffer text = { 0 };
	int ret = link_call(&client->agent, request, fd, "list", &reply, err)
			  ?: message_bulk(&reply, &text, err);

	if (ret)
		return ret;
	*out = json_tokener_parse(text.data);
	return json_object_is_type(*out, type)
		       ? 0
		       : error_set(err, SBX_ERR_PROTOCOL, "the agent's list is malformed");
}

static struct json_object *about(const char *kind, const char *name, const char *workspace)
{
	struct json_object *request = message_new(kind);

	field_set_text(request, "policy", name);
	field_set_text(request, "workspace", workspace);
	return request;
}

/*
 * A worker passes on the new rules before it answers a later connection, so a ping waits for that.
 */
static void await_worker(struct sbx_client *client, struct json_object *outcome)
{
	auto_message struct message reply = { 0 };
	struct sbx_sandbox *sandbox = NULL;
	struct sbx_error err;
	int ret = sbx_attach(client, field_text(outcome, "sandbox"), &sandbox, &err);

	ret = ret ?: connection_send(&sandbox->worker.first, message_new("ping"), NULL, 0, &err);
	ret = ret ?: connection_receive(&sandbox->worker.first, WORKER_TIMEOUT_MS, &reply, &err);
	sbx_release(sandbox);
	/* A sandbox that has ended meanwhile needs no rules. */
	if (!ret || err.code == SBX_ERR_NOT_FOUND || (sandbox && err.code == SBX_ERR_UNAVAILABLE))
		return;
	error_prefix(&err, "its worker has not got the new ones yet");
	field_set_flag(outcome, "changed", false);
	field_set_escaped(outcome, "error", err.message);
}

/* One workspace that fails must not keep the others on the old rules. */
static void reload_in(struct sbx_client *client, const char *name, const char *workspace,
		      struct json_object *ids, uint64_t flags, struct json_object *all)
{
	auto_json struct json_object *outcomes = NULL;
	struct sbx_error err;
	auto_close int fd = make_spec(client, name, workspace, ids, flags, &err);
	size_t first = json_object_array_length(all);

	if (fd < 0 ||
	    ask(client, about("reload", name, workspace), fd, json_type_array, &outcomes, &err)) {
		struct json_object *failure = json_object_new_object();

		field_set(failure, "sandbox", NULL);
		field_set_flag(failure, "changed", false);
		field_set_texts(failure, "fixed", (const char *[]){ NULL });
		field_set_escaped(failure, "error", err.message);
		json_object_array_add(all, failure);
	} else {
		for (size_t i = 0; i < json_object_array_length(outcomes); i++)
			json_object_array_add(
				all, json_object_get(json_object_array_get_idx(outcomes, i)));
	}
	for (size_t i = first; i < json_object_array_length(all); i++) {
		struct json_object *outcome = json_object_array_get_idx(all, i);

		field_set_escaped(outcome, "workspace", workspace);
		if ((field_flag(outcome, "proxy") || field_flag(outcome, "supervisor")) &&
		    !field_text(outcome, "error"))
			await_worker(client, outcome);
	}
}

int sbx_policy_reload(struct sbx_client *client, const char *name, uint64_t flags, char **json,
		      struct sbx_error *err)
{
	auto_json struct json_object *all = json_object_new_array();
	auto_json struct json_object *workspaces = NULL;
	auto_json struct json_object *others = NULL;
	int ret = all ? options_check_flags(flags, SBX_POLICY_BEST_EFFORT, err) : error_memory(err);
	char *text;

	if (!ret)
		ret = ask(client, about("reload_targets", name, NULL), -1, json_type_object,
			  &workspaces, err);
	if (ret)
		return ret;
	json_object_object_foreach(workspaces, workspace, ids) {
		reload_in(client, name, workspace, ids, flags, all);
	}
	if (!geteuid())
		ret = ask(client, about("reload_owners", name, NULL), -1, json_type_array, &others,
			  err);
	if (ret)
		return ret;
	live_change_others(client, name, flags, others, all);
	text = strdup(json_text(all) ?: "");
	if (!text)
		return error_memory(err);
	*json = text;
	return 0;
}
