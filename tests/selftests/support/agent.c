// SPDX-License-Identifier: MIT
#include "agent.h"

#include <fcntl.h>
#include <grp.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define CONFIG ROOT "/agent/config.json"

static pid_t agent;
static FILE *messages;

static void write_config(void)
{
	const struct group *group = getgrgid(USER_GID);
	auto_free char *config = NULL;

	if (!group)
		tap_bail("there is no group %d", USER_GID);
	config = format_text("{\"socket\": \"" AGENT_SOCKET "\", \"state_dir\": \"" AGENT_STATE
			     "\", \"group\": \"%s\", \"pool\": {\"min_warm\": 0}}",
			     group->gr_name);
	fixture_write(CONFIG, config);
	must(chmod(ROOT "/agent", 0755));
	must(chmod(CONFIG, 0644));
}

/* Shows the agent's messages up to the one that contains LAST, and says whether that came. */
static bool relay_messages(const char *last)
{
	char line[2048];

	while (fgets(line, sizeof(line), messages)) {
		tap_note("%.*s", (int)strcspn(line, "\n"), line);
		if (last && strstr(line, last))
			return true;
	}
	return false;
}

bool agent_uses_bpf(void)
{
	return strcmp(getenv("SBX_TEST_ENFORCER") ?: "bpf", "landlock") != 0;
}

void agent_start(void)
{
	const char *enforcer = agent_uses_bpf() ? "bpf" : "landlock";
	auto_free char *program = format_text("%s/bin/sbxd", getenv("SBX_BUILD") ?: "build");
	int ends[2];

	write_config();
	must(pipe2(ends, O_CLOEXEC));
	agent = must(fork());
	if (!agent) {
		umask(022);
		dup2(ends[1], STDERR_FILENO);
		execl(program, "sbxd", "--config", CONFIG, "--enforcer", enforcer, NULL);
		perror(program);
		_exit(127);
	}
	close(ends[1]);
	messages = fdopen(ends[0], "r");
	if (!messages || !relay_messages("sbxd: serving "))
		tap_bail("the agent did not start");
}

int agent_stop(int signal)
{
	int status;

	must(kill(agent, signal));
	must(waitpid(agent, &status, 0));
	must(fcntl(fileno(messages), F_SETFL, O_NONBLOCK));
	relay_messages(NULL);
	fclose(messages);
	return status;
}

void agent_pause(void)
{
	must(kill(agent, SIGSTOP));
	must(waitpid(agent, NULL, WUNTRACED));
}

void agent_resume(void)
{
	must(kill(agent, SIGCONT));
}
