// SPDX-License-Identifier: MIT
#include "lib/ask/broker.h"

#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>
#include <utlist.h>

#include "base/file.h"
#include "base/path.h"
#include "base/system.h"
#include "lib/ask/board.h"
#include "policy/rule.h"
#include "rules/reach.h"

#define TIMEOUT_DEFAULT_MS 120000
/* So that a sandbox cannot flood the user. Past these, the answer is no at once. */
#define OPEN_MAX 4
#define PER_MINUTE_MAX 12
#define MINUTE_US 60000000

struct question {
	struct sbx_question public;
	struct json_object *json; /* owns its strings */
	char *key;		  /* its op and target, raw */
	struct ask_broker *broker;
	int fifo;
	uint64_t deadline_us;  /* 0 once it is settled */
	struct buffer waiting; /* the worker's numbers */
	pthread_t thread;
	bool has_thread;
	struct question *prev, *next;
};

struct ask_broker {
	struct sbx_sandbox *sandbox;
	struct resolution *resolution;
	struct asker asker;
	char *project; /* whose lasting answers count */
	struct connection *conn;
	int board_fd, stop_fd;
	pthread_t thread;
	bool has_thread;
	struct question *questions;
	struct json_object *decided; /* by key: whether it is allowed in this sandbox */
	uint64_t asked_us[PER_MINUTE_MAX];
	size_t asked_count;
};

static void reply(struct ask_broker *broker, uint64_t number, bool allowed)
{
	struct json_object *message = message_new("answer");

	field_set_number(message, "number", number);
	field_set_flag(message, "allowed", allowed);
	connection_send(broker->conn, message, NULL, 0, NULL);
}

static void log_answer(struct ask_broker *broker, const char *op, const char *target,
		       const char *answer)
{
	struct json_object *message = message_new("answer");

	field_set_text(message, "op", op);
	field_set_text(message, "target", target);
	field_set_text(message, "answer", answer);
	connection_send(broker->conn, message, NULL, 0, NULL);
}

static void decide(struct ask_broker *broker, const char *key, bool allowed)
{
	json_object_object_add(broker->decided, key, json_object_new_boolean(allowed));
}

static void settle(struct question *question, enum sbx_answer answer)
{
	static const char *const words[] = { "timeout", "no", "once", "sandbox", "always" };
	const char *op = question->public.op, *target = strchr(question->key, ' ') + 1;
	const uint64_t *numbers = (const uint64_t *)question->waiting.data;
	struct ask_broker *broker = question->broker;

	question->deadline_us = 0;
	board_remove(broker->board_fd, question->public.number);
	eventfd_write(question->public.cancel_fd, 1);
	if (answer == SBX_ANSWER_ALWAYS &&
	    board_allow_always(broker->board_fd, broker->project, op, target))
		answer = SBX_ANSWER_SANDBOX;
	if (answer != SBX_ANSWER_NONE && answer != SBX_ANSWER_ONCE)
		decide(broker, question->key, answer != SBX_ANSWER_NO);
	log_answer(broker, op, target, words[answer]);
	for (size_t i = 0; i < question->waiting.size / sizeof(*numbers); i++)
		reply(broker, numbers[i], answer > SBX_ANSWER_NO);
}

static void question_free(struct question *question)
{
	if (!question)
		return;
	close_fd(&question->fifo);
	close_fd(&question->public.cancel_fd);
	buffer_done(&question->waiting);
	json_object_put(question->json);
	free(question->key);
	free(question);
}
DEFINE_CLEANUP(struct question *, question_free)

static void *call_asker(void *context)
{
	const struct question *question = context;
	const struct asker *asker = &question->broker->asker;
	const uint8_t answer = asker->ask(asker->context, &question->public);

	if (answer)
		file_write_fd(question->fifo, &answer, 1);
	return NULL;
}

static struct json_object *describe(const struct ask_broker *broker, struct json_object *message)
{
	const bool connects = !strcmp(field_text(message, "op"), "connect");
	struct json_object *json = json_object_new_object();
	auto_buffer struct buffer text = { 0 };

	field_set_text(json, "sandbox", broker->sandbox->id);
	field_set_escaped(json, "workspace", broker->project);
	field_set_text(json, "op", connects ? "connect" : "write");
	field_set_escaped(json, "target", field_text(message, "target"));
	field_set_escaped(json, "rule", field_text(message, "rule") ?: REACH_NO_GRANT);
	field_set_escaped(json, "comm", field_text(message, "comm") ?: "");
	/* The program names itself, so its name is no part of the question. */
	buffer_printf(&text, "May sandbox %s %s %s?", broker->sandbox->id,
		      connects ? "connect to" : "change the protected file",
		      field_text(json, "target") ?: "");
	field_set_text(json, "text", field_text(json, "target") ? text.data : NULL);
	return json;
}

