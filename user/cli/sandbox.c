// SPDX-License-Identifier: MIT
#include "cli/cli.h"

static int create(struct cli *cli)
{
	struct sbx_sandbox_opts opts = { .size = sizeof(opts) };
	int ret = cli_duration(cli, OPTION_TIMEOUT, &opts.ready_timeout_ms)
			  ?: cli_duration(cli, OPTION_LIFETIME, &opts.lifetime_ms);

	ret = ret ?: cli_open_policy(cli, true);
	ret = ret ?: sbx_create(cli->policy, &opts, &cli->sandbox, cli->err);
	if (!ret)
		printf(cli->options[OPTION_JSON] ? "{\"sandbox\":\"%s\"}\n" : "%s\n",
		       sbx_sandbox_id(cli->sandbox));
	return ret;
}

static void show_sandboxes(struct json_object *list)
{
	cli_table(list, (const char *[]){ "sandbox", "policy", "uid", "age_ms", "commands",
					  "processes", "cpu_ms", "memory", "workspace", NULL });
}

static int ps(struct cli *cli)
{
	char *json = NULL;
	int ret = cli_connect(cli, true) ?: sbx_list(cli->client, &json, cli->err);

	return ret ?: cli_show(cli, json, show_sandboxes);
}

static int destroy(struct cli *cli)
{
	return cli_connect(cli, true) ?: sbx_destroy(cli->client, cli->operands[0], cli->err);
}

const struct command sandbox_commands[] = {
	{ "create", "", "Make a sandbox that lasts, and print its ID", create,
	  TAKES(POLICY) | TAKES(WORKSPACE) | TAKES(BEST_EFFORT) | TAKES(TIMEOUT) | TAKES(LIFETIME) |
		  TAKES(JSON),
	  .notes = "--timeout is how long to wait for it to get ready, by default 30s." },
	{ "ps", "", "List sandboxes and what they use", ps, TAKES(JSON) },
	{ "destroy", "ID", "End a sandbox and all that runs in it", destroy, 0, 1, 1 },
	{ NULL },
};
