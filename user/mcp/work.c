// SPDX-License-Identifier: MIT
#include "mcp/work.h"

#include <inttypes.h>
#include <poll.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/random.h>
#include <utlist.h>

#include "base/system.h"
#include "mcp/revision.h"
#include "mcp/tool.h"

#define PARKED_MAX 64
/* The official SDK fails a call that asks more often, and its result would be lost. */
#define ROUNDS_MAX 10
#define PROGRESS_EVERY_MS 1000
#define QUESTION_KEY "question"

struct work {
	struct session *session;
	const struct tool *tool;
	struct json_object *arguments; /* only read, once the thread runs */
	int cancel_fd;
	struct ask_listener listener; /* also woken when the result is there */
	pthread_t thread;
	struct json_object *result;
	atomic_bool ended;

	uint64_t secret[2];
	unsigned int rounds;
	uint64_t ticket; /* of the question that the client has, or 0 */
	char state[48];	 /* what the retry has to bring */
	struct work *prev, *next;
};

static void *run(void *context)
{
	struct work *work = context;

	work->result = tool_call(work->tool, work->session, work->arguments, work->cancel_fd);
	work->ended = true;
	eventfd_write(work->listener.wake_fd, 1);
	return NULL;
}

static void work_free(struct work *work)
{
	json_object_put(work->arguments);
	json_object_put(work->result);
	close_fd(&work->cancel_fd);
	close_fd(&work->listener.wake_fd);
	free(work);
}
DEFINE_CLEANUP(struct work *, work_free)

/* Takes *ARGUMENTS. */
static struct work *work_start(struct session *session, const struct tool *tool,
			       struct json_object **arguments)
{
	auto_cleanup(work_free_ptr) struct work *work = malloc(sizeof(*work));

	if (!work)
		return NULL;
	*work = (struct work){ .session = session,
			       .tool = tool,
			       .arguments = take_ptr(arguments),
			       .cancel_fd = eventfd(0, EFD_CLOEXEC),
			       .listener.wake_fd = eventfd(0, EFD_CLOEXEC) };
	if (!work->arguments || work->cancel_fd < 0 || work->listener.wake_fd < 0 ||
	    getentropy(work->secret, sizeof(work->secret)) < 0 ||
	    pthread_create(&work->thread, NULL, run, work))
		return NULL;
	asker_listen(&session->asker, &work->listener);
	return take_ptr(&work);
}

/* Cancels it if it still runs, and frees it. */
static void work_end(struct work *work)
{
	asker_give_back(&work->session->asker, work->ticket);
	eventfd_write(work->cancel_fd, 1);
	pthread_join(work->thread, NULL);
	asker_forget(&work->session->asker, &work->listener);
	work_free(work);
}

/* A client need not retry, so at the limit the oldest gives way. The caller ends that one. */
static struct work *park(struct works *works, struct work *work)
{
	HOLD(&works->lock);
	struct work *oldest;
	int count;

	DL_APPEND(works->parked, work);
	DL_COUNT(works->parked, oldest, count);
	if (count <= PARKED_MAX)
		return NULL;
	oldest = works->parked;
	DL_DELETE(works->parked, oldest);
	return oldest;
}

/* A state serves once, and only the call that it was given for. */
static struct work *unpark(struct works *works, const char *state, const struct tool *tool,
			   struct json_object *arguments)
{
	HOLD(&works->lock);
	struct work *work;

	DL_FOREACH(works->parked, work)
		if (!strcmp(work->state, state))
			break;
	if (!work || work->tool != tool || !json_object_equal(work->arguments, arguments))
		return NULL;
	DL_DELETE(works->parked, work);
	return work;
}

/* Takes WORK and QUESTION. */
static void reply_with_question(struct works *works, struct work *work, struct rpc_request *request,
				struct json_object *question)
{
	struct json_object *result = json_object_new_object(), *inputs = json_object_new_object();
	struct work *oldest;

	snprintf(work->state, sizeof(work->state), "%016" PRIx64 "%016" PRIx64 "-%u",
		 work->secret[0], work->secret[1], ++work->rounds);
	field_set(inputs, QUESTION_KEY, question);
	field_set_text(result, "resultType", "input_required");
	field_set(result, "inputRequests", inputs);
	field_set_text(result, "requestState", work->state);
	oldest = park(works, work);
	revision_reply(request, result);
	if (oldest)
		work_end(oldest);
}

