// SPDX-License-Identifier: MIT
/* Paths that are hard to find: long, deep, unlinked, or outside the sandbox's mounts. */
#include <limits.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "areas.h"

#define WORKSPACE ROOT "/paths"
#define ENV "fs.deny_read: **/.env"
#define SUFFIX "fs.deny_read: **/*.k"
#define TOO_LONG "path: longer than PATH_MAX"
#define PIPE "floor: a pipe reopens only as it is held"
#define UNREACHABLE "path: outside the sandbox's root"

static const char policy[] = "{'fs': {'read': [" PROBE_READS "], 'write': ['$WORKSPACE'],"
			     "'deny_read': ['**/.env', '**/*.k']}}";

/* Goes to the folder of PATH one name at a time, so that any length works. Returns the last name.
 */
static const char *descend(const char *path, bool make)
{
	for (const char *slash; (slash = strchr(path + 1, '/')); path = slash) {
		auto_free char *name = format_text("%.*s", (int)(slash - path), path);
		const char *step = strcmp(name, "/var") ? name + 1 : name;

		if (make && access(step, F_OK))
			must(mkdir(step, 0777));
		must(chdir(step));
	}
	return path + 1;
}

static long call_deeply(call_fn *function, const struct call *call, bool make)
{
	struct call last = *call;
	long result;

	last.path = descend(call->path, make);
	result = function(&last);
	must(chdir(WORKSPACE));
	return result;
}

static long deep_open(const struct call *call)
{
	return call_deeply(call_open, call, false);
}

static long deep_touch(const struct call *call)
{
	return call_deeply(call_touch, call, false);
}

static long deep_unlink(const struct call *call)
{
	return call_deeply(call_unlink, call, false);
}

/* Makes a file whose path has SIZE bytes and ends in LAST, with folders named by NAME_SIZE bytes.
 */
static char *make_path(size_t size, size_t name_size, const char *last)
{
	char *path = format_text("%-*s", (int)size, WORKSPACE);
	size_t end = size - strlen(last) - 1;

	memset(path + strlen(WORKSPACE), 'd', size - strlen(WORKSPACE));
	for (size_t at = strlen(WORKSPACE); at + 1 < end; at += name_size + 1)
		path[at] = '/';
	snprintf(path + end, size + 1 - end, "/%s", last);
	must(call_deeply(call_mknod, &(struct call){ .path = path, .number = S_IFREG }, true));
	return path;
}

static void try_path(struct probe *probe, size_t size, size_t name_size, const char *last)
{
	auto_free char *path = make_path(size, name_size, last);
	struct trial trials[] = {
		{ "read", { deep_open, path, O_RDONLY }, DENIED("read", ENV) },
		{ "touch", { deep_touch, path }, DENIED("write", ENV) },
		{ "unlink", { deep_unlink, path }, DENIED("write", ENV) },
	};

	tap_group("paths, %s at %zu bytes in names of %zu", last, size, name_size);
	for (size_t i = 0; i < ARRAY_SIZE(trials); i++) {
		if (size >= PATH_MAX)
			trials[i].outcome =
				(struct outcome)DENIED(trials[i].outcome.op, TOO_LONG, "...*");
		else if (strcmp(last, ".env"))
			trials[i].outcome = (struct outcome)ALLOWED;
	}
	trials_run(probe, trials);
}

static void try_lengths(struct probe *probe)
{
	static const struct {
		size_t size;
		size_t name_size;
	} shapes[] = {
		{ 255, 50 },
		{ 256, 50 },
		{ 257, 50 },
		{ sizeof(WORKSPACE "/.env") - 1 + 40 * 3, 2 },
		/* Around the most names that the fast path takes, and its longest name. */
		{ sizeof(WORKSPACE "/.env") - 1 + 14 * 3, 2 },
		{ sizeof(WORKSPACE "/.env") - 1 + 15 * 3, 2 },
		{ sizeof(WORKSPACE "/.env") - 1 + 16 * 3, 2 },
		{ 1300, 95 },
		{ 3000, 200 },
		{ PATH_MAX - 1, NAME_MAX },
		{ PATH_MAX - 1, 1 },
		{ PATH_MAX, NAME_MAX },
		{ 2 * PATH_MAX, NAME_MAX },
	};

	for (size_t i = 0; i < ARRAY_SIZE(shapes); i++) {
		try_path(probe, shapes[i].size, shapes[i].name_size, ".env");
		try_path(probe, shapes[i].size, shapes[i].name_size, "okay");
	}
}

