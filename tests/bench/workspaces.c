// SPDX-License-Identifier: MIT
/*
 * Times workspaces, snapshots and forks: workspaces SBXCTL
 * It uses the agent at $SBX_SOCKET, and fills the current folder and the store in $XDG_STATE_HOME.
 */
#include <err.h>
#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/jsonc.h"
#include "base/system.h"
#include "protocol/message.h"
#include "support/median.h"

#define JOBS 30
#define FILES_PER_FOLDER 100
#define FILE_BYTES 2048
#define STARTS 101
#define ROUNDS 7
/* In which the kernel frees the namespaces of the round before. */
#define PAUSE_US 200000

static const struct repository {
	const char *name;
	int files;
} small = { "small", 1000 }, large = { "large", 10000 };

static char *sbxctl;
static struct sbx_client *client;
static struct sbx_error error;
static posix_spawn_file_actions_t quiet;

static void check(int ret)
{
	if (ret)
		errx(1, "%s", error.message);
}

static pid_t start(char *const *argv)
{
	pid_t pid;

	if (posix_spawnp(&pid, argv[0], &quiet, NULL, argv, environ))
		errx(1, "cannot start %s", argv[0]);
	return pid;
}

static void finish(pid_t pid, const char *what)
{
	int status = -1;

	if (waitpid(pid, &status, 0) < 0 || status)
		errx(1, "%s failed", what);
}

static double ms_since(uint64_t start_us)
{
	return (double)(clock_now_us() - start_us) / 1000;
}

static void make_repository(const struct repository *repository)
{
	static const char commit[] =
		"cd $0 && git init -q && git add . && git -c gc.auto=0 -c user.name=Bench "
		"-c user.email=bench@example.invalid commit -qm first";

	for (int i = 0; i < repository->files; i++) {
		auto_close int fd = -1;
		char path[64];

		snprintf(path, sizeof(path), "%s/%d", repository->name, i / FILES_PER_FOLDER);
		file_make_dirs(path, 0755);
		snprintf(strchr(path, '\0'), 16, "/%d", i % FILES_PER_FOLDER);
		fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
		if (dprintf(fd, "%*d\n", FILE_BYTES - 1, i) < 0)
			err(1, "cannot write %s", path);
	}
	finish(start((char *[]){ "sh", "-c", (char *)commit, (char *)repository->name, NULL }),
	       "git");
}

/* KIND is a provider, or "cp" for a direct run in a copy. */
static pid_t start_job(const char *kind, const struct repository *repository, int number)
{
	static const char copied[] =
		"cp -a $1 copy-$$ && exec \"$0\" run -C copy-$$ -- sh -c \"$2\"";
	char *name = (char *)repository->name;
	char edit[64];

	snprintf(edit, sizeof(edit), "echo edited >>0/%d", number);
	if (!strcmp(kind, "cp"))
		return start((char *[]){ "sh", "-c", (char *)copied, sbxctl, name, edit, NULL });
	return start((char *[]){ sbxctl, "run", "-C", name, "--workspace", (char *)kind, "--", "sh",
				 "-c", edit, NULL });
}

static void clear(void)
{
	auto_json struct json_object *list = NULL;
	auto_free char *text = NULL;

	check(sbx_workspace_list(&text, &error));
	list = json_tokener_parse(text);
	for (size_t i = 0; i < jsonc_count(list); i++)
		check(sbx_workspace_discard(client, field_text(jsonc_item(list, i), "id"), &error));
	check(sbx_pool_drain(client, NULL, &error));
}

static double time_jobs(const char *kind, const struct repository *repository, int count)
{
	uint64_t start_us = clock_now_us();
	pid_t pids[JOBS];
	double ms;

	for (int i = 0; i < count; i++)
		pids[i] = start_job(kind, repository, i);
	for (int i = 0; i < count; i++)
		finish(pids[i], kind);
	ms = ms_since(start_us);
	clear();
	return ms;
}

static void time_single_runs(void)
{
	static const struct repository *const repositories[] = { &small, &large };

	printf("One `sbxctl run` that edits a file, median of %d\n", STARTS);
	printf("%10s %16s %12s %8s\n", "files", "cold direct ms", "overlay ms", "ratio");
	for (size_t i = 0; i < ARRAY_SIZE(repositories); i++) {
		double direct[STARTS], overlay[STARTS];

		for (int run = 0; run < STARTS; run++) {
			usleep(PAUSE_US / 10);
			direct[run] = time_jobs("direct", repositories[i], 1);
			usleep(PAUSE_US / 10);
			overlay[run] = time_jobs("overlay", repositories[i], 1);
		}
		printf("%10d %16.2f %12.2f %8.2f\n", repositories[i]->files, median(direct, STARTS),
		       median(overlay, STARTS), median(overlay, STARTS) / median(direct, STARTS));
	}
}

