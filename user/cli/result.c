// SPDX-License-Identifier: MIT
/* Reporting how a command ended: as JSON, or as sentences on stderr. */
#include <string.h>

#include "base/jsonc.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/cli.h"

static void explain_failure(const struct sbx_result *result)
{
	static const char *const meanings[][2] = {
		{ "timeout", "the command timed out" },
		{ "memory", "a process was killed for lack of memory (limits.memory)" },
		{ "pids", "the sandbox reached its limit of processes (limits.pids)" },
		{ "cpu_time", "a process used up its CPU time (limits.cpu_time)" },
	};

	if (result->error)
		cli_say("%s", result->error);
	for (const char *const *hit = result->limits_hit; *hit; hit++) {
		if (!strcmp(*hit, "memory") && !result->oom_killed) {
			cli_say("the module was refused more memory (limits.memory)");
			continue;
		}
		for (size_t i = 0; i < ARRAY_SIZE(meanings); i++)
			if (!strcmp(*hit, meanings[i][0]))
				cli_say("%s", meanings[i][1]);
	}
}

/* A command that goes on after such a denial has most likely left out some of its work. */
static bool was_denied_workspace_write(const struct sbx_result *result, const char *workspace)
{
	auto_buffer struct buffer folder = { 0 };

	text_escape(&folder, workspace, strlen(workspace));
	for (const struct sbx_denial *const *at = result->denials; folder.data && *at; at++)
		if (!(*at)->allowed && !strcmp((*at)->op, "write") &&
		    path_is_within((*at)->target, folder.data))
			return true;
	return false;
}

static void tell_quarantined(const char *text)
{
	auto_json struct json_object *list = json_tokener_parse(text ?: "");

	for (size_t i = 0; i < jsonc_count(list); i++) {
		struct json_object *entry = jsonc_item(list, i);
		const char *kept = field_text(entry, "kept"), *error = field_text(entry, "error");
		const char *outcome = kept ? "was moved to " : "IS STILL THERE";

		cli_say("the protected name %s has appeared (%s), and %s%s%s%s",
			field_text(entry, "path"), field_text(entry, "rule"), outcome, kept ?: "",
			error ? ": " : "", error ?: "");
	}
}

static void tell_outcome(const struct cli *cli, const struct sbx_result *result)
{
	if (result->exit_code)
		explain_failure(result);
	if (result->exit_code || cli->options[OPTION_EXPLAIN] ||
	    was_denied_workspace_write(result, sbx_sandbox_workspace(cli->sandbox)))
		cli_summarise_denials(cli, result);
	tell_quarantined(result->quarantined);
	cli_tell_workspace(result->workspace);
}

static int write_result(const struct sbx_result *result, bool with_output, FILE *stream)
{
	auto_free char *json = sbx_result_json(result, with_output);

	return !json || fprintf(stream, "%s\n", json) < 0 || fflush(stream) ? -errno : 0;
}

int cli_conclude(struct cli *cli, struct sbx_result *result, FILE *report)
{
	int status = result->exit_code;
	int ret = report ? write_result(result, false, report) : 0;

	if (!ret && cli->options[OPTION_JSON])
		ret = write_result(result, true, stdout);
	else
		tell_outcome(cli, result);
	for (const char *const *warning = result->warnings; *warning; warning++)
		cli_say("%s", *warning);
	sbx_result_free(result);
	return ret ? error_system(cli->err, ret, "cannot write the result") : status;
}
