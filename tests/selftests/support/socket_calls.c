// SPDX-License-Identifier: MIT
#include "socket_calls.h"

#include <arpa/inet.h>
#include <netinet/ip.h>
#include <poll.h>
#include <stddef.h>
#include <string.h>
#include <sys/un.h>

#define TYPE_MASK 0xff
#define PATIENCE_MS 10000

struct endpoint {
	int fd;
	socklen_t size;
	union {
		struct sockaddr any;
		struct sockaddr_in v4;
		struct sockaddr_in6 v6;
		struct sockaddr_un local;
	};
};

static void parse_address(struct endpoint *end, const char *text)
{
	const char *colon = strrchr(text, ':');
	in_port_t port = colon ? htons(strtoul(colon + 1, NULL, 10)) : 0;
	char host[INET6_ADDRSTRLEN];

	if (!colon) {
		end->local.sun_family = AF_UNIX;
		snprintf(end->local.sun_path, sizeof(end->local.sun_path), "%s", text);
		end->size = offsetof(struct sockaddr_un, sun_path) + strlen(end->local.sun_path);
		if (text[0] == '@')
			end->local.sun_path[0] = '\0';
	} else if (text[0] == '[') {
		snprintf(host, sizeof(host), "%.*s", (int)(colon - text) - 2, text + 1);
		end->v6 = (struct sockaddr_in6){ .sin6_family = AF_INET6, .sin6_port = port };
		end->size = inet_pton(AF_INET6, host, &end->v6.sin6_addr) ? sizeof(end->v6) : 0;
	} else {
		snprintf(host, sizeof(host), "%.*s", (int)(colon - text), text);
		end->v4 = (struct sockaddr_in){ .sin_family = AF_INET, .sin_port = port };
		end->size = inet_pton(AF_INET, host, &end->v4.sin_addr) ? sizeof(end->v4) : 0;
	}
}

static struct endpoint endpoint_open(const struct call *call)
{
	struct endpoint end = { 0 };

	parse_address(&end, call->path);
	end.fd = socket(call->number & VIA_IPV6 ? AF_INET6 : end.any.sa_family,
			(call->number & TYPE_MASK) | SOCK_CLOEXEC, 0);
	if (call->number & AS_UNSPEC)
		end.any.sa_family = AF_UNSPEC;
	return end;
}

static void endpoint_close(struct endpoint *end)
{
	close_fd(&end->fd);
}

#define auto_endpoint auto_cleanup(endpoint_close) struct endpoint

long call_connect(const struct call *call)
{
	auto_endpoint end = endpoint_open(call);

	return result_of(connect(end.fd, &end.any, end.size));
}

long call_send_to(const struct call *call)
{
	auto_endpoint end = endpoint_open(call);
	int flags = (call->number & TYPE_MASK) == SOCK_STREAM ? MSG_FASTOPEN : 0;

	return result_of(sendto(end.fd, "x", 1, flags | MSG_NOSIGNAL, &end.any, end.size));
}

/* Sends to `other` and then to the path in one sendmmsg(), which may skip the hook for repeats. */
long call_send_many(const struct call *call)
{
	auto_endpoint end = endpoint_open(call);
	struct iovec data = { "x", 1 };
	struct endpoint first = { 0 };
	struct mmsghdr messages[2];
	long sent;

	parse_address(&first, call->other);
	messages[0].msg_hdr = (struct msghdr){ &first.any, first.size, &data, 1 };
	messages[1].msg_hdr = (struct msghdr){ &end.any, end.size, &data, 1 };
	sent = result_of(sendmmsg(end.fd, messages, 2, 0));
	/* The kernel drops the second message's error. */
	return sent == 1 ? -ECANCELED : sent;
}

union route {
	struct cmsghdr header;
	uint8_t bytes[CMSG_SPACE(24)];
};

static void route_through(union route *route, const char *address)
{
	static const uint8_t loose[] = { IPOPT_NOP, IPOPT_LSRR, 7, 4 }, mobile[8] = { 0, 2, 2, 1 };
	uint8_t *data = route->bytes + CMSG_LEN(0);
	struct endpoint hop = { 0 };

	parse_address(&hop, address);
	if (hop.any.sa_family == AF_INET) {
		route->header = (struct cmsghdr){ CMSG_LEN(8), IPPROTO_IP, IP_RETOPTS };
		memcpy(mempcpy(data, loose, sizeof(loose)), &hop.v4.sin_addr, 4);
	} else {
		route->header = (struct cmsghdr){ CMSG_LEN(24), IPPROTO_IPV6, IPV6_RTHDR };
		memcpy(mempcpy(data, mobile, sizeof(mobile)), &hop.v6.sin6_addr, 16);
	}
}

long call_send_routed(const struct call *call)
{
	auto_endpoint end = endpoint_open(call);
	union route route = { .bytes = { 0 } };
	struct iovec data = { "x", 1 };
	struct mmsghdr messages[] = {
		{ { &end.any, end.size, &data, 1 } },
		{ { &end.any, end.size, &data, 1, &route } },
	};
	long sent;

	route_through(&route, call->other);
	messages[1].msg_hdr.msg_controllen = route.header.cmsg_len;
	if (!(call->number & AS_REPEAT))
		return result_of(sendmsg(end.fd, &messages[1].msg_hdr, 0));
	sent = result_of(sendmmsg(end.fd, messages, 2, 0));
	return sent == 1 ? -ECANCELED : sent;
}

long call_reach_loopback(const struct call *call)
{
	int type = (int)call->number & TYPE_MASK;
	auto_close int server =
		(int)call_open_server(&(struct call){ NULL, LOOPBACK_SERVER, type });
	auto_endpoint end = endpoint_open(call);
	struct endpoint own = { 0 };

	if (server < 0)
		return server;
	parse_address(&own, call->other);
	if (bind(end.fd, &own.any, own.size) < 0 ||
	    (type == SOCK_STREAM ? connect(end.fd, &end.any, end.size)
				 : sendto(end.fd, "x", 1, 0, &end.any, end.size)) < 0)
		return -errno;
	return poll(&(struct pollfd){ server, POLLIN }, 1, PATIENCE_MS) > 0 ? 0 : -ETIMEDOUT;
}

long call_bind(const struct call *call)
{
	auto_endpoint end = endpoint_open(call);

	return result_of(bind(end.fd, &end.any, end.size));
}

long call_open_server(const struct call *call)
{
	auto_endpoint end = endpoint_open(call);

	if (!(call->number & UNBOUND) && bind(end.fd, &end.any, end.size) < 0)
		return -errno;
	if ((call->number & TYPE_MASK) != SOCK_DGRAM && listen(end.fd, SOMAXCONN) < 0)
		return -errno;
	return take_fd(&end.fd);
}

long call_listen(const struct call *call)
{
	long fd = call_open_server(call);

	return fd < 0 ? fd : result_closing(fd);
}

long call_socket(const struct call *call)
{
	return result_closing(
		socket(call->number >> 24, call->number >> 16 & 0xff, call->number & 0xffff));
}
