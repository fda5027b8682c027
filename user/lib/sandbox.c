// SPDX-License-Identifier: MIT
#include "lib/sandbox.h"

#include <string.h>

#include "lib/ask/broker.h"
#include "lib/interpreter.h"
#include "lib/listing.h"
#include "lib/names.h"
#include "lib/options.h"
#include "lib/provision.h"
#include "lib/restore.h"
#include "lib/secrets.h"

/* A worker that takes longer is listed without its usage. */
#define USAGE_TIMEOUT_MS 5000
#define LABEL_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-/"

struct json_object *sandbox_request(const char *kind, const char *id)
{
	struct json_object *request = message_new(kind);

	field_set_text(request, "sandbox", id);
	return request;
}

static int take_lease(struct sbx_sandbox *sandbox, struct message *reply, struct sbx_error *err)
{
	if (reply->fd_count != 1 || !field_text(reply->json, "sandbox"))
		return error_set(err, SBX_ERR_PROTOCOL, "the agent's lease is malformed");
	snprintf(sandbox->id, sizeof(sandbox->id), "%s", field_text(reply->json, "sandbox"));
	sandbox->pid = (pid_t)field_number(reply->json, "pid");
	link_init(&sandbox->worker, take_fd(&reply->fds[0]), "the sandbox");
	return 0;
}

static int check_labels(const char *const *labels, struct sbx_error *err)
{
	size_t size = 0;

	for (const char *const *label = labels; label && *label; label++) {
		const size_t key = strspn(*label, LABEL_CHARACTERS);

		if (!key || (*label)[key] != '=')
			return error_set(
				err, SBX_ERR_INVALID,
				"the label \"%.100s\" is not KEY=VALUE with a KEY of letters, digits and ._-/",
				*label);
		for (const char *const *other = labels; other < label; other++)
			if (!strncmp(*other, *label, key + 1))
				return error_set(err, SBX_ERR_INVALID,
						 "the label %.*s is given twice", (int)key, *label);
		size += strlen(*label);
		if (size > SBX_LABELS_MAX)
			return error_set(err, SBX_ERR_LIMIT, "a sandbox's labels may take %d bytes",
					 SBX_LABELS_MAX);
	}
	return 0;
}

static int send_labels(struct sbx_sandbox *sandbox, const char *const *labels,
		       struct sbx_error *err)
{
	struct json_object *request;

	if (!labels || !*labels)
		return 0;
	request = message_new("label");
	field_set_texts(request, "labels", labels);
	return link_call(&sandbox->worker, request, -1, "done", NULL, err);
}

int sandbox_take_order(struct sandbox_order *order, const struct sbx_sandbox_opts *opts, bool keep,
		       struct sbx_error *err)
{
	int ret = options_copy(&order->opts, sizeof(order->opts), opts, err);

	order->keep = keep;
	if (!ret && order->opts.lifetime_ms && !keep)
		return error_set(err, SBX_ERR_INVALID, "only a created sandbox has a lifetime");
	if (!ret && order->opts.name && !keep)
		return error_set(err, SBX_ERR_INVALID, "only a created sandbox has a name");
	return ret ?: check_labels(order->opts.labels, err);
}

int sandbox_acquire(struct sbx_policy *policy, struct sandbox_order *order,
		    struct sbx_sandbox **out, struct sbx_error *err)
{
	auto_sandbox struct sbx_sandbox *sandbox = calloc(1, sizeof(*sandbox));
	auto_message struct message reply = { 0 };
	auto_connection struct connection *conn = NULL;
	struct json_object *request;
	int ret;

