// SPDX-License-Identifier: MIT
/*
 * A private network has only a loopback. With a proxy, every address is local to it, so that a
 * packet can reach the proxy's sockets whatever it is addressed to, and nothing else.
 */
#include "pool/process/network.h"

#include <net/if.h>
#include <netinet/in.h>
#include <sys/ioctl.h>

#include <linux/rtnetlink.h>

#include <sbx_net.h>

#include "pool/process/divert.h"
#include "pool/process/netlink.h"
#include "pool/process/ports.h"
#include "protocol/wire.h"

#define LOOPBACK_INDEX 1

int network_start_loopback(void)
{
	struct ifreq request = { .ifr_name = "lo",
				 .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING };
	auto_close int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	return fd < 0 || ioctl(fd, SIOCSIFFLAGS, &request) < 0 ? -errno : 0;
}

/*
 * Makes every address of FAMILY local, and adds the address OWN: getaddrinfo() hides a family in
 * which the host has only a loopback address.
 */
static int claim_family(int family, const void *own, size_t size)
{
	const struct ifaddrmsg address = { family, size * 8, IFA_F_NODAD, RT_SCOPE_UNIVERSE,
					   LOOPBACK_INDEX };
	const struct rtmsg route = { .rtm_family = family,
				     .rtm_table = RT_TABLE_LOCAL,
				     .rtm_protocol = RTPROT_STATIC,
				     .rtm_scope = RT_SCOPE_HOST,
				     .rtm_type = RTN_LOCAL };
	struct batch batch = { 0 };

	mnl_attr_put(batch_add(&batch, RTM_NEWADDR, NLM_F_CREATE, &address, sizeof(address)),
		     IFA_LOCAL, size, own);
	mnl_attr_put_u32(batch_add(&batch, RTM_NEWROUTE, NLM_F_CREATE, &route, sizeof(route)),
			 RTA_OIF, LOOPBACK_INDEX);
	return batch_send(&batch, NETLINK_ROUTE);
}

int network_bind_everywhere(bool dual, int type, uint16_t port)
{
	const struct sockaddr_in6 six = { AF_INET6, htons(port) };
	const struct sockaddr_in four = { AF_INET, htons(port) };
	auto_close int fd =
		socket(dual ? AF_INET6 : AF_INET, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	const int on = 1;

	if (fd < 0 || setsockopt(fd, SOL_IP, IP_TRANSPARENT, &on, sizeof(on)) < 0 ||
	    bind(fd, dual ? (const void *)&six : &four, dual ? sizeof(six) : sizeof(four)) < 0 ||
	    (type == SOCK_STREAM && listen(fd, SOMAXCONN) < 0))
		return -errno;
	return take_fd(&fd);
}

static int send_listener(int to_fd, bool dual, uint16_t port, const char *gap)
{
	auto_close int fd = network_bind_everywhere(dual, SOCK_STREAM, port);
	struct json_object *message;

	if (fd < 0)
		return fd;
	message = message_new("listener");
	field_set_text(message, "gap", gap);
	return wire_send(to_fd, message, &fd, 1, NULL);
}

/* Without nftables, each port that the rules name gets a listener of its own. */
static int send_listeners(int to_fd, bool dual, const struct spec *spec)
{
	auto_cleanup(ports_done) struct ports ports = { 0 };
	int ret = ports_list(spec, &ports);

	for (size_t i = 0; !ret && i < ports.count; i++)
		ret = send_listener(to_fd, dual, ports.numbers[i], i ? NULL : ports.gap);
	return ret;
}

int network_claim_all(void)
{
	static const struct in6_addr own_six = { .s6_addr = { 0xfd, 's', 'b', 'x', [15] = 1 } };
	const struct in_addr own_four = { htonl(SBX_PROXY_ADDRESS) };
	/* A host can have IPv6 turned off. */
	bool dual = !claim_family(AF_INET6, &own_six, sizeof(own_six));

	return claim_family(AF_INET, &own_four, sizeof(own_four)) ?: dual;
}

static int open_gateway(const struct spec *spec, struct gateway *gateway)
{
	auto_cleanup(close_pair) int ends[2] = { -1, -1 };
	int dual = network_claim_all();

	if (dual < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return dual < 0 ? dual : -errno;
	gateway->listeners_fd = take_fd(&ends[0]);
	gateway->resolver_fd = network_bind_everywhere(dual, SOCK_DGRAM, SBX_RESOLVER_PORT);
	if (gateway->resolver_fd < 0)
		return gateway->resolver_fd;
	if (divert_connections(spec, NETWORK_LISTENER_PORT))
		return send_listeners(ends[1], dual, spec);
	return send_listener(ends[1], dual, NETWORK_LISTENER_PORT, NULL);
}

int network_open_gateway(const struct spec *spec, struct gateway *gateway, struct sbx_error *err)
{
	int ret = open_gateway(spec, gateway);

	return ret ? error_system(err, ret, "cannot open the sandbox's network to the proxy") : 0;
}
