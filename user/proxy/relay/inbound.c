// SPDX-License-Identifier: MIT
#include "proxy/relay/inbound.h"

#include <utlist.h>

#include "base/system.h"
#include "proxy/relay/connection.h"

/* The proxy of the sandbox that had the port before may still be ending. */
#define BIND_PATIENCE_US 1000000
#define BIND_RETRY_US 10000

struct port {
	struct proxy *proxy;
	uint16_t number;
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
	auto_close int fd = -1;

	while ((fd = listen_on(address, port->number)) == -EADDRINUSE &&
	       clock_now_us() < deadline_us)
		usleep(BIND_RETRY_US);
	if (index && (fd == -EAFNOSUPPORT || fd == -EADDRNOTAVAIL))
		return 0;
	if (fd < 0)
		return error_system(err, fd, "cannot listen on %s",
				    address_format(address, port->number, text));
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

static int port_open(struct proxy *proxy, uint16_t number, uint64_t deadline_us,
		     struct sbx_error *err)
{
	struct port *port = malloc(sizeof(*port));
	int ret;

	if (!port)
		return error_memory(err);
	*port = (struct port){ proxy, number };
	DL_APPEND(proxy->ports, port);
	ret = add_listener(port, 0, deadline_us, err) ?: add_listener(port, 1, deadline_us, err);
	if (ret)
		port_close(proxy, port);
	return ret;
}

bool inbound_has_port(const struct proxy *proxy, uint16_t number)
{
	const struct port *port;

	DL_SEARCH_SCALAR(proxy->ports, port, number, number);
	return port;
}

/* Returns how many there are, where LISTEN_PORTS_MAX + 1 stands for too many. */
static size_t list_ports(const struct reach *reach, uint16_t numbers[LISTEN_PORTS_MAX + 1])
{
	bool seen[UINT16_MAX + 1] = { [0] = true };
	size_t count = 0;

	for (size_t i = 0; i < reach->count; i++) {
		const struct sbx_net_rule *range = reach->rules[i].entry.ranges;

		if (range->kind != SBX_NET_LISTEN)
			continue;
		for (size_t n = range->port_min; n <= range->port_max && count <= LISTEN_PORTS_MAX;
		     n++) {
			if (!seen[n])
				numbers[count++] = n;
			seen[n] = true;
		}
	}
	return count;
}

int inbound_follow_rules(struct proxy *proxy, struct sbx_error *err)
{
	const uint64_t deadline_us = clock_now_us() + BIND_PATIENCE_US;
	uint16_t numbers[LISTEN_PORTS_MAX + 1];
	const size_t count = list_ports(&proxy->reach, numbers);
	struct port *port, *next;
	int ret = 0;

	DL_FOREACH_SAFE(proxy->ports, port, next) {
		size_t i = 0;

		while (i < count && numbers[i] != port->number)
			i++;
		if (i == count)
			port_close(proxy, port);
	}
	if (count > LISTEN_PORTS_MAX)
		return error_set(err, SBX_ERR_LIMIT,
				 "net.listen: a private network takes at most %d ports",
				 LISTEN_PORTS_MAX);
	for (size_t i = 0; i < count; i++)
		if (!inbound_has_port(proxy, numbers[i]))
			ret = port_open(proxy, numbers[i], deadline_us, err) ?: ret;
	return ret;
}
