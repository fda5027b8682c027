// SPDX-License-Identifier: MIT
#include "proxy/relay/questions.h"

#include <utlist.h>

#include "proxy/relay/limits.h"

struct question {
	uint64_t id; /* 0 while it is queued */
	bool v6;
	question_callback *done;
	void *owner;
	struct question *prev, *next;
};

void questions_mark_used(struct questions *questions)
{
	if (!questions->used)
		channel_send(questions->channel, message_new("used"));
	questions->used = true;
}

static bool has_room(const struct question *list)
{
	const struct question *question;
	size_t count;

	DL_COUNT(list, question, count);
	return count < QUESTIONS_MAX;
}

static struct question *question_new(question_callback *done, void *owner)
{
	struct question *question = malloc(sizeof(*question));

	if (question)
		*question = (struct question){ .done = done, .owner = owner };
	return question;
}

/* Takes JSON. */
static void ask(struct questions *questions, struct question **list, struct question *question,
		struct json_object *json)
{
	question->id = ++questions->last_id;
	DL_APPEND(*list, question);
	field_set_number(json, "id", question->id);
	channel_send(questions->channel, json);
}

struct question *question_report(struct questions *questions, const char *target,
				 struct ruling ruling, const char *protocol, uint16_t source_port,
				 question_callback *done, void *owner)
{
	struct question *question = has_room(questions->reports) ? question_new(done, owner) : NULL;
	struct json_object *json;

	if (!question) {
		questions->lost++;
		return NULL;
	}
	json = message_new("refused");
	field_set_text(json, "target", target);
	field_set_text(json, "rule", ruling.rule);
	field_set_flag(json, "allowed", ruling.allowed);
	field_set_text(json, "protocol", protocol);
	field_set_number(json, "port", source_port);
	ask(questions, &questions->reports, question, json);
	return question;
}

/* What waited for room. */
static void catch_up(struct questions *questions)
{
	while (questions->queue && has_room(questions->sockets)) {
		struct question *question = questions->queue;
		struct json_object *json = message_new("socket");

		DL_DELETE(questions->queue, question);
		field_set_number(json, "family", question->v6 ? 6 : 4);
		ask(questions, &questions->sockets, question, json);
	}
	if (questions->lost && has_room(questions->reports)) {
		struct json_object *json = message_new("lost");

		field_set_number(json, "count", questions->lost);
		channel_send(questions->channel, json);
		questions->lost = 0;
	}
}

struct question *question_socket(struct questions *questions, bool v6, question_callback *done,
				 void *owner)
{
	struct question *question = question_new(done, owner);

	if (!question)
		return NULL;
	question->v6 = v6;
	DL_APPEND(questions->queue, question);
	catch_up(questions);
	return question;
}

void question_cancel(struct questions *questions, struct question *question)
{
	if (question && question->id) {
		question->done = NULL;
	} else if (question) {
		DL_DELETE(questions->queue, question);
		free(question);
	}
}

static struct question *take(struct question **list, uint64_t id)
{
	struct question *question;

	DL_SEARCH_SCALAR(*list, question, id, id);
	if (question)
		DL_DELETE(*list, question);
	return question;
}

bool questions_take_answer(struct questions *questions, struct message *message)
{
	const uint64_t id = field_number(message->json, "id");
	const bool has_socket = message_is(message, "socket") && message->fd_count == 1;
	auto_free struct question *question = take(&questions->sockets, id);

	question = question ?: take(&questions->reports, id);
	if (!question)
		return false;
	catch_up(questions);
	if (question->done)
		question->done(question->owner, has_socket ? take_fd(&message->fds[0]) : -1);
	return true;
}
