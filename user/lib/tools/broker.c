// SPDX-License-Identifier: MIT
#include "lib/tools/broker.h"

#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <utlist.h>

#include "policy/read/tools.h"
#include "protocol/tools.h"

/* A call whose caller has left keeps its thread until the tool returns. */
#define THREADS_MAX (4 * TOOLS_CALLERS_MAX)
#define CHUNK 65536

struct tool_broker {
	atomic_uint users; /* the broker's thread and each call's */
	struct sbx_tools *tools;
	struct profile *profile;
	char sandbox[SBX_ID_LENGTH + 1];
	struct wire wire;
	pthread_mutex_t sending;
	atomic_uint_fast64_t calls;
	struct tool_broker *prev, *next;
};

struct served_call {
	struct tool_broker *broker;
	int fd;
	int timer_fd;
	int cancel_fd;
	uint64_t pid;
	struct json_object *request;
	struct sbx_tool_call call;
};

static void broker_put(struct tool_broker *broker)
{
	struct sbx_tools *tools = broker->tools;

	if (--broker->users)
		return;
	if (tools) {
		pthread_mutex_lock(&tools->lock);
		DL_DELETE(tools->brokers, broker);
	}
	wire_done(&broker->wire);
	profile_put(broker->profile);
	free(broker);
	if (tools) {
		pthread_cond_broadcast(&tools->broker_closed);
		pthread_mutex_unlock(&tools->lock);
	}
}

void tool_brokers_close(struct sbx_tools *tools)
{
	const struct tool_broker *broker;

	pthread_mutex_lock(&tools->lock);
	DL_FOREACH(tools->brokers, broker)
		shutdown(broker->wire.fd, SHUT_RDWR);
	while (tools->brokers)
		pthread_cond_wait(&tools->broker_closed, &tools->lock);
	pthread_mutex_unlock(&tools->lock);
}

static uint64_t cap_of(const struct served_call *served, enum tools_cap cap)
{
	return tools_cap(served->broker->profile->tools, cap);
}

static int start_timer(const struct served_call *served)
{
	uint64_t ms = cap_of(served, TOOLS_TIMEOUT_MS);
	const struct itimerspec due = { .it_value = { (time_t)(ms / 1000),
						      (long)(ms % 1000) * 1000000 } };

	return timerfd_settime(served->timer_fd, 0, &due, NULL);
}

static bool has_timed_out(const struct served_call *served)
{
	return poll(&(struct pollfd){ served->timer_fd, POLLIN }, 1, 0) > 0;
}

/* One descriptor for the three reasons to give up: the caller left, the command ended, or time. */
static int watch_for_cancel(struct served_call *served, struct sbx_error *err)
{
	struct epoll_event ended = { EPOLLRDHUP }, due = { EPOLLIN };

	served->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
	served->cancel_fd = epoll_create1(EPOLL_CLOEXEC);
	if (served->timer_fd < 0 || served->cancel_fd < 0 || start_timer(served) < 0 ||
	    epoll_ctl(served->cancel_fd, EPOLL_CTL_ADD, served->fd, &ended) < 0 ||
	    epoll_ctl(served->cancel_fd, EPOLL_CTL_ADD, served->broker->wire.fd, &ended) < 0 ||
	    epoll_ctl(served->cancel_fd, EPOLL_CTL_ADD, served->timer_fd, &due) < 0)
		return error_system(err, errno, "the host cannot take the call");
	return 0;
}

static bool await_caller(const struct served_call *served, short events)
{
	struct pollfd fds[] = { { served->fd, events }, { served->cancel_fd, POLLIN } };

	return served->cancel_fd >= 0 && TEMP_FAILURE_RETRY(poll(fds, 2, -1)) > 0 &&
	       !fds[1].revents;
}

static void describe(const struct served_call *served, struct buffer *target)
{
	const char *name = served->call.tool ?: served->call.resource;

	buffer_printf(target, "%.200s%s%.700s", served->call.server ?: "tools", name ? "/" : "",
		      name ?: "");
}

/* The audit event. */
static void report(const struct served_call *served, const char *rule)
{
	struct json_object *message = message_new("refused");
	auto_buffer struct buffer target = { 0 };

	describe(served, &target);
	field_set_number(message, "pid", served->pid);
	field_set_text(message, "target", target.data);
	field_set_text(message, "rule", rule);
	pthread_mutex_lock(&served->broker->sending);
	wire_send(served->broker->wire.fd, message, NULL, 0, NULL);
	pthread_mutex_unlock(&served->broker->sending);
}

static int refuse(const struct served_call *served, enum sbx_code code, const char *rule,
		  struct sbx_error *err)
{
	auto_buffer struct buffer target = { 0 };

