// SPDX-License-Identifier: MIT
#include "fixture.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdarg.h>
#include <sys/mount.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/wait.h>

void fixture_init(void)
{
	umask(0);
	must(mkdir(ROOT, 0755));
	must(mount("selftest", ROOT, "tmpfs", 0, "mode=755"));
	must(mount(NULL, ROOT, NULL, MS_SHARED, NULL));
	fixture_copy("/proc/self/exe", PROBE_PROGRAM);
}

static void make_parents(const char *path)
{
	auto_free char *parent = format_text("%s", path);
	char *slash = strrchr(parent, '/');

	if (!slash || slash == parent)
		return;
	*slash = '\0';
	if (!access(parent, F_OK))
		return;
	make_parents(parent);
	must(mkdir(parent, 0777));
}

void fixture_enter(const char *name)
{
	auto_free char *path = format_text(ROOT "/%s/", name);

	make_parents(path);
	must(chdir(path));
}

static int create(const char *path)
{
	make_parents(path);
	return must(open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0777));
}

void fixture_write(const char *path, const char *text)
{
	auto_close int fd = create(path);

	must(write(fd, text, strlen(text)));
}

void fixture_copy(const char *from, const char *to)
{
	auto_close int source = must(open(from, O_RDONLY | O_CLOEXEC));
	auto_close int fd = create(to);

	while (must(sendfile(fd, source, NULL, 1 << 30)))
		;
}

void fixture_make(const char *entry)
{
	const char *arrow = strstr(entry, " -> ");

	if (arrow) {
		auto_free char *path = format_text("%.*s", (int)(arrow - entry), entry);

		make_parents(path);
		must(symlink(arrow + strlen(" -> "), path));
	} else if (entry[strlen(entry) - 1] == '/') {
		make_parents(entry);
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

char *format_text(const char *format, ...)
{
	va_list args;
	char *text;

	va_start(args, format);
	must(vasprintf(&text, format, args));
	va_end(args);
	return text;
}
