// SPDX-License-Identifier: MIT
/* The presets and the policies that the agent keeps. */
#include <limits.h>
#include <string.h>

#include "base/install.h"
#include "cli/cli.h"
#include "cli/init.h"
#include "policy/name.h"
#include "policy/path.h"
#include "policy/policy.h"

static int load(struct cli *cli)
{
	auto_free char *name = NULL;
	int ret = cli_connect(cli, true)
			  ?: sbx_policy_load(cli->client, cli->operands[0], &name, cli->err);

	if (!ret)
		printf(cli->options[OPTION_JSON] ? "{\"name\":\"%s\"}\n" : "%s\n", name);
	return ret;
}

static int add_loaded(struct cli *cli, struct json_object *list)
{
	const struct sbx_connect_opts opts = { sizeof(opts), SBX_CONNECT_SHARED,
					       cli->options[OPTION_SOCKET] };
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
	for (const char *const *name = policy_presets; *name; name++) {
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

static int read_preset(const char *name, struct buffer *text, struct sbx_error *err)
{
	char part[PATH_MAX];
	auto_free char *path = NULL;

	snprintf(part, sizeof(part), INSTALL_PRESETS "/%s.json", name);
	path = install_find(part);
	if (!path)
		return error_set(err, SBX_ERR_INTERNAL, "this installation lacks %s", part);
	return policy_fold(path, NULL, text, NULL, err);
}

static int show(struct cli *cli)
{
	const char *name = cli->operands[0];
	auto_buffer struct buffer preset = { 0 };
	auto_free char *loaded = NULL;
	int ret;

	if (policy_is_preset(name))
		ret = read_preset(name, &preset, cli->err);
	else
		ret = cli_connect(cli, true)
			      ?: sbx_policy_show(cli->client, name, &loaded, cli->err);
	for (char *rest = loaded ?: preset.data; !ret && rest && *rest;)
		cli_print("%s", strsep(&rest, "\n"));
	return ret;
}

static int forget(struct cli *cli)
{
	return cli_connect(cli, true) ?: sbx_policy_remove(cli->client, cli->operands[0], cli->err);
}

const struct command policy_commands[] = {
	{ "policy init", "[FILE]", "Write a starter policy for a project's toolchains", policy_init,
	  TAKES(WORKSPACE) | TAKES(TIMEOUT), 0, 1 },
	{ "policy load", "FILE", "Check a policy, and have the agent keep it under its name", load,
	  TAKES(JSON), 1, 1 },
	{ "policy list", "", "List the presets and the loaded policies", list, TAKES(JSON) },
	{ "policy show", "NAME", "Print a preset or a loaded policy", show, TAKES(JSON), 1, 1 },
	{ "policy remove", "NAME", "Have the agent forget a policy", forget, 0, 1, 1 },
	{ NULL },
};
