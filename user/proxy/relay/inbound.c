// SPDX-License-Identifier: MIT
#include "proxy/relay/inbound.h"

#include <utlist.h>

#include "base/system.h"
#include "proxy/relay/connection.h"

/* The proxy of the sandbox that had the port before may still be ending. */
#define BIND_PATIENCE_US 1000000
#define BIND_RETRY_US 10000
/* A port that is free on one of the two addresses may be taken on the other. */
#define CHOICES_MAX 16

struct port {
	struct proxy *proxy;
	uint16_t number;      /* in the sandbox */
	uint16_t host_number; /* the same, unless it was chosen */
	bool is_chosen;
	struct event *listeners[2]; /* for each of localhost_addresses; they own their sockets */
	struct port *prev, *next;
};

static void ask_for_socket(struct connection *connection, const struct in6_addr *address);

static void on_dialled(void *owner, int fd, const struct in6_addr *peer)
{
	struct connection *connection = owner;

	connection->dial = NULL;
	if (fd >= 0) {
		connection_set_server(connection, fd);
		connection_clear_timer(connection);
		flow_run(&connection->up, connection->client, connection->server, NULL);
		flow_run(&connection->down, connection->server, connection->client, NULL);
	} else if (IN6_IS_ADDR_V4MAPPED(connection->peers.list)) {
		ask_for_socket(connection, &localhost_addresses[1]);
	} else {
		connection_reset(connection);
	}
}

static void on_socket(void *owner, int fd)
{
	struct connection *connection = owner;

	connection->rpc = NULL;
	if (fd >= 0)
		connection->dial = dial_start(connection->proxy->loop, &connection->peers,
					      connection->target.port, fd, on_dialled, connection);
	if (!connection->dial)
		connection_reset(connection);
}

static void ask_for_socket(struct connection *connection, const struct in6_addr *address)
{
	connection->peers = (struct addresses){ { *address }, 1 };
	connection->rpc = worker_rpc_socket(&connection->proxy->worker,
					    !IN6_IS_ADDR_V4MAPPED(address), on_socket, connection);
	if (!connection->rpc)
		connection_reset(connection);
}

static void on_client(int listener, short what, void *context)
{
	const struct port *port = context;
	struct connection *connection = connection_accept(port->proxy, listener);

	if (!connection)
		return;
	connection->purpose = PURPOSE_INBOUND;
	connection->target.port = port->number;
	connection_set_timer(connection, CONNECT_TIMEOUT_MS, connection_reset);
	ask_for_socket(connection, &localhost_addresses[0]);
}

static int listen_on(const struct in6_addr *address, uint16_t number)
{
	union socket_address local;
	const socklen_t size = address_to_socket(address, number, &local);
	auto_close int fd =
		socket(local.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) ||
	    bind(fd, &local.any, size) || listen(fd, SOMAXCONN))
		return -errno;
	return take_fd(&fd);
}

static int add_listener(struct port *port, size_t index, uint64_t deadline_us,
			struct sbx_error *err)
{
	const struct in6_addr *address = &localhost_addresses[index];
	char text[ADDRESS_TEXT_SIZE];
	union socket_address bound;
	auto_close int fd = -1;

	while ((fd = listen_on(address, port->host_number)) == -EADDRINUSE &&
	       clock_now_us() < deadline_us)
		usleep(BIND_RETRY_US);
	if (index && (fd == -EAFNOSUPPORT || fd == -EADDRNOTAVAIL))
		return 0;
	if (fd < 0)
		return error_system(err, fd, "cannot listen on %s",
				    address_format(address, port->host_number, text));
	if (!getsockname(fd, &bound.any, &(socklen_t){ sizeof(bound) }))
		address_from_socket(&bound.any, &(struct in6_addr){ 0 }, &port->host_number);
	port->listeners[index] =
		event_new(port->proxy->loop, fd, EV_READ | EV_PERSIST, on_client, port);
	if (!port->listeners[index])
		return error_memory(err);
	take_fd(&fd);
	return event_add(port->listeners[index], NULL) ? error_memory(err) : 0;
}

