// SPDX-License-Identifier: MIT
#include "mcp/ask.h"

#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <utlist.h>

#include "mcp/session.h"

#define METHOD "elicitation/create"
#define QUESTIONS_MAX RPC_CALLS_DEFAULT

/* A question that waits for a call to carry it, and then for that call's retry. */
struct asked {
	const struct sbx_question *question;
	int wake_fd;
	uint64_t ticket;
	bool taken;
	enum sbx_answer answer;
	struct asked *prev, *next;
};

/* It has no default, which a client could send without the user's choice. */
static const char schema[] =
	"{\"type\":\"object\",\"required\":[\"answer\"],\"properties\":{\"answer\":{"
	"\"type\":\"string\",\"title\":\"Allow it?\","
	"\"description\":\"once: only this time. sandbox: until this sandbox ends. always: also in later ones. no: deny it.\","
	"\"enum\":[\"once\",\"sandbox\",\"always\",\"no\"]}}}";

static const struct choice {
	const char *word;
	enum sbx_answer answer;
} choices[] = {
	{ "once", SBX_ANSWER_ONCE },
	{ "sandbox", SBX_ANSWER_SANDBOX },
	{ "always", SBX_ANSWER_ALWAYS },
	{ "no", SBX_ANSWER_NO },
};

/* Without a `mode` it is a form in every version. */
static struct json_object *form_for(const struct sbx_question *question)
{
	struct json_object *params = json_object_new_object();

	field_set_text(params, "message", question->text);
	field_set(params, "requestedSchema", json_tokener_parse(schema));
	return params;
}

static enum sbx_answer answer_in(struct json_object *reply)
{
	const char *action = field_text(reply, "action") ?: "";
	const char *word = field_text(field_get(reply, "content", json_type_object), "answer");

	if (!strcmp(action, "decline"))
		return SBX_ANSWER_NO;
	if (strcmp(action, "accept") != 0 || !word)
		return SBX_ANSWER_NONE;
	for (size_t i = 0; i < ARRAY_SIZE(choices); i++)
		if (!strcmp(word, choices[i].word))
			return choices[i].answer;
	return SBX_ANSWER_NONE;
}

static enum sbx_answer ask_by_request(struct rpc_server *server,
				      const struct sbx_question *question)
{
	auto_json struct json_object *reply = NULL;
	uint64_t id = 0;
	int ret = rpc_ask(server, METHOD, form_for(question), question->cancel_fd, &id, &reply);

	if (ret == -ECANCELED) {
		struct json_object *params = json_object_new_object();

		field_set_number(params, "requestId", id);
		field_set_text(params, "reason",
			       "The question was answered elsewhere, or timed out.");
		rpc_notify(server, "notifications/cancelled", params);
	}
	return ret ? SBX_ANSWER_NONE : answer_in(reply);
}

/* Needs the lock. */
static void wake_listeners(const struct asker *asker)
{
	const struct ask_listener *listener;

	DL_FOREACH(asker->listeners, listener)
		eventfd_write(listener->wake_fd, 1);
}

static bool add_waiting(struct asker *asker, struct asked *asked)
{
	HOLD(&asker->lock);

	if (!asker->server)
		return false;
	asked->ticket = ++asker->last_ticket;
	DL_APPEND(asker->waiting, asked);
	wake_listeners(asker);
	return true;
}

static enum sbx_answer remove_waiting(struct asker *asker, struct asked *asked)
{
	HOLD(&asker->lock);

	DL_DELETE(asker->waiting, asked);
	return asked->answer;
}

/* This version has no way to withdraw a form. An answer that comes too late finds no ticket. */
static enum sbx_answer ask_by_result(struct asker *asker, const struct sbx_question *question)
{
	auto_close int wake_fd = eventfd(0, EFD_CLOEXEC);
	struct pollfd fds[] = { { wake_fd, POLLIN }, { question->cancel_fd, POLLIN } };
	struct asked asked = { question, wake_fd, .answer = SBX_ANSWER_NONE };

	if (wake_fd < 0 || !add_waiting(asker, &asked))
		return SBX_ANSWER_NONE;
	TEMP_FAILURE_RETRY(poll(fds, ARRAY_SIZE(fds), -1));
	return remove_waiting(asker, &asked);
}

/* The server lasts until leave(). */
static enum ask_way enter(struct asker *asker, struct rpc_server **server)
{
	HOLD(&asker->lock);

	*server = asker->server;
	asker->users++;
	return asker->server && asker->users <= QUESTIONS_MAX ? asker->way : ASK_NOT;
}

static void leave(struct asker *asker)
{
	HOLD(&asker->lock);

	if (!--asker->users)
		pthread_cond_signal(&asker->idle);
}

enum sbx_answer mcp_ask(void *session, const struct sbx_question *question)
{
	struct asker *asker = &((struct session *)session)->asker;
	enum sbx_answer answer = SBX_ANSWER_NONE;
	struct rpc_server *server;
	enum ask_way way = enter(asker, &server);

	if (way == ASK_BY_REQUEST)
		answer = ask_by_request(server, question);
	else if (way == ASK_BY_RESULT)
		answer = ask_by_result(asker, question);
	leave(asker);
	return answer;
}

void asker_init(struct asker *asker)
{
	*asker = (struct asker){ PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER };
}

void asker_open(struct asker *asker, struct rpc_server *server)
{
	HOLD(&asker->lock);

	asker->server = server;
}

void asker_close(struct asker *asker)
{
	HOLD(&asker->lock);
	const struct asked *asked;

	asker->server = NULL;
	DL_FOREACH(asker->waiting, asked)
		eventfd_write(asked->wake_fd, 1);
	while (asker->users)
		pthread_cond_wait(&asker->idle, &asker->lock);
}

void asker_set_way(struct asker *asker, enum ask_way way)
{
	HOLD(&asker->lock);

	asker->way = way;
}

void asker_listen(struct asker *asker, struct ask_listener *listener)
{
	HOLD(&asker->lock);

	DL_APPEND(asker->listeners, listener);
}

void asker_forget(struct asker *asker, struct ask_listener *listener)
{
	HOLD(&asker->lock);

	DL_DELETE(asker->listeners, listener);
}

struct json_object *asker_take(struct asker *asker, const char *sandbox, uint64_t *ticket)
{
	HOLD(&asker->lock);
	struct json_object *request;
	struct asked *asked;

	DL_FOREACH(asker->waiting, asked)
		if (!asked->taken && !strcmp(asked->question->sandbox, sandbox))
			break;
	request = asked ? json_object_new_object() : NULL;
	if (!request)
		return NULL;
	field_set_text(request, "method", METHOD);
	field_set(request, "params", form_for(asked->question));
	asked->taken = true;
	*ticket = asked->ticket;
	return request;
}

void asker_answer(struct asker *asker, uint64_t ticket, struct json_object *reply)
{
	HOLD(&asker->lock);
	struct asked *asked;

	DL_SEARCH_SCALAR(asker->waiting, asked, ticket, ticket);
	if (!asked)
		return;
	asked->answer = answer_in(reply);
	eventfd_write(asked->wake_fd, 1);
}

void asker_give_back(struct asker *asker, uint64_t ticket)
{
	HOLD(&asker->lock);
	struct asked *asked;

	DL_SEARCH_SCALAR(asker->waiting, asked, ticket, ticket);
	if (!asked)
		return;
	asked->taken = false;
	wake_listeners(asker);
}