	if (!sandbox)
		return error_memory(err);
	sandbox->client = policy->client;
	request = sandbox_request("acquire", order->id);
	if (order->opts.ready_timeout_ms)
		field_set_number(request, "timeout_ms", order->opts.ready_timeout_ms);
	ret = acquire_call(policy, &conn, request, "lease", &reply, &order->details, err);
	sandbox->profile = take_ptr(&order->details.profile);
	ret = ret ?: take_lease(sandbox, &reply, err);
	if (ret)
		return ret;
	/* Until all is in place, the sandbox ends with this process. */
	sandbox->lease = take_ptr(&conn);
	ret = names_give(sandbox, order->opts.name, err);
	ret = ret ?: secrets_give(sandbox, err);
	ret = ret ?: send_labels(sandbox, order->opts.labels, err);
	ret = ret ?: ask_broker_start(sandbox, policy, err);
	if (!ret && order->keep)
		ret = sandbox_keep(sandbox, order->opts.lifetime_ms, err);
	if (!ret)
		*out = take_ptr(&sandbox);
	return ret;
}

int sandbox_keep(struct sbx_sandbox *sandbox, uint64_t lifetime_ms, struct sbx_error *err)
{
	struct json_object *request = sandbox_request("keep", sandbox->id);
	int ret;

	field_set_number(request, "lifetime_ms", lifetime_ms);
	ret = connection_call(sandbox->lease, request, -1, "done", NULL, err);
	if (!ret)
		connection_put(take_ptr(&sandbox->lease));
	return ret;
}

static int acquire_sandbox(struct sbx_policy *policy, const struct sbx_sandbox_opts *opts,
			   bool keep, struct sbx_sandbox **out, struct sbx_error *err)
{
	struct sandbox_order order = { 0 };
	int ret = sandbox_take_order(&order, opts, keep, err);

	ret = ret ?: names_check_new(policy->client, order.opts.name, err);
	return ret ?: provision_start(policy, &order, out, err);
}

int sbx_acquire(struct sbx_policy *policy, const struct sbx_sandbox_opts *opts,
		struct sbx_sandbox **sandbox, struct sbx_error *err)
{
	return acquire_sandbox(policy, opts, false, sandbox, err);
}

int sbx_create(struct sbx_policy *policy, const struct sbx_sandbox_opts *opts,
	       struct sbx_sandbox **sandbox, struct sbx_error *err)
{
	return acquire_sandbox(policy, opts, true, sandbox, err);
}

int sandbox_attach(struct sbx_client *client, const char *id, struct sbx_sandbox **out,
		   struct sbx_error *err)
{
	auto_sandbox struct sbx_sandbox *sandbox = calloc(1, sizeof(*sandbox));
	auto_message struct message reply = { 0 };
	int ret;

	if (!sandbox)
		return error_memory(err);
	sandbox->client = client;
	ret = link_call(&client->agent, sandbox_request("attach", id), -1, "lease", &reply, err);
	ret = ret ?: take_lease(sandbox, &reply, err);
	ret = ret ?: profile_from_text(field_text(reply.json, "profile"), &sandbox->profile, err);
	if (ret)
		return ret;
	profile_set_owner(sandbox->profile, field_number(reply.json, "uid"));
	*out = take_ptr(&sandbox);
	return 0;
}

int sbx_attach(struct sbx_client *client, const char *id, struct sbx_sandbox **out,
	       struct sbx_error *err)
{
	return restore_resume(client, id, err) ?: sandbox_attach(client, id, out, err);
}

const char *sbx_sandbox_id(const struct sbx_sandbox *sandbox)
{
	return sandbox->id;
}

void sbx_mark_dirty(struct sbx_sandbox *sandbox)
{
	sandbox->dirty = true;
}

void sbx_release(struct sbx_sandbox *sandbox)
{
	if (!sandbox)
		return;
	ask_broker_free(sandbox->ask_broker);
	interpreters_free(sandbox);
	if (sandbox->owns_workspace)
		sbx_finish(sandbox, NULL, NULL);
	/* First, so that the worker resets while the agent reads the release. */
	link_done(&sandbox->worker);
	if (sandbox->lease) {
		struct json_object *request = sandbox_request("release", sandbox->id);

		if (sandbox->dirty)
			field_set_flag(request, "dirty", true);
		sandbox->lease->spoiled |=
			connection_send(sandbox->lease, request, NULL, 0, NULL) != 0;
		connection_put(sandbox->lease);
	}
	profile_put(sandbox->profile);
	free(sandbox);
}

