// SPDX-License-Identifier: MIT
/* The policies that the agent keeps. */
#include "lib/store.h"

#include "base/system.h"
#include "policy/policy.h"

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

int sbx_policy_load(struct sbx_client *client, const char *file, char **name, struct sbx_error *err)
{
	auto_buffer struct buffer text = { 0 };
	auto_free char *folded_name = NULL;
	auto_close int fd = -1;
	int ret = policy_fold(file, NULL, &text, &folded_name, err);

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

int sbx_policy_show(struct sbx_client *client, const char *name, char **text, struct sbx_error *err)
{
	return link_fetch(&client->agent, about_policy("policy_get", name), "policy", text, err);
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