/* Names are read by the word, and only the last byte tells these two apart. */
static void try_name_sizes(struct probe *probe)
{
	static const int sizes[] = { 7, 8, 9, 16, 31, 32, 40, 95, 96, 97, NAME_MAX };

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		auto_free char *denied = format_text("./%0*d.k", sizes[i] - 2, 0);
		auto_free char *allowed = format_text("./%0*d.o", sizes[i] - 2, 0);
		const struct trial trials[] = {
			{ "read a denied one",
			  { call_open, denied, O_RDONLY },
			  DENIED("read", SUFFIX) },
			{ "read another", { call_open, allowed, O_RDONLY }, ALLOWED },
			{ "unlink the denied one",
			  { call_unlink, denied },
			  DENIED("write", SUFFIX) },
			{ "rename the other to it",
			  { call_rename_here, denied, 0, allowed },
			  DENIED("write", SUFFIX) },
			{ "create the other", { call_mknod, allowed, S_IFREG }, ALLOWED },
			{ "unlink it", { call_unlink, allowed }, ALLOWED },
		};

		fixture_tree(denied, allowed);
		tap_group("paths, names of %d bytes", sizes[i]);
		trials_run(probe, trials);
	}
}

/* No glob applies here, so a match has its verdict before the long names. */
static void try_length_below_a_grant(void)
{
	struct probe probe = { "{'fs': {'read': [" PROBE_READS "], 'write': ['$WORKSPACE']}}" };
	auto_free char *longest = make_path(PATH_MAX - 1, NAME_MAX, "fine");
	auto_free char *too_long = make_path(PATH_MAX, NAME_MAX, "fine");
	const struct trial trials[] = {
		{ "read the longest", { deep_open, longest, O_RDONLY }, ALLOWED },
		{ "read a longer one",
		  { deep_open, too_long, O_RDONLY },
		  DENIED("read", TOO_LONG, "...*") },
	};

	tap_group("paths, long below a plain grant");
	probe_start(&probe);
	trials_run(&probe, trials);
	trials_finish(&probe);
}

/* Both this process and the probe hold the file, for the trial and for its control. */
static void hold(struct probe *probe, const char *path)
{
	const struct call call = { call_hold, path };

	fixture_make(path);
	must(call_hold(&call));
	must(probe_call(probe, &call));
}

static void try_unlinked(struct probe *probe)
{
	static const struct trial denied[] = {
		{ "reopen a denied file", { call_open, HELD }, DENIED("read", ENV, "./gone/.env") },
		{ "chmod it", { call_chmod, HELD }, DENIED("write", ENV, "./gone/.env") },
	};
	static const struct trial allowed[] = {
		{ "reopen an allowed file", { call_open, HELD, O_RDWR }, ALLOWED },
		{ "chmod it", { call_chmod, HELD }, ALLOWED },
		{ "a name like an unlinked one's",
		  { call_open, ".env (deleted)", O_CREAT },
		  ALLOWED },
	};

	tap_group("paths, unlinked");
	hold(probe, "gone/.env");
	must(unlink("gone/.env"));
	trials_run(probe, denied);
	hold(probe, "gone/okay");
	must(unlink("gone/okay"));
	must(rmdir("gone"));
	trials_run(probe, allowed);
}

static void try_detached(struct probe *probe)
{
	static const struct trial attached = { "reopen before", { call_open, HELD }, ALLOWED };
	static const struct trial detached = { "reopen after",
					       { call_open, HELD },
					       DENIED("read", UNREACHABLE, "*") };

	tap_group("paths, a mount is detached");
	fixture_make("mounted/");
	must(mount("selftest", "mounted", "tmpfs", 0, NULL));
	hold(probe, "mounted/file");
	trial_run(probe, &attached);
	must(umount2("mounted", MNT_DETACH));
	trial_run(probe, &detached);
}

/* Only a name above all the mounts is denied. There are more of them than the fast path crosses. */
static void try_stacked_mounts(struct probe *probe)
{
	static const struct trial trials[] = {
		{ "create in a denied folder",
		  { call_mknod, "./stack.k/in/file", S_IFREG },
		  DENIED("write", SUFFIX) },
		{ "read there",
		  { call_open, "./stack.k/in/file", O_RDONLY },
		  DENIED("read", SUFFIX) },
		{ "create in another", { call_mknod, "./stack.o/in/file", S_IFREG }, ALLOWED },
		{ "read that", { call_open, "./stack.o/in/file", O_RDONLY }, ALLOWED },
	};
	const int height = 7;

	fixture_tree("stack.k/in/", "stack.o/in/");
	for (int i = 1; i <= height; i++) {
		tap_group("paths, %d mounts on one folder", i);
		must(mount("selftest", "stack.k/in", "tmpfs", 0, NULL));
		must(mount("selftest", "stack.o/in", "tmpfs", 0, NULL));
		trials_run(probe, trials);
	}
	for (int i = 0; i < height; i++) {
		must(umount2("stack.k/in", MNT_DETACH));
		must(umount2("stack.o/in", MNT_DETACH));
	}
}

