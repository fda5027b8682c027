// SPDX-License-Identifier: MIT
/* Times workspaces, snapshots and forks, and fills the store in $XDG_STATE_HOME: workspaces SBXCTL
 */
#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "base/jsonc.h"
#include "protocol/message.h"
#include "support/rig.h"

#define JOBS 30
#define STARTS 101
#define ROUNDS 7
/* In which the kernel frees the namespaces of the round before. */
#define PAUSE_US 200000

static const struct repository {
	const char *name;
	int files;
} small = { "small", 1000 }, large = { "large", 10000 };

static void make_repository(const struct repository *repository)
{
	static const char commit[] =
		"cd $0 && git init -q && git add . && git -c gc.auto=0 -c user.name=Bench "
		"-c user.email=bench@example.invalid commit -qm first";

	make_files(repository->name, repository->files);
	run(WORDS("sh", "-c", (char *)commit, (char *)repository->name));
}

/* Each job has a policy, and so a bucket, of its own. No job then gets another's worker. */
static void make_policies(void)
{
	for (int i = 0; i < JOBS; i++) {
		auto_close int fd = -1;
		char path[32];

		snprintf(path, sizeof(path), "job%d.json", i);
		fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
		if (dprintf(fd, "{\"extends\": [\"workspace\"]}") < 0)
			err(1, "cannot write %s", path);
	}
}

/* KIND is a provider, or "cp" for a direct run in a copy. */
static pid_t start_job(const char *kind, const struct repository *repository, int number)
{
	static const char copied[] =
		"cp -a $1 copy-$$ && exec \"$0\" run -C copy-$$ -- sh -c \"$2\"";
	char *name = (char *)repository->name;
	char edit[64], policy[32];

	snprintf(edit, sizeof(edit), "echo edited >>0/%d", number);
	snprintf(policy, sizeof(policy), "job%d.json", number);
	if (!strcmp(kind, "cp"))
		return start(WORDS("sh", "-c", (char *)copied, rig.sbxctl, name, edit));
	return start(WORDS(rig.sbxctl, "run", "-p", policy, "-C", name, "--workspace", (char *)kind,
			   "--", "sh", "-c", edit));
}

static void clear(void)
{
	auto_json struct json_object *list = NULL;
	auto_free char *text = NULL;

	check(sbx_workspace_list(&text, &rig.error));
	list = json_tokener_parse(text);
	for (size_t i = 0; i < jsonc_count(list); i++)
		check(sbx_workspace_discard(rig.client, field_text(jsonc_item(list, i), "id"),
					    &rig.error));
	rig_empty_pool();
}

static double time_jobs(const char *kind, const struct repository *repository, int count)
{
	double start_ms = now_ms();
	pid_t pids[JOBS];
	double ms;

	for (int i = 0; i < count; i++)
		pids[i] = start_job(kind, repository, i);
	for (int i = 0; i < count; i++)
		finish(pids[i], kind);
	ms = now_ms() - start_ms;
	clear();
	return ms;
}

static void time_single_runs(void)
{
	static const struct repository *const repositories[] = { &small, &large };

	for (size_t i = 0; i < ARRAY_SIZE(repositories); i++) {
		double direct[STARTS], overlay[STARTS];

		for (int run = 0; run < STARTS; run++) {
			usleep(PAUSE_US / 10);
			direct[run] = time_jobs("direct", repositories[i], 1);
			usleep(PAUSE_US / 10);
			overlay[run] = time_jobs("overlay", repositories[i], 1);
		}
		figure(median(direct, STARTS), "workspace.direct.%d", repositories[i]->files);
		figure(median(overlay, STARTS), "workspace.overlay.%d", repositories[i]->files);
	}
}

static void time_parallel_runs(void)
{
	/* The last two write the whole tree for each job, so one round has to do. */
	static const struct {
		const char *kind;
		int rounds;
	} ways[] = { { "direct", ROUNDS }, { "overlay", ROUNDS }, { "worktree", 1 }, { "cp", 1 } };
	double ms[ARRAY_SIZE(ways)][ROUNDS];

	for (int round = ROUNDS - 1; round >= 0; round--) {
		for (size_t i = 0; i < ARRAY_SIZE(ways) && round < ways[i].rounds; i++) {
			usleep(PAUSE_US);
			ms[i][round] = time_jobs(ways[i].kind, &large, JOBS);
		}
	}
	for (size_t i = 0; i < ARRAY_SIZE(ways); i++)
		figure(median(ms[i], ways[i].rounds) / JOBS, "parallel.%s", ways[i].kind);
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
	check(sbx_policy_open(rig.client, &where, &policy, &rig.error));
	check(sbx_create(policy, &how, &sandbox, &rig.error));
	check(sbx_run(sandbox, &edit, &result, &rig.error));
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
		double start_ms = now_ms();
		struct sbx_sandbox *copy;

		check(sbx_snapshot(sandbox, &names[round], &rig.error));
		snapshots[round] = now_ms() - start_ms;
		start_ms = now_ms();
		check(sbx_fork(sandbox, NULL, &copy, &rig.error));
		forks[round] = now_ms() - start_ms;
		sbx_release(copy);
	}
	figure(median(snapshots, ROUNDS), "snapshot.%d.%d", changed, repository->files);
	figure(median(forks, ROUNDS), "fork.%d.%d", changed, repository->files);
	for (int round = 0; round < ROUNDS; round++) {
		check(sbx_snapshot_remove(names[round], &rig.error));
		free(names[round]);
	}
	sbx_release(sandbox);
	clear();
}

int main(int argc, char **argv)
{
	auto_free char *held = NULL;

	rig_open(argv);
	check(sbx_workspace_list(&held, &rig.error));
	if (!getenv("XDG_STATE_HOME") || strcmp(held, "[]") != 0)
		errx(2,
		     "$XDG_STATE_HOME must name a store without workspaces, which this discards");
	make_repository(&small);
	make_repository(&large);
	make_policies();
	syncfs(open(".", O_RDONLY | O_CLOEXEC));
	time_single_runs();
	for (int changed = 10; changed <= small.files; changed *= 10) {
		time_copies(&small, changed);
		time_copies(&large, changed);
	}
	time_parallel_runs();
	return 0;
}
