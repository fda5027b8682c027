// SPDX-License-Identifier: MIT
#include "proxy/relay/worker_rpc.h"

#include <utlist.h>

#include "proxy/relay/limits.h"

struct worker_rpc {
	uint64_t id; /* 0 while it is queued */
	bool v6;
	worker_rpc_callback *done;
	void *owner;
	struct worker_rpc *prev, *next;
};

void worker_rpc_mark_used(struct rpcs *rpcs)
{
	if (!rpcs->used)
		channel_send(rpcs->channel, message_new("used"));
	rpcs->used = true;
}

static size_t count_of(const struct worker_rpc *list)
{
	const struct worker_rpc *rpc;
	size_t count;

	DL_COUNT(list, rpc, count);
	return count;
}

static bool has_room(const struct worker_rpc *list)
{
	return count_of(list) < WORKER_RPCS_MAX;
}

static struct worker_rpc *worker_rpc_new(worker_rpc_callback *done, void *owner)
{
	struct worker_rpc *rpc = malloc(sizeof(*rpc));

	if (rpc)
		*rpc = (struct worker_rpc){ .done = done, .owner = owner };
	return rpc;
}

/* Takes JSON. */
static void ask(struct rpcs *rpcs, struct worker_rpc **list, struct worker_rpc *rpc,
		struct json_object *json)
{
	rpc->id = ++rpcs->last_id;
	DL_APPEND(*list, rpc);
	field_set_number(json, "id", rpc->id);
	channel_send(rpcs->channel, json);
}

struct worker_rpc *worker_rpc_report(struct rpcs *rpcs, const char *target, struct ruling ruling,
				     const char *protocol, uint16_t source_port,
				     worker_rpc_callback *done, void *owner)
{
	struct worker_rpc *rpc = has_room(rpcs->reports) ? worker_rpc_new(done, owner) : NULL;
	struct json_object *json;

	if (!rpc) {
		rpcs->lost++;
		return NULL;
	}
	json = message_new("refused");
	field_set_text(json, "target", target);
	field_set_text(json, "rule", ruling.rule);
	field_set_flag(json, "allowed", ruling.allowed);
	field_set_text(json, "protocol", protocol);
	field_set_number(json, "port", source_port);
	ask(rpcs, &rpcs->reports, rpc, json);
	return rpc;
}

struct worker_rpc *worker_rpc_ask(struct rpcs *rpcs, const char *target, uint16_t source_port,
				  worker_rpc_callback *done, void *owner)
{
	struct worker_rpc *rpc =
		count_of(rpcs->asks) < WORKER_ASKS_MAX ? worker_rpc_new(done, owner) : NULL;
	struct json_object *json;

	if (!rpc)
		return NULL;
	json = message_new("ask");
	field_set_text(json, "target", target);
	field_set_number(json, "port", source_port);
	ask(rpcs, &rpcs->asks, rpc, json);
	return rpc;
}

/* What waited for room. */
static void catch_up(struct rpcs *rpcs)
{
	while (rpcs->queue && has_room(rpcs->sockets)) {
		struct worker_rpc *rpc = rpcs->queue;
		struct json_object *json = message_new("socket");

		DL_DELETE(rpcs->queue, rpc);
		field_set_number(json, "family", rpc->v6 ? 6 : 4);
		ask(rpcs, &rpcs->sockets, rpc, json);
	}
	if (rpcs->lost && has_room(rpcs->reports)) {
		struct json_object *json = message_new("lost");

		field_set_number(json, "count", rpcs->lost);
		channel_send(rpcs->channel, json);
		rpcs->lost = 0;
	}
}

struct worker_rpc *worker_rpc_socket(struct rpcs *rpcs, bool v6, worker_rpc_callback *done,
				     void *owner)
{
	struct worker_rpc *rpc = worker_rpc_new(done, owner);

	if (!rpc)
		return NULL;
	rpc->v6 = v6;
	DL_APPEND(rpcs->queue, rpc);
	catch_up(rpcs);
	return rpc;
}

void worker_rpc_cancel(struct rpcs *rpcs, struct worker_rpc *rpc)
{
	if (rpc && rpc->id) {
		rpc->done = NULL;
	} else if (rpc) {
		DL_DELETE(rpcs->queue, rpc);
		free(rpc);
	}
}

static struct worker_rpc *take(struct worker_rpc **list, uint64_t id)
{
	struct worker_rpc *rpc;

	DL_SEARCH_SCALAR(*list, rpc, id, id);
	if (rpc)
		DL_DELETE(*list, rpc);
	return rpc;
}

bool worker_rpc_take_answer(struct rpcs *rpcs, struct message *message)
{
	const uint64_t id = field_number(message->json, "id");
	const bool has_socket = message_is(message, "socket") && message->fd_count == 1;
	const int otherwise = field_flag(message->json, "allowed") ? WORKER_RPC_YES : -1;
	auto_free struct worker_rpc *rpc = take(&rpcs->sockets, id);

	rpc = rpc ?: take(&rpcs->reports, id) ?: take(&rpcs->asks, id);
	if (!rpc)
		return false;
	catch_up(rpcs);
	if (rpc->done)
		rpc->done(rpc->owner, has_socket ? take_fd(&message->fds[0]) : otherwise);
	return true;
}
