// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* TCP and UDP. An address is judged in event.object, as IPv6. */
#include "check.h"

#include <sbx_net.h>

#define NETLINK_ROUTE 0
#define IPPROTO_IP_LEVEL 0
#define IP_RETOPTS 7
#define IPPROTO_IPV6_LEVEL 41
#define IPPROTO_ROUTING_HEADER 43
#define IPV6_2292RTHDR 5
#define IPV6_RTHDR 57
#define CONTROL_MESSAGES_MAX 16

static __always_inline bool kind_is_allowed(int family, int type, int protocol)
{
	if (family == AF_INET || family == AF_INET6)
		return (type == SOCK_STREAM && (!protocol || protocol == IPPROTO_TCP)) ||
		       (type == SOCK_DGRAM && (!protocol || protocol == IPPROTO_UDP));
	/* getaddrinfo() and getifaddrs() list the interfaces through netlink. */
	return family == AF_UNIX || (family == AF_NETLINK && protocol == NETLINK_ROUTE);
}

static __always_inline int refuse_kind(struct check *check, int family, int type, int protocol)
{
	check->event.object[0] = family;
	check->event.object[1] = type;
	check->event.object[2] = protocol;
	return audit_denial(check, SBX_REASON_SOCKET_KIND, 0);
}

SEC("lsm/socket_create")
int BPF_PROG(sbx_socket_create, int family, int type, int protocol, int kernel, int ret)
{
	if (kernel || kind_is_allowed(family, type, protocol))
		return hook_result(ret);
	return checked(ret, refuse_kind(check, family, type, protocol));
}

/* Sets check->granted if the rule allows the event, and event.rule if it denies it. */
static long rule_step(__u32 index, struct check **context)
{
	const struct arena *arena = arena_get();
	struct check *check = *context;
	struct sbx_report *event = &check->event;
	__u64 rule = check->cursor + (__u64)index * SBX_NET_RULE_WORDS;
	__u32 ports, kind, differs = 0;

	if (!arena)
		return 1;
	ports = arena_word(arena, rule + 8);
	kind = arena_word(arena, rule + 9);
	if (event->port < (__u16)ports || event->port > ports >> 16 ||
	    ((__u16)kind == SBX_NET_LISTEN) != (event->op == SBX_OP_LISTEN))
		return 0;
	for (int i = 0; i < 4; i++)
		differs |= (event->object[i] ^ arena_word(arena, rule + i)) &
			   arena_word(arena, rule + 4 + i);
	if (differs && (__u16)kind != SBX_NET_LISTEN)
		return 0;
	if ((__u16)kind != SBX_NET_DENY) {
		check->granted = 1;
		return 0;
	}
	check->denied = 1;
	event->rule = kind >> 16;
	return 1;
}

static __noinline int judge_rules(struct check *check)
{
	const struct arena *arena = arena_get();
	__u64 table = check->binding.table;

	check->granted = 0;
	check->denied = 0;
	if (arena) {
		check->cursor = table + table_field(arena, table, net_rules);
		bpf_loop(table_field(arena, table, net_rule_count), rule_step, &check, 0);
	}
	if (check->denied)
		return audit_denial(check, SBX_REASON_NET_RULE, 0);
	return check->granted ? 0 : audit_denial(check, SBX_REASON_NET_NO_GRANT, 0);
}

static __always_inline __u32 family_of(const struct socket *socket)
{
	return peek(socket, sk, __sk_common.skc_family);
}

/* This runs for unsandboxed tasks too. */
static __always_inline bool is_inet(const struct socket *socket)
{
	const struct sock *sock = socket->sk;
	__u32 family = sock ? sock->__sk_common.skc_family : AF_UNSPEC;

	return family == AF_INET || family == AF_INET6;
}

