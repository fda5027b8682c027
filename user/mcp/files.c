// SPDX-License-Identifier: MIT
/* The tools for files. The sandbox does the work, so the kernel checks it. */
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "mcp/tool.h"

#define OFFSET_MAX (256U << 20)

static const char *text(const struct call *call, const char *key)
{
	return field_text(call->arguments, key);
}

static int done(struct call *call, int ret)
{
	buffer_add_text(&call->text, "Done.");
	return ret;
}

static int read_file(struct call *call)
{
	uint64_t offset = field_number(call->arguments, "offset");
	auto_free char *data = NULL;
	bool cut = false;
	size_t size = 0;
	int ret;

	if (offset > OFFSET_MAX)
		return error_set(&call->err, SBX_ERR_LIMIT, "past %u MiB, read with a command",
				 OFFSET_MAX >> 20);
	ret = sbx_file_read(call->sandbox, text(call, "path"), offset + SHOWN_BYTES_MAX, &data,
			    &size, &cut, &call->err);
	if (ret || size <= offset)
		return ret;
	size = cut ? utf8_cut(data, size) : size;
	show_text(&call->text, data + offset, size - offset);
	if (cut)
		buffer_printf(&call->text, "\n[the file goes on at offset %zu]", size);
	return 0;
}

static int write_file(struct call *call)
{
	struct json_object *content = field_get(call->arguments, "content", json_type_string);

	return done(call, sbx_file_write(call->sandbox, text(call, "path"),
					 json_object_get_string(content),
					 json_object_get_string_len(content), SBX_FILE_RECURSIVE,
					 &call->err));
}

static int edit(struct call *call)
{
	return done(call, sbx_file_edit(call->sandbox, text(call, "path"), text(call, "old"),
					text(call, "new"), &call->err));
}

static void show_entry(struct buffer *out, const struct sbx_entry *entry, bool in_full)
{
	static const char *const marks[] = { "", "", "/", "@" };

	text_escape(out, entry->path, strlen(entry->path));
	buffer_add_text(out, marks[entry->type]);
	if (entry->text) {
		buffer_printf(out, ":%" PRIu64 ":", entry->line);
		utf8_repair(out, entry->text, strlen(entry->text));
	}
	if (in_full)
		buffer_printf(out, " mode %04o, %" PRIu64 " bytes, changed at %" PRId64 " ms",
			      entry->mode, entry->size, entry->mtime_ms);
	buffer_add_text(out, "\n");
}

/* Frees *ENTRIES, which is read only after the call that RET comes from. */
static int show_entries(struct call *call, int ret, struct sbx_entries **entries, bool in_full)
{
	size_t shown = 0;

	if (ret)
		return ret;
	while (shown < (*entries)->count && call->text.size < SHOWN_BYTES_MAX)
		show_entry(&call->text, (*entries)->items[shown++], in_full);
	if (!shown)
		buffer_add_text(&call->text, "[none]\n");
	if (shown < (*entries)->count || (*entries)->truncated)
		buffer_add_text(&call->text, "[there are more: ask for less]\n");
	if ((*entries)->skipped)
		buffer_printf(&call->text,
			      "[%" PRIu64 " could not be read, perhaps by the policy]\n",
			      (*entries)->skipped);
	sbx_entries_free(*entries);
	return 0;
}

static int find_names(struct call *call)
{
	struct sbx_entries *entries = NULL;

	return show_entries(call,
			    sbx_file_glob(call->sandbox, text(call, "path"), text(call, "pattern"),
					  &entries, &call->err),
			    &entries, false);
}

static int find_lines(struct call *call)
{
	struct sbx_entries *entries = NULL;

	return show_entries(call,
			    sbx_file_grep(call->sandbox, text(call, "path"), text(call, "pattern"),
					  text(call, "include"), &entries, &call->err),
			    &entries, false);
}

static int list(struct call *call)
{
	struct sbx_entries *entries = NULL;

	return show_entries(
		call, sbx_file_list(call->sandbox, text(call, "path") ?: ".", &entries, &call->err),
		&entries, false);
}

static int describe(struct call *call)
{
	struct sbx_entries *entries = NULL;

	return show_entries(call,
			    sbx_file_stat(call->sandbox, text(call, "path"), &entries, &call->err),
			    &entries, true);
}

static int exists(struct call *call)
{
	bool found = false;
	int ret = sbx_file_exists(call->sandbox, text(call, "path"), &found, &call->err);

	buffer_add_text(&call->text, found ? "true" : "false");
	return ret;
}

static int make_folder(struct call *call)
{
	return done(call, sbx_file_mkdir(call->sandbox, text(call, "path"), SBX_FILE_RECURSIVE,
					 &call->err));
}

static int remove_name(struct call *call)
{
	return done(call, sbx_file_remove(
				  call->sandbox, text(call, "path"),
				  field_flag(call->arguments, "recursive") ? SBX_FILE_RECURSIVE : 0,
				  &call->err));
}

static int move(struct call *call)
{
	return done(call, sbx_file_rename(call->sandbox, text(call, "from"), text(call, "to"),
					  &call->err));
}

#define PATH                                                                            \
	{                                                                               \
		"path", PARAMETER_TEXT, true, "Absolute, or relative to the workspace." \
	}
#define FOLDER                                                                       \
	{                                                                            \
		"path", PARAMETER_TEXT, false, "A folder; by default the workspace." \
	}

const struct tool file_tools[] = {
	{ "file_read",
	  "Read up to 64 KiB of a text file.",
	  read_file,
	  TOOL_READS,
	  { PATH, { "offset", PARAMETER_COUNT, false, "Start at this byte." } } },
	{ "file_write",
	  "Create or replace a file, with any missing folders.",
	  write_file,
	  0,
	  { PATH, { "content", PARAMETER_BYTES, true, "All of it." } } },
	{ "file_edit",
	  "Replace a text that occurs exactly once in a file.",
	  edit,
	  0,
	  { PATH,
	    { "old", PARAMETER_TEXT, true, "The text to find." },
	    { "new", PARAMETER_TEXT, true, "What takes its place." } } },
	{ "file_glob",
	  "Find files by name.",
	  find_names,
	  TOOL_READS,
	  { { "pattern", PARAMETER_TEXT, true, "Such as **/*.c" }, FOLDER } },
	{ "file_grep",
	  "Find lines in files.",
	  find_lines,
	  TOOL_READS,
	  { { "pattern", PARAMETER_TEXT, true, "A PCRE2 expression." },
	    FOLDER,
	    { "include", PARAMETER_TEXT, false, "Search only files that match this glob." } } },
	{ "file_list",
	  "List a folder. Folders end in / and symlinks in @.",
	  list,
	  TOOL_READS,
	  { FOLDER } },
	{ "file_stat",
	  "Get a file's mode, size and time of change.",
	  describe,
	  TOOL_READS,
	  { PATH } },
	{ "file_exists", "Say whether a path exists.", exists, TOOL_READS, { PATH } },
	{ "file_mkdir", "Make a folder, with any missing parents.", make_folder, 0, { PATH } },
	{ "file_remove",
	  "Remove a file or a folder.",
	  remove_name,
	  0,
	  { PATH, { "recursive", PARAMETER_FLAG, false, "With all that is in it." } } },
	{ "file_rename",
	  "Move a file or a folder.",
	  move,
	  0,
	  { { "from", PARAMETER_TEXT, true, "Its path." },
	    { "to", PARAMETER_TEXT, true, "Its new path." } } },
	{ NULL },
};
