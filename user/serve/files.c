// SPDX-License-Identifier: MIT
/* The methods for files, and for HTTP. */
#include "serve/stream.h"
#include "serve/transfer.h"

DEFINE_CLEANUP(struct sbx_http_response *, sbx_http_response_free)

static const char *path_of(const struct call *call)
{
	return param_text(call, "path");
}

static struct json_object *describe(const struct sbx_entry *entry)
{
	static const char *const types[] = { "other", "file", "directory", "symlink" };
	struct json_object *json = json_object_new_object();

	field_set(json, "path", rpc_exact_string(entry->path));
	if (entry->text) {
		field_set_number(json, "line", entry->line);
		field_set_text(json, "text", entry->text);
		return json;
	}
	field_set_text(json, "type", types[entry->type]);
	field_set_number(json, "mode", entry->mode);
	field_set_number(json, "size", entry->size);
	field_set(json, "mtime_ms", json_object_new_int64(entry->mtime_ms));
	return json;
}

/* Frees ENTRIES. */
static int give_entries(struct call *call, struct sbx_entries *entries)
{
	struct json_object *list = json_object_new_array();

	for (size_t i = 0; list && i < entries->count; i++)
		json_object_array_add(list, describe(entries->items[i]));
	call->result = json_object_new_object();
	field_set(call->result, "entries", list);
	field_set_flag(call->result, "truncated", entries->truncated);
	field_set_number(call->result, "skipped", entries->skipped);
	sbx_entries_free(entries);
	return 0;
}

static int edit(struct call *call)
{
	return sbx_file_edit(call->sandbox, path_of(call), param_text(call, "old"),
			     param_text(call, "new"), &call->err);
}

static int find_names(struct call *call)
{
	struct sbx_entries *entries = NULL;
	int ret = sbx_file_glob(call->sandbox, path_of(call), param_text(call, "pattern"), &entries,
				&call->err);

	return ret ?: give_entries(call, entries);
}

static int find_lines(struct call *call)
{
	struct sbx_entries *entries = NULL;
	int ret = sbx_file_grep(call->sandbox, path_of(call), param_text(call, "pattern"),
				param_text(call, "include"), &entries, &call->err);

	return ret ?: give_entries(call, entries);
}

static int examine(struct call *call)
{
	struct sbx_entries *entries = NULL;
	int ret = sbx_file_stat(call->sandbox, path_of(call), &entries, &call->err);

	return ret ?: give_entries(call, entries);
}

static int list(struct call *call)
{
	struct sbx_entries *entries = NULL;
	int ret = sbx_file_list(call->sandbox, path_of(call), &entries, &call->err);

	return ret ?: give_entries(call, entries);
}

static int exists(struct call *call)
{
	bool found = false;
	int ret = sbx_file_exists(call->sandbox, path_of(call), &found, &call->err);

	call->result = json_object_new_boolean(found);
	return ret;
}

static int make_folder(struct call *call)
{
	return sbx_file_mkdir(call->sandbox, path_of(call),
			      param_bit(call, "recursive", SBX_FILE_RECURSIVE), &call->err);
}

static int remove_name(struct call *call)
{
	return sbx_file_remove(call->sandbox, path_of(call),
			       param_bit(call, "recursive", SBX_FILE_RECURSIVE), &call->err);
}

static int move(struct call *call)
{
	return sbx_file_rename(call->sandbox, path_of(call), param_text(call, "to"), &call->err);
}

static int give_response(struct call *call, const struct sbx_http_response *response)
{
	call->result = json_object_new_object();
	field_set_number(call->result, "status", response->status);
	field_set_text(call->result, "url", response->url);
	field_set_texts(call->result, "headers", response->headers);
	field_set_flag(call->result, "cut", response->cut);
	return stream_send(call, "data", response->body, response->body_size);
}

static int request(struct call *call)
{
	auto_cleanup(sbx_http_response_free_ptr) struct sbx_http_response *response = NULL;
	struct sbx_http_opts opts = { .size = sizeof(opts),
				      .method = param_text(call, "method"),
				      .url = param_text(call, "url"),
				      .timeout_ms = param_number(call, "timeout_ms"),
				      .max_bytes = param_number(call, "max_bytes") };
	auto_buffer struct buffer body = { 0 };
	auto_free const char **headers = NULL;
	int ret = param_pairs(call, "headers", ": ", &headers);

	ret = ret ?: stream_take_all_input(call, SBX_HTTP_BODY_MAX, &body);
	opts.headers = headers;
	opts.body = body.size ? body.data : NULL;
	opts.body_size = body.size;
	ret = ret ?: sbx_http(call->sandbox, &opts, &response, &call->err);
	return ret ?: give_response(call, response);
}

const struct method file_methods[] = {
	{ "file_read", transfer_read, SHAPE_HANDLE "path:s! max_bytes:n" },
	{ "file_write", transfer_write, SHAPE_HANDLE SHAPE_INPUT "path:s! recursive:b" },
	{ "file_edit", edit, SHAPE_HANDLE "path:s! old:s! new:s!" },
	{ "file_glob", find_names, SHAPE_HANDLE "pattern:s! path:s" },
	{ "file_grep", find_lines, SHAPE_HANDLE "pattern:s! path:s include:s" },
	{ "file_stat", examine, SHAPE_HANDLE "path:s!" },
	{ "file_list", list, SHAPE_HANDLE "path:s!" },
	{ "file_exists", exists, SHAPE_HANDLE "path:s!" },
	{ "file_mkdir", make_folder, SHAPE_HANDLE "path:s! recursive:b" },
	{ "file_remove", remove_name, SHAPE_HANDLE "path:s! recursive:b" },
	{ "file_rename", move, SHAPE_HANDLE "path:s! to:s!" },
	{ "http", request,
	  SHAPE_HANDLE SHAPE_INPUT "url:s! method:s headers:o timeout_ms:n max_bytes:n" },
	{ NULL },
};
