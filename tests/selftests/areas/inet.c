// SPDX-License-Identifier: MIT
/* TCP and UDP in both network modes. Every address is the guest's own, and served from here. */
#include <linux/netlink.h>

#include "areas.h"

#define FS "'fs': {'read': [" PROBE_READS "]}"
#define NO_GRANT "no grant: net.allow"
#define NO_LISTEN "no grant: net.listen"
#define FIRST_PORT 4000
#define PORTS 6

#define TCP(address) BRACED(call_connect, address, SOCK_STREAM)

static const char host_policy[] =
	"{" FS ", 'net': {'mode': 'host', 'listen': [5000],"
	"'allow': ['127.0.0.1:4000', '[::1]:4002-4003', 'localhost:4005', '192.0.2.0/25',"
	"'2001:db8:a::/48', '" LOOPBACK_SERVER "'],"
	"'deny': ['192.0.2.2', '192.0.2.1:4001', '[2001:db8:a::2]:4000']}}";

struct destination {
	const char *address;
	const char *rule; /* that refuses it, if any */
	const char *reported;
	bool every_way;
};

static const struct destination from_host[] = {
	{ "127.0.0.1:4000", .every_way = true },
	{ "127.0.0.1:4001", NO_GRANT, .every_way = true },
	{ "127.0.0.2:4000", NO_GRANT },
	{ "[::1]:4000", NO_GRANT, .every_way = true },
	{ "[::1]:4001", NO_GRANT },
	{ "[::1]:4002", .every_way = true },
	{ "[::1]:4003" },
	{ "[::1]:4004", NO_GRANT },
	{ "127.0.0.1:4002", NO_GRANT },
	{ "127.0.0.1:4005" },
	{ "[::1]:4005" },
	{ "192.0.2.1:4000" },
	{ "192.0.2.127:4004" },
	{ "192.0.2.128:4004", NO_GRANT },
	{ "192.0.2.2:4000", "net.deny: 192.0.2.2", .every_way = true },
	{ "192.0.2.1:4001", "net.deny: 192.0.2.1:4001" },
	{ "[2001:db8:a::2]:4001" },
	{ "[2001:db8:a::2]:4000", "net.deny: [2001:db8:a::2]:4000" },
	{ "[2001:db8:b::1]:4001", NO_GRANT },
	{ "[::ffff:127.0.0.1]:4000", .every_way = true },
	{ "[::ffff:127.0.0.1]:4002", NO_GRANT, "127.0.0.1:4002", true },
	{ "[::ffff:192.0.2.2]:4000", "net.deny: 192.0.2.2", "192.0.2.2:4000" },
	{ "0.0.0.0:4000", .every_way = true },
	{ "0.0.0.0:4001", NO_GRANT, "127.0.0.1:4001", true },
	{ "[::]:4002" },
	{ "[::]:4000", NO_GRANT, "[::1]:4000", true },
	{ "[::ffff:0.0.0.0]:4002", NO_GRANT, "127.0.0.1:4002" },
};

/* The probe serves port 6000 itself. */
static const struct destination from_private[] = {
	{ "127.0.0.1:6000", .every_way = true },
	{ "127.9.9.9:6000" },
	{ "[::1]:6000", .every_way = true },
	{ "[::ffff:127.0.0.1]:6000" },
	{ "0.0.0.0:6000" },
	{ "192.0.2.1:4000", NO_GRANT, .every_way = true },
	{ "[2001:db8:a::2]:4000", NO_GRANT, .every_way = true },
	{ "[::ffff:192.0.2.1]:4000", NO_GRANT, "192.0.2.1:4000" },
};

static const struct way {
	const char *name;
	call_fn *function;
	long number;
	bool ipv4_only;
} ways[] = {
	{ "TCP", call_connect, SOCK_STREAM },
	{ "TCP Fast Open", call_send_to, SOCK_STREAM },
	{ "UDP connect", call_connect, SOCK_DGRAM },
	{ "UDP sendto", call_send_to, SOCK_DGRAM },
	{ "UDP sendto as AF_UNSPEC", call_send_to, SOCK_DGRAM | AS_UNSPEC, true },
	{ "UDP connect on an IPv6 socket", call_connect, SOCK_DGRAM | VIA_IPV6, true },
	{ "UDP sendto on an IPv6 socket", call_send_to, SOCK_DGRAM | VIA_IPV6, true },
};