static void port_close(struct proxy *proxy, struct port *port)
{
	struct connection *connection;

	DL_FOREACH(proxy->connections, connection)
		if (connection->purpose == PURPOSE_INBOUND &&
		    connection->target.port == port->number)
			connection_reset(connection);
	for (size_t i = 0; i < ARRAY_SIZE(port->listeners); i++) {
		auto_close int fd = port->listeners[i] ? event_get_fd(port->listeners[i]) : -1;

		if (port->listeners[i])
			event_free(port->listeners[i]);
	}
	DL_DELETE(proxy->ports, port);
	free(port);
}

static int port_open(struct port model, uint64_t deadline_us, struct sbx_error *err)
{
	struct port *port = malloc(sizeof(*port));
	int ret;

	if (!port)
		return error_memory(err);
	*port = model;
	DL_APPEND(model.proxy->ports, port);
	ret = add_listener(port, 0, deadline_us, err) ?: add_listener(port, 1, deadline_us, err);
	if (ret)
		port_close(model.proxy, port);
	return ret;
}

/* Takes the port that an earlier proxy had, if it can. */
static int port_choose(struct proxy *proxy, uint16_t number, struct json_object *earlier,
		       uint64_t deadline_us, struct sbx_error *err)
{
	char key[sizeof("65535")];
	int ret;

	snprintf(key, sizeof(key), "%u", number);
	ret = port_open((struct port){ proxy, number, field_number(earlier, key), true },
			earlier ? deadline_us : 0, err);
	for (int tries = 0; ret && tries < CHOICES_MAX; tries++)
		ret = port_open((struct port){ proxy, number, 0, true }, 0, err);
	return ret;
}

struct json_object *inbound_chosen_ports(const struct proxy *proxy)
{
	struct json_object *ports = NULL;
	const struct port *port;
	char key[sizeof("65535")];

	DL_FOREACH(proxy->ports, port) {
		if (!port->is_chosen)
			continue;
		ports = ports ?: json_object_new_object();
		snprintf(key, sizeof(key), "%u", port->number);
		if (ports)
			json_object_object_add(ports, key, json_object_new_int(port->host_number));
	}
	return ports;
}

bool inbound_has_port(const struct proxy *proxy, uint16_t number)
{
	const struct port *port;

	DL_SEARCH_SCALAR(proxy->ports, port, host_number, number);
	return port;
}

struct wanted {
	uint16_t number;
	bool is_chosen;
};

/* Returns how many there are, where LISTEN_PORTS_MAX + 1 stands for too many. */
static size_t list_ports(const struct reach *reach, struct wanted list[LISTEN_PORTS_MAX + 1])
{
	bool seen[2][UINT16_MAX + 1] = { { true }, { true } };
	size_t count = 0;

	for (size_t i = 0; i < reach->count; i++) {
		const struct sbx_net_rule *range = reach->rules[i].entry.ranges;
		const bool is_chosen = reach->rules[i].entry.any_host_port;

		if (range->kind != SBX_NET_LISTEN)
			continue;
		for (size_t n = range->port_min; n <= range->port_max && count <= LISTEN_PORTS_MAX;
		     n++) {
			if (!seen[is_chosen][n])
				list[count++] = (struct wanted){ n, is_chosen };
			seen[is_chosen][n] = true;
		}
	}
	return count;
}

int inbound_follow_rules(struct proxy *proxy, struct json_object *earlier, struct sbx_error *err)
{
	const uint64_t deadline_us = clock_now_us() + BIND_PATIENCE_US;
	struct wanted list[LISTEN_PORTS_MAX + 1];
	size_t count = list_ports(&proxy->reach, list);
	const bool too_many = count > LISTEN_PORTS_MAX;
	struct port *port, *next;
	int ret = 0;

	DL_FOREACH_SAFE(proxy->ports, port, next) {
		size_t i = 0;

		while (i < count &&
		       (list[i].number != port->number || list[i].is_chosen != port->is_chosen))
			i++;
		if (i == count)
			port_close(proxy, port);
		else
			list[i] = list[--count];
	}
	if (too_many)
		return error_set(err, SBX_ERR_LIMIT,
				 "net.listen: a private network takes at most %d ports",
				 LISTEN_PORTS_MAX);
	for (const struct wanted *it = list; it < list + count; it++) {
		const struct port fixed = { proxy, it->number, it->number };

		if (it->is_chosen)
			ret = port_choose(proxy, it->number, earlier, deadline_us, err) ?: ret;
		else
			ret = port_open(fixed, deadline_us, err) ?: ret;
	}
	return ret;
}
