// SPDX-License-Identifier: MIT
#include "proxy/relay/outbound.h"

#include <string.h>

#include "proxy/parse/socks.h"
#include "proxy/relay/forward.h"
#include "proxy/relay/tunnel.h"

#define UNKNOWN_FAKE_IP "floor: the resolver gave this address for no name"

/* Whether a rule for names decides, and not one for addresses. */
static bool goes_by_name(const struct endpoint *target)
{
	return target->name[0] && !endpoint_is_localhost(target);
}

static struct ruling judge_peer(const struct connection *connection, const struct in6_addr *peer)
{
	const struct reach *reach = &connection->proxy->reach;
	const struct endpoint *target = &connection->target;

	return goes_by_name(target) ? reach_resolved(reach, peer, target->port)
				    : reach_address(reach, peer, target->port);
}

static void obey(struct connection *connection, struct ruling ruling, connection_step *then)
{
	char text[ENDPOINT_TEXT_SIZE];

	if (!ruling.allowed)
		connection_refuse(connection, &connection->target, ruling.rule);
	else if (ruling.reported)
		connection_report(connection, endpoint_format(&connection->target, text), ruling,
				  then);
	else
		then(connection);
}

static void fail_to_reach(struct connection *connection, int error, const char *cause)
{
	char text[ENDPOINT_TEXT_SIZE];

	connection_fail(connection, error == -ETIMEDOUT ? HTTP_GATEWAY_TIMEOUT : HTTP_BAD_GATEWAY,
			error == -ECONNREFUSED ? SOCKS_REFUSED : SOCKS_UNREACHABLE,
			"cannot reach %s%s: %s", endpoint_format(&connection->target, text),
			connection->through_upstream ? " through the upstream proxy" : "",
			cause ?: strerror(-error));
}

static void time_out(struct connection *connection)
{
	fail_to_reach(connection, -ETIMEDOUT, NULL);
}

static void start_relay(struct connection *connection)
{
	if (connection->dialect == DIALECT_FORWARD)
		forward_start(connection, NULL);
	else
		tunnel_start(connection);
}

/* For a socket that leads to the target itself. */
static void use_server(struct connection *connection)
{
	traffic_begin(connection);
	if (decrypt_is_needed(connection))
		decrypt_start(connection, start_relay);
	else
		start_relay(connection);
}

static void read_upstream_answer(struct connection *connection)
{
	struct buffer *input = &connection->down.input;
	char cause[sizeof("it answered -999")];
	int size, status = 0;

	while ((size = http_read_response(input->data, input->size, &status)) > 0) {
		buffer_consume(input, size);
		if (status >= HTTP_OK)
			break;
	}
	if (size < 0) {
		fail_to_reach(connection, -EPROTO, "its answer is malformed");
	} else if (size && status / 100 != 2) {
		snprintf(cause, sizeof(cause), "it answered %d", status % 1000);
		fail_to_reach(connection, -EPROTO, cause);
	} else if (size) {
		use_server(connection);
	}
}

static void ask_upstream(struct connection *connection)
{
	const char *credentials = connection->upstream->authorization;
	auto_buffer struct buffer fields = { 0 }, head = { 0 };
	char text[ENDPOINT_TEXT_SIZE];

	buffer_printf(&fields, *credentials ? "Proxy-Authorization: %s\r\n" : "%s", credentials);
	if (fields.failed) {
		connection_run_short(connection);
	} else if (connection->dialect == DIALECT_FORWARD && !connection->wants_tls) {
		traffic_begin(connection);
		forward_start(connection, fields.data);
	} else {
		endpoint_format(&connection->target, text);
		buffer_printf(&head, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n%s\r\n", text, text,
			      fields.data);
		/* A new socket has room for it. */
		if (send(connection->server, head.data, head.size, 0) != (ssize_t)head.size)
			fail_to_reach(connection, -EPIPE, NULL);
		else
			flow_run(&connection->down, connection->server, -1, read_upstream_answer);
	}
}

static void on_dialled(void *owner, int fd, const struct in6_addr *peer)
{
	struct connection *connection = owner;

	connection->dial = NULL;
	if (fd < 0) {
		fail_to_reach(connection, fd, NULL);
		return;
	}
	connection_set_server(connection, fd);
	if (connection->through_upstream) {
		ask_upstream(connection);
		return;
	}
	connection->peers = (struct addresses){ { *peer }, 1 };
	use_server(connection);
}