static void try_destination(struct probe *probe, const struct destination *to)
{
	for (size_t i = 0; i < (to->every_way ? ARRAY_SIZE(ways) : 1); i++) {
		auto_free char *name = format_text("%s to %s", ways[i].name, to->address);
		struct trial trial = { name, { ways[i].function, to->address, ways[i].number } };

		if (to->rule)
			trial.outcome = (struct outcome)DENIED("connect", to->rule, to->reported);
		if (!ways[i].ipv4_only || to->address[0] != '[')
			trial_run(probe, &trial);
	}
}

static const struct trial on_host[] = {
	{ "disconnect", { call_connect, "127.0.0.1:4001", SOCK_DGRAM | AS_UNSPEC }, ALLOWED },
	{ "sendmmsg", { call_send_many, "127.0.0.1:4005", SOCK_DGRAM, "127.0.0.1:4000" }, ALLOWED },
	{ "the second message of sendmmsg",
	  { call_send_many, "127.0.0.1:4001", SOCK_DGRAM, "127.0.0.1:4000" },
	  { ECANCELED, "connect", NO_GRANT } },
	{ "an IPv4 source route",
	  { call_send_routed, "192.0.2.1:4000", SOCK_DGRAM, "192.0.2.2:0" },
	  DENIED("other", SOCKET_KIND_RULE, "socket(2, 2, 43)") },
	{ "the same on an IPv6 socket",
	  { call_send_routed, "192.0.2.1:4000", SOCK_DGRAM | VIA_IPV6, "192.0.2.2:0" },
	  DENIED("other", SOCKET_KIND_RULE, "socket(10, 2, 43)") },
	{ "an IPv4 source route in a repeated message",
	  { call_send_routed, "192.0.2.1:4000", SOCK_DGRAM | AS_REPEAT, "192.0.2.2:0" },
	  UNREPORTED(ECANCELED) },
	{ "a routing header in a repeated message",
	  { call_send_routed, "[2001:db8:a::2]:4001", SOCK_DGRAM | AS_REPEAT, "[2001:db8:b::1]:0" },
	  UNREPORTED(ECANCELED) },
	{ "0.0.0.0 is loopback from any address",
	  { call_reach_loopback, "0.0.0.0:5000", SOCK_STREAM, "192.0.2.2:0" },
	  ALLOWED },
	{ "the same for UDP",
	  { call_reach_loopback, "0.0.0.0:5000", SOCK_DGRAM, "192.0.2.2:0" },
	  ALLOWED },
	{ "the same on an IPv6 socket",
	  { call_reach_loopback, "[::ffff:0.0.0.0]:5000", SOCK_STREAM, "[::ffff:192.0.2.2]:0" },
	  ALLOWED },
	{ "listen on a listed port", { call_listen, "127.0.0.1:5000", SOCK_STREAM }, ALLOWED },
	{ "the same over IPv6", { call_listen, "[::]:5000", SOCK_STREAM }, ALLOWED },
	{ "the same for UDP", { call_bind, "0.0.0.0:5000", SOCK_DGRAM }, ALLOWED },
	{ "bind another port",
	  { call_bind, "127.0.0.1:5001", SOCK_STREAM },
	  DENIED("listen", NO_LISTEN) },
	{ "the same over IPv6",
	  { call_bind, "[::1]:5001", SOCK_STREAM },
	  DENIED("listen", NO_LISTEN) },
	{ "the same for UDP",
	  { call_bind, "0.0.0.0:5001", SOCK_DGRAM },
	  DENIED("listen", NO_LISTEN) },
	{ "the same as AF_UNSPEC",
	  { call_bind, "0.0.0.0:5001", SOCK_STREAM | AS_UNSPEC },
	  DENIED("listen", NO_LISTEN) },
	{ "bind an address that may be connected to",
	  { call_bind, "192.0.2.1:5001", SOCK_STREAM },
	  DENIED("listen", NO_LISTEN) },
	{ "bind port 0, as clients do", { call_bind, "127.0.0.1:0", SOCK_STREAM }, ALLOWED },
	{ "listen on port 0",
	  { call_listen, "127.0.0.1:0", SOCK_STREAM },
	  DENIED("listen", NO_LISTEN, "127.0.0.1:*") },
	{ "listen without bind",
	  { call_listen, "0.0.0.0:0", SOCK_STREAM | UNBOUND },
	  DENIED("listen", NO_LISTEN) },
	{ "the same over IPv6",
	  { call_listen, "[::]:0", SOCK_STREAM | UNBOUND },
	  DENIED("listen", NO_LISTEN) },
};

