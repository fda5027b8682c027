// SPDX-License-Identifier: MIT
#include "pool/worker/questions.h"

#include <utlist.h>

#include "base/system.h"
#include "pool/worker/events.h"
#include "pool/worker/supervision.h"

/* Calls and connections that wait. The client merges those about the same thing. */
#define OPEN_MAX 512

struct question {
	uint64_t number;
	enum asker asker;
	uint64_t id;
	struct question *prev, *next;
};

static void tell(struct worker *worker, enum asker asker, uint64_t id, bool allowed)
{
	struct json_object *reply;

	if (asker == ASKER_SUPERVISOR) {
		supervision_answer(id, allowed);
	} else if (worker->proxy.channel) {
		reply = message_new("done");
		field_set_number(reply, "id", id);
		field_set_flag(reply, "allowed", allowed);
		channel_send(worker->proxy.channel, reply);
	}
}

static void drop(struct questions *questions, struct question *question)
{
	DL_DELETE(questions->open, question);
	questions->count--;
	free(question);
}

static void settle(struct worker *worker, struct question *question, bool allowed)
{
	tell(worker, question->asker, question->id, allowed);
	drop(&worker->questions, question);
}

void questions_put(struct worker *worker, enum asker asker, uint64_t id,
		   struct json_object *message)
{
	struct questions *questions = &worker->questions;
	struct question *question = NULL;

	if (questions->session && questions->count < OPEN_MAX)
		question = malloc(sizeof(*question));
	if (!question) {
		json_object_put(message);
		tell(worker, asker, id, false);
		return;
	}
	*question = (struct question){ ++questions->last_number, asker, id };
	DL_APPEND(questions->open, question);
	questions->count++;
	field_set_number(message, "number", question->number);
	channel_send(questions->session->channel, message);
}

void questions_forget(struct worker *worker, enum asker asker)
{
	struct question *question, *next;

	DL_FOREACH_SAFE(worker->questions.open, question, next)
		if (question->asker == asker)
			drop(&worker->questions, question);
}

int questions_serve(void *owner, struct message *request, struct sbx_error *err)
{
	struct session *session = owner;
	struct questions *questions = &session->worker->questions;

	if (questions->session)
		return error_set(err, SBX_ERR_PROTOCOL,
				 "another client has this sandbox's questions");
	questions->session = session;
	channel_send(session->channel, message_reply(request->json, "watching"));
	return 0;
}

/* With `answer`, it is the user's own and is logged. With `number`, it settles that question. */
int questions_serve_answer(void *owner, struct message *request, struct sbx_error *err)
{
	const uint64_t number = field_number(request->json, "number");
	struct session *session = owner;
	struct worker *worker = session->worker;
	struct question *question;

	if (worker->questions.session != session)
		return error_set(err, SBX_ERR_PROTOCOL, "this connection was asked nothing");
	if (field_text(request->json, "answer")) {
		field_set_number(request->json, "time_us", clock_wall_us());
		events_send(worker, json_object_get(request->json), -1);
	}
	DL_SEARCH_SCALAR(worker->questions.open, question, number, number);
	if (question)
		settle(worker, question, field_flag(request->json, "allowed"));
	return 0;
}

void questions_let_go(struct session *session)
{
	struct worker *worker = session->worker;

	if (worker->questions.session != session)
		return;
	worker->questions.session = NULL;
	while (worker->questions.open)
		settle(worker, worker->questions.open, false);
}