/* A socket that came as stdio belongs to the host's stack in either mode. */
static __always_inline bool on_private_stack(const struct check *check, const struct socket *socket)
{
	return !(check->binding.flags & SBX_TABLE_HOST_NET) &&
	       peek(socket, sk, __sk_common.skc_net.net) ==
		       peek(bpf_get_current_task_btf(), nsproxy, net_ns);
}

/*
 * In private mode the rules say what the proxy may reach, and it refuses more than they do. So the
 * rules grant nothing to an inherited host socket, which could be reconnected.
 */
static __always_inline int judge_by_stack(struct check *check, const struct socket *socket)
{
	if (check->binding.flags & SBX_TABLE_HOST_NET || on_private_stack(check, socket))
		return judge_rules(check);
	return audit_denial(check, SBX_REASON_NET_NO_GRANT, 0);
}

/* The address's own family counts: IPv6 sockets take IPv4 ones, and AF_UNSPEC may mean IPv4. */
static __always_inline __u32 read_address(struct sbx_report *event, const struct socket *socket,
					  const void *address)
{
	union {
		__u16 halves[2]; /* family and port */
		__u32 words[6];
	} raw = { 0 };

	bpf_probe_read_kernel(&raw, sizeof(raw), address);
	event->port = bpf_ntohs(raw.halves[1]);
	if (raw.halves[0] == AF_INET || family_of(socket) == AF_INET) {
		event->object[2] = MAPPED_PREFIX;
		event->object[3] = raw.words[1];
	} else {
		for (int i = 0; i < 4; i++)
			event->object[i] = raw.words[2 + i];
	}
	return raw.halves[0];
}

/*
 * The kernel replaces an unspecified destination (0.0.0.0 or ::) with the socket's own address, or
 * with loopback. For a socket that was made in the sandbox, steer.bpf.c forces loopback.
 */
static __always_inline void resolve_unspecified(struct sbx_report *event,
						const struct socket *socket)
{
	const struct sock_common *common = as(sock_common, peek(socket, sk));
	__u32 *address = event->object;

	if (address[0] || address[1] || address[3])
		return;
	if (address[2] == MAPPED_PREFIX) {
		if (cgroup_sandbox(peek(socket, sk, sk_cgrp_data.cgroup)) != event->origin.sandbox)
			address[3] = peek(common, skc_rcv_saddr);
		address[3] = address[3] ?: LOOPBACK_V4;
	} else if (!address[2] &&
		   peek(common, skc_v6_rcv_saddr.in6_u.u6_addr32[2]) == MAPPED_PREFIX) {
		address[2] = MAPPED_PREFIX;
		address[3] = LOOPBACK_V4;
	} else if (!address[2]) {
		address[3] = bpf_htonl(1);
	}
}

static __always_inline bool is_loopback(const __u32 *address)
{
	if (address[0] || address[1])
		return false;
	if (address[2] == MAPPED_PREFIX)
		return bpf_ntohl(address[3]) >> 24 == 127;
	return !address[2] && address[3] == bpf_htonl(1);
}

/* The proxy judges these by name. */
static __always_inline bool is_for_proxy(const struct check *check)
{
	const __u32 *address = check->event.object;

	return check->binding.flags & SBX_TABLE_PROXY &&
	       (check->event.port == SBX_RESOLVER_PORT ||
		(!address[0] && !address[1] && address[2] == MAPPED_PREFIX &&
		 SBX_IS_FOR_PROXY(bpf_ntohl(address[3]))));
}

static __always_inline int judge_destination(struct check *check, const struct socket *socket,
					     const void *address, bool sending)
{
	struct sbx_report *event = &check->event;

	/* AF_UNSPEC disconnects or means "no address", except where IPv4 UDP sends to it. */
	if (read_address(event, socket, address) == AF_UNSPEC &&
	    !(sending && family_of(socket) == AF_INET))
		return 0;
	event->op = SBX_OP_CONNECT;
	resolve_unspecified(event, socket);
	if (on_private_stack(check, socket) && (is_loopback(event->object) || is_for_proxy(check)))
		return 0;
	return judge_by_stack(check, socket);
}