static const struct trial on_private[] = {
	{ "listen on any port", { call_open_server, "[::]:6000", SOCK_STREAM }, ALLOWED },
	{ "bind it for UDP", { call_open_server, "[::]:6000", SOCK_DGRAM }, ALLOWED },
	{ "listen without bind", { call_listen, "0.0.0.0:0", SOCK_STREAM | UNBOUND }, ALLOWED },
	{ "listen on a port that the host uses",
	  { call_listen, "[::]:4000", SOCK_STREAM },
	  ALLOWED },
};

/* A supervisor reports that the server is the host's. Under bpf, this policy needs none. */
static void try_hosts_loopback(struct probe *probe)
{
	trial_run(probe,
		  &(struct trial){ "the host's loopback is another",
				   TCP("127.0.0.1:4000"),
				   { ECONNREFUSED, under_bpf() ? NULL : "connect", NO_GRANT } });
}

static const struct kind {
	const char *name;
	int family, type, protocol;
	bool allowed;
} kinds[] = {
	{ "TCP by number", AF_INET, SOCK_STREAM, IPPROTO_TCP, true },
	{ "UDP by number", AF_INET6, SOCK_DGRAM, IPPROTO_UDP, true },
	{ "route netlink", AF_NETLINK, SOCK_RAW, NETLINK_ROUTE, true },
	{ "raw IPv4", AF_INET, SOCK_RAW, IPPROTO_ICMP },
	{ "raw IPv6", AF_INET6, SOCK_RAW, IPPROTO_UDP },
	{ "packet", AF_PACKET, SOCK_DGRAM },
	{ "SCTP", AF_INET, SOCK_STREAM, IPPROTO_SCTP },
	{ "SCTP by default", AF_INET6, SOCK_SEQPACKET },
	{ "MPTCP", AF_INET, SOCK_STREAM, IPPROTO_MPTCP },
	{ "uevent netlink", AF_NETLINK, SOCK_RAW, NETLINK_KOBJECT_UEVENT },
	{ "generic netlink", AF_NETLINK, SOCK_RAW, NETLINK_GENERIC },
};

static void try_kinds(struct probe *probe)
{
	for (const struct kind *kind = kinds; kind < kinds + ARRAY_SIZE(kinds); kind++) {
		auto_free char *target =
			format_text("socket(%d, %d, %d)", kind->family, kind->type, kind->protocol);
		struct trial trial = {
			kind->name,
			{ call_socket,
			  .number = SOCKET_KIND(kind->family, kind->type, kind->protocol) },
		};

		if (!kind->allowed)
			trial.outcome = (struct outcome)DENIED("other", SOCKET_KIND_RULE, target);
		trial_run(probe, &trial);
	}
}

static void make_addresses(void)
{
	fixture_shell("busybox ip link add selftest type dummy\n"
		      "busybox ip link set selftest up\n"
		      "for address in 192.0.2.1 192.0.2.2 192.0.2.127 192.0.2.128 2001:db8:a::2 "
		      "2001:db8:b::1; do busybox ip address add $address dev selftest; done");
}

static void try_host_mode(void)
{
	struct probe probe = { host_policy };

	tap_group("inet, host mode");
	if (probe_is_refused(&probe))
		return;
	probe_start(&probe);
	for (size_t i = 0; i < ARRAY_SIZE(from_host); i++)
		try_destination(&probe, &from_host[i]);
	trials_run(&probe, on_host);
	try_kinds(&probe);
	trials_finish(&probe);
}

void area_inet(void)
{
	struct probe private = { "{" FS "}" };
	/* For the controls of what the probe serves itself. */
	auto_close int twin =
		must(call_open_server(&(struct call){ NULL, "[::]:6000", SOCK_STREAM }));
	int servers[2 * PORTS];

	fixture_enter("inet");
	make_addresses();
	for (int i = 0; i < 2 * PORTS; i++) {
		auto_free char *address = format_text("[::]:%d", FIRST_PORT + i / 2);

		servers[i] = must(call_open_server(
			&(struct call){ NULL, address, i % 2 ? SOCK_DGRAM : SOCK_STREAM }));
	}

	try_host_mode();

	tap_group("inet, private mode");
	probe_start(&private);
	trials_run(&private, on_private);
	try_hosts_loopback(&private);
	for (size_t i = 0; i < ARRAY_SIZE(from_private); i++)
		try_destination(&private, &from_private[i]);
	try_kinds(&private);
	trials_finish(&private);

	for (int i = 0; i < 2 * PORTS; i++)
		close(servers[i]);
}
