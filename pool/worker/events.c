// SPDX-License-Identifier: MIT
#include "pool/worker/events.h"

#include <string.h>

#define BACKLOG_MAX 1024
/* So that a flood leaves room for the starts and ends of commands. */
#define BACKLOG_REFUSALS_MAX 768

static bool can_send(const struct worker *worker)
{
	return worker->heard && !channel_is_busy(worker->control);
}

static size_t backlog_size(const struct worker *worker)
{
	return worker->backlog ? json_object_array_length(worker->backlog) : 0;
}

static bool is_refusal(struct json_object *message)
{
	return !strcmp(field_text(message, "kind") ?: "", "refused");
}

bool events_owes_refusals(const struct worker *worker)
{
	for (size_t i = 0; i < backlog_size(worker); i++)
		if (is_refusal(json_object_array_get_idx(worker->backlog, i)))
			return true;
	return worker->lost || events_is_behind(worker);
}

bool events_is_behind(const struct worker *worker)
{
	return worker->heard && channel_is_busy(worker->control);
}

void events_flush(struct worker *worker)
{
	while (backlog_size(worker) && can_send(worker)) {
		channel_send(worker->control,
			     json_object_get(json_object_array_get_idx(worker->backlog, 0)));
		json_object_array_del_idx(worker->backlog, 0, 1);
	}
	if (worker->lost && can_send(worker)) {
		struct json_object *message = message_new("lost");

		field_set_number(message, "count", worker->lost);
		worker->lost = 0;
		channel_send(worker->control, message);
	}
}

void events_count_lost(struct worker *worker, uint64_t count)
{
	worker->lost += count;
	events_flush(worker);
}

void events_send(struct worker *worker, struct json_object *message, int fd)
{
	if (!backlog_size(worker) && can_send(worker)) {
		channel_send_fd(worker->control, message, fd);
		return;
	}
	worker->backlog = worker->backlog ?: json_object_new_array();
	if (worker->backlog &&
	    backlog_size(worker) < (is_refusal(message) ? BACKLOG_REFUSALS_MAX : BACKLOG_MAX) &&
	    !json_object_array_add(worker->backlog, message))
		return;
	if (is_refusal(message))
		worker->lost += field_number(message, "count") ?: 1;
	json_object_put(message);
}

/* The count tells the agent whether it has sent another client since. */
void events_send_ready(struct worker *worker)
{
	struct json_object *ready;

	if (machine_delays_ready(worker))
		return;
	ready = message_new("ready");
	field_set_number(ready, "clients", worker->clients);
	if (worker->spent)
		field_set_flag(ready, "spent", true);
	events_send(worker, ready, -1);
}
