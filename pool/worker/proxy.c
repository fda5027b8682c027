// SPDX-License-Identifier: MIT
#include "pool/worker/proxy.h"

#include <fcntl.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/socket.h>

#include "base/file.h"
#include "base/system.h"
#include "pool/worker/command.h"
#include "pool/worker/events.h"
#include "pool/worker/owner.h"
#include "protocol/worker_start.h"

/* A proxy that ends sooner than the longest pause doubles the pause before the next. */
#define PAUSE_MIN_MS 10
#define PAUSE_MAX_MS 5000
#define TEXT_MAX 1024

static void ask_after(struct proxy *proxy, uint64_t ms)
{
	struct timeval pause = clock_interval(ms);

	evtimer_add(proxy->retry, &pause);
}

/* Asks until a proxy arrives: the agent may be away, or out of processes. */
static void on_retry(int fd, short what, void *context)
{
	struct worker *worker = context;

	if (worker->control && !channel_is_busy(worker->control))
		channel_send(worker->control, message_new("need_proxy"));
	if (worker->proxy.served)
		ask_after(&worker->proxy, worker->control ? PAUSE_MAX_MS : PAUSE_MAX_MS / 20);
}

static void copy_text(struct json_object *to, struct json_object *from, const char *key)
{
	const char *text = field_text(from, key) ?: "";

	field_set(to, key, json_object_new_string_len(text, (int)strnlen(text, TEXT_MAX)));
}

static void name_process(struct json_object *report, pid_t pid)
{
	auto_buffer struct buffer comm = { 0 };
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/comm", pid);
	if (file_read(AT_FDCWD, path, TEXT_MAX, &comm) || !comm.size)
		return;
	buffer_resize(&comm, comm.size - 1);
	field_set_text(report, "comm", comm.data);
}

/* If the client has already gone, the refusal is charged to the latest command. */
static int serve_refused(void *owner, struct message *request, struct sbx_error *err)
{
	bool udp = !strcmp(field_text(request->json, "protocol") ?: "", "udp");
	struct worker *worker = owner;
	pid_t pid = owner_of_port(udp, field_number(request->json, "port"), worker->machine.pid);
	auto_close int pidfd = pid ? pidfd_open(pid, 0) : -1;
	struct json_object *report = message_new("refused");

	copy_text(report, request->json, "target");
	copy_text(report, request->json, "rule");
	field_set_flag(report, "allowed", field_flag(request->json, "allowed"));
	field_set_number(report, "time_us", clock_wall_us());
	field_set_number(report, "leaf",
			 (pid ? cmd_cgroup_id_of(&worker->cgroups, pid) : 0)
				 ?: worker->cgroups.latest_id);
	if (pid)
		name_process(report, pid);
	events_send(worker, report, pidfd);
	events_count_lost(worker, field_number(request->json, "lost"));
	channel_send(worker->proxy.channel, message_reply(request->json, "done"));
	return 0;
}

static int serve_lost(void *worker, struct message *request, struct sbx_error *err)
{
	events_count_lost(worker, field_number(request->json, "count"));
	return 0;
}