static struct question *post(struct ask_broker *broker, struct json_object *message,
			     const char *key)
{
	auto_cleanup(question_free_ptr) struct question *question = malloc(sizeof(*question));
	struct json_object *json = question ? describe(broker, message) : NULL;

	if (!question)
		return NULL;
	*question = (struct question){ { 0, broker->sandbox->id, field_text(json, "op"),
					 field_text(json, "target"), field_text(json, "rule"),
					 field_text(json, "comm"), field_text(json, "text"),
					 eventfd(0, EFD_CLOEXEC) },
				       json,
				       strdup(key),
				       broker,
				       -1,
				       clock_now_us() + broker->asker.timeout_ms * 1000 };
	if (!question->key || !question->public.text || !question->public.op ||
	    !question->public.rule || !question->public.comm || question->public.cancel_fd < 0)
		return NULL;
	question->fifo = board_post(broker->board_fd, json, &question->public.number);
	if (question->fifo < 0)
		return NULL;
	question->has_thread =
		broker->asker.ask && !pthread_create(&question->thread, NULL, call_asker, question);
	DL_APPEND(broker->questions, question);
	broker->asked_us[broker->asked_count++ % PER_MINUTE_MAX] = clock_now_us();
	return take_ptr(&question);
}

static bool ceiling_allows(const struct policy *ceiling, const char *op, const char *target)
{
	const unsigned int needed = SBX_RIGHT_WRITE | SBX_RIGHT_FILL | SBX_RIGHT_NAME;
	auto_cleanup(reach_done) struct reach reach = { 0 };
	auto_json struct json_object *network = NULL;
	auto_free char *name = NULL;

	if (strcmp(op, "connect") != 0)
		return (policy_rights(ceiling, target) & needed) == needed;
	network = policy_network(ceiling, false);
	name = strndup(target, strcspn(target, ":"));
	return name && target[strlen(name)] && !reach_read(&reach, network, NULL) &&
	       reach_name(&reach, name, strtoul(target + strlen(name) + 1, NULL, 10)).allowed;
}

/* Whether only a rule against writing keeps that file of the workspace from being changed. */
static bool is_protected(const struct policy *policy, const char *path)
{
	struct decision decision;

	policy_decide(policy, path, &decision);
	return path_is_within(path, policy->workspace) && decision.granted & SBX_RIGHT_WRITE &&
	       !(decision.denied & SBX_RIGHT_READ);
}

static bool may_be_asked(const struct policy *policy, const char *op, const char *target)
{
	if (strcmp(op, "connect") != 0 && !is_protected(policy, target))
		return false;
	for (size_t i = 0; i < POLICY_CEILINGS_MAX && policy->ceilings[i]; i++)
		if (!ceiling_allows(policy->ceilings[i], op, target))
			return false;
	return true;
}

/* The open question with that KEY, a new one, or NULL if the user has had enough. */
static struct question *find_or_post(struct ask_broker *broker, struct json_object *message,
				     const char *key)
{
	struct question *question;
	size_t open = 0;

	DL_FOREACH(broker->questions, question) {
		if (question->deadline_us && !strcmp(question->key, key))
			return question;
		open += !!question->deadline_us;
	}
	if (open >= OPEN_MAX ||
	    (broker->asked_count >= PER_MINUTE_MAX &&
	     clock_now_us() - broker->asked_us[broker->asked_count % PER_MINUTE_MAX] < MINUTE_US))
		return NULL;
	return post(broker, message, key);
}

static void take_question(struct ask_broker *broker, struct json_object *message)
{
	const char *op = field_text(message, "op") ?: "", *target = field_text(message, "target");
	const uint64_t number = field_number(message, "number");
	auto_buffer struct buffer key = { 0 };
	struct question *question = NULL;

	buffer_printf(&key, "%s %s", op, target ?: "");
	if (!target || key.failed || !may_be_asked(broker->resolution->policy, op, target)) {
		reply(broker, number, false);
		return;
	}
	if (!field_get(broker->decided, key.data, json_type_boolean) &&
	    board_is_always_allowed(broker->board_fd, broker->project, op, target)) {
		decide(broker, key.data, true);
		log_answer(broker, op, target, "saved");
	}
	if (!field_get(broker->decided, key.data, json_type_boolean))
		question = find_or_post(broker, message, key.data);
	if (question)
		buffer_add(&question->waiting, &number, sizeof(number));
	if (!question || question->waiting.failed)
		reply(broker, number, field_flag(broker->decided, key.data));
}

