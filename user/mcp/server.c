// SPDX-License-Identifier: MIT
/*
 * JSON-RPC, a message a line. From 2026-07-28 on, each request names its version and needs nothing
 * before it. Earlier versions begin with `initialize`. Both are served, so there is no state.
 */
#include "mcp/server.h"

#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <utlist.h>

#include "base/file.h"
#include "mcp/tool.h"

#define LINE_MAX_BYTES (64U << 20)
#define READ_SIZE 65536
#define CALLS_MAX 64
#define LIST_TTL_MS 3600000
#define META(name) "io.modelcontextprotocol/" name

enum rpc_error {
	RPC_PARSE = -32700,
	RPC_INVALID_REQUEST = -32600,
	RPC_NO_METHOD = -32601,
	RPC_INVALID_PARAMS = -32602,
	RPC_INTERNAL = -32603,
	RPC_VERSION = -32022,
};

/* The first is the only one without a handshake. */
static const char *const versions[] = { "2026-07-28", "2025-11-25", "2025-06-18",
					"2025-03-26", "2024-11-05", NULL };
static const char instructions[] =
	"These tools run commands and touch files inside a sandbox, under a policy that the user chose and that you cannot change. Without a `sandbox` argument they share a default sandbox, which starts in the project's folder and keeps its processes and /tmp between calls.";

struct server {
	struct session *session;
	pthread_mutex_t lock; /* for `tasks` */
	pthread_mutex_t writing;
	struct task *tasks;
	int done_fd; /* readable when a task has ended */
};

struct task {
	struct server *server;
	struct json_object *request; /* the thread's alone */
	const struct tool *tool;
	char *id;
	int cancel_fd;
	pthread_t thread;
	bool ended;
	struct task *prev, *next;
};

static struct json_object *params_of(struct json_object *request)
{
	return field_get(request, "params", json_type_object);
}

static const char *version_of(struct json_object *request)
{
	return field_text(field_get(params_of(request), "_meta", json_type_object),
			  META("protocolVersion"));
}

static bool is_known(const char *const *list, const char *version)
{
	while (*list && strcmp(*list, version ?: "") != 0)
		list++;
	return *list;
}

static struct json_object *identity(void)
{
	struct json_object *json = json_object_new_object();

	field_set_text(json, "name", "sbx");
	field_set_text(json, "version", sbx_version());
	return json;
}

/* Takes VALUE. */
static void send_reply(struct server *server, struct json_object *request, const char *key,
		       struct json_object *value)
{
	auto_json struct json_object *reply = json_object_new_object();
	struct json_object *id = field_get(request, "id", json_type_string)
					 ?: field_get(request, "id", json_type_int);
	auto_buffer struct buffer line = { 0 };

	field_set_text(reply, "jsonrpc", "2.0");
	field_set(reply, "id", json_object_get(id));
	field_set(reply, key, value);
	json_printable(&line, reply);
	buffer_add_text(&line, "\n");
	pthread_mutex_lock(&server->writing);
	if (!line.failed)
		file_write_fd(STDOUT_FILENO, line.data, line.size);
	pthread_mutex_unlock(&server->writing);
}

static void answer(struct server *server, struct json_object *request, struct json_object *result)
{
	if (!strcmp(version_of(request) ?: "", versions[0])) {
		struct json_object *meta = json_object_new_object();

		field_set(meta, META("serverInfo"), identity());
		field_set(result, "_meta", meta);
		field_set_text(result, "resultType", "complete");
	}
	send_reply(server, request, "result", result);
}

static void refuse(struct server *server, struct json_object *request, enum rpc_error code,
		   const char *message)
{
	struct json_object *error = json_object_new_object();

	field_set(error, "code", json_object_new_int(code));
	field_set_text(error, "message", message);
	if (code == RPC_VERSION) {
		struct json_object *data = json_object_new_object();

		field_set_texts(data, "supported", versions);
		field_set_text(data, "requested", version_of(request));
		field_set(error, "data", data);
	}
	send_reply(server, request, "error", error);
}

