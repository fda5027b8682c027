// SPDX-License-Identifier: MIT
#include "rig.h"

#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/file.h"
#include "lib/client.h"

#define LINES_PER_FILE 32
#define POLL_US 500

struct rig rig;
static int null_fd;

void check(int ret)
{
	if (ret)
		errx(1, "%s", rig.error.message);
}

void rig_connect(void)
{
	const struct sbx_policy_opts alone = { sizeof(alone), SBX_POLICY_NO_SUPERVISOR };

	check(sbx_connect(NULL, &rig.client, &rig.error));
	check(sbx_policy_open(rig.client, NULL, &rig.policy, &rig.error));
	check(sbx_policy_open(rig.client, &alone, &rig.alone, &rig.error));
}

void rig_open(char **argv)
{
	struct rlimit files;

	if (!argv[1] || !getenv("SBX_SOCKET") || !getenv("HOME"))
		errx(2, "run this through scripts/bench");
	if (!getrlimit(RLIMIT_NOFILE, &files))
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
	null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
	rig.sbxctl = argv[1];
	rig.workspace = get_current_dir_name();
	rig_connect();
}

bool rig_has_workers(void)
{
	auto_json struct json_object *status = NULL;
	auto_free char *text = NULL;

	check(sbx_pool_status(rig.client, &text, &rig.error));
	status = json_tokener_parse(text);
	return field_number(status, "workers");
}

void rig_empty_pool(void)
{
	do {
		check(sbx_pool_drain(rig.client, NULL, &rig.error));
		usleep(POLL_US);
	} while (rig_has_workers());
}

pid_t rig_find_agent(void)
{
	struct ucred peer;

	if (getsockopt(rig.client->agent.first.wire.fd, SOL_SOCKET, SO_PEERCRED, &peer,
		       &(socklen_t){ sizeof(peer) }))
		err(1, "cannot identify the agent");
	return peer.pid;
}

int rig_turns(int usual)
{
	long asked = strtol(getenv("SBX_BENCH_TURNS") ?: "", NULL, 10);

	return asked > 0 && asked < usual ? (int)asked : usual;
}

bool is_chosen(char **chosen, const char *name)
{
	for (char **word = chosen; *word; word++)
		if (!strcmp(*word, name))
			return true;
	return !*chosen;
}

pid_t start_on(char *const *argv, char *const *env, const int stdio[3])
{
	posix_spawn_file_actions_t actions;
	pid_t pid;

	posix_spawn_file_actions_init(&actions);
	for (int fd = 0; fd < 3; fd++)
		posix_spawn_file_actions_adddup2(&actions, stdio[fd] < 0 ? null_fd : stdio[fd], fd);
	if (posix_spawnp(&pid, argv[0], &actions, NULL, argv, env))
		errx(1, "cannot start %s", argv[0]);
	posix_spawn_file_actions_destroy(&actions);
	return pid;
}

pid_t start_with(char *const *argv, char *const *env, int input, int output)
{
	return start_on(argv, env, (int[]){ input, output, -1 });
}

pid_t start(char *const *argv)
{
	return start_with(argv, environ, -1, -1);
}

void finish(pid_t pid, const char *what)
{
	int status = -1;

	if (waitpid(pid, &status, 0) < 0 || status)
		errx(1, "%s failed", what);
}

void run(char *const *argv)
{
	finish(start(argv), argv[0]);
}

void make_files(const char *folder, int count)
{
	for (int i = 0; i < count; i++) {
		auto_fclose FILE *file = NULL;
		char path[64];

		snprintf(path, sizeof(path), "%s/%d", folder, i / FILES_PER_FOLDER);
		file_make_dirs(path, 0755);
		snprintf(strchr(path, '\0'), 16, "/%d", i % FILES_PER_FOLDER);
		file = fopen(path, "wxe");
		for (int line = 0; line < LINES_PER_FILE; line++)
			if (!file || fprintf(file, "line %2d of file %47d\n", line, i) < 0)
				err(1, "cannot write %s", path);
	}
}