static void dial(struct connection *connection, const struct addresses *addresses, uint16_t port)
{
	connection->dial =
		dial_start(connection->proxy->loop, addresses, port, -1, on_dialled, connection);
	if (!connection->dial)
		connection_run_short(connection);
}

static void look_up(struct connection *connection, const char *host, lookup_callback *done)
{
	connection->lookup = lookup_start(connection->proxy->lookups, host, done, connection);
	if (!connection->lookup)
		connection_run_short(connection);
}

static struct addresses addresses_of(const struct lookup_result *result)
{
	struct addresses addresses = { .count = result->count };

	memcpy(addresses.list, result->addresses, sizeof(addresses.list));
	return addresses;
}

/* The host's settings name the upstream, so the sandbox's rules have no say in its address. */
static void on_upstream_found(const struct lookup_result *result, void *context)
{
	const struct addresses addresses = addresses_of(result);
	struct connection *connection = context;

	connection->lookup = NULL;
	if (result->count)
		dial(connection, &addresses, connection->upstream->port);
	else
		fail_to_reach(connection, result->error, result->failure);
}

static void set_out(struct connection *connection)
{
	if (connection->through_upstream)
		look_up(connection, connection->upstream->host, on_upstream_found);
	else
		dial(connection, &connection->peers, connection->target.port);
}

/* In audit mode a rule that matches both a name and its address gets one event, for the name. */
static bool reported_for_name(const struct connection *connection, const char *rule)
{
	const struct endpoint *target = &connection->target;

	struct ruling ruling = { 0 };

	if (goes_by_name(target))
		ruling = reach_name(&connection->proxy->reach, target->name, target->port);
	return ruling.reported && !strcmp(ruling.rule, rule);
}

static void choose_peers(struct connection *connection, const struct addresses *candidates)
{
	struct ruling first = { 0 }, refusal = { .allowed = true };
	struct addresses passing = { 0 }, nearby = { 0 };

	for (size_t i = 0; i < candidates->count; i++) {
		const struct in6_addr *peer = &candidates->list[i];
		const struct ruling ruling = judge_peer(connection, peer);

		if (!ruling.allowed) {
			refusal = refusal.allowed ? ruling : refusal;
			continue;
		}
		if (!first.reported)
			first = ruling;
		passing.list[passing.count++] = *peer;
		if (reach_special(peer))
			nearby.list[nearby.count++] = *peer;
	}
	first.reported = first.reported && !reported_for_name(connection, first.rule);
	connection->through_upstream = connection->upstream && !nearby.count;
	connection->peers = connection->upstream && nearby.count ? nearby : passing;
	/* The upstream resolves the name again, and could pick the address that is refused. */
	if (!passing.count || (connection->through_upstream && !refusal.allowed))
		first = refusal;
	obey(connection, first, set_out);
}

static void leave_name_to_upstream(struct connection *connection)
{
	lookup_cancel(take_ptr(&connection->lookup));
	connection_set_timer(connection, CONNECT_TIMEOUT_MS, time_out);
	connection->through_upstream = true;
	set_out(connection);
}

static void on_resolved(const struct lookup_result *result, void *context)
{
	const struct addresses addresses = addresses_of(result);
	struct connection *connection = context;

	connection->lookup = NULL;
	if (connection->upstream)
		connection_set_timer(connection, CONNECT_TIMEOUT_MS, time_out);
	if (result->count)
		choose_peers(connection, &addresses);
	else if (connection->upstream)
		leave_name_to_upstream(connection);
	else
		fail_to_reach(connection, result->error, result->failure);
}

static void resolve(struct connection *connection)
{
	if (connection->upstream)
		connection_set_timer(connection, UPSTREAM_LOOKUP_TIMEOUT_MS,
				     leave_name_to_upstream);
	look_up(connection, connection->target.name, on_resolved);
}

/*
 * A transparent client's connect() has succeeded by now, so it will not go on to localhost's other
 * address if the host's server listens only there.
 */
