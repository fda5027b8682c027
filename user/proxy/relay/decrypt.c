// SPDX-License-Identifier: MIT
#include "proxy/relay/decrypt.h"

#include <string.h>
#include <utlist.h>

#include "base/jsonc.h"
#include "proxy/parse/socks.h"
#include "proxy/relay/connection.h"

struct refusal {
	struct proxy *proxy;
	uint64_t id;
};

static bool is_active(const struct decrypter *decrypter, const char *name)
{
	for (size_t i = 0; name && i < jsonc_count(decrypter->active); i++)
		if (!strcmp(json_string_of(jsonc_item(decrypter->active, i)) ?: "", name))
			return true;
	return false;
}

/* Returns how many grants the connection has, and adds them to LIST unless that is NULL. */
static size_t find_grants(const struct connection *connection, struct json_object *list)
{
	const struct decrypter *decrypter = &connection->proxy->decrypter;
	size_t count = 0;

	for (size_t i = 0; i < jsonc_count(decrypter->grants); i++) {
		struct json_object *grant = jsonc_item(decrypter->grants, i);

		if (!is_active(decrypter, field_text(grant, "env")) ||
		    !net_text_covers(field_text(grant, "host") ?: "", connection->target.name,
				     connection->target.port))
			continue;
		count++;
		if (list)
			json_object_array_add(list, json_object_get(grant));
	}
	return count;
}

bool decrypt_is_needed(const struct connection *connection)
{
	if (connection->dialect == DIALECT_FORWARD)
		return connection->wants_tls;
	return find_grants(connection, NULL);
}

static void fail(struct connection *connection)
{
	connection_fail(connection, HTTP_UNAVAILABLE, SOCKS_FAILURE,
			"sbx-tls, which holds this sandbox's secrets and speaks TLS, has ended");
}

static void hand_over(struct connection *connection)
{
	auto_cleanup(close_pair) int ends[2] = { -1, -1 };
	struct json_object *message, *grants;
	char target[ENDPOINT_TEXT_SIZE];

	if (channel_is_busy(connection->proxy->decrypter.channel) ||
	    socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0) {
		connection_run_short(connection);
		return;
	}
	message = message_new("session");
	grants = json_object_new_array();
	find_grants(connection, grants);
	field_set(message, "grants", grants);
	field_set_text(message, "target", endpoint_format(&connection->target, target));
	field_set_number(message, "port", connection->source_port);
	field_set_flag(message, "plain", connection->dialect == DIALECT_FORWARD);
	channel_send_fds(connection->proxy->decrypter.channel, message,
			 (int[]){ ends[1], connection->server }, 2);
	flow_halt(&connection->down);
	close(connection->server);
	connection->server = take_fd(&ends[0]);
	connection->is_decrypted = true;
	take_ptr (&connection->decrypted)(connection);
}

void decrypt_start(struct connection *connection, connection_step *then)
{
	struct decrypter *decrypter = &connection->proxy->decrypter;

	connection->decrypted = then;
	if (decrypter->has_ended) {
		fail(connection);
	} else if (decrypter->channel) {
		hand_over(connection);
	} else {
		flow_hold(&connection->down);
		if (!decrypter->requested)
			channel_send(connection->proxy->worker.channel, message_new("need_tls"));
		decrypter->requested = true;
	}
}

static void on_reported(void *owner, int fd)
{
	auto_free struct refusal *refusal = owner;
	struct channel *channel = refusal->proxy->decrypter.channel;
	struct json_object *reply = channel ? message_new("done") : NULL;

	close_fd(&fd);
	if (!reply)
		return;
	field_set_number(reply, "id", refusal->id);
	channel_send(channel, reply);
}

static void on_message(void *owner, struct message *message)
{
	struct refusal *refusal = malloc(sizeof(*refusal));
	struct json_object *json = message->json;
	struct proxy *proxy = owner;

	if (!refusal)
		return;
	*refusal = (struct refusal){ proxy, field_number(json, "id") };
	if (!worker_rpc_report(&proxy->worker, field_text(json, "target") ?: "",
			       (struct ruling){ .rule = field_text(json, "rule") ?: "" }, "tcp",
			       field_number(json, "port"), on_reported, refusal))
		on_reported(refusal, -1);
}

static void on_closed(void *owner)
{
	struct decrypter *decrypter = &((struct proxy *)owner)->decrypter;

	channel_free(take_ptr(&decrypter->channel));
	decrypter->has_ended = true;
}

void decrypt_attach(struct proxy *proxy, struct message *message)
{
	static const struct channel_handlers handlers = { on_message, on_closed };
	struct decrypter *decrypter = &proxy->decrypter;
	struct connection *connection;

	channel_free(take_ptr(&decrypter->channel));
	json_object_put(decrypter->active);
	decrypter->active = json_object_get(field_get(message->json, "active", json_type_array));
	if (message->fd_count == 1)
		decrypter->channel = channel_new(proxy->loop, message->fds[0], &handlers, proxy);
	if (decrypter->channel)
		take_fd(&message->fds[0]);
	decrypter->has_ended = !decrypter->channel;
	DL_FOREACH(proxy->connections, connection)
		if (connection->decrypted)
			decrypt_start(connection, connection->decrypted);
}

bool decrypt_follow_rules(struct proxy *proxy, struct json_object *network)
{
	auto_json struct json_object *old = proxy->decrypter.grants;

	proxy->decrypter.grants = json_object_get(field_get(network, "secrets", json_type_array));
	return !json_object_equal(old, proxy->decrypter.grants);
}
