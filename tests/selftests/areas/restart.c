// SPDX-License-Identifier: MIT
/* The agent's death lifts no policy, and leaves nothing behind for good. */
#include <glob.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "areas.h"
#include "base/file.h"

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

/* The first DEPTH names of the probe's cgroup, which is sbx/AGENT/SANDBOX/jobs/NUMBER. */
static char *find_cgroup(int depth)
{
	auto_buffer struct buffer line = { 0 };
	const char *start, *end;

	must(file_read(AT_FDCWD, "cgroup", PATH_MAX, &line));
	start = end = strstr(line.data, "/sbx/");
	while (end && depth--)
		end = strchr(end + 1, '/');
	if (!end)
		tap_bail("the probe is in no cgroup of an agent's: %s", line.data);
	return format_text("/sys/fs/cgroup%.*s", (int)(end - start), start);
}

static long note_cgroup(const struct call *call)
{
	auto_buffer struct buffer line = { 0 };
	auto_close int fd = open("cgroup", O_WRONLY | O_CREAT | O_CLOEXEC, 0666);

	return file_read(AT_FDCWD, "/proc/self/cgroup", PATH_MAX, &line)
		       ?: result_of(write(fd, line.data, line.size));
}

static bool has_pins(void)
{
	glob_t found;
	bool any = !glob("/sys/fs/bpf/sbx/*", 0, NULL, &found);

	globfree(&found);
	return any;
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
	agent_start(&tested);
	for (size_t i = 0; i < old.gl_pathc; i++)
		all &= disappears(old.gl_pathv[i]);
	globfree(&old);
	return all;
}

void area_restart(void)
{
	auto_free char *cgroup = NULL;
	auto_free char *jobs = NULL;
	struct probe probe = { policy };

	fixture_enter("restart");
	fixture_tree("plain", "secret");
	fixture_copy("/bin/true", "banned");
	probe_start(&probe);
	must(probe_call(&probe, &(struct call){ note_cgroup }));
	cgroup = find_cgroup(2);
	jobs = find_cgroup(4);
	trial_run(&probe, &(struct trial){ "a denied read",
					   { call_open, "./secret" },
					   DENIED("read", "fs.deny_read: secret") });

	tap_group("restart, the agent is killed");
	agent_stop(&tested, SIGKILL);
	trials_run(&probe, orphaned);

	tap_group("restart, another agent has come and gone");
	agent_start(&tested);
	tap_result(agent_stop(&tested, SIGTERM) == 0, "it ended cleanly");
	trials_run(&probe, orphaned);
	tap_result(has_pins() == under_bpf(), "any pins stay");

	tap_group("restart, the sandbox has ended");
	probe_free(&probe);
	/* A supervisor's worker waits a while, to give its reports to the next agent. */
	tap_result(becomes_empty(under_bpf() ? cgroup : jobs), "no process is left");
	tap_result(a_new_agent_removes_children(cgroup), "the next agent removes its cgroups");
}
