// SPDX-License-Identifier: MIT
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <string.h>

#include "cli/cli.h"
#include "cli/descriptors.h"

static int start(struct cli *cli)
{
	struct sbx_exec_opts opts = {
		.size = sizeof(opts),
		.argv = (const char *const *)cli->operands + 1,
		.env = cli->env,
		.cwd = cli->options[OPTION_CWD],
	};
	int fds[SBX_FDS_MAX];
	uint64_t job = 0;
	int ret = cli_duration(cli, OPTION_TIMEOUT, &opts.timeout_ms) ?: cli_attach(cli);

	ret = ret ?: descriptors_find(&opts, fds, cli->err);
	ret = ret ?: sbx_job_start(cli->sandbox, &opts, &job, cli->err);
	if (!ret)
		printf(cli->options[OPTION_JSON] ? "{\"job\":%" PRIu64 "}\n" : "%" PRIu64 "\n",
		       job);
	return ret;
}

static void show_jobs(struct json_object *list)
{
	cli_table(list, (const char *[]){ "job", "running", "exit_code", "command", NULL });
}

static int list(struct cli *cli)
{
	char *json = NULL;
	int ret = cli_attach(cli) ?: sbx_job_list(cli->sandbox, &json, cli->err);

	return ret ?: cli_show(cli, json, show_jobs);
}

static int attach_to_job(struct cli *cli, uint64_t *job)
{
	return cli_parse_number(cli, "the job", cli->operands[1], job) ?: cli_attach(cli);
}

/* Returns 1 once there is no more to print. */
static int print_more(struct cli *cli, uint64_t job, uint64_t *offset)
{
	int stream = cli->options[OPTION_STDERR] ? 2 : 1;
	auto_free char *data = NULL;
	uint64_t from = *offset;
	size_t size = 0;
	int ret;

	if (cli->options[OPTION_FOLLOW])
		ret = sbx_job_follow(cli->sandbox, job, stream, -1, offset, &data, &size, cli->err);
	else
		ret = sbx_job_output(cli->sandbox, job, stream, offset, &data, &size, cli->err)
			      ?: 1;
	if (ret < 0)
		return ret;
	if (*offset > from + size)
		cli_say("the first %" PRIu64 " bytes are no longer kept", *offset - size);
	fwrite(data, 1, size, stdout);
	return fflush(stdout) ? 1 : ret;
}

static int output(struct cli *cli)
{
	uint64_t job = 0, offset = 0;
	int ret = cli_number(cli, OPTION_OFFSET, &offset) ?: attach_to_job(cli, &job);

	while (!ret)
		ret = print_more(cli, job, &offset);
	return ret < 0 ? ret : 0;
}

static int await(struct cli *cli)
{
	struct sbx_result *result = NULL;
	uint64_t job = 0, ms = 0;
	int ret = cli_duration(cli, OPTION_TIMEOUT, &ms) ?: attach_to_job(cli, &job);

	if (ret)
		return ret;
	ret = sbx_job_wait(cli->sandbox, job, ms && ms < INT_MAX ? (int)ms : -1, &result, cli->err);
	return ret ?: cli_conclude(cli, result, NULL);
}

static int parse_signal(struct cli *cli, const char *name, uint64_t *number)
{
	const char *bare = strncasecmp(name, "SIG", 3) ? name : name + 3;

	for (*number = 1; *number < NSIG; ++*number)
		if (!strcasecmp(sigabbrev_np((int)*number) ?: "?", bare))
			return 0;
	if (cli_parse_number(cli, "", name, number) || !*number || *number >= NSIG)
		return error_set(cli->err, SBX_ERR_INVALID, "there is no signal \"%s\"", name);
	return 0;
}

static int send_signal(struct cli *cli)
{
	uint64_t job = 0, number = 0;
	int ret = parse_signal(cli, cli->options[OPTION_SIGNAL] ?: "KILL", &number)
			  ?: attach_to_job(cli, &job);

	return ret ?: sbx_job_kill(cli->sandbox, job, (int)number, cli->err);
}

static void show_event(struct json_object *event)
{
	if (field_flag(event, "running"))
		cli_print("job %" PRIu64 " started: %s", field_number(event, "job"),
			  field_text(event, "command"));
	else
		cli_print("job %" PRIu64 " ended with status %" PRIu64, field_number(event, "job"),
			  field_number(event, "exit_code"));
}

static int watch(struct cli *cli)
{
	struct sbx_feed *feed = NULL;
	int ret = cli_attach(cli) ?: sbx_job_watch(cli->sandbox, &feed, cli->err);

	return ret ?: cli_show_feed(cli, feed, show_event);
}

const struct command job_commands[] = {
	{ "job start", "ID -- COMMAND [ARG...]",
	  "Start a command in the background, and print its number", start,
	  TAKES(ENV) | TAKES(CWD) | TAKES(TIMEOUT) | TAKES(JSON), 2, 2, true },
	{ "job list", "ID", "List a sandbox's background commands", list, TAKES(JSON), 1, 1 },
	{ "job output", "ID JOB", "Print what a background command has written so far", output,
	  TAKES(FOLLOW) | TAKES(STDERR) | TAKES(OFFSET), 2, 2,
	  .notes = "With -f, it goes on until the command has ended." },
	{ "job wait", "ID JOB", "Wait for a background command, and exit with its status", await,
	  TAKES(TIMEOUT) | TAKES(JSON), 2, 2, false, EXIT_OWN_FAILURE },
	{ "job kill", "ID JOB", "Kill a background command, with all that it started", send_signal,
	  TAKES(SIGNAL), 2, 2 },
	{ "job watch", "ID", "Print a line whenever a background command starts or ends", watch,
	  TAKES(JSON), 1, 1 },
	{ NULL },
};
