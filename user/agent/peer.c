// SPDX-License-Identifier: MIT
#include "agent/peer.h"

int peer_defer(struct peer *peer, struct message *request, struct sbx_error *err)
{
	if (peer->waiting)
		return error_set(err, SBX_ERR_PROTOCOL, "another request waits on this connection");
	peer->waiting = json_object_get(request->json);
	return 0;
}

void peer_finish(struct peer *peer, struct json_object *reply, int fd)
{
	channel_send_fd(peer->channel, reply, fd);
	json_object_put(take_ptr(&peer->waiting));
	peer->acquire.bucket = NULL;
	peer->awaited = NULL;
}
