// SPDX-License-Identifier: MIT
/* The one request of a connection that may wait for its answer. */
#include "pool/worker/worker.h"

int session_defer(struct session *session, struct message *request, struct sbx_error *err)
{
	if (session->waiting)
		return error_set(err, SBX_ERR_PROTOCOL, "another request waits on this connection");
	session->waiting = json_object_get(request->json);
	return 0;
}

void session_finish(struct session *session, struct json_object *reply)
{
	struct json_object *id;

	if (json_object_object_get_ex(session->waiting, "id", &id))
		field_set(reply, "id", json_object_get(id));
	channel_send(session->channel, reply);
	json_object_put(take_ptr(&session->waiting));
	session->command = NULL;
	session->awaited_job = 0;
}
