// SPDX-License-Identifier: MIT
#include "lib/tools/rpc.h"

#include <poll.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/wait.h>
#include <utlist.h>

#include "base/jsonc.h"
#include "base/system.h"
#include "lib/tools/child.h"
#include "lib/tools/tools.h"
#include "policy/read/tools.h"

/* The last revision with a handshake, and the first without. */
#define REVISION_HANDSHAKE "2025-11-25"
#define REVISION_STATELESS "2026-07-28"
#define META "io.modelcontextprotocol/"

#define HANDSHAKE_ID 1
#define PROBE_ID 2
/* A server that has refused the handshake is running, so it can answer the probe at once. */
#define PROBE_TIMEOUT_MS 3000
#define CHUNK 65536
/* The limit on one line from a server, and on the requests that the server has not read. */
#define PENDING_MAX (2UL * SBX_TOOL_MESSAGE_MAX)

enum {
	RPC_NO_RESOURCE = -32002,
	RPC_BAD_VERSION = -32022,
	RPC_NO_METHOD = -32601,
	RPC_BAD_PARAMS = -32602,
};

struct waiter {
	uint64_t id;
	int wake_fd;
	struct json_object *reply;
	bool unreadable;
	struct waiter *prev, *next;
};

struct rpc {
	atomic_uint users;
	pthread_t thread;
	int wake_fd;
	/* The thread's own. */
	struct tool_child child;
	struct buffer input;
	struct sbx_error refusal; /* of the handshake; it has a code until the probe is answered */
	uint64_t probe_deadline_us;

	pthread_mutex_t lock; /* for the rest */
	struct buffer output;
	size_t sent;
	struct waiter *waiters;
	uint64_t last_id;
	unsigned int unreadable; /* replies whose ID is unknown */
	bool greeted;
	bool stateless;
	bool stopping;
	struct sbx_error end; /* has a code once it has ended */
};

static struct json_object *new_message(const char *method, struct json_object *params)
{
	struct json_object *message = json_object_new_object();

	field_set_text(message, "jsonrpc", "2.0");
	field_set_text(message, "method", method);
	if (params)
		field_set(message, "params", params);
	return message;
}

/* Takes MESSAGE. Needs the lock. */
static void queue(struct rpc *rpc, struct json_object *message)
{
	json_printable(&rpc->output, message);
	buffer_add_text(&rpc->output, "\n");
	json_object_put(message);
	eventfd_write(rpc->wake_fd, 1);
}

static void introduce(struct json_object *object, const char *const keys[3], const char *revision)
{
	struct json_object *info = json_object_new_object();

	field_set_text(info, "name", "sbx");
	field_set_text(info, "version", SBX_VERSION);
	field_set_text(object, keys[0], revision);
	field_set(object, keys[1], json_object_new_object());
	field_set(object, keys[2], info);
}

static void queue_handshake(struct rpc *rpc)
{
	static const char *const keys[] = { "protocolVersion", "capabilities", "clientInfo" };
	struct json_object *params = json_object_new_object(), *request;

	introduce(params, keys, REVISION_HANDSHAKE);
	request = new_message("initialize", params);
	field_set_number(request, "id", HANDSHAKE_ID);
	rpc->last_id = PROBE_ID;
	queue(rpc, request);
}

static void queue_request(struct rpc *rpc, uint64_t id, const char *method,
			  struct json_object *params)
{
	static const char *const keys[] = { META "protocolVersion", META "clientCapabilities",
					    META "clientInfo" };
	struct json_object *request = new_message(method, json_object_get(params));

	if (rpc->stateless) {
		struct json_object *meta = json_object_new_object();

		introduce(meta, keys, REVISION_STATELESS);
		field_set(params, "_meta", meta);
	}
	field_set_number(request, "id", id);
	queue(rpc, request);
}

/* This client declares no capability, so it owes a server nothing but the answer to a ping. */
static void answer_server(struct rpc *rpc, const char *method, struct json_object *id)
{
	struct json_object *reply = new_message(NULL, NULL), *body = json_object_new_object();
	bool ping = !strcmp(method, "ping");

	if (!ping) {
		field_set(body, "code", json_object_new_int(RPC_NO_METHOD));
		field_set_text(body, "message", "Method not found");
	}
	field_set(reply, "id", json_object_get(id));
	field_set(reply, ping ? "result" : "error", body);
	queue(rpc, reply);
}

static void end_handshake(struct rpc *rpc)
{
	const struct waiter *waiter;

	rpc->greeted = true;
	rpc->refusal.code = SBX_OK;
	DL_FOREACH(rpc->waiters, waiter)
		eventfd_write(waiter->wake_fd, 1);
}

