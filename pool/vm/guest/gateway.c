// SPDX-License-Identifier: MIT
#include "pool/vm/guest/gateway.h"

#include <netinet/ip.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/socket.h>

#include <linux/filter.h>
#include <linux/inet_diag.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>

#include <sbx_net.h>

#include "pool/process/divert.h"
#include "pool/process/network.h"
#include "pool/vm/guest/commands.h"
#include "pool/vm/stream.h"

#define SOCKET_FLAGS (SOCK_NONBLOCK | SOCK_CLOEXEC)
#define DNS_HEADER_SIZE 12
#define DNS_IS_ANSWER 0x80
#define DNS_REFUSED 5

struct query {
	uint64_t id;
	struct sockaddr_in6 from;
	struct in6_pktinfo to;
	struct buffer text;
};

union control {
	struct cmsghdr header;
	char space[CMSG_SPACE(sizeof(struct in6_pktinfo))];
};

static int listener_fd, resolver_fd, diag_fd, attempts_fd = -1;
static bool diverts;
static struct query queries[VM_QUERIES_MAX];
static uint64_t query_count;

void gateway_open(void)
{
	must(network_start_loopback(), "the loopback");
	must(network_claim_all(), "the loopback's addresses");
	listener_fd = must(network_bind_everywhere(true, SOCK_STREAM, NETWORK_LISTENER_PORT),
			   "the gateway");
	resolver_fd =
		must(network_bind_everywhere(true, SOCK_DGRAM, SBX_RESOLVER_PORT), "the resolver");
	must(setsockopt(resolver_fd, SOL_IPV6, IPV6_RECVPKTINFO, &(int){ 1 }, sizeof(int)),
	     "the resolver");
	must(setsockopt(listener_fd, SOL_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)),
	     "the gateway");
	diag_fd = must(socket(AF_NETLINK, SOCK_RAW | SOCKET_FLAGS, NETLINK_SOCK_DIAG), "sock_diag");
}

/* Returns a socket that gets a copy of the first packet of each TCP connection over IPv4. */
static int open_attempts(void)
{
	static struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_B | BPF_ABS,
			 sizeof(struct ip) + offsetof(struct tcphdr, th_flags)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, TH_SYN, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, sizeof(struct ip) + sizeof(struct tcphdr)),
		BPF_STMT(BPF_RET | BPF_K, 0),
	};
	const struct sock_fprog filter = { ARRAY_SIZE(code), code };
	int fd = must(socket(AF_INET, SOCK_RAW | SOCKET_FLAGS, IPPROTO_TCP), "a raw socket");

	must(setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof(filter)), "a filter");
	return fd;
}

void gateway_renew(void)
{
	if (diverts)
		must(divert_clear(), "cannot clear the network's rules");
	diverts = agent.spec.header->flags & SPEC_PROXY;
	if (diverts) {
		close_fd(&attempts_fd);
		must(divert_connections(&agent.spec, NETWORK_LISTENER_PORT), "the network's rules");
	} else if (attempts_fd < 0) {
		attempts_fd = open_attempts();
	}
}

static uint64_t cgroup_in(const struct nlmsghdr *reply)
{
	const struct rtattr *attribute =
		(const void *)((const char *)reply + NLMSG_SPACE(sizeof(struct inet_diag_msg)));
	int size = (int)reply->nlmsg_len - (int)NLMSG_SPACE(sizeof(struct inet_diag_msg));
	uint64_t id = 0;

	for (; reply->nlmsg_type == SOCK_DIAG_BY_FAMILY && RTA_OK(attribute, size);
	     attribute = RTA_NEXT(attribute, size))
		if (attribute->rta_type == INET_DIAG_CGROUP_ID)
			memcpy(&id, RTA_DATA(attribute), sizeof(id));
	return id;
}

static void copy_address(uint32_t to[4], const struct in6_addr *from)
{
	if (IN6_IS_ADDR_V4MAPPED(from))
		to[0] = from->s6_addr32[3];
	else
		memcpy(to, from, sizeof(*from));
}

/* The command whose socket at FROM has sent to TO. */
static uint64_t find_sender(int protocol, const struct sockaddr_in6 *from,
			    const struct sockaddr_in6 *to)
{
	/* For UDP, the kernel takes the two ends the other way round. */
	const struct sockaddr_in6 *source = protocol == IPPROTO_UDP ? to : from;
	const struct sockaddr_in6 *target = protocol == IPPROTO_UDP ? from : to;
	struct {
		struct nlmsghdr header;
		struct inet_diag_req_v2 body;
	} request = {
		{ sizeof(request), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST },
		{ IN6_IS_ADDR_V4MAPPED(&from->sin6_addr) ? AF_INET : AF_INET6, protocol,
		  .id = { source->sin6_port, target->sin6_port,
			  .idiag_cookie = { INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE } } },
	};
	union {
		struct nlmsghdr header;
		char bytes[1024];
	} reply;

	copy_address(request.body.id.idiag_src, &source->sin6_addr);
	copy_address(request.body.id.idiag_dst, &target->sin6_addr);
	if (send(diag_fd, &request, sizeof(request), 0) < 0 ||
	    recv(diag_fd, &reply, sizeof(reply), 0) < (ssize_t)sizeof(reply.header))
		return commands_find_by_cgroup(0);
	return commands_find_by_cgroup(cgroup_in(&reply.header));
}

