// SPDX-License-Identifier: MIT
/*
 * TCP and UDP addresses, judged as bpf/net.bpf.c does. This only reports denials. The rules are
 * enforced by the sandbox's own network and its proxy, or Landlock's rules for ports.
 */
#include <arpa/inet.h>
#include <string.h>

#include <sbx_net.h>

#include "pool/worker/supervisor/handlers.h"

static bool read_address(struct call *call, struct sockaddr_in6 *out)
{
	socklen_t size = call_rest(call, 2);
	union {
		struct sockaddr_in v4;
		struct sockaddr_in6 v6;
	} given = { 0 };

	if (size < sizeof(given.v4) || caller_read(&call->caller, call_rest(call, 1), &given,
						   size < sizeof(given) ? size : sizeof(given)))
		return false;
	*out = given.v6;
	if (given.v4.sin_family != AF_INET)
		return given.v6.sin6_family == AF_INET6;
	out->sin6_addr =
		(struct in6_addr){ .s6_addr32 = { 0, 0, htonl(0xffff), given.v4.sin_addr.s_addr } };
	return true;
}

static bool is_in_ipv4(const struct in6_addr *address, uint32_t network, unsigned int bits)
{
	return IN6_IS_ADDR_V4MAPPED(address) &&
	       !((ntohl(address->s6_addr32[3]) ^ network) >> (32 - bits));
}

static bool is_loopback(const struct in6_addr *address)
{
	return IN6_IS_ADDR_LOOPBACK(address) || is_in_ipv4(address, INADDR_LOOPBACK, 8);
}

static bool is_for_proxy(const struct sockaddr_in6 *to)
{
	return ntohs(to->sin6_port) == SBX_RESOLVER_PORT ||
	       (IN6_IS_ADDR_V4MAPPED(&to->sin6_addr) &&
		SBX_IS_FOR_PROXY(ntohl(to->sin6_addr.s6_addr32[3])));
}

static bool read_destination(struct call *call, struct sockaddr_in6 *to)
{
	if (!read_address(call, to))
		return false;
	if (IN6_IS_ADDR_UNSPECIFIED(&to->sin6_addr))
		to->sin6_addr = in6addr_loopback;
	else if (is_in_ipv4(&to->sin6_addr, INADDR_ANY, 32))
		to->sin6_addr.s6_addr32[3] = htonl(INADDR_LOOPBACK);
	return true;
}

/* The sandbox's own loopback refuses the connection, as it would while a server there starts. */
long serve_loopback_connect(struct call *call)
{
	struct sockaddr_in6 to;

	if (!(judge_flags() & SBX_TABLE_HOST_NET) && read_destination(call, &to) &&
	    is_loopback(&to.sin6_addr) && !judge_may_connect(&to.sin6_addr, ntohs(to.sin6_port)) &&
	    listeners_only_on_host(ntohs(to.sin6_port)))
		judge_address(call, SBX_OP_CONNECT, &to.sin6_addr, ntohs(to.sin6_port));
	return CALL_CONTINUE;
}

long serve_inet_connect(struct call *call)
{
	const uint32_t flags = judge_flags();
	struct sockaddr_in6 to;

	if (!read_destination(call, &to) || (flags & SBX_TABLE_PROXY && is_for_proxy(&to)))
		return CALL_CONTINUE;
	if (!(flags & SBX_TABLE_HOST_NET) && is_loopback(&to.sin6_addr))
		return serve_loopback_connect(call);
	return judge_address(call, SBX_OP_CONNECT, &to.sin6_addr, ntohs(to.sin6_port))
		       ?: CALL_CONTINUE;
}

long serve_inet_bind(struct call *call)
{
	struct sockaddr_in6 at;

	if (!(judge_flags() & SBX_TABLE_HOST_NET) || !read_address(call, &at) || !at.sin6_port)
		return CALL_CONTINUE;
	return judge_address(call, SBX_OP_LISTEN, &at.sin6_addr, ntohs(at.sin6_port))
		       ?: CALL_CONTINUE;
}
