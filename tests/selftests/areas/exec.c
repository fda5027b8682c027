// SPDX-License-Identifier: MIT
/* Running programs and mapping code. */
#include <link.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/sendfile.h>

#include "areas.h"

#define WORKSPACE ROOT "/exec"
#define FS "'fs': {'read': [" PROBE_READS "], 'write': ['$WORKSPACE'], 'deny_read': ['ok/secret']}"
#define BANNED "exec.deny: ok/banned"
#define NO_GRANT "no grant: exec.allow"
#define RUN(path) BRACED(call_exec, path)

static long run_from_fd(int fd)
{
	auto_free char *path = format_text("/proc/self/fd/%d", fd);

	return call_exec(&(struct call){ .path = path });
}

/* Runs a copy of the path. */
static long run_memfd(const struct call *call)
{
	auto_close int source = open(call->path, O_RDONLY | O_CLOEXEC);
	auto_close int fd = memfd_create("copy", MFD_CLOEXEC);

	return fd < 0 || sendfile(fd, source, NULL, 1 << 30) < 0 ? -errno : run_from_fd(fd);
}

static long run_descriptor(const struct call *call)
{
	auto_close int fd = open(call->path, O_PATH | O_CLOEXEC);

	execveat(fd, "", (char *[]){ "true", NULL }, (char *[]){ NULL }, AT_EMPTY_PATH);
	return -errno;
}

static long run_execveat(const struct call *call)
{
	return call_in_child(run_descriptor, call);
}

/* Maps the path, or memory if there is none, with FIRST and then changes that to LATER. */
static long map_as(const char *path, int first, int later)
{
	auto_close int fd = *path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
	void *memory = mmap(NULL, 1, first, MAP_PRIVATE | (*path ? 0 : MAP_ANONYMOUS), fd, 0);
	long result;

	if (memory == MAP_FAILED)
		return -errno;
	result = result_of(mprotect(memory, 1, later));
	munmap(memory, 1);
	return result;
}

static long map_file(const struct call *call)
{
	return map_as(call->path, call->number, PROT_READ);
}

static long protect_as_code(const struct call *call)
{
	return map_as(call->path, PROT_READ, PROT_READ | PROT_EXEC);
}

static const struct trial under_both_lists[] = {
	{ "a listed program", RUN("./ok/true"), ALLOWED },
	{ "an unlisted one", RUN("./unlisted"), DENIED("exec", NO_GRANT) },
	{ "the same by descriptor", { run_execveat, "./unlisted" }, DENIED("exec", NO_GRANT) },
	{ "the same by a listed symlink", RUN("./ok/link"),
	  DENIED("exec", NO_GRANT, "./unlisted") },
	{ "a denied one in a listed folder", RUN("./ok/banned"), DENIED("exec", BANNED) },
	{ "an unreadable one", RUN("./ok/secret"), DENIED("exec", "fs.deny_read: ok/secret") },
	{ "a listed script and interpreter", RUN("./ok/script"), ALLOWED },
	{ "an unlisted script", RUN("./script"), DENIED("exec", NO_GRANT) },
	{ "an unlisted interpreter", RUN("./ok/by-unlisted"),
	  DENIED("exec", NO_GRANT, "./unlisted") },
	{ "a denied interpreter", RUN("./ok/by-banned"), DENIED("exec", BANNED, "./ok/banned") },
	{ "a memfd", { run_memfd, "./ok/true" }, DENIED("exec", NO_GRANT, "memfd") },
	{ "map an unlisted library", { map_file, "./unlisted", PROT_READ | PROT_EXEC }, ALLOWED },
	{ "rename a program into the list",
	  { call_rename, "./unlisted2", 0, "./ok/new" },
	  NOT_MOVED() },
};

static const struct trial under_deny_list[] = {
	{ "any program", RUN("./unlisted"), ALLOWED },
	{ "a memfd", { run_memfd, "./ok/true" }, ALLOWED },
	{ "a denied program", RUN("./ok/banned"), DENIED("exec", BANNED) },
	{ "map it as data", { map_file, "./ok/banned", PROT_READ }, ALLOWED },
	{ "map it as code",
	  { map_file, "./ok/banned", PROT_READ | PROT_EXEC },
	  DENIED("exec", BANNED) },
	{ "mprotect it as code", { protect_as_code, "./ok/banned" }, DENIED("exec", BANNED) },
	{ "mprotect another file", { protect_as_code, "./ok/true" }, ALLOWED },
	{ "mprotect memory", { protect_as_code, "" }, ALLOWED },
	{ "map a denied file on overlayfs",
	  { map_file, "./merged/banned", PROT_READ | PROT_EXEC },
	  DENIED("exec", "exec.deny: merged/banned") },
	{ "mprotect it",
	  { protect_as_code, "./merged/banned" },
	  DENIED("exec", "exec.deny: merged/banned") },
	{ "mprotect another file on overlayfs", { protect_as_code, "./merged/true" }, ALLOWED },
};

