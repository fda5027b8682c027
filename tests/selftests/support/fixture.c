// SPDX-License-Identifier: MIT
#include "fixture.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mount.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "tests/support/files.h"

struct agent tested = { AGENT_FOLDER, .group = USER_GID };
struct agent twin_agent = { ROOT "/twin", "landlock", .group = USER_GID };

static void prepare_agent(struct agent *agent)
{
	must(mkdir(agent->folder, 0755));
	agent_configure(agent, "\"pool\": {\"min_warm\": 0}");
}

void fixture_init(void)
{
	umask(0);
	must(mkdir(ROOT, 0755));
	must(mount("selftest", ROOT, "tmpfs", 0, "mode=755"));
	must(mount(NULL, ROOT, NULL, MS_SHARED, NULL));
	fixture_copy("/proc/self/exe", PROBE_PROGRAM);
	prepare_agent(&tested);
	prepare_agent(&twin_agent);
}

void fixture_enter(const char *name)
{
	auto_free char *path = format_text(ROOT "/%s/", name);

	must(make_parents(path, 0777));
	must(chdir(path));
}

void fixture_write(const char *path, const char *text)
{
	must(make_parents(path, 0777));
	must(put_text(path, text, 0777));
}

void fixture_copy(const char *from, const char *to)
{
	auto_close int source = must(open(from, O_RDONLY | O_CLOEXEC));
	auto_close int fd = -1;

	fixture_write(to, "");
	fd = must(open(to, O_WRONLY | O_CLOEXEC));
	while (must(sendfile(fd, source, NULL, 1 << 30)))
		;
}

void fixture_make(const char *entry)
{
	const char *arrow = strstr(entry, " -> ");

	if (arrow) {
		auto_free char *path = format_text("%.*s", (int)(arrow - entry), entry);

		must(make_parents(path, 0777));
		must(symlink(arrow + strlen(" -> "), path));
	} else if (entry[strlen(entry) - 1] == '/') {
		must(make_parents(entry, 0777));
	} else {
		fixture_write(entry, "content\n");
	}
}

void fixture_make_all(const char *const *entries)
{
	for (; *entries; entries++)
		fixture_make(*entries);
}

void fixture_shell(const char *script)
{
	char *argv[] = { "sh", "-ec", (char *)script, NULL };
	char *env[] = { "PATH=/usr/sbin:/usr/bin:/sbin:/bin", NULL };
	int status;
	pid_t pid;

	if (posix_spawn(&pid, "/bin/sh", NULL, NULL, argv, env) || waitpid(pid, &status, 0) < 0 ||
	    status)
		tap_bail("this failed: %s", script);
}
