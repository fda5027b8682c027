// SPDX-License-Identifier: MIT
#include "agent/tail.h"

#include <string.h>
#include <utlist.h>

/* The largest record, with every byte of its path and rule escaped, is under 48 KiB. */
#define RECORDS_PER_FRAME 16

void tail_wake(struct peer *peer)
{
	while (peer->reader.history && !channel_is_busy(peer->channel)) {
		struct json_object *record = reader_next(&peer->reader);
		struct json_object *frame, *records;

		if (!record && reader_is_done(&peer->reader)) {
			reader_close(&peer->reader);
			peer_finish(peer, message_reply(peer->waiting, "done"), -1);
		}
		if (!record)
			return;
		frame = message_reply(peer->waiting, "records");
		records = json_object_new_array();
		for (int count = 1; record; count++) {
			json_object_array_add(records, record);
			record = count < RECORDS_PER_FRAME ? reader_next(&peer->reader) : NULL;
		}
		field_set(frame, "records", records);
		channel_send(peer->channel, frame);
	}
}

void tail_wake_all(struct agent *agent)
{
	struct peer *peer;

	DL_FOREACH(agent->peers, peer)
		tail_wake(peer);
}

int tail_serve(void *owner, struct message *request, struct sbx_error *err)
{
	const char *sandbox = field_text(request->json, "sandbox") ?: "";
	const char *policy = field_text(request->json, "policy") ?: "";
	struct peer *peer = owner;
	struct reader *reader = &peer->reader;
	int ret;

	if (strlen(sandbox) > SANDBOX_ID_SIZE || strlen(policy) > POLICY_NAME_MAX)
		return error_set(err, SBX_ERR_INVALID, "no sandbox or policy has so long a name");
	ret = peer_defer(peer, request, err);
	if (ret)
		return ret;
	agent_drain(peer->agent, true);
	*reader = (struct reader){ .uid = peer->identity.uid };
	memcpy(reader->filter.sandbox, sandbox, strlen(sandbox));
	memcpy(reader->filter.policy, policy, strlen(policy));
	reader_open(reader, &peer->agent->history, field_number(request->json, "last"),
		    field_flag(request->json, "follow"));
	channel_send(peer->channel, message_reply(request->json, "watching"));
	tail_wake(peer);
	return 0;
}