static int note_loader(struct dl_phdr_info *info, size_t size, void *loader)
{
	if (info->dlpi_addr == getauxval(AT_BASE))
		*(char **)loader = realpath(info->dlpi_name, NULL);
	return 0;
}

static void try_both_lists(const char *loader)
{
	struct probe probe = { "{" FS ", 'exec': {'allow': ['" PROBE_PROGRAM "', '/usr', 'ok'],"
			       "'deny': ['ok/banned']}}" };

	tap_group("exec, an allow and a deny list");
	probe_start(&probe);
	trials_run(&probe, under_both_lists);
	trial_run(&probe,
		  &(struct trial){
			  "the loader, in a listed folder",
			  { call_exec, loader, 0, "./ok/true" },
			  DENIED("exec", "exec.allow: the dynamic loader must be named exactly") });
	trials_finish(&probe);
}

static void try_named_loader(const char *loader)
{
	auto_free char *policy =
		format_text("{" FS ", 'exec': {'allow': ['" PROBE_PROGRAM "', '%s']}}", loader);
	struct probe probe = { policy };

	tap_group("exec, a list that names the loader");
	probe_start(&probe);
	trial_run(&probe, &(struct trial){ "the loader", { call_exec, loader, 0, "./ok/true" } });
	trials_finish(&probe);
}

static void try_deny_list(void)
{
	struct probe probe = { "{" FS ", 'exec': {'deny': ['ok/banned', 'merged/banned']}}" };

	tap_group("exec, a deny list");
	fixture_tree("merged/", "empty/");
	must(mount("selftest", "merged", "overlay", 0, "lowerdir=" ROOT "/layer:empty"));
	probe_start(&probe);
	trials_run(&probe, under_deny_list);
	trials_finish(&probe);
}

static void try_empty_list(void)
{
	const struct sbx_exec_opts opts = {
		.size = sizeof(opts),
		.argv = (const char *const[]){ WORKSPACE "/ok/true", NULL },
	};
	struct probe probe = { "{" FS ", 'exec': {'allow': []}}" };
	const struct sbx_denial *denial;
	struct sbx_result *result;
	struct sbx_error err;

	tap_group("exec, an empty allow list");
	probe_prepare(&probe);
	if (sbx_run(probe.sandbox, &opts, &result, &err))
		tap_bail("cannot run a command: %s", err.message);
	denial = result->denials[0];
	tap_result(result->exit_code == 126 && !call_exec(&(struct call){ .path = opts.argv[0] }),
		   "the command may not run");
	tap_result(denial && !strcmp(denial->op, "exec") && !strcmp(denial->target, opts.argv[0]) &&
			   !strcmp(denial->rule, NO_GRANT) && !result->denials[1],
		   "the result names the rule");
	sbx_result_free(result);
	probe_free(&probe);
}

void area_exec(void)
{
	static const char *const programs[] = {
		"ok/true",   "ok/banned",     "ok/secret",	 "unlisted",
		"unlisted2", "../layer/true", "../layer/banned",
	};
	auto_free char *loader = NULL;

	fixture_enter("exec");
	for (size_t i = 0; i < ARRAY_SIZE(programs); i++)
		fixture_copy("/bin/true", programs[i]);
	fixture_make("ok/link -> ../unlisted");
	fixture_write("ok/script", "#!" WORKSPACE "/ok/true\n");
	fixture_write("script", "#!" WORKSPACE "/ok/true\n");
	fixture_write("ok/by-unlisted", "#!" WORKSPACE "/unlisted\n");
	fixture_write("ok/by-banned", "#!" WORKSPACE "/ok/banned\n");
	dl_iterate_phdr(note_loader, &loader);
	if (!loader)
		tap_bail("this program has no dynamic loader");
	try_both_lists(loader);
	try_named_loader(loader);
	try_deny_list();
	try_empty_list();
}
