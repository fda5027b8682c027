// SPDX-License-Identifier: MIT
#include "agent/tail.h"

#include <string.h>

#include "agent/lease.h"
#include "base/system.h"

static void send_lines(struct peer *peer, const struct buffer *lines)
{
	struct json_object *frame = message_reply(peer->waiting, "lines");
	auto_close int fd =
		field_flag(peer->waiting, "bulk") ? memfd_from(lines->data, lines->size) : -1;

	if (fd < 0)
		field_set(frame, "text", json_object_new_string_len(lines->data, (int)lines->size));
	channel_send_fd(peer->channel, frame, fd);
}

static void on_wake(int fd, short what, void *context)
{
	auto_buffer struct buffer lines = { 0 };
	struct peer *peer = context;
	struct sbx_error err;
	int ret;

	if (channel_is_busy(peer->channel))
		return;
	ret = reader_read(&peer->reader, &lines);
	if (lines.size && !lines.failed)
		send_lines(peer, &lines);
	if (!ret)
		return;
	reader_close(&peer->reader);
	if (ret < 0)
		error_system(&err, ret, "cannot read the audit log");
	peer_finish(peer,
		    ret < 0 ? message_error(peer->waiting, &err)
			    : message_reply(peer->waiting, "done"),
		    -1);
}

void tail_wake(struct peer *peer)
{
	if (peer->reader.history)
		interest_wake(&peer->reader.interest);
}

int tail_serve(void *owner, struct message *request, struct sbx_error *err)
{
	const char *sandbox = field_text(request->json, "sandbox") ?: "";
	const char *policy = field_text(request->json, "policy") ?: "";
	struct peer *peer = owner;
	struct agent *agent = peer->agent;
	struct query query = {
		.subject.uid = peer->identity.uid,
		.last = field_number(request->json, "last"),
		.since_us = field_number(request->json, "since_us"),
		.follow = field_flag(request->json, "follow"),
		.all = field_flag(request->json, "all"),
	};
	int ret;

	if (strlen(sandbox) > SBX_ID_LENGTH || strlen(policy) > POLICY_NAME_MAX)
		return error_set(err, SBX_ERR_INVALID, "no sandbox or policy has so long a name");
	memcpy(query.subject.sandbox, sandbox, strlen(sandbox));
	memcpy(query.subject.policy, policy, strlen(policy));
	ret = peer_defer(peer, request, err);
	if (ret)
		return ret;
	leases_collect_denials(agent, true);
	if (reader_open(&peer->reader, &agent->history, &query,
			evtimer_new(agent->loop, on_wake, peer), err))
		peer_finish(peer, message_error(request->json, err), -1);
	else
		channel_send(peer->channel, message_reply(request->json, "watching"));
	return 0;
}
