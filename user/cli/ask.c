// SPDX-License-Identifier: MIT
/* `sbxctl ask`: answering from another terminal. */
#include "cli/cli.h"

static void show_questions(struct json_object *list)
{
	cli_table(list, (const char *[]){ "number", "sandbox", "op", "target", "rule", "workspace",
					  NULL });
}

static int list(struct cli *cli)
{
	char *json = NULL;

	return sbx_ask_list(&json, cli->err) ?: cli_show(cli, json, show_questions);
}

static int answer(struct cli *cli, enum sbx_answer given)
{
	uint64_t number = 0;

	return cli_parse_number(cli, "a question's number", cli->operands[0], &number)
		       ?: sbx_ask_answer(number, given, cli->err);
}

static int allow(struct cli *cli)
{
	if (cli->options[OPTION_ONCE] && cli->options[OPTION_ALWAYS])
		return error_set(cli->err, SBX_ERR_INVALID, "give either --once or --always");
	if (cli->options[OPTION_ALWAYS])
		return answer(cli, SBX_ANSWER_ALWAYS);
	return answer(cli, cli->options[OPTION_ONCE] ? SBX_ANSWER_ONCE : SBX_ANSWER_SANDBOX);
}

static int deny(struct cli *cli)
{
	return answer(cli, SBX_ANSWER_NO);
}

static void show_forgotten(struct json_object *list)
{
	cli_table(list, (const char *[]){ "op", "target", NULL });
}

static int forget(struct cli *cli)
{
	char *json = NULL;

	return sbx_ask_forget(cli->options[OPTION_WORKSPACE], &json, cli->err)
		       ?: cli_show(cli, json, show_forgotten);
}

const struct command ask_commands[] = {
	{ "ask list", "", "List the questions that sandboxes wait on", list, TAKES(JSON) },
	{ "ask allow", "N", "Say yes, for as long as that sandbox lasts", allow,
	  TAKES(ONCE) | TAKES(ALWAYS), 1, 1 },
	{ "ask deny", "N", "Say no", deny, 0, 1, 1 },
	{ "ask forget", "", "Drop what was always allowed in a workspace", forget,
	  TAKES(WORKSPACE) | TAKES(JSON) },
	{ NULL },
};