/* Any revision is accepted. A server that refuses is either stateless or broken: a probe tells. */
static void take_greeting(struct rpc *rpc, struct json_object *reply)
{
	struct json_object *error = field_get(reply, "error", json_type_object);
	auto_json struct json_object *params = NULL;

	if (field_get(reply, "result", json_type_object)) {
		queue(rpc, new_message("notifications/initialized", NULL));
		return end_handshake(rpc);
	}
	rpc->stateless = true;
	if (json_object_get_int(jsonc_get(error, "code")) == RPC_BAD_VERSION)
		return end_handshake(rpc);
	error_set(&rpc->refusal, SBX_ERR_UNAVAILABLE, "the server failed to initialize: %s",
		  field_text(error, "message") ?: "it gave no reason");
	params = json_object_new_object();
	queue_request(rpc, PROBE_ID, "server/discover", params);
	rpc->probe_deadline_us = clock_now_us() + PROBE_TIMEOUT_MS * 1000ULL;
}

static void take_probe(struct rpc *rpc, struct json_object *reply)
{
	struct json_object *result = field_get(reply, "result", json_type_object);

	if (field_get(result, "supportedVersions", json_type_array))
		end_handshake(rpc);
	else
		rpc->stopping = true;
}

static void take_message(struct rpc *rpc, struct json_object **message)
{
	struct json_object *written_id = json_object_object_get(*message, "id");
	const char *method = field_text(*message, "method");
	struct waiter *waiter;
	int64_t id = 0;

	json_whole_number(written_id, &id);
	if (method) {
		if (written_id && rpc->output.size < PENDING_MAX)
			answer_server(rpc, method, written_id);
	} else if (rpc->greeted) {
		DL_SEARCH_SCALAR(rpc->waiters, waiter, id, (uint64_t)id);
		if (!waiter || waiter->reply || id == HANDSHAKE_ID)
			return;
		waiter->reply = take_ptr(message);
		eventfd_write(waiter->wake_fd, 1);
	} else if (id == HANDSHAKE_ID && !rpc->stateless) {
		take_greeting(rpc, *message);
	} else if (id == PROBE_ID && rpc->stateless) {
		take_probe(rpc, *message);
	}
}

static void take_batch(struct rpc *rpc, struct json_object *list)
{
	for (size_t i = 0; i < jsonc_count(list); i++) {
		auto_json struct json_object *message = json_object_get(jsonc_item(list, i));

		/* It may go to another thread, so the list lets go of it. */
		json_object_array_put_idx(list, i, NULL);
		take_message(rpc, &message);
	}
}

static bool looks_like_reply(const char *line)
{
	return *line == '{' && strstr(line, "\"jsonrpc\"") &&
	       (strstr(line, "\"result\"") || strstr(line, "\"error\""));
}

static void take_unreadable(struct rpc *rpc, const struct sbx_error *why)
{
	if (rpc->greeted) {
		rpc->unreadable++;
		return;
	}
	if (!rpc->refusal.code)
		error_set(&rpc->refusal, SBX_ERR_UNAVAILABLE, "the server failed to initialize: %s",
			  why->message);
	rpc->stopping = true;
}

static bool awaits_reply(const struct waiter *waiter)
{
	return waiter->id != HANDSHAKE_ID && !waiter->reply && !waiter->unreadable;
}

/* Once no more calls wait than replies were unreadable, those were theirs. */
static void fail_unreadable(struct rpc *rpc)
{
	unsigned int waiting = 0;
	struct waiter *waiter;

	DL_FOREACH(rpc->waiters, waiter)
		waiting += awaits_reply(waiter);
	if (waiting > rpc->unreadable)
		return;
	rpc->unreadable = 0;
	DL_FOREACH(rpc->waiters, waiter) {
		if (!awaits_reply(waiter))
			continue;
		waiter->unreadable = true;
		eventfd_write(waiter->wake_fd, 1);
	}
}

/*
 * Many servers log to stdout by mistake, so a line that is no message is passed over. A NaN gets
 * through here, so that the call whose result has it is the one that fails.
 */
static void take_line(struct rpc *rpc, const char *line, size_t size)
{
	auto_json struct json_object *json = NULL;
	struct sbx_error why;
	int ret = json_parse(line, size, TOOLS_DEPTH_MAX, &json, &why);

	if (ret && !looks_like_reply(line))
		return;
	pthread_mutex_lock(&rpc->lock);
	if (ret)
		take_unreadable(rpc, &why);
	else if (json_object_is_type(json, json_type_array))
		take_batch(rpc, json);
	else
		take_message(rpc, &json);
	if (rpc->unreadable)
		fail_unreadable(rpc);
	pthread_mutex_unlock(&rpc->lock);
}