static void on_connection(void *unused, short events)
{
	uint64_t id = VM_GUEST_STREAM | agent.streams_opened++;
	struct sockaddr_in6 from = { 0 }, to = { 0 };
	auto_close int fd = accept4(listener_fd, (struct sockaddr *)&from,
				    &(socklen_t){ sizeof(from) }, SOCKET_FLAGS);
	struct vm_dial dial;

	if (getsockname(fd, (struct sockaddr *)&to, &(socklen_t){ sizeof(to) }) < 0)
		return;
	dial = (struct vm_dial){ { find_sender(IPPROTO_TCP, &from, &to) },
				 to.sin6_addr,
				 ntohs(to.sin6_port) };
	if (stream_open(&agent.port, id, take_fd(&fd), STREAM_READS | STREAM_WRITES))
		port_send(&agent.port, VM_CONNECT, id, &dial, sizeof(dial));
}

/* Without a proxy the guest's own kernel has refused it. The host tries too, for the report. */
static void on_attempt(void *unused, short events)
{
	struct {
		struct ip ip;
		struct tcphdr tcp;
	} packet;

	while (recv(attempts_fd, &packet, sizeof(packet), 0) == sizeof(packet)) {
		const uint32_t address = packet.ip.ip_dst.s_addr;
		const struct vm_dial dial = { { commands_find_by_cgroup(0) },
					      { .s6_addr32 = { 0, 0, htonl(0xffff), address } },
					      ntohs(packet.tcp.th_dport) };

		if (ntohl(address) >> IN_CLASSA_NSHIFT != IN_LOOPBACKNET)
			port_send(&agent.port, VM_CONNECT, VM_GUEST_STREAM | agent.streams_opened++,
				  &dial, sizeof(dial));
	}
}

static void on_query(void *unused, short events)
{
	struct query *query = &queries[query_count % VM_QUERIES_MAX];
	char text[VM_QUERY_MAX];
	union control control;
	struct msghdr header = {
		&query->from, sizeof(query->from), &(struct iovec){ text, sizeof(text) }, 1,
		&control,     sizeof(control)
	};
	ssize_t size = recvmsg(resolver_fd, &header, 0);
	struct sockaddr_in6 to = { AF_INET6, htons(SBX_RESOLVER_PORT) };
	struct vm_dial dial;

	if (size < DNS_HEADER_SIZE || !CMSG_FIRSTHDR(&header))
		return;
	memcpy(&query->to, CMSG_DATA(&control.header), sizeof(query->to));
	query->id = query_count++;
	buffer_done(&query->text);
	buffer_add(&query->text, text, size);
	to.sin6_addr = query->to.ipi6_addr;
	dial = (struct vm_dial){ { find_sender(IPPROTO_UDP, &query->from, &to) }, to.sin6_addr };
	port_send_with(&agent.port, VM_QUERY, query->id, &dial, sizeof(dial), text, size);
}

void gateway_answer(uint64_t id, const void *answer, size_t size)
{
	struct query *query = &queries[id % VM_QUERIES_MAX];
	union control control = { { CMSG_LEN(sizeof(query->to)), SOL_IPV6, IPV6_PKTINFO } };
	struct iovec data = { (void *)answer, size };
	const struct msghdr header = { &query->from, sizeof(query->from), &data, 1,
				       &control,     sizeof(control) };

	if (query->id != id || !query->text.size)
		return;
	if (!size) {
		query->text.data[2] |= (char)DNS_IS_ANSWER;
		query->text.data[3] = DNS_REFUSED;
		data = (struct iovec){ query->text.data, query->text.size };
	}
	memcpy(CMSG_DATA(&control.header), &query->to, sizeof(query->to));
	sendmsg(resolver_fd, &header, 0);
	buffer_done(&query->text);
}

/* On the loopback, a refusal has arrived by the time that connect() returns. */
static int connect_locally(const struct in6_addr *address, uint16_t port)
{
	const struct sockaddr_in6 to = { AF_INET6, htons(port), .sin6_addr = *address };
	auto_close int fd = socket(AF_INET6, SOCK_STREAM | SOCKET_FLAGS, 0);
	int error = 0;

	if (connect(fd, (const struct sockaddr *)&to, sizeof(to)) < 0 && errno != EINPROGRESS)
		return -1;
	setsockopt(fd, SOL_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){ sizeof(error) });
	return error ? -1 : take_fd(&fd);
}

void gateway_accept(uint64_t id, uint16_t port)
{
	const struct in6_addr four = { .s6_addr32 = { 0, 0, htonl(0xffff),
						      htonl(INADDR_LOOPBACK) } };
	int fd = connect_locally(&four, port);

	if (fd < 0)
		fd = connect_locally(&in6addr_loopback, port);
	if (fd < 0)
		port_send(&agent.port, VM_RESET, id, NULL, 0);
	else
		stream_open(&agent.port, id, fd, STREAM_READS | STREAM_WRITES);
}

void gateway_watch(struct watches *watches)
{
	watches_add(watches, listener_fd, POLLIN, on_connection, NULL);
	watches_add(watches, resolver_fd, POLLIN, on_query, NULL);
	watches_add(watches, attempts_fd, POLLIN, on_attempt, NULL);
}
