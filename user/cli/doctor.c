// SPDX-License-Identifier: MIT
#include "cli/cli.h"

static void show_report(struct json_object *report)
{
	struct json_object *checks = field_get(report, "checks", json_type_array);

	for (size_t i = 0; i < json_object_array_length(checks); i++) {
		struct json_object *check = json_object_array_get_idx(checks, i);

		cli_print("%-3s %-16s %s", field_flag(check, "ok") ? "ok" : "no",
			  field_text(check, "name"), field_text(check, "detail"));
		if (field_text(check, "fix"))
			cli_print("%20s fix: %s", "", field_text(check, "fix"));
	}
	cli_print("enforcer: %s", field_text(report, "enforcer") ?: "none works here");
}

static int doctor(struct cli *cli)
{
	const struct sbx_connect_opts opts = cli_connect_opts(cli, 0);
	char *json = NULL;

	return sbx_doctor(&opts, &json, cli->err)
		       ?: cli_show_verdict(cli, json, show_report, "enforcer");
}

const struct command doctor_commands[] = {
	{ "doctor", "", "Show what this host has and lacks, and how to fix it", doctor,
	  TAKES(JSON) },
	{ NULL },
};
