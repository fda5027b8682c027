// SPDX-License-Identifier: MIT
#include "agent/policies.h"

#include "agent/peer.h"
#include "base/system.h"

static void conclude(struct peer *peer, const struct message *request, struct policy_change change)
{
	change.time_us = clock_wall_us();
	change.uid = peer->identity.uid;
	change.name = field_text(request->json, "name");
	history_add_policy(&peer->agent->history, &change);
	channel_send(peer->channel, message_reply(request->json, "done"));
}

int policies_serve_put(void *owner, struct message *request, struct sbx_error *err)
{
	struct peer *peer = owner;
	auto_buffer struct buffer text = { 0 };
	int ret = bulk_read(request->fd_count ? request->fds[0] : -1, POLICY_FILE_MAX, &text, err);

	ret = ret
		      ?: store_put(&peer->agent->store, peer->identity.uid,
				   field_text(request->json, "name"), &text, err);
	if (!ret)
		conclude(peer, request, (struct policy_change){ .size = text.size });
	return ret;
}

int policies_serve_get(void *owner, struct message *request, struct sbx_error *err)
{
	struct peer *peer = owner;
	auto_close int fd = store_get(&peer->agent->store, peer->identity.uid,
				      field_text(request->json, "name"), err);
	struct json_object *reply;

	if (fd < 0)
		return fd;
	reply = message_reply(request->json, "policy");
	field_set_number(reply, "revision",
			 store_revision(&peer->agent->store, peer->identity.uid));
	channel_send_fd(peer->channel, reply, fd);
	return 0;
}

int policies_serve_remove(void *owner, struct message *request, struct sbx_error *err)
{
	struct peer *peer = owner;
	int ret = store_remove(&peer->agent->store, peer->identity.uid,
			       field_text(request->json, "name"), err);

	if (!ret)
		conclude(peer, request, (struct policy_change){ .removed = true });
	return ret;
}

int policies_serve_list(void *owner, struct message *request, struct sbx_error *err)
{
	struct peer *peer = owner;

	return channel_send_list(peer->channel, request->json,
				 store_list(&peer->agent->store, peer->identity.uid), err);
}