static void *run_task(void *context)
{
	auto_json struct json_object *none = json_object_new_object();
	struct task *task = context;
	struct server *server = task->server;
	struct json_object *arguments =
		field_get(params_of(task->request), "arguments", json_type_object);
	struct json_object *result =
		none ? tool_call(task->tool, server->session, arguments ?: none, task->cancel_fd)
		     : NULL;

	if (poll(&(struct pollfd){ task->cancel_fd, POLLIN }, 1, 0) > 0)
		json_object_put(result);
	else
		answer(server, task->request, result);
	pthread_mutex_lock(&server->lock);
	task->ended = true;
	pthread_mutex_unlock(&server->lock);
	eventfd_write(server->done_fd, 1);
	return NULL;
}

static void task_free(struct task *task)
{
	json_object_put(task->request);
	close_fd(&task->cancel_fd);
	free(task->id);
	free(task);
}

static void reap(struct server *server)
{
	struct task *task, *next;

	pthread_mutex_lock(&server->lock);
	DL_FOREACH_SAFE(server->tasks, task, next) {
		if (!task->ended)
			continue;
		pthread_join(task->thread, NULL);
		DL_DELETE(server->tasks, task);
		task_free(task);
	}
	pthread_mutex_unlock(&server->lock);
}

/* Takes *REQUEST if the call starts. */
static void start_call(struct server *server, struct json_object **request)
{
	struct json_object *params = params_of(*request),
			   *arguments = json_object_object_get(params, "arguments");
	const struct tool *tool = tool_find(field_text(params, "name") ?: "");
	struct task *task;
	int count;

	reap(server);
	DL_COUNT(server->tasks, task, count);
	if (!tool || (arguments && !json_object_is_type(arguments, json_type_object)))
		return refuse(server, *request, RPC_INVALID_PARAMS,
			      tool ? "\"arguments\" must be an object" : "there is no such tool");
	task = count < CALLS_MAX ? malloc(sizeof(*task)) : NULL;
	if (!task)
		return refuse(server, *request, RPC_INTERNAL, "too many calls are under way");
	*task = (struct task){ server, *request, tool,
			       strdup(json_text(json_object_object_get(*request, "id")) ?: ""),
			       eventfd(0, EFD_CLOEXEC) };
	*request = NULL;
	if (task->id && task->cancel_fd >= 0 &&
	    !pthread_create(&task->thread, NULL, run_task, task)) {
		DL_APPEND(server->tasks, task);
		return;
	}
	refuse(server, task->request, RPC_INTERNAL, "the call cannot be started");
	task_free(task);
}

/* For a null ID, all of them. */
static void cancel(struct server *server, const char *id)
{
	struct task *task;

	DL_FOREACH(server->tasks, task)
		if (!id || !strcmp(task->id, id))
			eventfd_write(task->cancel_fd, 1);
}

static struct json_object *cacheable(struct json_object *result)
{
	field_set_number(result, "ttlMs", LIST_TTL_MS);
	field_set_text(result, "cacheScope", "private");
	return result;
}

static struct json_object *introduce(struct json_object *request, bool handshake)
{
	const char *wanted = field_text(params_of(request), "protocolVersion");
	struct json_object *result = json_object_new_object();

	field_set(result, "capabilities", json_tokener_parse("{\"tools\":{}}"));
	field_set_text(result, "instructions", instructions);
	if (!handshake) {
		field_set_texts(result, "supportedVersions", versions);
		return cacheable(result);
	}
	field_set_text(result, "protocolVersion",
		       is_known(versions + 1, wanted) ? wanted : versions[1]);
	field_set(result, "serverInfo", identity());
	return result;
}

