// SPDX-License-Identifier: MIT
/* The memory of a large diff, and the speed of a summary of a large log: sizes SBXCTL */
#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/buffer.h"
#include "base/file.h"
#include "support/rig.h"

#define FOLDERS 999
#define FILES_EACH 1000
#define SEGMENTS 4
#define SEGMENT_SIZE (8U << 20)
#define TURNS 7

/* The files go straight into the layer: a sandbox would take minutes to make them. */
static void measure_diff(void)
{
	const struct sbx_sandbox_opts how = { sizeof(how), .workspace = "overlay" };
	struct sbx_sandbox *sandbox;
	char path[PATH_MAX];
	struct rusage usage;
	int status;

	check(sbx_create(rig.policy, &how, &sandbox, &rig.error));
	for (int i = 0; i < FOLDERS * FILES_EACH; i++) {
		int size =
			snprintf(path, sizeof(path),
				 "%s/sbx-workspaces/workspaces.v1/%s/layer/upper/folder-%d",
				 getenv("XDG_STATE_HOME"), sbx_sandbox_id(sandbox), i / FILES_EACH);

		if (!(i % FILES_EACH) && mkdir(path, 0755) < 0)
			err(1, "cannot make %s", path);
		snprintf(path + size, sizeof(path) - size, "/file-%d.txt", i);
		if (mknod(path, S_IFREG | 0644, 0) < 0)
			err(1, "cannot make %s", path);
	}
	if (wait4(start(WORDS(rig.sbxctl, "diff", (char *)sbx_sandbox_id(sandbox))), &status, 0,
		  &usage) < 0 ||
	    status)
		errx(1, "diff failed");
	figure((double)usage.ru_maxrss * 1024 / 1e6, "diff.memory");
	check(sbx_workspace_discard(rig.client, sbx_sandbox_id(sandbox), &rig.error));
	sbx_release(sandbox);
}

/* Denials of a thousand targets. Returns their size. */
static size_t write_log(void)
{
	size_t total = 0, number = 0;
	char path[PATH_MAX];

	if (file_make_dirs("state/audit", 0700))
		errx(1, "cannot make the log's folder");
	for (int segment = 1; segment <= SEGMENTS; segment++) {
		auto_buffer struct buffer text = { 0 };

		for (; text.size < SEGMENT_SIZE && !text.failed; number++)
			buffer_printf(
				&text,
				"{\"v\":1,\"seq\":%zu,\"time\":\"2026-01-01T00:00:00.000000Z\","
				"\"sandbox\":\"0123456789ab\",\"policy\":\"workspace\",\"uid\":%u,"
				"\"op\":\"write\",\"pid\":4242,\"comm\":\"cc1\",\"target\":\"/usr/lib/file-%zu\","
				"\"rule\":\"no grant: fs.write\",\"verdict\":\"deny\",\"count\":1}\n",
				number + 1, geteuid(), number % 1000);
		snprintf(path, sizeof(path), "state/audit/%u.denials.%08d.v1.jsonl", geteuid(),
			 segment);
		if (text.failed || file_replace(AT_FDCWD, path, text.data, text.size, 0600))
			errx(1, "cannot write %s", path);
		total += text.size;
	}
	return total;
}

static void measure_summary(void)
{
	static const char script[] =
		"echo \"{\\\"state_dir\\\": \\\"$PWD/state\\\"}\" >sbxd.json &&"
		"env -i SBX_CONFIG=\"$PWD/sbxd.json\" \"$0\" audit summary | grep rarer";
	size_t size = write_log();
	double ms[TURNS];

	for (int turn = 0; turn < TURNS; turn++) {
		double start_ms = now_ms();

		run(WORDS("sh", "-c", (char *)script, rig.sbxctl));
		ms[turn] = now_ms() - start_ms;
	}
	figure((double)size / 1000 / median(ms, TURNS), "summary.rate");
}

int main(int argc, char **argv)
{
	rig_open(argv);
	if (!getenv("XDG_STATE_HOME"))
		errx(2, "$XDG_STATE_HOME must name a store");
	measure_summary();
	measure_diff();
	return 0;
}
