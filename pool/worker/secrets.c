// SPDX-License-Identifier: MIT
#include "pool/worker/secrets.h"

#include <string.h>
#include <sys/socket.h>

#include "base/jsonc.h"
#include "pool/worker/events.h"
#include "pool/worker/exec_files.h"

void secrets_connect_proxy(struct worker *worker)
{
	auto_cleanup(close_pair) int ends[2] = { -1, -1 };
	struct secrets *secrets = &worker->secrets;
	struct json_object *message;

	if (!secrets->has_had_tls || !worker->proxy.channel)
		return;
	if (secrets->tls && !socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		channel_send_fd(secrets->tls, message_new("open"), ends[1]);
	message = message_new("tls");
	field_set(message, "active", json_object_get(secrets->active));
	channel_send_fd(worker->proxy.channel, message, ends[0]);
}

static void on_message(void *worker, struct message *message)
{
}

static void on_closed(void *owner)
{
	channel_free(take_ptr(&((struct worker *)owner)->secrets.tls));
}

/* The socket is the request's first descriptor. Without one, the proxy is told that none comes. */
int secrets_serve_tls(void *owner, struct message *request, struct sbx_error *err)
{
	static const struct channel_handlers handlers = { on_message, on_closed };
	struct worker *worker = owner;
	struct secrets *secrets = &worker->secrets;

	if (secrets->has_had_tls)
		return 0;
	secrets->has_had_tls = worker->spent = true;
	if (request->fd_count)
		secrets->tls = channel_new(worker->loop, request->fds[0], &handlers, worker);
	if (secrets->tls)
		take_fd(&request->fds[0]);
	secrets_connect_proxy(worker);
	return 0;
}

int secrets_serve_need(void *owner, struct message *request, struct sbx_error *err)
{
	struct worker *worker = owner;

	if (!worker->secrets.has_had_tls)
		events_send(worker, message_new("need_tls"), -1);
	return 0;
}

int secrets_serve(void *owner, struct message *request, struct sbx_error *err)
{
	auto_free const char **env = field_texts(request->json, "env");
	struct session *session = owner;
	struct worker *worker = session->worker;
	int ret;

	if (!env || request->fd_count != 2 || worker->secrets.has_had_tls)
		return error_set(err, SBX_ERR_PROTOCOL,
				 "\"secrets\" must come once, with a socket and a bundle");
	ret = exec_files_put(worker, field_text(request->json, "bundle"), request->fds[1], err);
	if (ret)
		return ret;
	worker->secrets.env = json_object_get(jsonc_get(request->json, "env"));
	worker->secrets.active = json_object_get(jsonc_get(request->json, "active"));
	secrets_serve_tls(worker, request, err);
	channel_send(session->channel, message_reply(request->json, "done"));
	return 0;
}

static bool sets(const struct secrets *secrets, const char *entry)
{
	for (size_t i = 0; i < jsonc_count(secrets->env); i++)
		if (!strncmp(json_string_of(jsonc_item(secrets->env, i)), entry,
			     strcspn(entry, "=") + 1))
			return true;
	return false;
}

const char **secrets_environment(const struct secrets *secrets, const char *const *env)
{
	auto_buffer struct buffer list = { 0 };
	const char *entry;

	for (; env && *env; env++)
		if (!sets(secrets, *env))
			buffer_add(&list, env, sizeof(*env));
	for (size_t i = 0; i < jsonc_count(secrets->env); i++) {
		entry = json_string_of(jsonc_item(secrets->env, i));
		buffer_add(&list, &entry, sizeof(entry));
	}
	entry = NULL;
	buffer_add(&list, &entry, sizeof(entry));
	return (const char **)buffer_take(&list);
}