static int serve_socket(void *owner, struct message *request, struct sbx_error *err)
{
	auto_close int fd = socket(field_number(request->json, "family") == 6 ? AF_INET6 : AF_INET,
				   SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	struct worker *worker = owner;

	if (fd < 0)
		return error_system(err, errno, "cannot make a socket in the sandbox");
	channel_send_fd(worker->proxy.channel, message_reply(request->json, "socket"), fd);
	return 0;
}

static int serve_connected(void *worker, struct message *request, struct sbx_error *err)
{
	field_set_number(request->json, "time_us", clock_wall_us());
	events_send(worker, json_object_get(request->json), -1);
	return 0;
}

static int serve_flushed(void *owner, struct message *request, struct sbx_error *err)
{
	struct worker *worker = owner;

	worker->proxy.flushes_done = field_number(request->json, "id");
	commands_recheck(worker);
	return 0;
}

uint64_t proxy_flush(struct worker *worker)
{
	struct proxy *proxy = &worker->proxy;
	struct json_object *request;

	if (!proxy->channel || !worker->spent)
		return proxy->flushes_done = ++proxy->flushes_asked;
	request = message_new("flush");
	field_set_number(request, "id", ++proxy->flushes_asked);
	channel_send(proxy->channel, request);
	return proxy->flushes_asked;
}

bool proxy_has_flushed(const struct proxy *proxy, uint64_t number)
{
	return proxy->flushes_done >= number;
}

static int serve_ask(void *owner, struct message *request, struct sbx_error *err)
{
	const pid_t monitor = ((struct worker *)owner)->machine.pid;
	const pid_t pid = owner_of_port(false, field_number(request->json, "port"), monitor);
	struct json_object *question = message_new("question");

	field_set_text(question, "op", "connect");
	copy_text(question, request->json, "target");
	if (pid)
		name_process(question, pid);
	questions_put(owner, ASKER_PROXY, field_number(request->json, "id"), question);
	return 0;
}

static int serve_used(void *owner, struct message *request, struct sbx_error *err)
{
	struct worker *worker = owner;

	worker->spent = true;
	return 0;
}

static int serve_ready(void *owner, struct message *request, struct sbx_error *err)
{
	struct worker *worker = owner;

	json_object_put(worker->proxy.ports);
	worker->proxy.ports = json_object_get(field_get(request->json, "ports", json_type_object));
	if (!worker->proxy.served)
		events_send_ready(worker);
	worker->proxy.served = true;
	return 0;
}

static void on_message(void *owner, struct message *message)
{
	static const struct request_kind routes[] = {
		{ "ready", "", serve_ready },
		{ "used", "", serve_used },
		{ "refused", "target:s! rule:s! allowed:b protocol:s port:n", serve_refused },
		{ "lost", "count:n!", serve_lost },
		{ "connected", "list:a!", serve_connected },
		{ "flushed", "", serve_flushed },
		{ "ask", "target:s! port:n", serve_ask },
		{ "need_tls", "", secrets_serve_need },
		{ "socket", "family:n!", serve_socket },
		{ NULL },
	};
	struct worker *worker = owner;

	if (message_is(message, "error") && !worker->proxy.served)
		events_send(worker, json_object_get(message->json), -1);
	channel_route(worker->proxy.channel, routes, message);
}

static void on_closed(void *owner)
{
	struct worker *worker = owner;
	struct proxy *proxy = &worker->proxy;
	struct sbx_error err;

	channel_free(take_ptr(&proxy->channel));
	worker->spent = true;
	proxy->flushes_done = proxy->flushes_asked;
	questions_forget(worker, ASKER_PROXY);
	if (!proxy->served) {
		error_set(&err, SBX_ERR_INTERNAL, "the sandbox's proxy ended as it started");
		events_send(worker, message_error(NULL, &err), -1);
		return;
	}
	if (!proxy->pause_ms || clock_now_us() - proxy->started_us > PAUSE_MAX_MS * 1000ULL)
		proxy->pause_ms = PAUSE_MIN_MS;
	else if (proxy->pause_ms < PAUSE_MAX_MS / 2)
		proxy->pause_ms *= 2;
	ask_after(proxy, proxy->pause_ms);
}

int proxy_serve_new(void *owner, struct message *request, struct sbx_error *err)
{
	static const struct channel_handlers handlers = { on_message, on_closed };
	struct worker *worker = owner;
	struct proxy *proxy = &worker->proxy;
	struct json_object *start;

	if (!proxy->retry || request->fd_count != 1)
		return error_set(err, SBX_ERR_PROTOCOL, "no proxy was asked for");
	channel_free(proxy->channel);
	proxy->channel = channel_new(worker->loop, request->fds[0], &handlers, worker);
	if (!proxy->channel)
		return error_memory(err);
	take_fd(&request->fds[0]);
	evtimer_del(proxy->retry);
	proxy->started_us = clock_now_us();
	channel_send_fd(proxy->channel, message_new("rules"), proxy->rules_fd);
	/* Before it takes a connection, which could be for a secret's host. */
	secrets_connect_proxy(worker);
	for (size_t i = 0; i < proxy->listener_count; i++)
		channel_send_fd(proxy->channel, message_new("listener"), proxy->listeners[i]);
	channel_send_fd(proxy->channel, message_new("resolver"), WORKER_FD_RESOLVER);
	start = message_new("start");
	proxy_describe(proxy, start);
	channel_send(proxy->channel, start);
	return 0;
}

int proxy_serve_rules(void *owner, struct message *request, struct sbx_error *err)
{
	struct proxy *proxy = &((struct worker *)owner)->proxy;

	if (!proxy->retry || request->fd_count != 1)
		return error_set(err, SBX_ERR_PROTOCOL, "there is no proxy to take rules");
	close(proxy->rules_fd);
	proxy->rules_fd = take_fd(&request->fds[0]);
	if (proxy->channel)
		channel_send_fd(proxy->channel, message_new("rules"), proxy->rules_fd);
	return 0;
}

void proxy_dismiss(struct proxy *proxy)
{
	if (proxy->channel)
		channel_finish(proxy->channel);
	proxy->channel = NULL;
	if (proxy->retry)
		evtimer_del(proxy->retry);
}

void proxy_describe(const struct proxy *proxy, struct json_object *reply)
{
	field_set_text(reply, "gap", proxy->gap);
	if (proxy->ports)
		field_set(reply, "ports", json_object_get(proxy->ports));
}

int proxy_take_listeners(struct proxy *proxy, struct sbx_error *err)
{
	struct wire wire = { .fd = WORKER_FD_LISTENERS };

	while (proxy->listener_count < WORKER_LISTENERS_MAX) {
		auto_message struct message message = { 0 };

		if (wire_receive(&wire, 0, &message, NULL) || message.fd_count != 1)
			break;
		proxy->listeners[proxy->listener_count++] = take_fd(&message.fds[0]);
		if (field_text(message.json, "gap") && !proxy->gap)
			proxy->gap = strdup(field_text(message.json, "gap"));
	}
	wire_done(&wire);
	if (!proxy->listener_count)
		return error_set(err, SBX_ERR_INTERNAL, "the proxy's sockets did not arrive");
	return 0;
}

int proxy_init(struct worker *worker, struct sbx_error *err)
{
	struct proxy *proxy = &worker->proxy;

	proxy->rules_fd = spec_pack_network(&worker->spec);
	if (proxy->rules_fd < 0)
		return error_system(err, proxy->rules_fd, "cannot keep the network's rules");
	proxy->retry = evtimer_new(worker->loop, on_retry, worker);
	if (!proxy->retry)
		return error_memory(err);
	on_retry(-1, 0, worker);
	return 0;
}
