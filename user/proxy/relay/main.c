// SPDX-License-Identifier: MIT
/* sbx-proxy: a sandbox's only way to the network. See protocol/proxy_start.h and docs/network.md.
 */
#include <fcntl.h>
#include <signal.h>
#include <utlist.h>

#include "base/file.h"
#include "base/system.h"
#include "base/text.h"
#include "protocol/proxy_start.h"
#include "proxy/confine.h"
#include "proxy/relay/entrance.h"
#include "proxy/relay/inbound.h"
#include "proxy/relay/outbound.h"
#include "proxy/relay/resolver.h"

static void complain(const struct sbx_error *err)
{
	fputs("sbx-proxy: ", stderr);
	text_print(stderr, err->message);
	fputc('\n', stderr);
}

/* The worker passes the error on to whoever waits for the sandbox. */
static _Noreturn void give_up(struct json_object *request, const struct sbx_error *err)
{
	if (wire_send(PROXY_FD_CONTROL, message_error(request, err), NULL, 0,
		      &(struct sbx_error){ 0 }))
		complain(err);
	exit(EXIT_FAILURE);
}

static int take_descriptor(struct message *message, int *fd, struct sbx_error *err)
{
	if (message->fd_count != 1 || *fd >= 0)
		return error_set(err, SBX_ERR_PROTOCOL,
				 "\"%s\" must come once, with one descriptor", message->kind);
	*fd = take_fd(&message->fds[0]);
	return 0;
}

static int take_listener(struct proxy *proxy, struct message *message, struct sbx_error *err)
{
	int fd = -1;

	if (!proxy->has_rules)
		return error_set(err, SBX_ERR_PROTOCOL, "\"listener\" must come after the rules");
	return take_descriptor(message, &fd, err) ?: entrance_open(proxy, fd, err);
}

static void send_ready(struct proxy *proxy, struct json_object *request)
{
	struct json_object *ready = message_reply(request, "ready");
	struct json_object *ports = inbound_chosen_ports(proxy);

	if (ports)
		field_set(ready, "ports", ports);
	channel_send(proxy->worker.channel, ready);
}

static int read_rules(struct message *message, struct json_object **json, struct sbx_error *err)
{
	auto_buffer struct buffer text = { 0 };
	auto_close int fd = -1;
	int ret = take_descriptor(message, &fd, err);

	if (ret)
		return ret;
	ret = lseek(fd, 0, SEEK_SET) ? -errno : file_read_fd(fd, RULES_SIZE_MAX, &text);
	if (ret)
		return error_system(err, ret, "cannot read the network's rules");
	*json = json_tokener_parse(text.data ?: "");
	return 0;
}

static int take_rules(struct proxy *proxy, struct message *message, struct sbx_error *err)
{
	auto_json struct json_object *json = NULL;
	struct connection *connection;
	int ret = read_rules(message, &json, err);
	bool secrets_changed;

	reach_done(&proxy->reach);
	ret = ret ?: reach_read(&proxy->reach, json, err);
	ret = ret ?: settings_take_callers(&proxy->settings, json, err);
	secrets_changed = decrypt_follow_rules(proxy, json);
	proxy->has_rules = !ret;
	if (ret || !proxy->started)
		return ret;
	DL_FOREACH(proxy->connections, connection) {
		if (connection->purpose == PURPOSE_OUTBOUND)
			outbound_judge_again(connection);
		if (connection->purpose == PURPOSE_OUTBOUND && connection->is_decrypted &&
		    secrets_changed)
			connection_reset(connection);
	}
	/* A port that is taken is no reason to cut a running sandbox off. */
	if (inbound_follow_rules(proxy, NULL, err))
		complain(err);
	send_ready(proxy, NULL);
	return 0;
}

static int start(struct proxy *proxy, struct message *message, struct sbx_error *err)
{
	int ret;

	if (proxy->started || !proxy->has_rules || proxy->resolver_fd < 0)
		return error_set(err, SBX_ERR_PROTOCOL,
				 "\"start\" must come once, after the rules and the sockets");
	ret = inbound_follow_rules(proxy, field_get(message->json, "ports", json_type_object), err);
	ret = ret ?: resolver_open(proxy, err);
	if (ret)
		return ret;
	proxy->started = true;
	send_ready(proxy, message->json);
	return 0;
}

static void on_message(void *owner, struct message *message)
{
	struct proxy *proxy = owner;
	struct sbx_error err;
	int ret = 0;

	if (message_is(message, "rules"))
		ret = take_rules(proxy, message, &err);
	else if (message_is(message, "listener"))
		ret = take_listener(proxy, message, &err);
	else if (message_is(message, "resolver"))
		ret = take_descriptor(message, &proxy->resolver_fd, &err);
	else if (message_is(message, "flush"))
		traffic_flush(proxy, message);
	else if (message_is(message, "tls"))
		decrypt_attach(proxy, message);
	else if (message_is(message, "start"))
		ret = start(proxy, message, &err);
	else if (!worker_rpc_take_answer(&proxy->worker, message))
		ret = error_set(&err, SBX_ERR_PROTOCOL, "the proxy did not expect \"%.64s\"",
				message->kind);
	if (ret)
		give_up(message->json, &err);
}

static void on_closed(void *owner)
{
	exit(EXIT_SUCCESS);
}

static int prepare(struct proxy *proxy, struct sbx_error *err)
{
	static const struct channel_handlers handlers = { on_message, on_closed };
	int ret = confine(NULL, err) ?: settings_read(&proxy->settings, err);

	if (ret)
		return ret;
	fd_raise_limit();
	proxy->resolver_fd = -1;
	proxy->spare_fd = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
	proxy->loop = event_base_new();
	if (!proxy->loop)
		return error_system(err, errno, "cannot make the proxy's event loop");
	proxy->lookups = lookups_new(proxy->loop, &proxy->settings);
	proxy->worker.channel = channel_new(proxy->loop, PROXY_FD_CONTROL, &handlers, proxy);
	return proxy->lookups && proxy->worker.channel ? 0 : error_memory(err);
}

int main(int argc, char **argv)
{
	/* Its tables are large, and cost nothing until they are touched. */
	static struct proxy proxy;
	struct sbx_error err;

	if (argc != 1 || !wire_accepts(PROXY_FD_CONTROL)) {
		fputs("sbx-proxy: only sbxd starts this program\n", stderr);
		return EXIT_FAILURE;
	}
	signal(SIGPIPE, SIG_IGN);
	fd_fill_stdio();
	if (prepare(&proxy, &err))
		give_up(NULL, &err);
	event_base_dispatch(proxy.loop);
	return EXIT_FAILURE;
}