static void serve_request(struct server *server, struct json_object **request, const char *method)
{
	struct json_object *result;

	if (version_of(*request) && !is_known(versions, version_of(*request))) {
		refuse(server, *request, RPC_VERSION,
		       "this version of the protocol is not supported");
	} else if (!strcmp(method, "tools/call")) {
		start_call(server, request);
	} else if (!strcmp(method, "tools/list")) {
		result = json_object_new_object();
		field_set(result, "tools", tools_describe());
		answer(server, *request, cacheable(result));
	} else if (!strcmp(method, "initialize") || !strcmp(method, "server/discover")) {
		answer(server, *request, introduce(*request, *method == 'i'));
	} else if (!strcmp(method, "ping")) {
		answer(server, *request, json_object_new_object());
	} else {
		refuse(server, *request, RPC_NO_METHOD, "there is no such method");
	}
}

static void serve_line(struct server *server, const char *line, size_t size)
{
	auto_json struct json_object *message = NULL;
	struct sbx_error err = { 0 };
	int ret = json_parse(line, size, JSON_TOKENER_DEFAULT_DEPTH, &message, &err);
	const char *method = field_text(message, "method");
	bool has_id = field_get(message, "id", json_type_string) ||
		      field_get(message, "id", json_type_int);
	struct json_object *cancelled = json_object_object_get(params_of(message), "requestId");

	if (strspn(line, " \t\r") == size)
		return;
	if (ret && err.code == SBX_ERR_LIMIT)
		refuse(server, NULL, RPC_INVALID_REQUEST, err.message);
	else if (!message)
		refuse(server, NULL, RPC_PARSE, "the line is no JSON");
	else if (method && has_id)
		serve_request(server, &message, method);
	else if (method && cancelled && !strcmp(method, "notifications/cancelled"))
		cancel(server, json_text(cancelled) ?: "");
	else if (!method && !json_object_object_get_ex(message, "result", NULL) &&
		 !json_object_object_get_ex(message, "error", NULL))
		refuse(server, message, RPC_INVALID_REQUEST,
		       "a request is an object with a method");
}

struct input {
	struct buffer line;
	bool overlong;
};

static void end_line(struct server *server, struct input *input)
{
	if (input->overlong || input->line.failed)
		refuse(server, NULL, RPC_INVALID_REQUEST, "a message may take 64 MiB");
	else if (input->line.size)
		serve_line(server, input->line.data, input->line.size);
	buffer_done(&input->line);
	*input = (struct input){ 0 };
}

/* Returns false at the end. */
static bool read_input(struct server *server, struct input *input)
{
	static char chunk[READ_SIZE];
	ssize_t got = read(STDIN_FILENO, chunk, sizeof(chunk));

	if (got < 0 && (errno == EAGAIN || errno == EINTR))
		return true;
	for (const char *at = chunk, *end; at < chunk + got; at = end + 1) {
		end = memchr(at, '\n', chunk + got - at) ?: chunk + got;
		input->overlong |= input->line.size + (end - at) > LINE_MAX_BYTES;
		if (!input->overlong)
			buffer_add(&input->line, at, end - at);
		if (end < chunk + got)
			end_line(server, input);
	}
	if (got <= 0)
		end_line(server, input);
	return got > 0;
}

int mcp_serve(struct session *session, int stop_fd, struct sbx_error *err)
{
	auto_close int done_fd = eventfd(0, EFD_CLOEXEC);
	struct server server = { session, PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER,
				 NULL, done_fd };
	struct pollfd fds[] = { { STDIN_FILENO, POLLIN },
				{ STDOUT_FILENO },
				{ stop_fd, POLLIN },
				{ done_fd, POLLIN } };
	struct input input = { 0 };
	eventfd_t count;

	if (done_fd < 0)
		return error_system(err, errno, "cannot start the server");
	while (fds[0].fd >= 0 || server.tasks) {
		if (poll(fds, ARRAY_SIZE(fds), -1) < 0)
			continue;
		if (fds[1].revents || fds[2].revents) {
			fds[0].fd = fds[1].fd = fds[2].fd = -1;
			cancel(&server, NULL);
		} else if (fds[0].revents && !read_input(&server, &input)) {
			fds[0].fd = -1;
		}
		if (fds[3].revents && !eventfd_read(done_fd, &count))
			reap(&server);
	}
	buffer_done(&input.line);
	return 0;
}
