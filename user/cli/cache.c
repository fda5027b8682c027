// SPDX-License-Identifier: MIT
#include "cli/cli.h"

static void show(struct json_object *caches)
{
	cli_table(caches, (const char *[]){ "bytes", "stale", "project", NULL });
}

static int list(struct cli *cli)
{
	char *json = NULL;

	return sbx_cache_list(&json, cli->err) ?: cli_show(cli, json, show);
}

static int prune(struct cli *cli)
{
	char *json = NULL;

	return sbx_cache_prune(cli->options[OPTION_ALL], &json, cli->err)
		       ?: cli_show(cli, json, show);
}

static int clear(struct cli *cli)
{
	char *json = NULL;

	return sbx_cache_remove(cli->operands[0] ?: ".", &json, cli->err)
		       ?: cli_show(cli, json, show);
}

const struct command cache_commands[] = {
	{ "cache list", "", "List the projects' caches", list, TAKES(JSON) },
	{ "cache prune", "", "Remove the caches of projects that are gone", prune,
	  TAKES(ALL) | TAKES(JSON), .notes = "--all removes every cache." },
	{ "cache remove", "[DIR]", "Remove a project's cache", clear, TAKES(JSON), 0, 1 },
	{ NULL },
};
