// SPDX-License-Identifier: MIT
/* The presets and the policies that the agent keeps. */
#include <string.h>

#include "cli/cli.h"

/* Returns whether the sandbox now has all of the policy's rules. */
static bool say_outcome(struct json_object *outcome)
{
	auto_free const char **fixed = field_texts(outcome, "fixed");
	const char *sandbox = field_text(outcome, "sandbox");

	if (field_text(outcome, "error"))
		cli_say("%s%s: keeps its old rules: %s", sandbox ? "" : "each sandbox in ",
			sandbox ?: field_text(outcome, "workspace"), field_text(outcome, "error"));
	else if (field_flag(outcome, "changed"))
		cli_say("%s: has the new rules", sandbox);
	for (const char **what = fixed; what && *what; what++)
		cli_say("%s: cannot change while it runs: %s", sandbox, *what);
	return field_flag(outcome, "changed");
}

static int reload(struct cli *cli, const char *name, struct json_object *report)
{
	uint64_t flags = cli->options[OPTION_BEST_EFFORT] ? SBX_POLICY_BEST_EFFORT : 0;
	struct json_object *outcomes;
	auto_free char *text = NULL;
	int ret = sbx_policy_reload(cli->client, name, flags, &text, cli->err);

	if (ret)
		return ret;
	outcomes = json_tokener_parse(text);
	if (!outcomes)
		return error_memory(cli->err);
	if (!json_object_array_length(outcomes))
		cli_say("none of your sandboxes was started with -p %s", name);
	for (size_t i = 0; i < json_object_array_length(outcomes); i++)
		ret |= !say_outcome(json_object_array_get_idx(outcomes, i));
	field_set(report, "sandboxes", outcomes);
	return ret;
}

static int load(struct cli *cli)
{
	auto_json struct json_object *report = json_object_new_object();
	auto_free char *name = NULL;
	int ret = cli_connect(cli, true)
			  ?: sbx_policy_load(cli->client, cli->operands[0], &name, cli->err);

	if (ret)
		return ret;
	field_set_text(report, "name", name);
	if (cli->options[OPTION_LIVE])
		ret = reload(cli, name, report);
	if (cli->options[OPTION_JSON])
		cli_print_json(report);
	else
		cli_print("%s", name);
	return ret;
}

static int reload_loaded(struct cli *cli)
{
	auto_json struct json_object *report = json_object_new_object();
	int ret = cli_connect(cli, true) ?: reload(cli, cli->operands[0], report);

	if (ret >= 0 && cli->options[OPTION_JSON])
		cli_print_json(report);
	return ret;
}

static int add_loaded(struct cli *cli, struct json_object *list)
{
	const struct sbx_connect_opts opts = { sizeof(opts),
					       .socket = cli->options[OPTION_SOCKET] };
	auto_json struct json_object *loaded = NULL;
	auto_free char *text = NULL;
	int ret = sbx_connect(&opts, &cli->client, cli->err);

	/* The presets need no agent. */
	if (ret)
		return opts.socket || getenv("SBX_SOCKET") ? ret : 0;
	ret = sbx_policy_list(cli->client, &text, cli->err);
	loaded = ret ? NULL : json_tokener_parse(text);
	for (size_t i = 0;
	     json_object_is_type(loaded, json_type_array) && i < json_object_array_length(loaded);
	     i++)
		json_object_array_add(list, json_object_get(json_object_array_get_idx(loaded, i)));
	return ret;
}

static int list(struct cli *cli)
{
	auto_json struct json_object *all = json_object_new_array();
	int ret;

	if (!all)
		return error_memory(cli->err);
	for (const char *const *name = sbx_presets(); *name; name++) {
		struct json_object *item = json_object_new_object();

		field_set_text(item, "name", *name);
		field_set(item, "uid", NULL);
		field_set_flag(item, "preset", true);
		json_object_array_add(all, item);
	}
	ret = add_loaded(cli, all);
	if (!ret && cli->options[OPTION_JSON])
		cli_print_json(all);
	else if (!ret)
		cli_table(all, (const char *[]){ "name", "uid", "preset", NULL });
	return ret;
}

static bool is_preset(const char *name)
{
	for (const char *const *preset = sbx_presets(); *preset; preset++)
		if (!strcmp(*preset, name))
			return true;
	return false;
}

static int show(struct cli *cli)
{
	const char *name = cli->operands[0];
	auto_free char *text = NULL;
	int ret = is_preset(name) ? 0 : cli_connect(cli, false);

	ret = ret ?: sbx_policy_show(cli->client, name, &text, cli->err);
	for (char *rest = text; !ret && rest && *rest;)
		cli_print("%s", strsep(&rest, "\n"));
	return ret;
}

static int forget(struct cli *cli)
{
	return cli_connect(cli, true) ?: sbx_policy_remove(cli->client, cli->operands[0], cli->err);
}

const struct command policy_commands[] = {
	{ "policy load", "FILE", "Check a policy, and have the agent keep it under its name", load,
	  TAKES(LIVE) | TAKES(BEST_EFFORT) | TAKES(JSON), 1, 1,
	  .notes = "With --live, exits with 1 if a sandbox keeps some of its old rules." },
	{ "policy reload", "NAME", "Give running sandboxes the rules that a loaded policy has now",
	  reload_loaded, TAKES(BEST_EFFORT) | TAKES(JSON), 1, 1 },
	{ "policy list", "", "List the presets and the loaded policies", list, TAKES(JSON) },
	{ "policy show", "NAME", "Print a preset or a loaded policy", show, TAKES(JSON), 1, 1 },
	{ "policy remove", "NAME", "Have the agent forget a policy", forget, 0, 1, 1 },
	{ NULL },
};
