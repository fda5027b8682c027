// SPDX-License-Identifier: MIT
/* `policy check` and `policy explain`: what a policy means here, without running anything. */
#include "cli/cli.h"

static struct sbx_policy_opts policy_opts(const struct cli *cli)
{
	return (struct sbx_policy_opts){ sizeof(struct sbx_policy_opts), cli_policy_flags(cli),
					 cli->operands[0], cli->options[OPTION_WORKSPACE] };
}

static void show_image(struct json_object *report)
{
	auto_free const char **paths = field_texts(report, "host_paths");

	if (!field_text(report, "image"))
		return;
	cli_print("root      %s (%.12s)", field_text(report, "image"),
		  field_text(report, "image_id") ?: "not pulled");
	for (const char **path = paths; path && *path; path++)
		cli_print("host's    %s", *path);
}

static void show_check(struct json_object *report)
{
	struct json_object *rules = field_get(report, "rules", json_type_array);

	for (size_t i = 0; i < json_object_array_length(rules); i++) {
		struct json_object *item = json_object_array_get_idx(rules, i);

		if (field_text(item, "covered_by"))
			continue;
		if (field_flag(item, "held"))
			cli_print("held      %s", field_text(item, "rule"));
		else
			cli_print("%s  %s: %s",
				  field_flag(item, "stops_run") ? "NOT HELD" : "not held",
				  field_text(item, "rule"), field_text(item, "why"));
	}
	for (size_t i = 0; i < json_object_array_length(rules); i++) {
		struct json_object *item = json_object_array_get_idx(rules, i);

		if (field_text(item, "covered_by"))
			cli_print("no effect %s: \"%s\" covers all of it", field_text(item, "rule"),
				  field_text(item, "covered_by"));
	}
	show_image(report);
	cli_print("%s %s with the %s enforcer", field_text(report, "policy"),
		  field_flag(report, "runs") ? "runs here" : "runs here only with --best-effort,",
		  field_text(report, "enforcer"));
}

static int check(struct cli *cli)
{
	const struct sbx_policy_opts opts = policy_opts(cli);
	char *json = NULL;
	int ret = cli_connect(cli, false) ?: sbx_policy_check(cli->client, &opts, &json, cli->err);

	return ret ?: cli_show_verdict(cli, json, show_check, "runs");
}

static void show_explanation(struct json_object *report)
{
	cli_print("%s: %s %s (%s)", field_flag(report, "allowed") ? "allowed" : "denied",
		  field_text(report, "op"), field_text(report, "target"),
		  field_text(report, "rule"));
	if (field_text(report, "refused"))
		cli_say("this policy does not run here: %s", field_text(report, "refused"));
	else if (field_text(report, "why"))
		cli_say("this host does not hold that in full: %s", field_text(report, "why"));
}

static int explain(struct cli *cli)
{
	const struct sbx_policy_opts opts = policy_opts(cli);
	char *json = NULL;
	int ret;

	/* A file or a preset can be explained with no agent at all. */
	cli_connect(cli, false);
	ret = sbx_policy_explain(cli->client, &opts, cli->operands[1], cli->operands[2], &json,
				 cli->err);
	return ret ?: cli_show_verdict(cli, json, show_explanation, "allowed");
}

const struct command inspect_commands[] = {
	{ "policy check", "NAME|FILE", "Show rule by rule what this host holds of a policy", check,
	  TAKES(WORKSPACE) | TAKES_POLICY_FLAGS | TAKES(JSON), 1, 1,
	  .notes = "Exits with 1 if a command would not start." },
	{ "policy explain", "NAME|FILE read|write|exec|connect TARGET",
	  "Say whether a policy allows one access, and by which rule", explain,
	  TAKES(WORKSPACE) | TAKES_POLICY_FLAGS | TAKES(JSON), 3, 3, false, 2,
	  "Exits with 0 if it is allowed, 1 if it is denied, and 2 on an error." },
	{ NULL },
};
