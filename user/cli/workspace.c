// SPDX-License-Identifier: MIT
/* What a sandbox changed in its workspace. These need no agent once the sandbox has ended. */
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/param.h>

#include "base/jsonc.h"
#include "cli/cli.h"

#define SUMMARY_LINES 10

static void show_change(void (*print)(const char *format, ...) printf_like(1, 2), const char *lead,
			struct json_object *change)
{
	const char *conflict = field_text(change, "conflict");
	bool is_folder = !strcmp(field_text(change, "type") ?: "", "directory");
	const char *kind = field_text(change, "change"), *path = field_text(change, "path");
	const char *slash = is_folder ? "/" : "";

	if (conflict)
		print("%s%-9s%s%s  (conflict: %s)", lead, kind, path, slash, conflict);
	else
		print("%s%-9s%s%s", lead, kind, path, slash);
}

/* Frees TEXT, a list that may be too long to parse as a whole. */
static int show_changes(struct cli *cli, char *text)
{
	struct json_tokener *tokener = cli->options[OPTION_JSON] ? NULL : json_tokener_new();
	const char *end = text + strlen(text);

	if (!tokener)
		puts(text);
	for (const char *at = text + 1; tokener && *at == '{';
	     at += json_tokener_get_parse_end(tokener) + 1) {
		auto_json struct json_object *change =
			json_tokener_parse_ex(tokener, at, (int)MIN(end - at, INT_MAX));

		show_change(cli_print, "", change);
	}
	if (tokener)
		json_tokener_free(tokener);
	free(text);
	return 0;
}

static void tell_changes(struct json_object *report)
{
	struct json_object *changes = field_get(report, "changes", json_type_array);
	uint64_t count = field_number(report, "change_count");
	const char *id = field_text(report, "id");

	if (field_text(report, "error"))
		cli_say("the changes are kept, but cannot be listed: %s",
			field_text(report, "error"));
	else
		cli_say("%" PRIu64 " change%s kept in an overlay of %s:", count,
			count == 1 ? " is" : "s are", field_text(report, "path"));
	for (size_t i = 0; i < jsonc_count(changes) && i < SUMMARY_LINES; i++)
		show_change(cli_say, "  ", jsonc_item(changes, i));
	if (count > SUMMARY_LINES)
		cli_say("  and %" PRIu64 " more", count - SUMMARY_LINES);
	cli_say("see `sbxctl diff %s --patch`, then `sbxctl apply %s` or `sbxctl discard %s`", id,
		id, id);
}

static void tell_leftovers(struct json_object *report)
{
	struct json_object *left = field_get(report, "left", json_type_array);
	uint64_t count = field_number(report, "left_count");

	cli_say("the worktree stays in %s, with what was not committed:",
		field_text(report, "checkout"));
	for (size_t i = 0; i < jsonc_count(left) && i < SUMMARY_LINES; i++)
		cli_say("  %s (%s)", field_text(jsonc_item(left, i), "name"),
			field_text(jsonc_item(left, i), "reason"));
	if (count > SUMMARY_LINES)
		cli_say("  and %" PRIu64 " more", count - SUMMARY_LINES);
	cli_say("`sbxctl discard %s` drops that", field_text(report, "id"));
}

void cli_tell_workspace(const char *text)
{
	auto_json struct json_object *report = text ? json_tokener_parse(text) : NULL;
	bool is_overlay = !strcmp(field_text(report, "kind") ?: "", "overlay");

	if (field_flag(report, "torn"))
		cli_say("the machine or the disk failed while the sandbox ran, so its files may be torn");
	if (field_text(report, "branch"))
		cli_say("the work is on the branch %s", field_text(report, "branch"));
	if (field_flag(report, "kept") && is_overlay)
		tell_changes(report);
	else if (field_flag(report, "kept"))
		tell_leftovers(report);
	else if (report && !field_text(report, "branch"))
		cli_say("nothing changed in the %s", field_text(report, "kind"));
}

static int print_patch(struct cli *cli)
{
	auto_free char *patch = NULL;
	size_t size;
	int ret = sbx_workspace_patch(NULL, cli->operands[0], isatty(STDOUT_FILENO), &patch, &size,
				      cli->err);

	if (!ret)
		fwrite(patch, 1, size, stdout);
	return ret;
}

static int diff(struct cli *cli)
{
	char *json = NULL;

	if (cli->options[OPTION_PATCH] && cli->options[OPTION_JSON])
		return error_set(cli->err, SBX_ERR_INVALID,
				 "a patch is no JSON: give --patch or --json");
	if (cli->options[OPTION_PATCH])
		return print_patch(cli);
	return sbx_workspace_diff(NULL, cli->operands[0], &json, cli->err)
		       ?: show_changes(cli, json);
}

static int apply(struct cli *cli)
{
	const char *id = cli->operands[0];
	int ret = cli->options[OPTION_AFTER_CRASH] ? sbx_workspace_accept(NULL, id, cli->err) : 0;
	char *json = NULL;

	return ret ?: sbx_workspace_apply(NULL, id, &json, cli->err) ?: show_changes(cli, json);
}

static int discard(struct cli *cli)
{
	return sbx_workspace_discard(NULL, cli->operands[0], cli->err);
}

static void show_workspaces(struct json_object *list)
{
	cli_table(list, (const char *[]){ "id", "kind", "state", "age_s", "name", "path", NULL });
}

static int list(struct cli *cli)
{
	char *json = NULL;

	return sbx_workspace_list(&json, cli->err) ?: cli_show(cli, json, show_workspaces);
}

const struct command workspace_commands[] = {
	{ "diff", "ID", "List what changed in an overlay", diff, TAKES(PATCH) | TAKES(JSON), 1, 1 },
	{ "apply", "ID", "Write an overlay's changes to the real folder", apply,
	  TAKES(AFTER_CRASH) | TAKES(JSON), 1, 1,
	  .notes =
		  "Nothing is written if a file changed outside meanwhile, or the policy forbids a change.\n"
		  "If it is interrupted, run it again. A sandbox that runs goes on afterwards." },
	{ "discard", "ID", "Drop a workspace's work, and end its sandbox", discard, 0, 1, 1 },
	{ "workspace list", "", "List overlays and worktrees, in use or kept", list, TAKES(JSON) },
	{ NULL },
};
