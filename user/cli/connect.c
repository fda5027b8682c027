// SPDX-License-Identifier: MIT
#include <string.h>

#include "base/path.h"
#include "base/system.h"
#include "cli/cli.h"

/* After `sbxd &`, the next command may run before the agent has called bind(). */
#define START_GRACE_MS 1000
#define RETRY_MS 20

struct sbx_connect_opts cli_connect_opts(const struct cli *cli, uint64_t flags)
{
	return (struct sbx_connect_opts){
		.size = sizeof(struct sbx_connect_opts),
		.flags = flags,
		.socket = cli->options[OPTION_SOCKET],
		.enforcer = cli->options[OPTION_ENFORCER],
	};
}

int cli_connect(struct cli *cli, bool shared)
{
	const struct sbx_connect_opts opts = cli_connect_opts(cli, shared ? SBX_CONNECT_START : 0);
	uint64_t until_us = clock_now_us() + START_GRACE_MS * 1000UL;
	int ret = cli->client ? 0 : sbx_connect(&opts, &cli->client, cli->err);

	while (ret && shared && cli->err->code == SBX_ERR_UNAVAILABLE &&
	       clock_now_us() < until_us) {
		usleep(RETRY_MS * 1000);
		ret = sbx_connect(&opts, &cli->client, cli->err);
	}
	return ret;
}

uint64_t cli_policy_flags(const struct cli *cli)
{
	uint64_t flags = 0;

	if (cli->options[OPTION_BEST_EFFORT])
		flags |= SBX_POLICY_BEST_EFFORT;
	if (cli->options[OPTION_EXPLAIN])
		flags |= SBX_POLICY_EXPLAIN;
	if (cli->options[OPTION_NO_SUPERVISOR])
		flags |= SBX_POLICY_NO_SUPERVISOR;
	if (cli->options[OPTION_ASK])
		flags |= SBX_POLICY_ASK;
	if (cli->options[OPTION_EMULATE])
		flags |= SBX_POLICY_EMULATE;
	if (cli->runs_module)
		flags |= SBX_POLICY_MODULES;
	return flags;
}

/* Whoever wrote the project may have written its policy, so only -p makes that count. */
static void mention_project_policy(const struct cli *cli)
{
	const char *workspace = cli->options[OPTION_WORKSPACE];
	auto_free char *file = NULL;

	if (cli->values[OPTION_POLICY] || cli->options[OPTION_FROM])
		return;
	file = workspace ? path_join(workspace, PROJECT_POLICY) : strdup(PROJECT_POLICY);
	if (file && !access(file, F_OK))
		cli_say("hint: the project's policy is not used. Read it, then pass -p %s; -p %s keeps the default",
			file, SBX_DEFAULT_POLICY);
}

static int open_policy(struct cli *cli, bool shared, uint64_t flags)
{
	struct sbx_policy_opts opts = {
		.size = sizeof(opts),
		.flags = flags | cli_policy_flags(cli),
		.policy = cli->options[OPTION_POLICY],
		.workspace = cli->options[OPTION_WORKSPACE],
		.tools = cli->tools,
		.snapshot = cli->options[OPTION_FROM],
		.ask = cli->ask,
		.ask_context = cli->ask_context,
		.progress_fd = STDERR_FILENO,
	};
	int ret = cli_duration(cli, OPTION_ASK_TIMEOUT, &opts.ask_timeout_ms);

	if (!cli->runs_module)
		mention_project_policy(cli);
	ret = ret ?: cli_connect(cli, shared);
	return ret ?: sbx_policy_open(cli->client, &opts, &cli->policy, cli->err);
}

int cli_open_policy(struct cli *cli, bool shared)
{
	return open_policy(cli, shared, 0);
}

int cli_defer_policy(struct cli *cli)
{
	const struct sbx_connect_opts opts = cli_connect_opts(cli, SBX_CONNECT_DEFER);
	int ret = cli->client ? 0 : sbx_connect(&opts, &cli->client, cli->err);

	return ret ?: open_policy(cli, false, SBX_POLICY_DEFER);
}

int cli_attach_to(struct cli *cli, const char *id)
{
	return cli_connect(cli, true) ?: sbx_attach(cli->client, id, &cli->sandbox, cli->err);
}

int cli_attach(struct cli *cli)
{
	return cli_attach_to(cli, cli->operands[0]);
}