SEC("lsm/socket_connect")
int BPF_PROG(sbx_socket_connect, struct socket *socket, void *address, int size, int ret)
{
	if (!is_inet(socket))
		return hook_result(ret);
	return checked(ret, judge_destination(check, socket, address, false));
}

/* A source route would send the packet to another address than the one that was judged. */
static __always_inline bool may_reroute(const struct msghdr *message)
{
	const char *control = peek(message, msg_control);
	__u64 size = message->msg_controllen;
	__u64 at = 0;

	for (int i = 0; i < CONTROL_MESSAGES_MAX && at < size; i++) {
		struct cmsghdr header = { 0 };

		bpf_probe_read_kernel(&header, sizeof(header), control + at);
		if (header.cmsg_level == IPPROTO_IPV6_LEVEL &&
		    (header.cmsg_type == IPV6_RTHDR || header.cmsg_type == IPV6_2292RTHDR))
			return true;
		if (header.cmsg_level == IPPROTO_IP_LEVEL && header.cmsg_type == IP_RETOPTS)
			return true;
		at += (header.cmsg_len + 7) & ~7ULL;
	}
	return at < size;
}

/* Covers unconnected UDP, and TCP Fast Open, which connects here. */
SEC("lsm/socket_sendmsg")
int BPF_PROG(sbx_socket_sendmsg, struct socket *socket, struct msghdr *message, int size, int ret)
{
	if (message->msg_controllen && is_inet(socket) && !task_is_outside() &&
	    may_reroute(message))
		return checked(ret, refuse_kind(check, (int)family_of(socket), SOCK_DGRAM,
						IPPROTO_ROUTING_HEADER));
	if (!message->msg_namelen || !is_inet(socket) || task_is_outside() ||
	    !peek(message, msg_name))
		return hook_result(ret);
	return checked(ret, judge_destination(check, socket, peek(message, msg_name), true));
}

static __always_inline int judge_bind(struct check *check, const struct socket *socket,
				      const void *address)
{
	read_address(&check->event, socket, address);
	check->event.op = SBX_OP_LISTEN;
	/* Clients bind to port 0. A listener on such a port is stopped in listen(). */
	if (on_private_stack(check, socket) || !check->event.port)
		return 0;
	return judge_by_stack(check, socket);
}

static __always_inline int judge_unix_bind(struct check *check, const struct socket *socket)
{
	if (!(check->binding.flags & SBX_TABLE_NO_SOCKETS) || family_of(socket) != AF_UNIX)
		return 0;
	check->event.op = SBX_OP_LISTEN;
	return audit_denial(check, SBX_REASON_NET_RULE, SBX_RIGHT_UNIX);
}

SEC("lsm/socket_bind")
int BPF_PROG(sbx_socket_bind, struct socket *socket, void *address, int size, int ret)
{
	if (!is_inet(socket))
		return checked(ret, judge_unix_bind(check, socket));
	return checked(ret, judge_bind(check, socket, address));
}

static __always_inline int judge_listen(struct check *check, const struct socket *socket)
{
	const struct sock_common *common = as(sock_common, peek(socket, sk));
	struct sbx_report *event = &check->event;

	if (on_private_stack(check, socket))
		return 0;
	event->op = SBX_OP_LISTEN;
	event->port = peek(common, skc_num);
	if (family_of(socket) == AF_INET) {
		event->object[2] = MAPPED_PREFIX;
		event->object[3] = peek(common, skc_rcv_saddr);
	} else {
		bpf_core_read(event->object, sizeof(event->object), &common->skc_v6_rcv_saddr);
	}
	return judge_by_stack(check, socket);
}

SEC("lsm/socket_listen")
int BPF_PROG(sbx_socket_listen, struct socket *socket, int backlog, int ret)
{
	if (!is_inet(socket))
		return hook_result(ret);
	return checked(ret, judge_listen(check, socket));
}