	report(served, rule);
	describe(served, &target);
	return error_set(err, code, "%s: refused by the policy (%s)", target.data ?: "", rule);
}

static int refuse_at_cap(const struct served_call *served, enum tools_cap cap,
			 struct sbx_error *err)
{
	char rule[64];

	snprintf(rule, sizeof(rule), "tools.%s: %" PRIu64 "%s", tools_fields[cap].key,
		 cap_of(served, cap), cap == TOOLS_TIMEOUT_MS ? "ms" : "");
	return refuse(served, cap == TOOLS_TIMEOUT_MS ? SBX_ERR_TIMEOUT : SBX_ERR_LIMIT, rule, err);
}

static int read_line(const struct served_call *served, struct buffer *line, struct sbx_error *err)
{
	for (const char *newline = NULL; !newline;) {
		char *end = buffer_reserve(line, CHUNK);
		ssize_t got;

		if (!end)
			return error_memory(err);
		got = await_caller(served, POLLIN) ? read(served->fd, end, CHUNK) : 0;
		if (got <= 0)
			return error_set(err, SBX_ERR_PROTOCOL, "the request has no end");
		newline = memchr(end, '\n', got);
		buffer_resize(line, (newline ?: end + got) - line->data);
		if (line->size > cap_of(served, TOOLS_REQUEST))
			return refuse_at_cap(served, TOOLS_REQUEST, err);
	}
	return 0;
}

/*
 * The tool gets the request serialised again, so that it cannot parse it differently from this
 * check.
 */
static int read_request(struct served_call *served, struct buffer *arguments, struct sbx_error *err)
{
	struct sbx_tool_call *call = &served->call;
	auto_buffer struct buffer line = { 0 };
	struct json_object *given;
	int ret = read_line(served, &line, err);

	ret = ret ?: tools_parse(line.data, line.size, &served->request, err);
	if (ret)
		return ret;
	call->server = field_text(served->request, "server");
	call->tool = field_text(served->request, "tool");
	call->resource = call->tool ? NULL : field_text(served->request, "resource");
	given = call->tool ? field_get(served->request, "arguments", json_type_object) : NULL;
	if (!call->server || json_object_object_length(served->request) !=
				     1 + (call->tool || call->resource) + !!given)
		return error_set(err, SBX_ERR_INVALID,
				 "a request has a \"server\", and may have a \"resource\", or a "
				 "\"tool\" with an object of \"arguments\"");
	if (given)
		json_printable(arguments, given);
	call->arguments = call->tool ? arguments->data ?: "{}" : NULL;
	return arguments->failed ? error_memory(err) : 0;
}

static enum tools_use use_of(const struct sbx_tool_call *call)
{
	if (call->tool)
		return TOOLS_CALL;
	return call->resource ? TOOLS_READ : TOOLS_LIST;
}

static int check(const struct served_call *served, struct sbx_error *err)
{
	const struct sbx_tool_call *call = &served->call;
	auto_buffer struct buffer rule = { 0 };

	if (!tools_allow(served->broker->profile->tools, use_of(call), call->server,
			 call->tool ?: call->resource, &rule))
		return refuse(served, SBX_ERR_POLICY_DENIED, rule.data ?: "", err);
	if (++served->broker->calls > cap_of(served, TOOLS_CALLS))
		return refuse_at_cap(served, TOOLS_CALLS, err);
	return 0;
}

/* Nothing else of a listing is passed on. */
static struct json_object *list_allowed(const struct served_call *served,
					struct json_object *listing)
{
	struct json_object *all = field_get(listing, "tools", json_type_array);
	struct json_object *result = json_object_new_object(), *kept = json_object_new_array();

	for (size_t i = 0; kept && i < jsonc_count(all); i++) {
		const char *name = field_text(jsonc_item(all, i), "name");

		if (name && tools_allow(served->broker->profile->tools, TOOLS_CALL,
					served->call.server, name, NULL))
			json_object_array_add(kept, json_object_get(jsonc_item(all, i)));
	}
	field_set(result, "tools", kept);
	return result;
}

static int perform(const struct served_call *served, struct buffer *reply, struct sbx_error *err)
{
	const struct sbx_tool_call *call = &served->call;
	auto_json struct json_object *result = NULL;
	auto_json struct json_object *shown = NULL;
	int ret = tools_call(served->broker->tools, call, &result, err);
	size_t start;

	if (ret && !tools_find(served->broker->tools, call->server))
		report(served, "unknown server");
	else if (ret && err->code == SBX_ERR_NOT_FOUND && (call->tool || call->resource))
		report(served, call->tool ? "unknown tool" : "unknown resource");
	if (ret)
		return ret;
	shown = call->tool || call->resource ? take_ptr(&result) : list_allowed(served, result);
	buffer_add_text(reply, "{\"kind\":\"result\",\"result\":");
	start = reply->size;
	json_printable(reply, shown);
	if (reply->size - start > cap_of(served, TOOLS_REPLY))
		return refuse_at_cap(served, TOOLS_REPLY, err);
	buffer_add_text(reply, "}\n");
	return reply->failed ? error_memory(err) : 0;
}