static int receive(struct rpc *rpc)
{
	struct buffer *input = &rpc->input;
	char *at = buffer_reserve(input, CHUNK), *newline;
	ssize_t got = at ? read(rpc->child.output_fd, at, CHUNK) : 0;
	size_t used = 0;

	if (got <= 0)
		return got < 0 && errno == EAGAIN ? 0 : -EPIPE;
	buffer_resize(input, input->size + got);
	for (; (newline = memchr(at, '\n', input->data + input->size - at)); at = newline + 1) {
		*newline = '\0';
		take_line(rpc, input->data + used, newline - input->data - used);
		used = newline + 1 - input->data;
	}
	if (used)
		buffer_consume(input, used);
	return input->size > PENDING_MAX ? -EMSGSIZE : 0;
}

/* Returns 1 if more waits. This thread takes no signals, so a closed pipe raises none. */
static int transmit(struct rpc *rpc)
{
	struct buffer *output = &rpc->output;
	ssize_t put;

	if (rpc->stopping || output->failed)
		return -ECANCELED;
	if (!output->size)
		return 0;
	put = write(rpc->child.input_fd, output->data + rpc->sent, output->size - rpc->sent);
	if (put < 0)
		return errno == EAGAIN ? 1 : -EPIPE;
	rpc->sent += put;
	if (rpc->sent >= output->size / 2) {
		buffer_consume(output, rpc->sent);
		rpc->sent = 0;
	}
	return output->size != 0;
}

/* How long the server may still take, or -1 for any time. */
static int patience_ms(const struct rpc *rpc)
{
	uint64_t now_us;

	if (!rpc->refusal.code)
		return -1;
	now_us = clock_now_us();
	return now_us < rpc->probe_deadline_us ? (int)((rpc->probe_deadline_us - now_us) / 1000)
					       : 0;
}

static int move_bytes(struct rpc *rpc)
{
	struct pollfd fds[] = { { rpc->child.output_fd, POLLIN },
				{ rpc->wake_fd, POLLIN },
				{ -1, POLLOUT } };
	int ret, timeout_ms = patience_ms(rpc);
	eventfd_t count;

	if (!timeout_ms)
		return -ETIMEDOUT;
	pthread_mutex_lock(&rpc->lock);
	eventfd_read(rpc->wake_fd, &count);
	ret = transmit(rpc);
	pthread_mutex_unlock(&rpc->lock);
	if (ret < 0)
		return ret;
	fds[2].fd = ret ? rpc->child.input_fd : -1;
	if (TEMP_FAILURE_RETRY(poll(fds, ARRAY_SIZE(fds), timeout_ms)) < 0)
		return -errno;
	return fds[0].revents ? receive(rpc) : 0;
}

static void *run(void *context)
{
	struct rpc *rpc = context;
	const struct waiter *waiter;
	int ret, status;

	while (!(ret = move_bytes(rpc)))
		;
	status = tool_child_end(&rpc->child);
	pthread_mutex_lock(&rpc->lock);
	if (rpc->refusal.code)
		rpc->end = rpc->refusal;
	else if (ret == -EMSGSIZE)
		error_set(&rpc->end, SBX_ERR_LIMIT, "the server sent a line of over %lu MiB",
			  PENDING_MAX >> 20);
	else
		error_set(&rpc->end, SBX_ERR_UNAVAILABLE, "the server has ended with %s %d",
			  WIFSIGNALED(status) ? "signal" : "status",
			  WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status));
	DL_FOREACH(rpc->waiters, waiter)
		eventfd_write(waiter->wake_fd, 1);
	pthread_mutex_unlock(&rpc->lock);
	return NULL;
}

static void rpc_free(struct rpc *rpc)
{
	close_fd(&rpc->wake_fd);
	buffer_done(&rpc->input);
	buffer_done(&rpc->output);
	free(rpc);
}
DEFINE_CLEANUP(struct rpc *, rpc_free)

int rpc_start(struct json_object *settings, struct rpc **out, struct sbx_error *err)
{
	auto_cleanup(rpc_free_ptr) struct rpc *rpc = malloc(sizeof(*rpc));
	int ret;

	if (!rpc)
		return error_memory(err);
	*rpc = (struct rpc){ 1, .wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
			     .lock = PTHREAD_MUTEX_INITIALIZER };
	if (rpc->wake_fd < 0)
		return error_system(err, errno, "cannot start the server");
	ret = tool_child_start(&rpc->child, settings, err);
	if (ret)
		return ret;
	queue_handshake(rpc);
	ret = tools_start_thread(&rpc->thread, run, rpc);
	if (ret) {
		tool_child_end(&rpc->child);
		return error_system(err, ret, "cannot attend to the server");
	}
	*out = take_ptr(&rpc);
	return 0;
}