static void time_parallel_runs(void)
{
	/* The last two write the whole tree for each job, so one round has to do. */
	static const struct {
		const char *kind, *label;
		size_t rounds;
	} ways[] = {
		{ "direct", "direct, from an empty pool", ROUNDS },
		{ "overlay", "overlay", ROUNDS },
		{ "worktree", "worktree, with its commit", 1 },
		{ "cp", "cp -a, then direct", 1 },
	};
	double direct = 0;

	printf("\n%d such runs at once on %d files, until all have ended\n", JOBS, large.files);
	printf("%-28s %10s %10s %8s\n", "", "ms", "ms each", "ratio");
	for (size_t i = 0; i < ARRAY_SIZE(ways); i++) {
		double rounds[ROUNDS], ms;

		for (size_t round = 0; round < ways[i].rounds; round++) {
			usleep(PAUSE_US);
			rounds[round] = time_jobs(ways[i].kind, &large, JOBS);
		}
		ms = median(rounds, ways[i].rounds);
		direct = i ? direct : ms;
		printf("%-28s %10.1f %10.2f %8.2f\n", ways[i].label, ms, ms / JOBS, ms / direct);
	}
}

static struct sbx_sandbox *create_changed(const struct repository *repository, int changed)
{
	const struct sbx_policy_opts where = { sizeof(where), .workspace = repository->name };
	const struct sbx_sandbox_opts how = { sizeof(how), .workspace = "overlay" };
	char script[128];
	const struct sbx_exec_opts edit = { sizeof(edit), .shell = script };
	struct sbx_sandbox *sandbox;
	struct sbx_policy *policy;
	struct sbx_result *result;

	snprintf(script, sizeof(script),
		 "set -e; for i in $(seq 0 %d); do echo edited >>$((i / %d))/$((i %% %d)); done",
		 changed - 1, FILES_PER_FOLDER, FILES_PER_FOLDER);
	check(sbx_policy_open(client, &where, &policy, &error));
	check(sbx_create(policy, &how, &sandbox, &error));
	check(sbx_run(sandbox, &edit, &result, &error));
	if (result->exit_code)
		errx(1, "the edits failed: %s", result->err->data);
	sbx_result_free(result);
	sbx_policy_close(policy);
	return sandbox;
}

static void time_copies(const struct repository *repository, int changed)
{
	struct sbx_sandbox *sandbox = create_changed(repository, changed);
	double snapshots[ROUNDS], forks[ROUNDS];
	char *names[ROUNDS];

	for (int round = 0; round < ROUNDS; round++) {
		uint64_t start_us = clock_now_us();
		struct sbx_sandbox *copy;

		check(sbx_snapshot(sandbox, &names[round], &error));
		snapshots[round] = ms_since(start_us);
		start_us = clock_now_us();
		check(sbx_fork(sandbox, NULL, &copy, &error));
		forks[round] = ms_since(start_us);
		sbx_release(copy);
	}
	printf("%10d %10d %12.2f %10.2f\n", repository->files, changed, median(snapshots, ROUNDS),
	       median(forks, ROUNDS));
	for (int round = 0; round < ROUNDS; round++) {
		check(sbx_snapshot_remove(names[round], &error));
		free(names[round]);
	}
	sbx_release(sandbox);
	clear();
}

int main(int argc, char **argv)
{
	int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
	auto_free char *held = NULL;

	if (argc != 2 || !getenv("XDG_STATE_HOME"))
		errx(2, "usage: XDG_STATE_HOME=EMPTY_FOLDER workspaces SBXCTL");
	check(sbx_workspace_list(&held, &error));
	if (strcmp(held, "[]") != 0)
		errx(2, "the store in $XDG_STATE_HOME holds workspaces, which this would discard");
	setvbuf(stdout, NULL, _IOLBF, 0);
	posix_spawn_file_actions_init(&quiet);
	for (int fd = 0; fd < 3; fd++)
		posix_spawn_file_actions_adddup2(&quiet, null_fd, fd);
	sbxctl = argv[1];
	check(sbx_connect(NULL, &client, &error));
	make_repository(&small);
	make_repository(&large);
	syncfs(open(".", O_RDONLY | O_CLOEXEC));
	printf("Workspaces, %s enforcer, files of %d bytes\n\n", sbx_client_enforcer(client),
	       FILE_BYTES);
	time_single_runs();
	printf("\nSnapshot and fork through libsbx, median of %d\n", ROUNDS);
	printf("%10s %10s %12s %10s\n", "files", "changed", "snapshot ms", "fork ms");
	for (int changed = 10; changed <= small.files; changed *= 10) {
		time_copies(&small, changed);
		time_copies(&large, changed);
	}
	time_parallel_runs();
	sbx_disconnect(client);
	return 0;
}
