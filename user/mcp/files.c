// SPDX-License-Identifier: MIT
/* The tools for files. The sandbox does the work, so the kernel checks it. */
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "mcp/image.h"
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

static int read_image(struct call *call)
{
	auto_free char *data = NULL;
	const char *type;
	bool cut = false;
	size_t size = 0;
	int ret = sbx_file_read(call->sandbox, text(call, "path"), IMAGE_BYTES_MAX, &data, &size,
				&cut, &call->err);

	if (ret)
		return ret;
	if (cut)
		return error_set(&call->err, SBX_ERR_LIMIT,
				 "an image may have %d bytes: make a smaller copy with a command",
				 IMAGE_BYTES_MAX);
	type = image_type(data, size);
	if (!type)
		return error_set(&call->err, SBX_ERR_IO, "the file changed while it was read");
	buffer_printf(&call->text, "%s, %zu bytes", type, size);
	return call_add_image(call, image_block(type, data, size));
}

static int read_file(struct call *call)
{
	uint64_t offset = call_count(call, "offset");
	auto_free char *data = NULL;
	size_t size = 0, shown;
	int ret;

	if (offset > OFFSET_MAX)
		return error_set(&call->err, SBX_ERR_LIMIT, "past %u MiB, read with a command",
				 OFFSET_MAX >> 20);
	/* That is more than fits, so a file that goes on is never shown whole. */
	ret = sbx_file_read(call->sandbox, text(call, "path"), offset + SHOWN_MAX, &data, &size,
			    NULL, &call->err);
	if (ret || size <= offset)
		return ret;
	if (!offset && image_type(data, size))
		return read_image(call);
	shown = shown_start(data + offset, size - offset, SHOWN_CONTENT_MAX);
	utf8_repair(&call->text, data + offset, shown);
	if (call->text.size != shown)
		buffer_add_text(&call->text, "\n[bytes that are not UTF-8 are shown as U+FFFD]");
	if (offset + shown < size)
		buffer_printf(&call->text, "\n[the file goes on at offset %" PRIu64 "]",
			      offset + shown);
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

/* Keeps the whole lines within SIZE bytes, or else the start of the first. */
static void cut_after_line(struct buffer *lines, size_t size)
{
	const char *newline = memrchr(lines->data ?: "", '\n', size);

	buffer_resize(lines, newline ? (size_t)(newline - lines->data) : size);
	buffer_add_text(lines, "\n");
}

/* Frees *ENTRIES, which is read only after the call that RET comes from. */
static int show_entries(struct call *call, int ret, struct sbx_entries **entries, bool in_full)
{
	size_t shown = 0, fitting;

	if (ret)
		return ret;
	while (shown < (*entries)->count && call->text.size < SHOWN_MAX)
		show_entry(&call->text, (*entries)->items[shown++], in_full);
	fitting = shown_start(call->text.data ?: "", call->text.size, SHOWN_CONTENT_MAX);
	if (fitting < call->text.size) {
		cut_after_line(&call->text, fitting);
		(*entries)->truncated = true;
	}
	if (!shown)
		buffer_add_text(&call->text, "[none]\n");
	if ((*entries)->truncated)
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
	  "Read about 20 KB of a text file, or look at a PNG, JPEG, GIF or WebP image.",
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
