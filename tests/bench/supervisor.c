// SPDX-License-Identifier: MIT
/* Times whole jobs with no sandbox and at both levels of supervision: supervisor SBXCTL [JOB...] */
#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "support/rig.h"

#define TURNS 5
#define TREE_FILES 20000
#define SOURCES 60
#define GIT "git -c user.name=Bench -c user.email=bench@example.invalid -c gc.auto=0 "

static const struct job {
	const char *name;
	char *script;
	char *before; /* not timed */
} jobs[] = {
	{ "make", "make -s -j2 -C sources", "rm -f sources/*.o" },
	{ "imports",
	  "for i in 1 2 3; do /usr/bin/python3 -c 'import asyncio, unittest, http.server,"
	  " json, decimal, argparse, logging, sqlite3, xml.dom.minidom'; done" },
	{ "status", "git -C tree status -s" },
	{ "rg", "! rg --no-config absent tree" },
	{ "checkout", "git -C tree checkout -q main", "git -C tree checkout -q other" },
	{ "tar", "tar -xf tree.tar -C out", "rm -rf out; mkdir out" },
	{ "tars", "tar -xf tree.tar -C out/a & tar -xf tree.tar -C out/b; wait $!",
	  "rm -rf out; mkdir -p out/a out/b" },
};

enum way {
	BARE,
	WRITES,
	ALL,
	WAYS
};
static const char *const way_names[] = { "bare", "writes", "all" };

static void shell(char *script)
{
	run(WORDS("sh", "-ec", script));
}

static double time_job(const struct job *job, enum way way)
{
	double start_ms;

	shell(job->before ?: ":");
	shell("sync -f .");
	start_ms = now_ms();
	if (way == BARE)
		run(WORDS("/bin/sh", "-ec", job->script));
	else
		run(way == ALL
			    ? WORDS(rig.sbxctl, "run", "--explain", "/bin/sh", "-ec", job->script)
			    : WORDS(rig.sbxctl, "run", "/bin/sh", "-ec", job->script));
	return now_ms() - start_ms;
}

static void measure(const struct job *job)
{
	double ms[WAYS][TURNS];

	for (int turn = 0; turn < TURNS; turn++)
		for (int i = 0; i < WAYS; i++)
			ms[(turn + i) % WAYS][turn] = time_job(job, (turn + i) % WAYS);
	for (int way = 0; way < WAYS; way++)
		figure(median(ms[way], TURNS), "job.%s.%s", job->name, way_names[way]);
}

/* The other branch differs in every file. */
static void make_fixtures(void)
{
	auto_free char *sources = NULL;

	make_files("tree", TREE_FILES);
	shell("tar -cf tree.tar tree; cd tree; git init -q -b main; git add .;" GIT
	      "commit -qm one;"
	      "git checkout -qb other; find * -type f | xargs truncate -s +1;" GIT
	      "commit -qam two;"
	      "git repack -adq; git checkout -q main");
	if (asprintf(
		    &sources,
		    "mkdir sources; cd sources; for i in $(seq %d); do echo '#include <stdio.h>\n"
		    "#include <stdlib.h>\nint f(void) { return puts(getenv(\"A\")); }' >$i.c; done;"
		    "echo 'all: $(patsubst %%.c,%%.o,$(wildcard *.c))' >Makefile",
		    SOURCES) < 0)
		errx(1, "out of memory");
	shell(sources);
}

static double time_denies(int count)
{
	auto_buffer struct buffer text = { 0 };
	double ms[TURNS];

	buffer_add_text(&text, "{\"extends\": \"workspace\", \"fs\": {\"deny_read\": [");
	for (int i = 0; i < count; i++)
		buffer_printf(&text, "%s\"tree/%d/%d\"", i ? ", " : "", i / FILES_PER_FOLDER,
			      i % FILES_PER_FOLDER);
	buffer_add_text(&text, "]}}");
	if (text.failed || file_replace(AT_FDCWD, "denies.json", text.data, text.size, 0644))
		errx(1, "cannot write a policy");
	for (int turn = -1; turn < TURNS; turn++) {
		double start_ms = now_ms();

		run(WORDS(rig.sbxctl, "run", "-p", "denies.json", "/bin/true"));
		ms[turn < 0 ? 0 : turn] = now_ms() - start_ms;
	}
	return median(ms, TURNS);
}

int main(int argc, char **argv)
{
	rig_open(argv);
	make_fixtures();
	for (const struct job *job = jobs; job < jobs + ARRAY_SIZE(jobs); job++)
		if (is_chosen(argv + 2, job->name))
			measure(job);
	if (is_chosen(argv + 2, "denies")) {
		figure(time_denies(999), "denies.999");
		figure(time_denies(9990), "denies.9990");
	}
	return 0;
}
