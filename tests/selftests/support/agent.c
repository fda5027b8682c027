// SPDX-License-Identifier: MIT
#include "agent.h"

#include <fcntl.h>
#include <grp.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>

static struct agent {
	const char *folder;
	pid_t pid;
	FILE *messages;
} tested = { AGENT_FOLDER }, twin = { TWIN_FOLDER };

static char *write_config(const char *folder)
{
	const struct group *group = getgrgid(USER_GID);
	char *path = format_text("%s/config.json", folder);
	auto_free char *config = NULL;

	if (!group)
		tap_bail("there is no group %d", USER_GID);
	config = format_text("{\"socket\": \"%1$s/sbxd.sock\", \"state_dir\": \"%1$s/state\", "
			     "\"group\": \"%2$s\", \"pool\": {\"min_warm\": 0}}",
			     folder, group->gr_name);
	fixture_write(path, config);
	must(chmod(folder, 0755));
	must(chmod(path, 0644));
	return path;
}

/* Shows the agent's messages up to the one that contains LAST, and says whether that came. */
static bool relay_messages(const struct agent *agent, const char *last)
{
	char line[2048];

	while (fgets(line, sizeof(line), agent->messages)) {
		tap_note("%.*s", (int)strcspn(line, "\n"), line);
		if (last && strstr(line, last))
			return true;
	}
	return false;
}

static void start(struct agent *agent, const char *enforcer)
{
	auto_free char *program = format_text("%s/bin/sbxd", getenv("SBX_BUILD") ?: "build");
	auto_free char *config = write_config(agent->folder);
	int ends[2];

	must(pipe2(ends, O_CLOEXEC));
	agent->pid = must(fork());
	if (!agent->pid) {
		umask(022);
		dup2(ends[1], STDERR_FILENO);
		execl(program, "sbxd", "--config", config, "--enforcer", enforcer, NULL);
		perror(program);
		_exit(127);
	}
	close(ends[1]);
	agent->messages = fdopen(ends[0], "r");
	if (!agent->messages || !relay_messages(agent, "sbxd: serving "))
		tap_bail("the agent did not start");
}

static int stop(struct agent *agent, int signal)
{
	int status;

	must(kill(agent->pid, signal));
	must(waitpid(agent->pid, &status, 0));
	must(fcntl(fileno(agent->messages), F_SETFL, O_NONBLOCK));
	relay_messages(agent, NULL);
	fclose(agent->messages);
	return status;
}

bool agent_uses_bpf(void)
{
	return strcmp(getenv("SBX_TEST_ENFORCER") ?: "bpf", "landlock") != 0;
}

void agent_start(void)
{
	start(&tested, agent_uses_bpf() ? "bpf" : "landlock");
}

int agent_stop(int signal)
{
	return stop(&tested, signal);
}

void agent_pause(void)
{
	must(kill(tested.pid, SIGSTOP));
	must(waitpid(tested.pid, NULL, WUNTRACED));
}

void agent_resume(void)
{
	must(kill(tested.pid, SIGCONT));
}

void twin_start(void)
{
	start(&twin, "landlock");
}

void twin_stop(void)
{
	stop(&twin, SIGTERM);
}
