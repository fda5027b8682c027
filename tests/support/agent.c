// SPDX-License-Identifier: MIT
#include "agent.h"

#include <fcntl.h>
#include <grp.h>
#include <sys/wait.h>

#include "files.h"

#define MESSAGE_MAX 2048

static const struct group *find_group(gid_t given)
{
	const struct group *group =
		given || geteuid() ? getgrgid(given ?: getegid()) : getgrnam("users");

	if (!group)
		tap_bail("there is no group for the agent's socket; root needs \"users\"");
	return group;
}

void agent_configure(struct agent *agent, const char *members)
{
	const struct group *group = find_group(agent->group);
	auto_free char *text = NULL;

	agent->group = group->gr_gid;
	snprintf(agent->config, sizeof(agent->config), "%s/sbxd.json", agent->folder);
	snprintf(agent->socket, sizeof(agent->socket), "%s/sbxd.sock", agent->folder);
	text = format_text("{\"socket\": \"%s\", \"state_dir\": \"%s/state\", \"group\": \"%s\",\n"
			   " \"enforcer\": \"%s\", %s}\n",
			   agent->socket, agent->folder, group->gr_name,
			   agent->enforcer ?: enforcer_under_test(), members);
	must(put_text(agent->config, text, 0644));
}

/* OPTION may be NULL. */
static pid_t spawn_sbxd(const struct agent *agent, int fd, const char *option)
{
	auto_free char *built = format_text("%s/bin/sbxd", build_folder());

	return spawn_bound(agent->orphan_signal ?: SIGTERM, fd,
			   WORDS(agent->program ?: built, "--config", agent->config, option));
}

void agent_spawn(struct agent *agent)
{
	int ends[2];

	must(pipe2(ends, O_CLOEXEC));
	agent->pid = spawn_sbxd(agent, ends[1], NULL);
	close(ends[1]);
	agent->messages = fdopen(ends[0], "r");
	must(agent->messages ? 0 : -1);
}

static int reap(struct agent *agent)
{
	int status = await_exit(agent->pid);
	char line[MESSAGE_MAX];

	/* What it left running may hold the pipe. */
	must(fcntl(fileno(agent->messages), F_SETFL, O_NONBLOCK));
	while (fgets(line, sizeof(line), agent->messages))
		tap_note("%.*s", (int)strcspn(line, "\n"), line);
	fclose(agent->messages);
	agent->pid = 0;
	return status;
}

int agent_await(struct agent *agent, struct buffer *said)
{
	char line[MESSAGE_MAX];

	while (fgets(line, sizeof(line), agent->messages)) {
		if (strstr(line, "sbxd: serving "))
			return 0;
		buffer_add_text(said, line);
	}
	return reap(agent) ?: -1;
}

void agent_start(struct agent *agent)
{
	auto_buffer struct buffer said = { 0 };

	agent_spawn(agent);
	if (agent_await(agent, &said))
		tap_bail("the agent did not start: %s", said.data ?: "it gave no reason");
	for (char *rest = said.data, *line; (line = strsep(&rest, "\n"));)
		if (*line)
			tap_note("%s", line);
}

static void signal_running(const struct agent *agent, int signal)
{
	/* kill() would take 0 for our own process group. */
	if (!agent->pid)
		tap_bail("the agent does not run");
	must(kill(agent->pid, signal));
}

int agent_stop(struct agent *agent, int signal)
{
	signal_running(agent, signal);
	return reap(agent);
}

void agent_pause(const struct agent *agent)
{
	signal_running(agent, SIGSTOP);
	must(waitpid(agent->pid, NULL, WUNTRACED));
}

void agent_resume(const struct agent *agent)
{
	signal_running(agent, SIGCONT);
}

int agent_tear_down(const struct agent *agent)
{
	return await_exit(spawn_sbxd(agent, -1, "--teardown"));
}
