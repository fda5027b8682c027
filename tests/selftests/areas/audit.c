// SPDX-License-Identifier: MIT
/* Audit mode, and the promise that each denial is reported or counted. */
#include <sys/stat.h>

#include "areas.h"

/* A supervised call takes long in an emulated guest. */
#define BURST (under_bpf() ? 100000 : 5000)
/* The agent merges equal denials. This many in a row leave far more than a feed's socket holds. */
#define REPEATS 25

static const char audit_policy[] =
	"{'mode': 'audit', 'fs': {'read': [" PROBE_READS "], 'write': ['$WORKSPACE'],"
	"'deny_read': ['secret'], 'deny_write': ['frozen']}, 'exec': {'deny': ['banned']}}";
static const char host_audit_policy[] = "{'mode': 'audit', 'fs': {'read': [" PROBE_READS "]},"
					"'net': {'mode': 'host', 'deny': ['127.0.0.2']}}";

static const struct trial audited[] = {
	{ "an allowed read", { call_open, "./plain" }, ALLOWED },
	{ "a denied read", { call_open, "./secret" }, WOULD_DENY("read", "fs.deny_read: secret") },
	{ "a read without a grant",
	  { call_open, ROOT "/unlisted" },
	  WOULD_DENY("read", "no grant: fs.read") },
	{ "a denied unlink",
	  { call_unlink, "./frozen/file" },
	  WOULD_DENY("write", "fs.deny_write: frozen") },
	{ "it took effect",
	  { call_stat, "./frozen/file" },
	  UNREPORTED(ENOENT),
	  { call_stat, "frozen" } },
	{ "a link to more rights",
	  { call_link, "./secret", 0, "./copy" },
	  WOULD_DENY("write", MOVE_RULE) },
	{ "a denied program", { call_exec, "./banned" }, WOULD_DENY("exec", "exec.deny: banned") },
	{ "an unlisted socket",
	  { call_connect, "./socket", SOCK_STREAM },
	  WOULD_DENY("connect", "no grant: net.unix") },
};

static const struct trial audited_on_host[] = {
	{ "an unlisted address",
	  { call_connect, "127.0.0.1:4100", SOCK_STREAM },
	  WOULD_DENY("connect", "no grant: net.allow") },
	{ "a denied address",
	  { call_connect, "127.0.0.2:4100", SOCK_STREAM },
	  WOULD_DENY("connect", "net.deny: 127.0.0.2") },
	{ "an unlisted port",
	  { call_bind, "127.0.0.1:4101", SOCK_STREAM },
	  WOULD_DENY("listen", "no grant: net.listen") },
};

static void try_audit_mode(void)
{
	auto_close int inet =
		must(call_open_server(&(struct call){ NULL, "0.0.0.0:4100", SOCK_STREAM }));
	auto_close int local =
		must(call_open_server(&(struct call){ NULL, "socket", SOCK_STREAM }));
	struct probe probe = { audit_policy }, host = { host_audit_policy };

	tap_group("audit mode");
	fixture_tree("plain", "secret", "frozen/file", "../unlisted");
	fixture_copy("/bin/true", "banned");
	probe_start(&probe);
	trials_run(&probe, audited);
	trials_finish(&probe);

	tap_group("audit mode, on the host's network");
	if (probe_is_refused(&host))
		return;
	probe_start(&host);
	trials_run(&host, audited_on_host);
	trials_finish(&host);
}

/* Returns how many calls were denied. */
static long burst(const struct call *call)
{
	char name[] = "A";
	long denied = 0;

	for (int i = 0; i < call->number; i++) {
		name[0] = (char)('A' + i / REPEATS % 26);
		denied += result_of(mkdir(name, 0)) == -EACCES;
	}
	return denied;
}

static void try_burst(bool agent_stopped)
{
	struct probe probe = { "{'fs': {'read': [" PROBE_READS "]}}" };
	struct feed stalled;

	tap_group("audit, a burst with the agent %s", agent_stopped ? "stopped" : "running");
	probe_start(&probe);
	feed_open(&stalled, probe.client, sbx_sandbox_id(probe.sandbox));
	/* The probe answers once it runs, after which it needs no agent. */
	must(probe_call(&probe, &(struct call){ call_stat, "." }));
	if (agent_stopped)
		agent_pause(&tested);
	call_send(probe.socket, &(struct call){ burst, .number = BURST });
	if (!agent_stopped)
		feed_adds_up(&probe.feed, BURST);
	tap_result(call_receive(probe.socket) == BURST, "each call is denied");
	if (agent_stopped)
		agent_resume(&tested);
	tap_result(probe_end(&probe) == BURST, "the result adds up");
	tap_result(feed_adds_up(&probe.feed, BURST) && probe.feed.delivered, "a feed adds up");
	if (agent_stopped)
		tap_result(probe.feed.lost, "what found no room is counted as lost");
	tap_result(feed_adds_up(&stalled, BURST), "so does a feed that read nothing meanwhile");
	feed_close(&stalled);
	probe_free(&probe);
}

void area_audit(void)
{
	fixture_enter("audit");
	try_audit_mode();
	try_burst(false);
	try_burst(true);
}
