// SPDX-License-Identifier: MIT
#include <inttypes.h>
#include <string.h>

#include "cli/cli.h"

#define TAIL_DEFAULT 10

static const char *text(struct json_object *record, const char *key)
{
	return field_text(record, key) ?: "";
}

static void show_record(struct json_object *record)
{
	uint64_t count = field_number(record, "count");
	char repeats[32] = "";

	if (!strcmp(text(record, "op"), "lost")) {
		cli_print("%s %s %s lost %" PRIu64 " denials", text(record, "time"),
			  text(record, "sandbox"), text(record, "policy"), count);
		return;
	}
	if (count > 1)
		snprintf(repeats, sizeof(repeats), " x%" PRIu64, count);
	cli_print("%s %s %s %s[%" PRIu64 "] %s %s %s (%s)%s", text(record, "time"),
		  text(record, "sandbox"), text(record, "policy"), text(record, "comm"),
		  field_number(record, "pid"), text(record, "verdict"), text(record, "op"),
		  text(record, "target"), text(record, "rule"), repeats);
}

static int tail(struct cli *cli)
{
	struct sbx_audit_opts opts = {
		.size = sizeof(opts),
		.flags = cli->options[OPTION_FOLLOW] ? SBX_AUDIT_FOLLOW : 0,
		.last = TAIL_DEFAULT,
		.sandbox = cli->options[OPTION_SANDBOX],
		.policy = cli->options[OPTION_POLICY],
	};
	struct sbx_feed *feed = NULL;
	int ret = cli_number(cli, OPTION_COUNT, &opts.last) ?: cli_connect(cli, true);

	ret = ret ?: sbx_audit_open(cli->client, &opts, &feed, cli->err);
	return ret ?: cli_show_feed(cli, feed, show_record);
}

const struct command audit_commands[] = {
	{ "audit tail", "", "Print the latest denials", tail,
	  TAKES(FOLLOW) | TAKES(COUNT) | TAKES(SANDBOX) | TAKES(POLICY) | TAKES(JSON) },
	{ NULL },
};
