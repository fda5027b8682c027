// SPDX-License-Identifier: MIT
#include "pool/vm/host/dial.h"

#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <sbx_net.h>

#include "base/cleanup.h"

#define SOCKET_FLAGS (SOCK_CLOEXEC | SOCK_NONBLOCK)

static int connect_to(int type, const void *address, socklen_t size)
{
	auto_close int fd =
		socket(((const struct sockaddr *)address)->sa_family, type | SOCKET_FLAGS, 0);

	if (fd < 0 || (connect(fd, address, size) < 0 && errno != EINPROGRESS))
		return -errno;
	return take_fd(&fd);
}

static int connect_inet(int type, const struct in6_addr *address, uint16_t port)
{
	const struct sockaddr_in6 six = { AF_INET6, htons(port), .sin6_addr = *address };
	const struct sockaddr_in four = { AF_INET, htons(port), { address->s6_addr32[3] } };

	if (IN6_IS_ADDR_V4MAPPED(address))
		return connect_to(type, &four, sizeof(four));
	return connect_to(type, &six, sizeof(six));
}

int dial_connect(const struct vm_dial *dial)
{
	int fd = connect_inet(SOCK_STREAM, &dial->address, dial->port);

	if (fd >= 0)
		setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	return fd;
}

int dial_query(const struct vm_dial *dial, const void *query, size_t size)
{
	auto_close int fd = connect_inet(SOCK_DGRAM, &dial->address, SBX_RESOLVER_PORT);

	if (fd >= 0 && send(fd, query, size, 0) < 0)
		return -errno;
	return fd < 0 ? fd : take_fd(&fd);
}

int dial_tools(const char *path)
{
	struct sockaddr_un address = { AF_UNIX };

	if (!path)
		return -ENOENT;
	snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
	return connect_to(SOCK_STREAM, &address, sizeof(address));
}

int dial_listen(uint16_t port)
{
	const struct sockaddr_in address = { AF_INET, htons(port), { htonl(INADDR_LOOPBACK) } };
	auto_close int fd = socket(AF_INET, SOCK_STREAM | SOCKET_FLAGS, 0);

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) < 0 ||
	    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)) < 0 ||
	    bind(fd, (const struct sockaddr *)&address, sizeof(address)) < 0 ||
	    listen(fd, SOMAXCONN) < 0)
		return -errno;
	return take_fd(&fd);
}
