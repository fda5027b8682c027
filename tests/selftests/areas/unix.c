// SPDX-License-Identifier: MIT
/* Unix sockets: those made in the sandbox always work, and others only if they are listed. */
#include "areas.h"

#define RULES                                                                           \
	"'fs': {'read': [" PROBE_READS "], 'write': ['$WORKSPACE']}, 'net': {'unix': [" \
	"'listed', 'listed-datagram', 'later', '/tmp/selftest/listed', '" AGENT_SOCKET "']"
#define NO_GRANT "no grant: net.unix"
#define STREAM(path) BRACED(call_connect, path, SOCK_STREAM)
#define SERVER(path, type) BRACED(call_open_server, path, type)

static const struct call servers[] = {
	SERVER("listed", SOCK_STREAM),
	SERVER("listed-datagram", SOCK_DGRAM),
	SERVER("unlisted", SOCK_STREAM),
	SERVER("unlisted-datagram", SOCK_DGRAM),
	SERVER("unlisted-packets", SOCK_SEQPACKET),
	SERVER("/tmp/selftest/listed", SOCK_STREAM),
	SERVER("/tmp/selftest/unlisted", SOCK_STREAM),
	SERVER("@outside", SOCK_STREAM),
	SERVER("@outside", SOCK_DGRAM),
};

static const struct trial in_both_modes[] = {
	{ "serve in /tmp", SERVER("/tmp/own", SOCK_STREAM), ALLOWED },
	{ "connect to it", STREAM("/tmp/own"), ALLOWED },
	{ "serve in the workspace", SERVER("./own", SOCK_DGRAM), ALLOWED },
	{ "send to it", { call_send_to, "./own", SOCK_DGRAM }, ALLOWED },
	{ "serve an abstract name", SERVER("@own", SOCK_STREAM), ALLOWED },
	{ "connect to it", STREAM("@own"), ALLOWED },

	{ "a listed stream", STREAM("./listed"), ALLOWED },
	{ "the same through a symlink", STREAM("./to-listed"), ALLOWED },
	{ "one made after the start", STREAM("./later"), ALLOWED },
	{ "one in the host's /tmp", STREAM("/tmp/selftest/listed"), ALLOWED },
	{ "its unlisted sibling", STREAM("/tmp/selftest/unlisted"), UNREPORTED(ENOENT) },
	{ "send to a listed socket", { call_send_to, "./listed-datagram", SOCK_DGRAM }, ALLOWED },
	{ "connect to it", { call_connect, "./listed-datagram", SOCK_DGRAM }, ALLOWED },

	{ "an unlisted stream", STREAM("./unlisted"), DENIED("connect", NO_GRANT) },
	{ "an unlisted SOCK_SEQPACKET",
	  { call_connect, "./unlisted-packets", SOCK_SEQPACKET },
	  DENIED("connect", NO_GRANT) },
	{ "send to an unlisted socket",
	  { call_send_to, "./unlisted-datagram", SOCK_DGRAM },
	  DENIED("connect", NO_GRANT) },
	{ "connect to it",
	  { call_connect, "./unlisted-datagram", SOCK_DGRAM },
	  DENIED("connect", NO_GRANT) },

	{ "remove a listed socket", { call_unlink, "./later" }, ALLOWED },
	{ "link an unlisted one to its name",
	  { call_link, "./unlisted", 0, "./later" },
	  NOT_MOVED(),
	  { call_link, "./unlisted", 0, "./control" } },
	{ "rename it to that name",
	  { call_rename, "./unlisted", 0, "./later" },
	  NOT_MOVED(),
	  { call_rename, "./unlisted", 0, "./control" } },
	{ "put a symlink to it at that name", { call_symlink, "./later", 0, "unlisted" }, ALLOWED },
	{ "connect through that", STREAM("./later"), DENIED("connect", NO_GRANT, "./unlisted") },

	{ "the agent's socket, though listed", STREAM(AGENT_SOCKET),
	  DENIED("connect", "floor: the agent's socket") },
};

static const struct trial in_host_mode[] = {
	{ "an abstract stream outside", STREAM("@outside"), DENIED("connect", NO_GRANT) },
	{ "an abstract datagram socket outside",
	  { call_send_to, "@outside", SOCK_DGRAM },
	  DENIED("connect", NO_GRANT) },
};

static const struct trial in_private_mode[] = {
	{ "an abstract stream outside", STREAM("@outside"), UNREPORTED(ECONNREFUSED) },
};

static void start_with_late_server(struct probe *probe, int *server)
{
	probe_start(probe);
	*server = must(call_open_server(&(struct call)SERVER("later", SOCK_STREAM)));
}

/* Leaves the workspace as it was. */
static void finish(struct probe *probe, int server)
{
	trials_finish(probe);
	close(server);
	unlink("own");
	unlink("later");
	unlink("control");
}

void area_unix(void)
{
	struct probe host = { "{" RULES ", 'mode': 'host'}}" }, private = { "{" RULES "}}" };
	int fds[ARRAY_SIZE(servers)], late;

	fixture_enter("unix");
	fixture_tree("/tmp/selftest/", "to-listed -> listed");
	for (size_t i = 0; i < ARRAY_SIZE(servers); i++)
		fds[i] = must(call_open_server(&servers[i]));

	tap_group("unix, host mode");
	if (!probe_is_refused(&host)) {
		start_with_late_server(&host, &late);
		trials_run(&host, in_both_modes);
		trials_run(&host, in_host_mode);
		finish(&host, late);
	}

	tap_group("unix, private mode");
	start_with_late_server(&private, &late);
	trials_run(&private, in_both_modes);
	trials_run(&private, in_private_mode);
	finish(&private, late);

	for (size_t i = 0; i < ARRAY_SIZE(servers); i++)
		close(fds[i]);
}
