// SPDX-License-Identifier: MIT
/* The methods that open and close sandboxes. */
#include <string.h>

#include "base/jsonc.h"
#include "serve/callbacks.h"
#include "serve/policies.h"
#include "serve/scratch.h"

#define SHAPE_START "keep:b name:s lifetime_ms:n ready_timeout_ms:n labels:o "
#define SHAPE_TOOLS "owner:n tool_servers:l tools_file:s "

/* Takes *OWNER. */
static int give_handle(struct call *call, struct handle **owner)
{
	struct handle *handle = *owner;
	const struct sbx_sandbox *sandbox = handle->sandbox;

	/* Nobody would learn of it. */
	if (call_was_cancelled(call))
		return error_system(&call->err, ECANCELED, "the sandbox was not opened");
	call->result = json_object_new_object();
	field_set_text(call->result, "id", sbx_sandbox_id(sandbox));
	field_set(call->result, "folder", rpc_exact_string(sbx_sandbox_workspace(sandbox)));
	field_set_text(call->result, "enforcer", sbx_client_enforcer(handle->client));
	field_set_texts(call->result, "warnings", sbx_sandbox_warnings(sandbox));
	field_set_number(call->result, "handle", handle_list(take_ptr(owner)));
	return 0;
}

static int make_tools(struct call *call, struct setup *setup)
{
	struct json_object *servers = jsonc_get(call->params, "tool_servers");
	const char *file = param_text(call, "tools_file");
	int ret = file || jsonc_count(servers) ? sbx_tools_new(&setup->tools, &call->err) : 0;

	setup->owner = param_number(call, "owner");
	for (size_t i = 0; !ret && i < jsonc_count(servers); i++)
		ret = sbx_tools_add(setup->tools, json_string_of(jsonc_item(servers, i)),
				    callback_tool, setup, &call->err);
	return ret || !file ? ret : sbx_tools_load(setup->tools, file, &call->err);
}

/* If the call has the parameter KEY, it goes into the policy. TEXT then holds that. */
static int override_key(struct call *call, const char *key, struct sbx_policy_opts *opts,
			char **text)
{
	const char *value = param_text(call, key);
	int ret;

	if (!value)
		return 0;
	if (opts->snapshot && !opts->policy)
		return error_set(&call->err, SBX_ERR_INVALID, "a snapshot brings its own %s", key);
	ret = policy_set_key(opts->policy, key, value, text, &call->err);
	opts->policy = *text;
	return ret;
}

static int open_policy(struct call *call, struct handle *handle, const char *scratch)
{
	struct json_object *allowed = jsonc_get(call->params, "allow_tools");
	struct sbx_policy_opts opts = policy_opts_of(call);
	struct setup *setup = handle->setup;
	auto_free char *widened = NULL, *rooted = NULL, *isolated = NULL;
	int ret = override_key(call, "image", &opts, &rooted)
			  ?: override_key(call, "isolation", &opts, &isolated);

	/* A snapshot's own policy stays as it is. */
	if (!ret && jsonc_count(allowed) && (opts.policy || !opts.snapshot))
		ret = policy_allow_tools(opts.policy, allowed, &widened, &call->err);
	opts.policy = widened ?: opts.policy;
	opts.workspace = scratch ?: opts.workspace;
	opts.flags |= param_bit(call, "ask", SBX_POLICY_ASK);
	opts.tools = setup->tools;
	opts.ask = callback_question;
	opts.ask_context = setup;
	opts.ask_timeout_ms = param_number(call, "ask_timeout_ms");
	return ret ?: sbx_policy_open(handle->client, &opts, &setup->policy, &call->err);
}

/* With an ORIGINAL, it forks that instead of using POLICY. */
static int start(struct call *call, struct handle *handle, struct sbx_policy *policy,
		 struct sbx_sandbox_opts *opts, struct sbx_sandbox *original)
{
	auto_free const char **labels = NULL;
	int ret = param_pairs(call, "labels", "=", &labels);

	opts->size = sizeof(*opts);
	opts->ready_timeout_ms = param_number(call, "ready_timeout_ms");
	opts->lifetime_ms = param_number(call, "lifetime_ms");
	opts->labels = labels;
	opts->name = param_text(call, "name");
	handle->lasts = param_bit(call, "keep", true);
	handle->is_copy = opts->snapshot || strcmp(opts->workspace ?: "direct", "direct") != 0;
	if (ret)
		return ret;
	if (original)
		return sbx_fork(original, opts, &handle->sandbox, &call->err);
	if (handle->lasts)
		return sbx_create(policy, opts, &handle->sandbox, &call->err);
	return sbx_acquire(policy, opts, &handle->sandbox, &call->err);
}

/* Returns scratch_make()'s descriptor. */
static int make_scratch(struct call *call, struct sbx_sandbox_opts *opts, char **path)
{
	if (opts->snapshot || param_is_given(call, "folder"))
		return error_set(&call->err, SBX_ERR_INVALID,
				 "\"scratch\" excludes a folder and a snapshot");
	if (opts->workspace && strcmp(opts->workspace, "overlay") != 0)
		return error_set(&call->err, SBX_ERR_INVALID,
				 "the workspace \"%.64s\" needs a folder on the server",
				 opts->workspace);
	opts->workspace = "overlay";
	return scratch_make(path, &call->err);
}

