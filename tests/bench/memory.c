// SPDX-License-Identifier: MIT
/* Measures the memory of idle sandboxes, and of bubblewrap's around an idle `cat`: memory SBXCTL */
#include <fcntl.h>
#include <glob.h>
#include <string.h>

#include "base/file.h"
#include "support/rig.h"

#define SANDBOXES 1000
#define TEXT_MAX (1U << 20)
/* In which the kernel frees what has ended. */
#define SETTLE_S 5

struct usage {
	double pss, kernel; /* KiB */
};

static double number_after(const char *path, const char *label)
{
	auto_buffer struct buffer text = { 0 };
	const char *at =
		file_read(AT_FDCWD, path, TEXT_MAX, &text) ? NULL : strstr(text.data, label);

	return at ? strtod(at + strlen(label), NULL) : 0;
}

static double read_about(pid_t pid, const char *file, const char *label)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/%s", pid, file);
	return number_after(path, label);
}

static bool descends_from(pid_t pid, pid_t ancestor)
{
	while (pid > 1 && pid != ancestor)
		pid = (pid_t)read_about(pid, "status", "\nPPid:");
	return pid == ancestor;
}

/* The kernel's share is the whole machine's, so only a difference means something. */
static struct usage measure(pid_t ancestor)
{
	static const char *const kernel[] = { "\nSlab:", "\nKernelStack:", "\nPageTables:",
					      "\nPercpu:", "\nVmallocUsed:" };
	struct usage usage = { 0 };
	glob_t processes;

	sleep(SETTLE_S);
	for (size_t i = 0; i < ARRAY_SIZE(kernel); i++)
		usage.kernel += number_after("/proc/meminfo", kernel[i]);
	if (glob("/proc/[0-9]*", 0, NULL, &processes))
		errx(1, "cannot list the processes");
	for (size_t i = 0; i < processes.gl_pathc; i++) {
		pid_t pid = (pid_t)strtol(processes.gl_pathv[i] + strlen("/proc/"), NULL, 10);

		if (pid != getpid() && descends_from(pid, ancestor))
			usage.pss += read_about(pid, "smaps_rollup", "\nPss:");
	}
	globfree(&processes);
	return usage;
}

static void report(const char *name, struct usage before, struct usage after)
{
	double pss = after.pss - before.pss, kernel = after.kernel - before.kernel;

	figure((pss + kernel) / SANDBOXES, "memory.%s", name);
	figure(pss / SANDBOXES, "memory.%s.pss", name);
}

/* Each has run a command, so that it has touched what a used one has. */
static void measure_sandboxes(const char *name, struct sbx_policy *policy)
{
	const struct sbx_exec_opts opts = { sizeof(opts),
					    .argv = (const char *[]){ "true", NULL } };
	const struct usage before = measure(rig_find_agent());
	static char ids[SANDBOXES][32];

	for (int i = 0; i < SANDBOXES; i++) {
		struct sbx_sandbox *sandbox;
		struct sbx_result *result;

		check(sbx_create(policy, NULL, &sandbox, &rig.error));
		check(sbx_run(sandbox, &opts, &result, &rig.error));
		snprintf(ids[i], sizeof(ids[i]), "%s", sbx_sandbox_id(sandbox));
		sbx_result_free(result);
		sbx_release(sandbox);
	}
	report(name, before, measure(rig_find_agent()));
	for (int i = 0; i < SANDBOXES; i++)
		check(sbx_destroy(rig.client, ids[i], &rig.error));
	/* The kernel takes long to free a thousand networks. */
	sleep(3 * SETTLE_S);
}

static void measure_bubblewrap(void)
{
	const struct usage before = measure(getpid());
	static pid_t pids[SANDBOXES];
	int input[2], output[2];
	char byte = 0;

	if (pipe2(input, O_CLOEXEC) < 0 || pipe2(output, O_CLOEXEC) < 0)
		err(1, "cannot make a pipe");
	for (int i = 0; i < SANDBOXES; i++) {
		pids[i] = start_with(WORDS(BUBBLEWRAP, "cat", "/proc/sys/kernel/ostype", "-"),
				     environ, input[0], output[1]);
		while (read(output[0], &byte, 1) == 1 && byte != '\n')
			;
	}
	report("bubblewrap", before, measure(getpid()));
	close(input[1]);
	for (int i = 0; i < SANDBOXES; i++)
		finish(pids[i], "bwrap");
}

int main(int argc, char **argv)
{
	rig_open(argv);
	measure_sandboxes("sbx", rig.policy);
	measure_sandboxes("alone", rig.alone);
	measure_bubblewrap();
	return 0;
}