static struct addresses list_candidates(const struct connection *connection)
{
	const struct endpoint *target = &connection->target;
	const struct in6_addr *address = &target->address;

	if (target->name[0])
		return (struct addresses){ { localhost_addresses[0], localhost_addresses[1] }, 2 };
	if (endpoint_is_localhost(target) && connection->dialect == DIALECT_NONE &&
	    judge_peer(connection, address).allowed)
		return (struct addresses){
			{ *address, localhost_addresses[IN6_IS_ADDR_V4MAPPED(address) ? 1 : 0] }, 2
		};
	return (struct addresses){ { *address }, 1 };
}

static bool choose_upstream(struct connection *connection)
{
	const bool is_http = connection->dialect == DIALECT_FORWARD ? !connection->wants_tls
								    : connection->target.port == 80;
	const struct upstream *upstream =
		settings_upstream(&connection->proxy->settings, &connection->target, is_http);

	connection->upstream = upstream ? malloc(sizeof(*upstream)) : NULL;
	if (connection->upstream)
		*connection->upstream = *upstream;
	return !upstream || connection->upstream;
}

static struct ruling judge_name(const struct connection *connection)
{
	const struct reach *reach = &connection->proxy->reach;
	const struct ruling ruling =
		reach_name(reach, connection->target.name, connection->target.port);

	if (connection->is_approved && reach_may_ask(reach, ruling))
		return (struct ruling){ .allowed = true };
	return ruling;
}

/* The name is not even looked up before the user has agreed. */
static void on_answered(void *owner, int allowed)
{
	struct connection *connection = owner;

	connection->rpc = NULL;
	connection->is_approved = allowed == WORKER_RPC_YES;
	connection_set_timer(connection, CONNECT_TIMEOUT_MS, time_out);
	obey(connection, judge_name(connection), resolve);
}

static void go_by_name(struct connection *connection)
{
	const struct ruling ruling = judge_name(connection);
	struct proxy *proxy = connection->proxy;
	char text[ENDPOINT_TEXT_SIZE];

	if (reach_may_ask(&proxy->reach, ruling))
		connection->rpc =
			worker_rpc_ask(&proxy->worker, endpoint_format(&connection->target, text),
				       connection->source_port, on_answered, connection);
	if (connection->rpc)
		connection_clear_timer(connection);
	else
		obey(connection, ruling, resolve);
}

static struct ruling judge_way(const struct connection *connection)
{
	const struct endpoint *target = &connection->target;

	if (!connection->is_direct)
		return (struct ruling){ .allowed = true };
	return reach_directly(&connection->proxy->reach, endpoint_is_localhost(target),
			      target->port);
}

static void find_peers(struct connection *connection)
{
	if (!choose_upstream(connection)) {
		connection_run_short(connection);
	} else if (goes_by_name(&connection->target)) {
		go_by_name(connection);
	} else {
		const struct addresses candidates = list_candidates(connection);

		choose_peers(connection, &candidates);
	}
}

void outbound_start(struct connection *connection)
{
	struct endpoint *target = &connection->target;
	struct proxy *proxy = connection->proxy;

	connection->purpose = PURPOSE_OUTBOUND;
	connection_set_timer(connection, CONNECT_TIMEOUT_MS, time_out);
	if (!target->name[0] && fake_ip_in_range(&target->address)) {
		const char *name = fake_ip_name(&proxy->fake_ips, &target->address);

		if (!name) {
			connection_refuse(connection, target, UNKNOWN_FAKE_IP);
			return;
		}
		snprintf(target->name, sizeof(target->name), "%s", name);
	}
	obey(connection, judge_way(connection), find_peers);
}

void outbound_judge_again(struct connection *connection)
{
	const struct endpoint *target = &connection->target;
	struct ruling ruling = judge_way(connection);

	if (ruling.allowed && goes_by_name(target))
		ruling = judge_name(connection);
	for (size_t i = 0; ruling.allowed && i < connection->peers.count; i++)
		ruling = judge_peer(connection, &connection->peers.list[i]);
	if (ruling.allowed && connection->server_name) {
		target = connection->server_name;
		ruling = tunnel_judge_server_name(connection, target);
	}
	if (!ruling.allowed)
		connection_refuse(connection, target, ruling.rule);
}