int sbx_destroy(struct sbx_client *client, const char *id, struct sbx_error *err)
{
	return sbx_workspace_release(client, id, NULL, err);
}

static void add_usage(struct sbx_client *client, struct json_object *item)
{
	static const char *const figures[] = { "commands", "processes", "cpu_ms", "memory" };
	auto_sandbox struct sbx_sandbox *sandbox = NULL;
	auto_message struct message reply = { 0 };

	if (!sandbox_attach(client, field_text(item, "sandbox"), &sandbox, NULL) &&
	    !connection_send(&sandbox->worker.first, message_new("usage"), NULL, 0, NULL))
		connection_receive(&sandbox->worker.first, USAGE_TIMEOUT_MS, &reply, NULL);
	for (size_t i = 0; i < ARRAY_SIZE(figures); i++)
		field_set(item, figures[i],
			  json_object_get(field_get(reply.json, figures[i], json_type_int)));
}

int sbx_list(struct sbx_client *client, char **json, struct sbx_error *err)
{
	auto_json struct json_object *list = NULL;
	auto_free char *text = NULL;
	int ret = link_fetch(&client->agent, message_new("sandboxes"), "list", &text, err);
	char *listed;

	if (ret)
		return ret;
	list = json_tokener_parse(text);
	if (!json_object_is_type(list, json_type_array))
		return error_set(err, SBX_ERR_PROTOCOL, "the agent's list is malformed");
	for (size_t i = 0; i < json_object_array_length(list); i++)
		add_usage(client, json_object_array_get_idx(list, i));
	listed = strdup(json_text(list));
	if (!listed)
		return error_memory(err);
	*json = listed;
	return 0;
}

int sbx_ping(struct sbx_sandbox *sandbox, struct sbx_error *err)
{
	return link_call(&sandbox->worker, message_new("ping"), -1, "done", NULL, err);
}

int sbx_shutdown(struct sbx_sandbox *sandbox, struct sbx_error *err)
{
	return link_call(&sandbox->worker, message_new("shutdown"), -1, "done", NULL, err);
}

int sbx_get_env(struct sbx_sandbox *sandbox, const char *name, char **value, struct sbx_error *err)
{
	auto_message struct message reply = { 0 };
	auto_free char **env = NULL;
	struct json_object *request;
	int ret = profile_environment(sandbox->profile, NULL, &env, err);
	char *found;

	if (ret)
		return ret;
	request = message_new("get_env");
	field_set_text(request, "name", name);
	field_set_texts(request, "env", (const char *const *)env);
	ret = link_call(&sandbox->worker, request, -1, "done", &reply, err);
	if (ret)
		return ret;
	found = strdup(field_text(reply.json, "value") ?: "");
	if (!found)
		return error_memory(err);
	*value = found;
	return 0;
}

int sbx_sandbox_ports(struct sbx_sandbox *sandbox, char **json, struct sbx_error *err)
{
	auto_json struct json_object *none = json_object_new_object();
	auto_message struct message reply = { 0 };
	int ret = 0;

	if (sandbox->profile->chooses_ports)
		ret = link_call(&sandbox->worker, message_new("ports"), -1, "done", &reply, err);
	return ret
		       ?: listing_give(field_get(reply.json, "ports", json_type_object) ?: none,
				       json, err);
}

const char *sbx_sandbox_workspace(const struct sbx_sandbox *sandbox)
{
	return sandbox->profile->workspace;
}

const char *const *sbx_sandbox_warnings(const struct sbx_sandbox *sandbox)
{
	static const char *const none[] = { NULL };

	return sandbox->profile->warnings ?: none;
}
