// SPDX-License-Identifier: MIT
/* The tools for sandboxes, their workspaces and their network. */
#include <string.h>
#include <sys/param.h>

#include "base/jsonc.h"
#include "mcp/tool.h"

#define CHANGES_SHOWN_MAX 1000

DEFINE_CLEANUP(struct sbx_http_response *, sbx_http_response_free)

static int give_name(struct call *call, const char *key, const char *name)
{
	buffer_add_text(&call->text, name);
	call->data = json_object_new_object();
	field_set_text(call->data, key, name);
	return 0;
}

static int create(struct call *call)
{
	int ret = session_create(call->session, field_text(call->arguments, "workspace_kind"),
				 field_text(call->arguments, "snapshot"), &call->box, &call->err);

	return ret ?: give_name(call, "sandbox", sbx_sandbox_id(call->box->sandbox));
}

static int list(struct call *call)
{
	session_describe(call->session, &call->text);
	return 0;
}

static int destroy(struct call *call)
{
	const char *id = field_text(call->arguments, "sandbox");
	auto_json struct json_object *report = NULL;
	auto_free char *text = NULL;
	int ret = session_find(call->session, id, &call->box, &call->err);

	ret = ret ?: session_destroy(call->session, call->box, &text, &call->err);
	if (ret)
		return ret;
	report = json_tokener_parse(text);
	buffer_add_text(&call->text, "Destroyed.");
	if (field_text(report, "branch"))
		buffer_printf(&call->text, " Its work is on the branch %s.",
			      field_text(report, "branch"));
	else if (field_flag(report, "kept"))
		buffer_printf(
			&call->text,
			" Its changes are kept: the user can take them with `sbxctl apply %s`.",
			id);
	return 0;
}

static int show_patch(struct call *call)
{
	auto_free char *patch = NULL;
	size_t size = 0;
	int ret = sbx_workspace_patch(call->session->client, sbx_sandbox_id(call->sandbox), false,
				      &patch, &size, &call->err);

	if (!ret)
		show_text(&call->text, patch ?: "", size, SHOWN_MAX);
	return ret;
}

static int show_changes(struct call *call)
{
	auto_json struct json_object *changes = NULL;
	auto_free char *text = NULL;
	int ret = sbx_workspace_diff(call->session->client, sbx_sandbox_id(call->sandbox), &text,
				     &call->err);

	changes = ret ? NULL : json_tokener_parse(text);
	for (size_t i = 0; i < jsonc_count(changes) && i < CHANGES_SHOWN_MAX; i++)
		buffer_printf(&call->text, "%s %s\n", field_text(jsonc_item(changes, i), "change"),
			      field_text(jsonc_item(changes, i), "path"));
	if (jsonc_count(changes) > CHANGES_SHOWN_MAX)
		buffer_printf(&call->text, "[and %zu more]",
			      jsonc_count(changes) - CHANGES_SHOWN_MAX);
	return ret;
}

static int need_overlay(struct call *call)
{
	if (!strcmp(call->box->kind, "overlay"))
		return 0;
	return error_set(
		&call->err, SBX_ERR_INVALID,
		"this needs a sandbox whose workspace_kind is \"overlay\", and this one's is \"%s\"",
		call->box->kind);
}

static int diff(struct call *call)
{
	int ret = need_overlay(call);

	if (!ret)
		ret = field_flag(call->arguments, "patch") ? show_patch(call) : show_changes(call);
	if (!call->text.size)
		buffer_add_text(&call->text, "Nothing has changed.");
	return ret;
}

static int snapshot(struct call *call)
{
	auto_free char *name = NULL;
	int ret =
		need_overlay(call) ?: session_snapshot(call->session, call->box, &name, &call->err);

	return ret ?: give_name(call, "snapshot", name);
}

static int branch_off(struct call *call)
{
	struct box *copy = NULL;
	int ret = need_overlay(call) ?: session_fork(call->session, call->box, &copy, &call->err);

	if (ret)
		return ret;
	give_name(call, "sandbox", sbx_sandbox_id(copy->sandbox));
	session_put(call->session, copy);
	return 0;
}

static void show_response(struct buffer *out, const struct sbx_http_response *response)
{
	size_t used, shown;

	buffer_printf(out, "HTTP %d from %s\n", response->status, response->url);
	for (const char *const *line = response->headers; *line; line++)
		buffer_printf(out, "%s\n", *line);
	buffer_add_text(out, "\n");
	used = MIN(shown_size(out->data ?: "", out->size), SHOWN_CONTENT_MAX / 2);
	shown = shown_start(response->body, response->body_size, SHOWN_CONTENT_MAX - used);
	buffer_add(out, response->body, shown);
	if (response->cut || shown < response->body_size)
		buffer_add_text(out, "\n[the rest of the body is left out]");
}

static int request(struct call *call)
{
	struct json_object *body = field_get(call->arguments, "body", json_type_string);
	auto_cleanup(sbx_http_response_free_ptr) struct sbx_http_response *response = NULL;
	auto_free const char **headers = field_pairs(call->arguments, "headers", ": ");
	const struct sbx_http_opts opts = { sizeof(opts),
					    0,
					    field_text(call->arguments, "method"),
					    field_text(call->arguments, "url"),
					    headers,
					    json_object_get_string(body),
					    json_object_get_string_len(body),
					    .max_bytes = SHOWN_CONTENT_MAX };
	int ret = headers ? sbx_http(call->sandbox, &opts, &response, &call->err)
			  : error_memory(&call->err);

	if (ret)
		return ret;
	show_response(&call->text, response);
	call->failed = response->status >= 400;
	return 0;
}

const struct tool sandbox_tools[] = {
	{ "sandbox_create",
	  "Start another sandbox on the same folder, with its own processes, /tmp and localhost. Returns its ID.",
	  create,
	  TOOL_ALONE,
	  { { "workspace_kind", PARAMETER_TEXT, false,
	      "\"overlay\" gives it a private view of the folder, whose changes stay apart." },
	    { "snapshot", PARAMETER_TEXT, false, "Start with the files of this snapshot." } } },
	{ "sandbox_list", "List the sandboxes, with the kind of each one's workspace.", list,
	  TOOL_ALONE | TOOL_READS },
	{ "sandbox_destroy",
	  "End a sandbox and all that runs in it.",
	  destroy,
	  TOOL_ALONE,
	  { { "sandbox", PARAMETER_TEXT, true, "Its ID." } } },
	{ "sandbox_diff",
	  "List what an overlay sandbox has changed in the folder.",
	  diff,
	  TOOL_READS,
	  { { "patch", PARAMETER_FLAG, false, "Show the changes as a patch." } } },
	{ "sandbox_snapshot",
	  "Save an overlay sandbox's files, and its processes only if it is a VM. Returns a name for sandbox_create.",
	  snapshot },
	{ "sandbox_fork",
	  "Start a sandbox with a copy of an overlay sandbox's files. Returns its ID.",
	  branch_off },
	{ "http_request",
	  "Make an HTTP request under the sandbox's network policy.",
	  request,
	  0,
	  { { "url", PARAMETER_TEXT, true, "An http or https URL." },
	    { "method", PARAMETER_TEXT, false, "By default GET." },
	    { "headers", PARAMETER_TEXTS, false, "Request headers by name." },
	    { "body", PARAMETER_BYTES, false, "The request's body." } } },
	{ NULL },
};