static struct json_object *take_question(struct work *work, const struct rpc_request *request)
{
	auto_free char *sandbox = NULL;

	if (!revision_request_has_forms(request) || work->rounds >= ROUNDS_MAX ||
	    (work->tool->flags & TOOL_ALONE))
		return NULL;
	sandbox = session_id_of(work->session, field_text(work->arguments, "sandbox"));
	return sandbox ? asker_take(&work->session->asker, sandbox, &work->ticket) : NULL;
}

static void report_progress(struct rpc_request *request, struct json_object *token,
			    uint64_t seconds)
{
	struct json_object *params = json_object_new_object();
	char message[64];

	snprintf(message, sizeof(message), "Running for %" PRIu64 " s", seconds);
	field_set(params, "progressToken", json_object_get(token));
	field_set_number(params, "progress", seconds);
	field_set_text(params, "message", message);
	rpc_notify(request->server, "notifications/progress", params);
}

/* Takes WORK. */
static void attend(struct works *works, struct work *work, struct rpc_request *request)
{
	struct pollfd fds[] = { { request->cancel_fd, POLLIN },
				{ work->listener.wake_fd, POLLIN } };
	struct json_object *token = revision_meta(request, "progressToken");
	int timeout_ms = rpc_is_id(token) ? PROGRESS_EVERY_MS : -1;
	uint64_t start_us = clock_now_us(), reported_s = 0;
	eventfd_t count;

	/* A question, or for a retry the result, may be there already. */
	eventfd_write(work->listener.wake_fd, 1);
	for (;;) {
		struct json_object *question;
		uint64_t elapsed_s;

		if (poll(fds, ARRAY_SIZE(fds), timeout_ms) < 0)
			continue;
		if (fds[0].revents)
			break;
		if (fds[1].revents)
			eventfd_read(work->listener.wake_fd, &count);
		if (work->ended) {
			revision_reply(request, take_ptr(&work->result));
			break;
		}
		question = take_question(work, request);
		if (question)
			return reply_with_question(works, work, request, question);
		elapsed_s = (clock_now_us() - start_us) / 1000000;
		if (timeout_ms > 0 && elapsed_s > reported_s)
			report_progress(request, token, reported_s = elapsed_s);
	}
	work_end(work);
}

/* As the spec says, a retry without the answer is asked again. */
static void pass_answer(struct work *work, const struct rpc_request *request)
{
	struct json_object *answers =
		field_get(request->params, "inputResponses", json_type_object);
	struct json_object *answer;

	if (json_object_object_get_ex(answers, QUESTION_KEY, &answer))
		asker_answer(&work->session->asker, work->ticket, answer);
	else
		asker_give_back(&work->session->asker, work->ticket);
	work->ticket = 0;
}

/* The work may outlast the request, and json-c counts references without a lock. */
static struct json_object *detach_arguments(struct json_object *params)
{
	struct json_object *arguments =
		json_object_get(json_object_object_get(params, "arguments"));

	if (!arguments)
		return json_object_new_object();
	json_object_object_del(params, "arguments");
	return arguments;
}

void works_serve(struct works *works, struct rpc_request *request)
{
	const struct tool *tool = tool_find(field_text(request->params, "name") ?: "");
	struct json_object *state = json_object_object_get(request->params, "requestState");
	auto_json struct json_object *arguments = detach_arguments(request->params);
	struct work *work;

	if (!tool)
		return rpc_refuse(request, RPC_INVALID_PARAMS, "there is no such tool", NULL);
	if (!json_object_is_type(arguments, json_type_object))
		return rpc_refuse(request, RPC_INVALID_PARAMS, "\"arguments\" must be an object",
				  NULL);
	if (state) {
		work = unpark(works, json_string_of(state) ?: "", tool, arguments);
		if (!work)
			return rpc_refuse(request, RPC_INVALID_PARAMS,
					  "no such call waits with this \"requestState\"", NULL);
		pass_answer(work, request);
	} else {
		work = work_start(works->session, tool, &arguments);
		if (!work)
			return rpc_refuse(request, RPC_INTERNAL, "the call cannot be started",
					  NULL);
	}
	attend(works, work, request);
}

void works_done(struct works *works)
{
	struct work *work, *next;

	DL_FOREACH_SAFE(works->parked, work, next)
		work_end(work);
	works->parked = NULL;
}
