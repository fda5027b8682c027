// SPDX-License-Identifier: MIT
/* The policies that the agent keeps. */
#include "lib/store.h"

#include <limits.h>

#include "base/install.h"
#include "base/system.h"
#include "policy/policy.h"
#include "rules/name.h"

static struct json_object *about_policy(const char *kind, const char *name)
{
	struct json_object *request = message_new(kind);

	field_set_text(request, "name", name);
	return request;
}

int store_fetch(struct sbx_client *client, const char *name, struct buffer *text,
		uint64_t *revision, struct sbx_error *err)
{
	auto_message struct message reply = { 0 };
	int ret = link_call(&client->agent, about_policy("policy_get", name), -1, "policy", &reply,
			    err);

	*revision = field_number(reply.json, "revision");
	return ret ?: message_bulk(&reply, text, err);
}

int store_fetch_text(void *client, const char *name, struct buffer *text, struct sbx_error *err)
{
	uint64_t revision;

	if (!client)
		return error_set(err, SBX_ERR_UNAVAILABLE,
				 "no agent can be asked for the policy \"%.80s\"", name);
	return store_fetch(client, name, text, &revision, err);
}

/*
 * The current folder stands in for the workspaces to come. What keeps the policy from resolving
 * here, such as a parent that has yet to be loaded, may not do so at a run, so that is no failure.
 */
static int check_complexity(struct policy_request request, const char *text, struct sbx_error *err)
{
	const char *file = request.reference;
	auto_policy struct policy *policy = NULL;
	auto_buffer struct buffer table = { 0 };
	int ret;

	request.reference = text;
	if (policy_resolve(&request, &policy, NULL))
		return 0;
	ret = policy_compile(policy, &table, err);
	if (ret)
		error_prefix(err, "%s", file);
	return ret;
}

int sbx_policy_load(struct sbx_client *client, const char *file, char **name, struct sbx_error *err)
{
	const struct policy_request request = { file, NULL, NULL, store_fetch_text, client };
	auto_buffer struct buffer text = { 0 };
	auto_free char *folded_name = NULL;
	auto_close int fd = -1;
	int ret = policy_fold_request(&request, &text, &folded_name, err);

	ret = ret ?: check_complexity(request, text.data, err);
	if (ret)
		return ret;
	fd = memfd_from(text.data, text.size);
	if (fd < 0)
		return error_system(err, fd, "cannot send %s", file);
	ret = link_call(&client->agent, about_policy("policy_put", folded_name), fd, "done", NULL,
			err);
	if (!ret && name)
		*name = take_ptr(&folded_name);
	return ret;
}

static int read_preset(const char *name, struct buffer *text, struct sbx_error *err)
{
	char part[PATH_MAX];
	auto_free char *path = NULL;

	snprintf(part, sizeof(part), INSTALL_PRESETS "/%s.json", name);
	path = install_find(part);
	if (!path)
		return error_set(err, SBX_ERR_INTERNAL, "this installation lacks %s", part);
	return policy_fold(path, NULL, text, NULL, err);
}

const char *const *sbx_presets(void)
{
	return policy_presets;
}

int sbx_policy_show(struct sbx_client *client, const char *name, char **text, struct sbx_error *err)
{
	auto_buffer struct buffer preset = { 0 };
	int ret;

	if (client) {
		ret = link_fetch(&client->agent, about_policy("policy_get", name), "policy", text,
				 err);
		if (!ret || !policy_is_preset(name))
			return ret;
	}
	if (!policy_is_preset(name))
		return error_set(err, SBX_ERR_NOT_FOUND, "there is no preset \"%.80s\"", name);
	ret = read_preset(name, &preset, err);
	if (!ret)
		*text = buffer_take(&preset);
	return ret;
}

int sbx_policy_list(struct sbx_client *client, char **json, struct sbx_error *err)
{
	return link_fetch(&client->agent, message_new("policies"), "list", json, err);
}

int sbx_policy_remove(struct sbx_client *client, const char *name, struct sbx_error *err)
{
	return link_call(&client->agent, about_policy("policy_remove", name), -1, "done", NULL,
			 err);
}
