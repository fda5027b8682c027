// SPDX-License-Identifier: MIT
#include <fcntl.h>
#include <string.h>
#include <sys/wait.h>

#include "cli/cli.h"

int cli_tell_ports(struct cli *cli)
{
	auto_json struct json_object *ports = NULL;
	auto_free char *text = NULL;
	int ret = sbx_sandbox_ports(cli->sandbox, &text, cli->err);

	ports = ret ? NULL : cli_parse(text);
	if (!ports)
		return ret ?: error_memory(cli->err);
	json_object_object_foreach(ports, inside, outside)
		cli_say("localhost:%d leads to the sandbox's port %s", json_object_get_int(outside),
			inside);
	return 0;
}

static int print_created(struct cli *cli)
{
	auto_json struct json_object *json = json_object_new_object();
	auto_free char *ports = NULL;
	int ret;

	if (!cli->options[OPTION_JSON]) {
		puts(sbx_sandbox_id(cli->sandbox));
		return cli_tell_ports(cli);
	}
	ret = sbx_sandbox_ports(cli->sandbox, &ports, cli->err);
	field_set_text(json, "sandbox", sbx_sandbox_id(cli->sandbox));
	if (!ret && strcmp(ports, "{}") != 0)
		field_set(json, "ports", cli_parse(ports));
	cli_print_json(json);
	return ret;
}

static int make_sandbox(struct cli *cli)
{
	struct sbx_sandbox_opts opts = {
		.size = sizeof(opts),
		.workspace = cli->options[OPTION_PROVIDER],
		.snapshot = cli->options[OPTION_FROM],
		.labels = cli->values[OPTION_LABEL],
		.name = cli->options[OPTION_NAME],
	};
	int ret = cli_duration(cli, OPTION_TIMEOUT, &opts.ready_timeout_ms)
			  ?: cli_duration(cli, OPTION_LIFETIME, &opts.lifetime_ms);

	ret = ret ?: cli_open_policy(cli, true);
	ret = ret ?: sbx_create(cli->policy, &opts, &cli->sandbox, cli->err);
	if (ret)
		return ret;
	for (const char *const *warning = sbx_sandbox_warnings(cli->sandbox); *warning; warning++)
		cli_say("%s", *warning);
	return print_created(cli);
}

/* Tells the parent through READY_FD, and stays until the sandbox ends. */
static int make_and_attend(struct cli *cli, int ready_fd)
{
	auto_close int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
	struct sbx_feed *feed = NULL;
	const char *record;
	int ret = make_sandbox(cli) ?: sbx_job_watch(cli->sandbox, &feed, cli->err);

	if (ret)
		return ret;
	fflush(stdout);
	setsid();
	for (int fd = 0; fd < 3; fd++)
		dup2(null_fd, fd);
	if (!chdir("/") && write(ready_fd, "", 1) == 1)
		while (!sbx_feed_next(feed, -1, &record, NULL))
			continue;
	sbx_feed_free(feed);
	return 0;
}

/* Questions need a process that takes their answers, so with --ask a child stays behind. */
static int create(struct cli *cli)
{
	int ready[2], status = 0;
	char byte;
	pid_t pid;

	if (!cli->options[OPTION_ASK])
		return make_sandbox(cli);
	if (pipe2(ready, O_CLOEXEC) < 0 || (pid = fork()) < 0)
		return error_system(cli->err, errno, "cannot start a process for the questions");
	close(ready[!!pid]);
	if (!pid)
		return make_and_attend(cli, ready[1]);
	if (read(ready[0], &byte, 1) == 1)
		return 0;
	waitpid(pid, &status, 0);
	return WEXITSTATUS(status) ?: 1;
}

static void show_sandboxes(struct json_object *list)
{
	cli_table(list,
		  (const char *[]){ "sandbox", "policy", "uid", "age_ms", "commands", "processes",
				    "cpu_ms", "memory", "name", "workspace", NULL });
}

static int ps(struct cli *cli)
{
	char *json = NULL;
	int ret = cli_connect(cli, true) ?: sbx_list(cli->client, &json, cli->err);

	return ret ?: cli_show(cli, json, show_sandboxes);
}

/* A workspace is released even if no agent is left. */
static int destroy(struct cli *cli)
{
	auto_free char *report = NULL;
	int ret = sbx_workspace_release(NULL, cli->operands[0], &report, cli->err);

	if (ret && cli->err->code == SBX_ERR_NOT_FOUND)
		ret = cli_connect(cli, true)
			      ?: sbx_workspace_release(cli->client, cli->operands[0], &report,
						       cli->err);
	if (!ret && cli->options[OPTION_JSON])
		printf("{\"workspace\":%s}\n", report);
	else if (!ret)
		cli_tell_workspace(report);
	return ret;
}

const struct command sandbox_commands[] = {
	{ "create", "", "Make a sandbox that lasts, and print its ID", create,
	  TAKES_RULES | TAKES(WORKSPACE) | TAKES(PROVIDER) | TAKES(FROM) | TAKES_POLICY_FLAGS |
		  TAKES_START | TAKES(TIMEOUT) | TAKES(LIFETIME) | TAKES(NAME) | TAKES(JSON),
	  .notes =
		  "--timeout is how long to wait for it to get ready, by default 30s. --from names a snapshot\n"
		  "to start from, which also gives the default policy and folder." },
	{ "ps", "", "List sandboxes and what they use", ps, TAKES(JSON) },
	{ "destroy", "ID", "End a sandbox and all that runs in it", destroy, TAKES(JSON), 1, 1,
	  .notes =
		  "A worktree's work is committed. An overlay's is kept for `apply` or `discard`." },
	{ NULL },
};