/* Settles what has an answer or is late. Adds the rest to FDS, and returns the time to wait. */
static int attend(struct ask_broker *broker, struct pollfd *fds, nfds_t *count)
{
	struct question *question, *next;
	uint64_t wait_us = MINUTE_US;

	DL_FOREACH_SAFE(broker->questions, question, next) {
		const uint64_t now_us = clock_now_us();
		uint8_t answer = 0;

		if (question->deadline_us &&
		    (read(question->fifo, &answer, 1) > 0 || now_us >= question->deadline_us))
			settle(question, answer <= SBX_ANSWER_ALWAYS ? answer : SBX_ANSWER_NO);
		if (question->deadline_us) {
			fds[(*count)++] = (struct pollfd){ question->fifo, POLLIN };
			if (wait_us > question->deadline_us - now_us)
				wait_us = question->deadline_us - now_us;
		} else if (!question->has_thread || !pthread_tryjoin_np(question->thread, NULL)) {
			DL_DELETE(broker->questions, question);
			question_free(question);
		}
	}
	return (int)(wait_us / 1000 + 1);
}

static void *serve(void *context)
{
	struct ask_broker *broker = context;
	struct question *question;
	int ret = 0;

	while (!ret || ret == -ETIMEDOUT) {
		struct pollfd fds[2 + OPEN_MAX] = { { broker->stop_fd, POLLIN },
						    { broker->conn->wire.fd, POLLIN } };
		auto_message struct message message = { 0 };
		nfds_t count = 2;
		const int wait_ms = attend(broker, fds, &count);

		poll(fds, count, ret ? wait_ms : 0);
		if (fds[0].revents)
			break;
		ret = connection_receive(broker->conn, 0, &message, NULL);
		if (!ret && message_is(&message, "question"))
			take_question(broker, message.json);
	}
	DL_FOREACH(broker->questions, question)
		if (question->deadline_us)
			settle(question, SBX_ANSWER_NONE);
	return NULL;
}

void ask_broker_free(struct ask_broker *broker)
{
	struct question *question, *next;

	if (!broker)
		return;
	eventfd_write(broker->stop_fd, 1);
	if (broker->has_thread)
		pthread_join(broker->thread, NULL);
	DL_FOREACH_SAFE(broker->questions, question, next) {
		if (question->has_thread)
			pthread_join(question->thread, NULL);
		question_free(question);
	}
	if (broker->conn)
		connection_put(broker->conn);
	close_fd(&broker->board_fd);
	close_fd(&broker->stop_fd);
	json_object_put(broker->decided);
	resolution_put(broker->resolution);
	free(broker->project);
	free(broker);
}

/* The program's signals are not for the library's threads. */
static int start_thread(struct ask_broker *broker, struct sbx_error *err)
{
	sigset_t all, before;
	int ret;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	ret = pthread_create(&broker->thread, NULL, serve, broker);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	broker->has_thread = !ret;
	return ret ? error_system(err, ret, "cannot start a thread for questions") : 0;
}

int ask_broker_start(struct sbx_sandbox *sandbox, struct sbx_policy *policy, struct sbx_error *err)
{
	struct ask_broker *broker;
	int ret;

	if (!(policy->flags & SBX_POLICY_ASK))
		return 0;
	sandbox->ask_broker = broker = malloc(sizeof(*broker));
	if (!broker)
		return error_memory(err);
	*broker = (struct ask_broker){ sandbox,
				       .asker = policy->asker,
				       .project = strdup(policy->origin
								 ?: sandbox->profile->workspace),
				       .board_fd = board_open(err),
				       .stop_fd = eventfd(0, EFD_CLOEXEC),
				       .decided = json_object_new_object() };
	broker->asker.timeout_ms = broker->asker.timeout_ms ?: TIMEOUT_DEFAULT_MS;
	if (broker->board_fd < 0)
		return broker->board_fd;
	if (!broker->project || broker->stop_fd < 0 || !broker->decided)
		return error_memory(err);
	ret = resolution_take(policy, false, &broker->resolution, err);
	ret = ret ?: link_open(&sandbox->worker, &broker->conn, err);
	if (ret)
		return ret;
	broker->conn->spoiled = true;
	ret = connection_call(broker->conn, message_new("questions"), -1, "watching", NULL, err);
	return ret ?: start_thread(broker, err);
}
