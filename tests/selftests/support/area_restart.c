// SPDX-License-Identifier: MIT
/* The agent's death lifts no policy, and leaves nothing behind for good. */
#include <glob.h>
#include <poll.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "agent.h"
#include "areas.h"

#define PATIENCE_MS 20000

static const char policy[] = "{'fs': {'read': [" PROBE_READS "], 'write': ['$WORKSPACE'],"
			     "'deny_read': ['secret']}, 'exec': {'deny': ['banned']}}";

/* No agent reads this sandbox's reports any more. */
static const struct trial orphaned[] = {
	{ "an allowed write", { call_open, "./plain", O_WRONLY }, ALLOWED },
	{ "a denied read", { call_open, "./secret" }, UNREPORTED(EACCES) },
	{ "a denied program", { call_exec, "./banned" }, UNREPORTED(EACCES) },
	{ "a raw socket",
	  { call_socket, .number = SOCKET_KIND(AF_INET, SOCK_RAW, IPPROTO_UDP) },
	  UNREPORTED(EACCES) },
};

/* The folder of the only agent's pins. */
static char *find_pins(void)
{
	glob_t found;
	char *path;

	if (glob("/sys/fs/bpf/sbx/*", 0, NULL, &found) || found.gl_pathc != 1)
		tap_bail("expected the pins of one agent");
	path = format_text("%s", found.gl_pathv[0]);
	globfree(&found);
	return path;
}

static bool becomes_empty(const char *cgroup)
{
	auto_free char *path = format_text("%s/cgroup.events", cgroup);
	auto_close int fd = must(open(path, O_RDONLY | O_CLOEXEC));

	do {
		char events[256] = "";

		must(pread(fd, events, sizeof(events) - 1, 0));
		if (strstr(events, "populated 0"))
			return true;
	} while (poll(&(struct pollfd){ fd, POLLPRI }, 1, PATIENCE_MS) > 0);
	return false;
}

/* No descriptor announces it. */
static bool disappears(const char *path)
{
	for (int ms = 0; ms < PATIENCE_MS && !access(path, F_OK); ms += 10)
		poll(NULL, 0, 10);
	return access(path, F_OK);
}

static bool a_new_agent_removes_children(const char *cgroup)
{
	auto_free char *pattern = format_text("%s/*/", cgroup);
	bool all = true;
	glob_t old;

	if (glob(pattern, 0, NULL, &old))
		tap_bail("the sandbox has left no cgroup");
	agent_start();
	for (size_t i = 0; i < old.gl_pathc; i++)
		all &= disappears(old.gl_pathv[i]);
	globfree(&old);
	return all;
}

void area_restart(void)
{
	auto_free char *pins = find_pins();
	auto_free char *link = format_text("%s/cgroup", pins);
	auto_free char *cgroup = realpath(link, NULL);
	struct probe probe = { policy };

	must(cgroup ? 0 : -1);
	fixture_enter("restart");
	fixture_tree("plain", "secret");
	fixture_copy("/bin/true", "banned");
	probe_start(&probe);
	trial_run(&probe, &(struct trial){ "a denied read",
					   { call_open, "./secret" },
					   DENIED("read", "fs.deny_read: secret") });

	tap_group("restart, the agent is killed");
	agent_stop(SIGKILL);
	trials_run(&probe, orphaned);

	tap_group("restart, another agent has come and gone");
	agent_start();
	tap_result(agent_stop(SIGTERM) == 0, "it ended cleanly");
	trials_run(&probe, orphaned);
	tap_result(!access(pins, F_OK), "the pins stay");

	tap_group("restart, the sandbox has ended");
	probe_free(&probe);
	tap_result(becomes_empty(cgroup), "no process is left");
	tap_result(a_new_agent_removes_children(cgroup), "the next agent removes its cgroups");
}
