// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * Programs on the agent's cgroup. They stop a socket from sending to an address other than the one
 * that was checked.
 */
#include "kernel.h"

#define IPV4_PLAIN 0x45 /* the version, and a header without options */
#define IPV6_NEXT_HEADER 6
#define IPV6_HOP_OPTIONS 0
#define IPV6_ROUTING 43
#define IPV6_DESTINATION_OPTIONS 60

/*
 * The socket_sendmsg hook refuses a source route, but sendmmsg() skips that hook for a message to
 * the same address as the last. So any packet whose header could hold a source route is dropped
 * here, and the sender gets EPERM.
 */
SEC("cgroup_skb/egress")
int sbx_egress(struct __sk_buff *packet)
{
	__u8 head[8];
	__u8 next;

	if (bpf_skb_load_bytes(packet, 0, head, sizeof(head)))
		return false;
	if (head[0] >> 4 != 6)
		return head[0] == IPV4_PLAIN;
	next = head[IPV6_NEXT_HEADER];
	return next != IPV6_HOP_OPTIONS && next != IPV6_ROUTING && next != IPV6_DESTINATION_OPTIONS;
}

/*
 * The kernel would replace 0.0.0.0 with the sender's source address, which can be any of the
 * host's.
 */
static __always_inline int prefer_loopback(struct bpf_sock_addr *to)
{
	if (!to->user_ip4)
		to->user_ip4 = LOOPBACK_V4;
	return true;
}

SEC("cgroup/connect4")
int sbx_connect4(struct bpf_sock_addr *to)
{
	return prefer_loopback(to);
}

/* IPv6 sockets come here too, with a mapped address. */
SEC("cgroup/sendmsg4")
int sbx_sendmsg4(struct bpf_sock_addr *to)
{
	return prefer_loopback(to);
}

SEC("cgroup/connect6")
int sbx_connect6(struct bpf_sock_addr *to)
{
	if (!to->user_ip6[0] && !to->user_ip6[1] && to->user_ip6[2] == MAPPED_PREFIX &&
	    !to->user_ip6[3])
		to->user_ip6[3] = LOOPBACK_V4;
	return true;
}