static void send_reply(const struct served_call *served, const struct buffer *reply)
{
	/* The caller gets as long to read the reply as the tool had to run. */
	start_timer(served);
	for (size_t done = 0; done < reply->size;) {
		ssize_t sent = wire_write(served->fd, reply->data + done, reply->size - done, NULL,
					  0, MSG_DONTWAIT);

		if (sent < 0 && (sent != -EAGAIN || !await_caller(served, POLLOUT)))
			return;
		done += sent < 0 ? 0 : sent;
	}
}

static void send_error(const struct served_call *served, const struct sbx_error *err)
{
	auto_json struct json_object *message = message_error(NULL, err);
	auto_buffer struct buffer reply = { 0 };

	json_printable(&reply, message);
	buffer_add_text(&reply, "\n");
	send_reply(served, &reply);
}

static void answer(struct served_call *served)
{
	auto_buffer struct buffer arguments = { 0 };
	auto_buffer struct buffer reply = { 0 };
	struct sbx_error err = { 0 };
	int ret = watch_for_cancel(served, &err) ?: read_request(served, &arguments, &err);

	served->call.cancel_fd = served->cancel_fd;
	ret = ret ?: check(served, &err);
	ret = ret ?: perform(served, &reply, &err);
	if (ret && has_timed_out(served))
		refuse_at_cap(served, TOOLS_TIMEOUT_MS, &err);
	if (ret)
		send_error(served, &err);
	else
		send_reply(served, &reply);
}

static void *serve_call(void *context)
{
	struct served_call *served = context;
	struct tool_broker *broker = served->broker;

	answer(served);
	close(served->fd);
	close_fd(&served->timer_fd);
	close_fd(&served->cancel_fd);
	json_object_put(served->request);
	free(served);
	broker_put(broker);
	return NULL;
}

static void receive_caller(struct tool_broker *broker, struct message *message)
{
	const struct served_call first = {
		broker,
		message->fds[0],
		.timer_fd = -1,
		.cancel_fd = -1,
		.pid = field_number(message->json, "pid"),
		.call = { sizeof(first.call), .sandbox = broker->sandbox },
	};
	struct served_call *served =
		++broker->users <= THREADS_MAX + 1 ? malloc(sizeof(*served)) : NULL;
	struct sbx_error err;

	if (served)
		*served = first;
	if (served && !tools_start_thread(NULL, serve_call, served)) {
		take_fd(&message->fds[0]);
		return;
	}
	broker->users--;
	free(served);
	error_set(&err, SBX_ERR_LIMIT, "the host is busy with too many of this command's calls");
	send_error(&first, &err);
}

static void *run_broker(void *context)
{
	struct tool_broker *broker = context;

	for (;;) {
		auto_message struct message message = { 0 };

		if (wire_receive(&broker->wire, -1, &message, NULL))
			break;
		if (message_is(&message, "caller") && message.fd_count == 1)
			receive_caller(broker, &message);
	}
	shutdown(broker->wire.fd, SHUT_RDWR);
	broker_put(broker);
	return NULL;
}

int tool_broker_open(struct sbx_tools *tools, struct sbx_sandbox *sandbox, struct sbx_error *err)
{
	auto_cleanup(close_pair) int pair[2] = { -1, -1 };
	struct tool_broker *broker;
	int ret;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
		return error_system(err, errno, "cannot offer the tools");
	broker = malloc(sizeof(*broker));
	if (!broker)
		return error_memory(err);
	*broker = (struct tool_broker){ 1, tools, profile_get(sandbox->profile),
					.wire.fd = take_fd(&pair[0]),
					.sending = PTHREAD_MUTEX_INITIALIZER };
	memcpy(broker->sandbox, sandbox->id, sizeof(broker->sandbox));
	if (tools) {
		pthread_mutex_lock(&tools->lock);
		DL_APPEND(tools->brokers, broker);
		pthread_mutex_unlock(&tools->lock);
	}
	ret = tools_start_thread(NULL, run_broker, broker);
	if (!ret)
		return take_fd(&pair[1]);
	broker_put(broker);
	return error_system(err, ret, "cannot offer the tools");
}
