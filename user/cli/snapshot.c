// SPDX-License-Identifier: MIT
#include <inttypes.h>

#include "base/units.h"
#include "cli/cli.h"

static int take(struct cli *cli)
{
	auto_free char *name = NULL;
	int ret = cli_attach(cli) ?: sbx_snapshot(cli->sandbox, &name, cli->err);

	if (!ret)
		printf(cli->options[OPTION_JSON] ? "{\"snapshot\":\"%s\"}\n" : "%s\n", name);
	return ret;
}

static void show_snapshots(struct json_object *list)
{
	cli_table(list, (const char *[]){ "snapshot", "sandbox", "age_s", "bytes", "path", NULL });
}

static int list(struct cli *cli)
{
	char *json = NULL;

	return sbx_snapshot_list(&json, cli->err) ?: cli_show(cli, json, show_snapshots);
}

static int remove_snapshot(struct cli *cli)
{
	return sbx_snapshot_remove(cli->operands[0], cli->err);
}

static void show_quota(struct json_object *json)
{
	cli_print("%" PRIu64 " of %" PRIu64 " bytes are used", field_number(json, "used"),
		  field_number(json, "quota"));
}

static int quota(struct cli *cli)
{
	uint64_t bytes = 0;
	char *json = NULL;
	int ret = cli->operands[0] ? units_parse_size(cli->operands[0], &bytes, cli->err) : 0;

	ret = ret ?: sbx_snapshot_quota(bytes, &json, cli->err);
	return ret ?: cli_show(cli, json, show_quota);
}

static int restore(struct cli *cli)
{
	return cli_connect(cli, true)
		       ?: sbx_restore(cli->client, cli->operands[0], cli->operands[1], cli->err);
}

static int fork_sandbox(struct cli *cli)
{
	struct sbx_sandbox_opts opts = { .size = sizeof(opts), .name = cli->options[OPTION_NAME] };
	struct sbx_sandbox *copy = NULL;
	int ret = cli_duration(cli, OPTION_TIMEOUT, &opts.ready_timeout_ms)
			  ?: cli_duration(cli, OPTION_LIFETIME, &opts.lifetime_ms);

	ret = ret ?: cli_attach(cli);
	ret = ret ?: sbx_fork(cli->sandbox, &opts, &copy, cli->err);
	if (!ret)
		printf(cli->options[OPTION_JSON] ? "{\"sandbox\":\"%s\"}\n" : "%s\n",
		       sbx_sandbox_id(copy));
	sbx_release(copy);
	return ret;
}

/* The first name that fits is taken, so `snapshot` comes after the longer ones. */
const struct command snapshot_commands[] = {
	{ "snapshot list", "", "List your snapshots", list, TAKES(JSON) },
	{ "snapshot remove", "SNAPSHOT", "Remove a snapshot", remove_snapshot, 0, 1, 1 },
	{ "snapshot quota", "[SIZE]", "Show or set how much your snapshots may hold", quota,
	  TAKES(JSON), 0, 1 },
	{ "snapshot", "ID",
	  "Save an overlay and the temporary folders, and print the snapshot's name", take,
	  TAKES(JSON), 1, 1,
	  .notes =
		  "It holds files, and a VM's memory and processes. The sandbox is frozen meanwhile.\n"
		  "See also `snapshot list`, `snapshot remove`, `snapshot quota` and `create --from`." },
	{ "restore", "ID SNAPSHOT", "Start a sandbox anew from a snapshot", restore, 0, 2, 2,
	  .notes = "Its processes end, and what it changed since is lost." },
	{ "fork", "ID", "Make a sandbox with a copy of another's files, and print its ID",
	  fork_sandbox, TAKES(TIMEOUT) | TAKES(LIFETIME) | TAKES(NAME) | TAKES(JSON), 1, 1 },
	{ NULL },
};
