// SPDX-License-Identifier: MIT
#include "agent/events.h"

#include <fcntl.h>
#include <string.h>

#include "agent/lease.h"
#include "base/file.h"
#include "base/jsonc.h"
#include "base/system.h"
#include "base/text.h"

#define COMM_MAX 16
#define TEXT_MAX 1024
#define COUNT_MAX UINT32_MAX
#define RUNNING_MAX 256
#define TRAFFIC_MAX 2048

/* The ID that the process has on the host, or 0. */
static uint32_t host_pid(const struct message *message)
{
	auto_buffer struct buffer info = { 0 };
	const char *line = NULL;
	char path[48];
	long pid;

	snprintf(path, sizeof(path), "/proc/self/fdinfo/%d", message->fds[0]);
	if (!file_read(AT_FDCWD, path, TEXT_MAX, &info))
		line = strstr(info.data, "\nPid:");
	pid = line ? strtol(line + strlen("\nPid:"), NULL, 10) : 0;
	return pid > 0 ? pid : 0;
}

/* A report may have waited for the agent, but is no older than its sandbox. */
static uint64_t time_of(const struct lease *lease, const struct message *message)
{
	uint64_t now_us = clock_wall_us(), time_us = field_number(message->json, "time_us");

	return time_us <= now_us &&
			       now_us - time_us <= clock_now_us() - lease->instance->terms.began_us
		       ? time_us
		       : now_us;
}

static size_t add_escaped(struct buffer *texts, const struct message *message, const char *key,
			  size_t limit)
{
	const char *text = field_text(message->json, key) ?: "";
	size_t at = texts->size;

	text_escape(texts, text, strnlen(text, limit));
	buffer_add(texts, "", 1);
	return at;
}

static uint64_t count_of(const struct message *message)
{
	uint64_t count = field_number(message->json, "count");

	return count < COUNT_MAX ? count : COUNT_MAX;
}

static void note_refusal(struct lease *lease, const struct message *message)
{
	auto_buffer struct buffer texts = { 0 };
	size_t comm = add_escaped(&texts, message, "comm", COMM_MAX);
	size_t target = add_escaped(&texts, message, "target", PATH_MAX);
	size_t rule = add_escaped(&texts, message, "rule", DENIAL_RULE_MAX);
	struct denial denial = { .time_us = time_of(lease, message),
				 .count = count_of(message) ?: 1 };
	const char *op =
		field_flag(message->json, "tool") ? "other" : field_text(message->json, "op");
	uint64_t cmd_cgroup = field_number(message->json, "leaf");

	if (!texts.failed) {
		denial.pid =
			message->fd_count ? host_pid(message) : field_number(message->json, "pid");
		denial.allowed = field_flag(message->json, "allowed");
		denial.op = denial_op_name(op ? denial_op_parse(op) : SBX_OP_CONNECT);
		denial.comm = texts.data + comm;
		denial.target = texts.data + target;
		denial.rule = texts.data + rule;
	}
	/* An HTTP request belongs to no command. */
	lease_report(lease, field_get(message->json, "leaf", json_type_int) ? &cmd_cgroup : NULL,
		     &denial);
}

static void note_loss(struct lease *lease, const struct message *message)
{
	struct denial loss = { .time_us = clock_wall_us(), .count = count_of(message) };

	lease_report(lease, &(uint64_t){ 0 }, &loss);
}

static void note_start(struct lease *lease, const struct message *message)
{
	static const char *const none[] = { NULL };
	auto_free const char **argv = field_texts(message->json, "argv");
	auto_free const char **labels = field_texts(message->json, "labels");
	const struct command_start start = { time_of(lease, message),
					     field_number(message->json, "command"),
					     argv ?: none,
					     field_flag(message->json, "cut"),
					     field_text(message->json, "cwd"),
					     field_text(message->json, "policy_hash"),
					     labels };

	if (lease->complete_from == UINT64_MAX && start.time_us >= lease->agent->started_us)
		lease->complete_from = field_number(message->json, "leaf");
	if (lease->running.size < RUNNING_MAX * sizeof(start.command))
		buffer_add(&lease->running, &start.command, sizeof(start.command));
	history_add_start(&lease->agent->history, &lease->subject, &start);
}

static void note_end(struct lease *lease, const struct message *message)
{
	const struct command_end end = { time_of(lease, message),
					 field_number(message->json, "command"),
					 field_number(message->json, "elapsed_us"),
					 field_number(message->json, "exit_code"),
					 field_number(message->json, "signal") };
	uint64_t *running = (uint64_t *)lease->running.data;
	size_t count = lease->running.size / sizeof(*running);

	for (size_t i = count; i--;)
		if (running[i] == end.command)
			running[i] = running[--count];
	buffer_resize(&lease->running, count * sizeof(*running));
	history_add_end(&lease->agent->history, &lease->subject, &end);
}

static void note_traffic(struct lease *lease, const struct message *message)
{
	struct json_object *list = field_get(message->json, "list", json_type_array);

	for (size_t i = 0; i < jsonc_count(list) && i < TRAFFIC_MAX; i++) {
		struct json_object *item = jsonc_item(list, i);
		const struct traffic_record traffic = { time_of(lease, message),
							field_text(item, "target"),
							field_number(item, "connections"),
							field_number(item, "sent"),
							field_number(item, "received") };

		history_add_traffic(&lease->agent->history, &lease->subject, &traffic);
	}
}

static void note_answer(struct lease *lease, const struct message *message)
{
	const struct answer_record answer = { time_of(lease, message),
					      field_text(message->json, "op"),
					      field_text(message->json, "target"),
					      field_text(message->json, "answer") };

	history_add_answer(&lease->agent->history, &lease->subject, &answer);
}

void events_receive(void *context, struct message *message)
{
	struct lease *lease = context;

	if (message_is(message, "started"))
		note_start(lease, message);
	else if (message_is(message, "ended"))
		note_end(lease, message);
	else if (message_is(message, "refused"))
		note_refusal(lease, message);
	else if (message_is(message, "connected"))
		note_traffic(lease, message);
	else if (message_is(message, "answer"))
		note_answer(lease, message);
	else if (message_is(message, "lost"))
		note_loss(lease, message);
}
