// SPDX-License-Identifier: MIT
/* Times whole jobs in each sandbox, interleaved: jobs SBXCTL [JOB...] */
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "base/file.h"
#include "support/peers.h"

#define TURNS_MAX 7
#define OUTPUT_MAX (16U << 20)
/* The kernel frees the namespaces of the turn before meanwhile. */
#define PAUSE_US 100000

/*
 * A round of an agent's work on the file $1: it looks around, edits and checks. None of this writes
 * to .git, which Codex's sandbox forbids.
 */
static char *const agent_round[] = {
	"ls ${1%/*}",
	"git log --oneline -5 -- $1",
	"find . -name \"${1#*/}\" -not -path './.git/*'",
	"rg --sort path -n 'int buffer_|buffer_done' base rules protocol",
	"cat ${1%.c}.h",
	"sed -n 1,80p $1",
	"sed -i '1a /* Edited. */' $1",
	"cc -fsyntax-only -D_GNU_SOURCE -I. -Iinclude $1",
	"git diff -- $1",
	"git status --short base rules protocol",
	NULL,
};
static char *const edited[] = {
	"base/buffer.c", "base/file.c", "base/text.c", "rules/table.c", "protocol/wire.c", NULL,
};

static const struct job {
	const char *name;
	int turns;
	char *const *scripts;  /* each is a sandbox's start */
	char *const *operands; /* the scripts run for each of these */
	char *before;	       /* not timed */
	char *proof;	       /* not timed; prints what the job has left */
	bool online;
} jobs[] = {
	{ "commands", 3, agent_round, edited, "git checkout -q .",
	  "test $(git diff --name-only | wc -l) = 5; git diff" },
	{ "build", 5, WORDS("make -s -j$(nproc)"), WORDS(""), "git checkout -q .; git clean -qfd",
	  "cksum */*.o all.so" },
	/* Without those variables, npm uses a sandbox's proxy as it would for a real registry. */
	{ "install", TURNS_MAX,
	  WORDS("unset NO_PROXY no_proxy npm_config_noproxy NPM_CONFIG_NOPROXY;"
		"npm ci --cache .npm --registry http://" MIRROR " --loglevel error --ignore-scripts"
		" --no-audit --no-fund --no-update-notifier --fetch-retries 0 >&2"),
	  WORDS(""), "git clean -qfd",
	  "ls node_modules/zod; find node_modules -type f | sort | xargs cksum", true },
};

static void take_text(int fd, struct buffer *text)
{
	if (lseek(fd, 0, SEEK_SET) < 0 || file_read_fd(fd, OUTPUT_MAX, text))
		errx(1, "cannot read a command's output");
}

/* Adds the script's output to TEXT. It goes through a pipe, as it does to an agent. */
static void run_script(enum peer peer, char *script, char *operand, bool online,
		       struct buffer *text)
{
	auto_close int errors = memfd_create("errors", MFD_CLOEXEC);
	auto_cleanup(close_pair) int output[2] = { -1, -1 };
	auto_buffer struct buffer said = { 0 };
	int status = -1;
	pid_t pid;

	if (errors < 0 || pipe2(output, O_CLOEXEC) < 0)
		err(1, "cannot capture a command's output");
	pid = peer_start(peer, &(struct peer_run){ WORDS("/bin/sh", "-ec", script, "sh", operand),
						   online, .output = output[1], .errors = errors });
	close_fd(&output[1]);
	if (!file_read_fd(output[0], OUTPUT_MAX, text) && waitpid(pid, &status, 0) > 0 && !status)
		return;
	take_text(errors, &said);
	errx(1, "%s failed at: %s\n%s", peer_names[peer], script, said.data ?: "");
}

/* OUTCOME gets all that the job printed, and its proof. */
static double time_job(const struct job *job, enum peer peer, struct buffer *outcome)
{
	double start_ms, ms;

	run_script(PEER_NONE, job->before, "", false, outcome);
	run(WORDS("sync", "-f", "."));
	usleep(PAUSE_US);
	start_ms = now_ms();
	for (char *const *operand = job->operands; *operand; operand++)
		for (char *const *script = job->scripts; *script; script++)
			run_script(peer, *script, *operand, job->online, outcome);
	ms = now_ms() - start_ms;
	run_script(PEER_NONE, job->proof, "", false, outcome);
	return ms;
}

/* A first run with no sandbox fills the kernel's caches, and shows what each run must give. */
static void measure(const struct job *job)
{
	auto_buffer struct buffer expected = { 0 };
	const int turns = rig_turns(job->turns);
	double ms[PEERS][TURNS_MAX];

	time_job(job, PEER_NONE, &expected);
	for (int turn = 0; turn < turns; turn++) {
		for (int i = 0; i < PEERS; i++) {
			auto_buffer struct buffer outcome = { 0 };
			enum peer peer = (turn + i) % PEERS;

			ms[peer][turn] = time_job(job, peer, &outcome);
			if (!outcome.size || outcome.size != expected.size ||
			    memcmp(outcome.data, expected.data, expected.size) != 0)
				errx(1, "%s gave another outcome of %s", peer_names[peer],
				     job->name);
		}
	}
	for (enum peer peer = 0; peer < PEERS; peer++)
		figure(median(ms[peer], turns), "jobs.%s.%s", job->name, peer_names[peer]);
}

int main(int argc, char **argv)
{
	rig_open(argv);
	run(WORDS("sh", "-ec",
		  "git init -q; git add .;"
		  "git -c user.name=Bench -c user.email=bench@example.invalid commit -qm first"));
	peers_prepare();
	for (const struct job *job = jobs; job < jobs + ARRAY_SIZE(jobs); job++)
		if (is_chosen(argv + 2, job->name))
			measure(job);
	return 0;
}