struct rpc *rpc_get(struct rpc *rpc)
{
	rpc->users++;
	return rpc;
}

void rpc_stop(struct rpc *rpc)
{
	pthread_mutex_lock(&rpc->lock);
	rpc->stopping = true;
	eventfd_write(rpc->wake_fd, 1);
	pthread_mutex_unlock(&rpc->lock);
}

void rpc_put(struct rpc *rpc)
{
	if (!rpc || --rpc->users)
		return;
	rpc_stop(rpc);
	pthread_join(rpc->thread, NULL);
	rpc_free(rpc);
}

bool rpc_has_ended(struct rpc *rpc)
{
	bool ended;

	pthread_mutex_lock(&rpc->lock);
	ended = rpc->end.code;
	pthread_mutex_unlock(&rpc->lock);
	return ended;
}

/* Needs the lock, and lets go of it meanwhile. */
static int await_reply(struct rpc *rpc, struct waiter *waiter, int cancel_fd, struct sbx_error *err)
{
	struct pollfd fds[] = { { waiter->wake_fd, POLLIN }, { cancel_fd, POLLIN } };
	eventfd_t count;

	if (!rpc->end.code) {
		DL_APPEND(rpc->waiters, waiter);
		pthread_mutex_unlock(&rpc->lock);
		TEMP_FAILURE_RETRY(poll(fds, ARRAY_SIZE(fds), -1));
		pthread_mutex_lock(&rpc->lock);
		DL_DELETE(rpc->waiters, waiter);
		eventfd_read(waiter->wake_fd, &count);
	}
	if (waiter->id == HANDSHAKE_ID ? rpc->greeted : waiter->reply != NULL)
		return 0;
	if (waiter->unreadable)
		return error_set(err, SBX_ERR_INVALID,
				 "its reply is not JSON, or is too deep or has too many values");
	if (rpc->end.code)
		return error_set(err, rpc->end.code, "%s", rpc->end.message);
	/* An unreadable reply may have been this call's, and must not fail another. */
	rpc->unreadable = 0;
	return error_set(err, SBX_ERR_TIMEOUT, "the call was given up");
}

static int exchange(struct rpc *rpc, struct waiter *waiter, const char *method,
		    struct json_object *params, int cancel_fd, struct sbx_error *err)
{
	int ret = rpc->greeted ? 0 : await_reply(rpc, waiter, cancel_fd, err);
	struct json_object *given_up;

	if (ret)
		return ret;
	if (rpc->output.size > PENDING_MAX)
		return error_set(err, SBX_ERR_LIMIT, "the server does not read its requests");
	waiter->id = ++rpc->last_id;
	queue_request(rpc, waiter->id, method, params);
	ret = await_reply(rpc, waiter, cancel_fd, err);
	if (ret) {
		given_up = json_object_new_object();
		field_set_number(given_up, "requestId", waiter->id);
		queue(rpc, new_message("notifications/cancelled", given_up));
	}
	return ret;
}

static enum sbx_code code_for(int rpc_code)
{
	switch (rpc_code) {
	case RPC_NO_RESOURCE:
		return SBX_ERR_NOT_FOUND;
	case RPC_NO_METHOD:
		return SBX_ERR_UNIMPLEMENTED;
	case RPC_BAD_PARAMS:
		return SBX_ERR_INVALID;
	default:
		return SBX_ERR_IO;
	}
}

static int take_result(struct json_object *reply, struct json_object **out, struct sbx_error *err)
{
	struct json_object *result = field_get(reply, "result", json_type_object);
	struct json_object *error = field_get(reply, "error", json_type_object);
	int code = json_object_get_int(field_get(error, "code", json_type_int));

	if (!result)
		return error_set(err, code_for(code), "%s",
				 field_text(error, "message") ?: "the reply has no result");
	if (strcmp(field_text(result, "resultType") ?: "complete", "complete") != 0)
		return error_set(err, SBX_ERR_UNIMPLEMENTED,
				 "the server asks for input, which sbx cannot give");
	*out = json_object_get(result);
	return 0;
}

int rpc_call(struct rpc *rpc, const char *method, struct json_object *params, int cancel_fd,
	     struct json_object **result, struct sbx_error *err)
{
	auto_close int wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	struct waiter waiter = { HANDSHAKE_ID, wake_fd };
	auto_json struct json_object *owned = params;
	int ret;

	if (wake_fd < 0)
		return error_system(err, errno, "cannot wait for the server");
	pthread_mutex_lock(&rpc->lock);
	ret = exchange(rpc, &waiter, method, owned, cancel_fd, err);
	pthread_mutex_unlock(&rpc->lock);
	ret = ret ?: take_result(waiter.reply, result, err);
	json_object_put(waiter.reply);
	return ret;
}