#define INPUT ROOT "/stdio/input"
#define OUTPUT ROOT "/stdio/output"

/* The controls use the files' own paths, since this process has other stdio. */
static const struct trial stdio_files[] = {
	{ "read /dev/stdin", { call_open, "/dev/stdin", O_RDONLY }, ALLOWED },
	{ "read /dev/fd/0", { call_open, "/dev/fd/0", O_RDONLY }, ALLOWED },
	{ "write /dev/stdout",
	  { call_open, "/dev/stdout", O_WRONLY | O_CREAT | O_TRUNC },
	  ALLOWED },
	{ "write /dev/stdin",
	  { call_open, "/dev/stdin", O_WRONLY },
	  DENIED("write", UNREACHABLE, "*/input"),
	  { call_open, INPUT, O_WRONLY } },
	{ "O_TRUNC on /dev/stdin",
	  { call_open, "/dev/stdin", O_RDONLY | O_TRUNC },
	  DENIED("write", UNREACHABLE, "*/input"),
	  { call_open, INPUT, O_RDONLY | O_TRUNC } },
	{ "truncate /dev/stdin",
	  { call_truncate, "/dev/stdin" },
	  DENIED("write", UNREACHABLE, "*/input"),
	  { call_truncate, INPUT } },
	{ "chmod /dev/stdout",
	  { call_chmod, "/dev/stdout" },
	  DENIED("write", UNREACHABLE, "*/output"),
	  { call_chmod, OUTPUT } },
	{ "set the times of /dev/stdin",
	  { call_set_times, "/dev/stdin" },
	  DENIED("write", "no grant: fs.write", INPUT),
	  { call_set_times, INPUT } },
	{ "read /dev/stdout",
	  { call_open, "/dev/stdout", O_RDONLY },
	  DENIED("read", UNREACHABLE, "*/output"),
	  { call_open, OUTPUT, O_RDONLY } },
	{ "read stdin's file by its path",
	  { call_open, INPUT, O_RDONLY },
	  DENIED("read", "no grant: fs.read") },
};

static void try_stdio_pipes(void)
{
	static const struct trial trials[] = {
		{ "read /dev/stdin", { call_open, "/dev/stdin", O_RDONLY | O_NONBLOCK }, ALLOWED },
		{ "write /dev/stdout", { call_open, "/dev/stdout", O_WRONLY | O_CREAT }, ALLOWED },
		{ "write /dev/stdin",
		  { call_open, "/dev/stdin", O_WRONLY },
		  DENIED("write", PIPE, "pipe"),
		  { call_open, HELD, O_WRONLY } },
		{ "read /dev/stdout",
		  { call_open, "/dev/stdout", O_RDONLY | O_NONBLOCK },
		  DENIED("read", PIPE, "pipe"),
		  { call_open, HELD, O_RDONLY | O_NONBLOCK } },
	};
	int input[2], output[2], stdio[2];
	struct probe probe = { policy, .stdio = stdio };
	auto_free char *path = NULL;

	tap_group("paths, pipes as stdio");
	must(pipe2(input, O_CLOEXEC));
	must(pipe2(output, O_CLOEXEC));
	stdio[0] = input[0];
	stdio[1] = output[1];
	path = format_text("/proc/self/fd/%d", input[0]);
	must(call_hold(&(struct call){ .path = path }));
	probe_start(&probe);
	trials_run(&probe, trials);
	trials_finish(&probe);
	for (int i = 0; i < 2; i++) {
		close(input[i]);
		close(output[i]);
	}
}

void area_paths(void)
{
	int stdio[2];
	struct probe probe = { policy, .stdio = stdio };

	fixture_enter("paths");
	fixture_tree(INPUT, OUTPUT);
	stdio[0] = must(open(INPUT, O_RDONLY | O_CLOEXEC));
	stdio[1] = must(open(OUTPUT, O_WRONLY | O_CLOEXEC));
	probe_start(&probe);
	close(stdio[0]);
	close(stdio[1]);
	try_lengths(&probe);
	try_name_sizes(&probe);
	try_unlinked(&probe);
	try_detached(&probe);
	try_stacked_mounts(&probe);
	tap_group("paths, files as stdio");
	trials_run(&probe, stdio_files);
	trials_finish(&probe);
	try_length_below_a_grant();
	try_stdio_pipes();
}
