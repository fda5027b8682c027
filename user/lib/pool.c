// SPDX-License-Identifier: MIT
#include "lib/acquire.h"
#include "lib/recovery.h"

int sbx_pool_warm(struct sbx_policy *policy, unsigned int count, unsigned int *idle,
		  struct sbx_error *err)
{
	auto_message struct message reply = { 0 };
	auto_connection struct connection *conn = NULL;
	struct json_object *request = message_new("pool_warm");
	int ret;

	field_set_number(request, "count", count);
	ret = acquire_call(policy, &conn, request, "done", &reply, NULL, err);
	if (!ret && idle)
		*idle = field_number(reply.json, "count");
	return ret;
}

int sbx_pool_status(struct sbx_client *client, char **json, struct sbx_error *err)
{
	return link_fetch(&client->agent, message_new("pool_status"), "list", json, err);
}

int sbx_pool_drain(struct sbx_client *client, unsigned int *destroyed, struct sbx_error *err)
{
	auto_message struct message reply = { 0 };
	int ret = link_call(&client->agent, message_new("pool_drain"), -1, "done", &reply, err);

	if (!ret)
		recovery_drop_spares(client, NULL);
	if (!ret && destroyed)
		*destroyed = field_number(reply.json, "count");
	return ret;
}
