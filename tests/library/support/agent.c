// SPDX-License-Identifier: MIT
#include "agent.h"

#include <fcntl.h>
#include <ftw.h>
#include <grp.h>
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/file.h"
#include "policy/implied/storage.h"

#define START_PATIENCE_S 120

static char scratch[256];
static pid_t agent;
static gid_t group_id;
static FILE *messages;

static __attribute__((noreturn)) void bail(const char *what, const char *detail)
{
	printf("Bail out! %s: %s\n", what, detail);
	exit(1);
}

bool in_guest(void)
{
	return strcmp(getenv("SBX_TEST_HOST") ?: "native", "native") != 0;
}

const char *enforcer_under_test(void)
{
	return getenv("SBX_TEST_ENFORCER") ?: "landlock";
}

static int remove_entry(const char *path, const struct stat *st, int type, struct FTW *walk)
{
	return remove(path);
}

void remove_tree(const char *path)
{
	nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

static const char *agent_program(void)
{
	static char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/bin/sbxd", getenv("SBX_BUILD") ?: "build");
	return path;
}

static const char *config_path(void)
{
	static char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/sbxd.json", scratch_folder());
	return path;
}

/* Ends the sandboxes that the last agent left running. */
static void tear_down(void)
{
	pid_t pid = fork();

	if (!pid) {
		execl(agent_program(), "sbxd", "--config", config_path(), "--teardown", NULL);
		_exit(127);
	}
	waitpid(pid, NULL, 0);
}

static void clean_up(void)
{
	agent_stop();
	if (!access(config_path(), F_OK))
		tear_down();
	remove_tree(scratch);
}

const char *scratch_folder(void)
{
	char parent[200] = "/var/cache";

	if (scratch[0])
		return scratch;
	if (geteuid())
		snprintf(parent, sizeof(parent), "%s/.cache", getenv("HOME") ?: "");
	file_make_dirs(parent, 0755);
	snprintf(scratch, sizeof(scratch), "%s/sbx-library-XXXXXX", parent);
	if (!mkdtemp(scratch) || chmod(scratch, 0755) < 0)
		bail(scratch, strerror(errno));
	atexit(clean_up);
	return scratch;
}

/* The store is masked once it exists, so its first use would move every policy to a new bucket. */
void make_home(void)
{
	char path[PATH_MAX];
	struct sbx_error err;

	snprintf(path, sizeof(path), "%s/home", scratch_folder());
	if (mkdir(path, 0700) < 0 || setenv("HOME", path, 1) < 0)
		bail(path, strerror(errno));
	if (storage_make(NULL, &err))
		bail(path, err.message);
}

const char *agent_socket(void)
{
	static char path[PATH_MAX];

	if (!path[0])
		snprintf(path, sizeof(path), "%s/sbxd.sock", scratch_folder());
	return path;
}

static const struct group *find_group(void)
{
	const struct group *group = geteuid() ? getgrgid(getegid()) : getgrnam("users");

	if (!group)
		bail("no group for the agent's socket", "root needs the group \"users\"");
	group_id = group->gr_gid;
	return group;
}

gid_t agent_group(void)
{
	return group_id;
}

pid_t agent_pid(void)
{
	return agent;
}

static void write_config(const char *path, const char *pool)
{
	auto_fclose FILE *file = fopen(path, "we");

	if (!file)
		bail(path, strerror(errno));
	fprintf(file,
		"{\"socket\": \"%s\", \"state_dir\": \"%s/state\", \"group\": \"%s\",\n"
		" \"enforcer\": \"%s\", \"pool\": {%s}}\n",
		agent_socket(), scratch_folder(), find_group()->gr_name, enforcer_under_test(),
		pool);
}

static int reap(void)
{
	int status = -1;

	waitpid(agent, &status, 0);
	fclose(messages);
	agent = 0;
	return status;
}

int agent_try(const char *pool, struct buffer *log)
{
	char line[2048];
	int ends[2];

	alarm(START_PATIENCE_S);
	write_config(config_path(), pool);
	agent = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();
	if (agent < 0)
		bail("cannot start the agent", strerror(errno));
	if (!agent) {
		prctl(PR_SET_PDEATHSIG, SIGTERM);
		dup2(ends[1], STDERR_FILENO);
		execl(agent_program(), "sbxd", "--config", config_path(), NULL);
		perror(agent_program());
		_exit(127);
	}
	close(ends[1]);
	messages = fdopen(ends[0], "r");
	while (fgets(line, sizeof(line), messages)) {
		if (strstr(line, "sbxd: serving "))
			return 0;
		buffer_add_text(log, line);
	}
	return reap() ?: -1;
}

void agent_start(const char *pool)
{
	auto_buffer struct buffer log = { 0 };

	if (agent_try(pool, &log))
		bail("the agent did not start", log.data ?: "it gave no reason");
}

int agent_stop(void)
{
	char line[2048];

	if (agent <= 0)
		return 0;
	kill(agent, SIGTERM);
	while (fgets(line, sizeof(line), messages))
		printf("# %s", line);
	return reap();
}
