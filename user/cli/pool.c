// SPDX-License-Identifier: MIT
#include <limits.h>

#include "cli/cli.h"

static int warm(struct cli *cli)
{
	uint64_t count = 1;
	unsigned int idle = 0;
	int ret = cli_number(cli, OPTION_COUNT, &count) ?: cli_open_policy(cli, true);

	count = count < UINT_MAX ? count : UINT_MAX;
	if (!ret && cli->options[OPTION_FROM])
		ret = sbx_pool_warm_from(cli->policy, cli->options[OPTION_FROM], count, &idle,
					 cli->err);
	else if (!ret)
		ret = sbx_pool_warm(cli->policy, count, &idle, cli->err);
	if (!ret)
		printf(cli->options[OPTION_JSON] ? "{\"idle\":%u}\n" : "%u idle\n", idle);
	return ret;
}

static void show_status(struct json_object *status)
{
	struct json_object *buckets = field_get(status, "per_bucket", json_type_array);

	json_object_object_foreach(status, key, value)
		if (value != buckets)
			cli_print("%-16s %s", key, json_object_get_string(value));
	if (!buckets || !json_object_array_length(buckets))
		return;
	putchar('\n');
	cli_table(buckets, (const char *[]){ "policy", "uid", "idle", "leased", "pending",
					     "waiting", "workspace", NULL });
}

static int status(struct cli *cli)
{
	char *json = NULL;
	int ret = cli_connect(cli, true) ?: sbx_pool_status(cli->client, &json, cli->err);

	return ret ?: cli_show(cli, json, show_status);
}

static int drain(struct cli *cli)
{
	unsigned int count = 0;
	int ret = cli_connect(cli, true) ?: sbx_pool_drain(cli->client, &count, cli->err);

	if (!ret)
		printf(cli->options[OPTION_JSON] ? "{\"destroyed\":%u}\n" : "%u destroyed\n",
		       count);
	return ret;
}

const struct command pool_commands[] = {
	{ "pool warm", "", "Start workers for a policy and a workspace ahead of time", warm,
	  TAKES_RULES | TAKES(WORKSPACE) | TAKES(FROM) | TAKES_POLICY_FLAGS | TAKES(COUNT) |
		  TAKES(JSON),
	  .notes =
		  "-n is how many are to be idle, by default 1. --from names a snapshot that they start from." },
	{ "pool status", "", "Show the pool's workers and counts", status, TAKES(JSON) },
	{ "pool drain", "", "Destroy the idle workers", drain, TAKES(JSON) },
	{ NULL },
};