static int open_new(struct call *call)
{
	struct sbx_sandbox_opts opts = { .workspace = param_text(call, "workspace"),
					 .snapshot = param_text(call, "snapshot") };
	bool wants_scratch = param_bit(call, "scratch", true);
	auto_handle struct handle *handle = NULL;
	auto_free char *scratch = NULL;
	auto_close int scratch_fd = wants_scratch ? make_scratch(call, &opts, &scratch) : -1;
	int ret = wants_scratch && scratch_fd < 0
			  ? scratch_fd
			  : handle_new(call->peer, NULL, &handle, &call->err);

	ret = ret
		      ?: peer_client(call->peer, param_bit(call, "keep", true), &handle->client,
				     &call->err);
	ret = ret ?: make_tools(call, handle->setup) ?: open_policy(call, handle, scratch);
	ret = ret ?: start(call, handle, handle->setup->policy, &opts, NULL);
	close_fd(&scratch_fd);
	if (ret && scratch)
		scratch_sweep();
	return ret ?: give_handle(call, &handle);
}

static int attach(struct call *call)
{
	struct handle *handle = NULL;
	int ret = handle_new(call->peer, NULL, &handle, &call->err);

	if (ret)
		return ret;
	handle->client = call->client;
	handle->lasts = true;
	ret = make_tools(call, handle->setup);
	ret = ret ?: sbx_attach(call->client, param_text(call, "id"), &handle->sandbox, &call->err);
	ret = ret ?: give_handle(call, &handle);
	if (handle)
		handle_end(handle, ENDING_CLOSE, NULL, NULL);
	return ret;
}

/* sbx_fork() makes a sandbox that lasts. One from a snapshot ends with the server, even a killed
 * one. */
static int lease_copy(struct call *call, struct handle *copy)
{
	struct sbx_policy_opts policy = policy_opts_of(call);
	auto_free char *snapshot = NULL;
	int ret = sbx_snapshot(call->sandbox, &snapshot, &call->err);

	if (ret)
		return ret;
	policy.snapshot = snapshot;
	if (!copy->setup->policy)
		ret = sbx_policy_open(copy->client, &policy, &copy->own_policy, &call->err);
	if (!ret)
		ret = start(call, copy, copy->own_policy ?: copy->setup->policy,
			    &(struct sbx_sandbox_opts){ .snapshot = snapshot }, NULL);
	sbx_snapshot_remove(snapshot, NULL);
	return ret;
}

static int branch_off(struct call *call)
{
	bool keep = param_bit(call, "keep", true);
	auto_handle struct handle *copy = NULL;
	int ret;

	if (keep && !call->handle->lasts)
		return error_set(&call->err, SBX_ERR_INVALID,
				 "only a sandbox that is kept can have a fork that is kept");
	ret = handle_new(call->peer, call->handle->setup, &copy, &call->err);
	if (ret)
		return ret;
	copy->client = call->handle->client;
	ret = keep ? start(call, copy, NULL, &(struct sbx_sandbox_opts){ 0 }, call->sandbox)
		   : lease_copy(call, copy);
	return ret ?: give_handle(call, &copy);
}

static int close_handle(struct call *call)
{
	enum ending ending = param_bit(call, "discard", ENDING_DISCARD)
				     ?: param_bit(call, "destroy", ENDING_DESTROY);
	struct handle *handle = NULL;
	int ret;

	handle_put(call->peer, &call->handle);
	ret = handle_withdraw(call->peer, param_number(call, "handle"), &handle, &call->err);
	if (ret)
		return ret;
	if (param_bit(call, "dirty", true))
		sbx_mark_dirty(handle->sandbox);
	return handle_end(handle, ending, &call->json, &call->err);
}

static int list(struct call *call)
{
	return sbx_list(call->client, &call->json, &call->err);
}

static int ping(struct call *call)
{
	return sbx_ping(call->sandbox, &call->err);
}

static int get_env(struct call *call)
{
	return sbx_get_env(call->sandbox, param_text(call, "name"), &call->text, &call->err);
}

static int shut_down(struct call *call)
{
	return sbx_shutdown(call->sandbox, &call->err);
}

static int call_tool(struct call *call)
{
	const struct sbx_tool_call request = { sizeof(request),
					       param_text(call, "server"),
					       param_text(call, "tool"),
					       param_text(call, "arguments"),
					       param_text(call, "resource"),
					       .cancel_fd = call->cancel_fd };

	return sbx_tools_call(call->handle->setup->tools, &request, &call->json, &call->err);
}

const struct method sandbox_methods[] = {
	{ "open", open_new,
	  SHAPE_POLICY SHAPE_START SHAPE_TOOLS
	  "workspace:s scratch:b image:s isolation:s allow_tools:l ask:b ask_timeout_ms:n" },
	{ "attach", attach, SHAPE_TOOLS "id:s!", AGENT_SHARED },
	{ "fork", branch_off, SHAPE_HANDLE SHAPE_START },
	{ "close", close_handle, SHAPE_HANDLE "destroy:b discard:b dirty:b" },
	{ "sandbox_list", list, "", AGENT_SHARED },
	{ "sandbox_ping", ping, SHAPE_HANDLE },
	{ "sandbox_env", get_env, SHAPE_HANDLE "name:s!" },
	{ "sandbox_shutdown", shut_down, SHAPE_HANDLE },
	{ "tool_call", call_tool, SHAPE_HANDLE "server:s! tool:s arguments:s resource:s" },
	{ NULL },
};
