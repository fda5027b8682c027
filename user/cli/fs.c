// SPDX-License-Identifier: MIT
/* `sbxctl fs ID VERB`: file operations inside a sandbox. */
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "cli/cli.h"

#define LEAD "fs ID "

/* Scripts need the code, to tell the policy's refusal from other failures. */
static int conclude(struct cli *cli, int ret)
{
	auto_json struct json_object *json = NULL;

	if (!ret)
		return 0;
	if (cli->options[OPTION_JSON]) {
		json = json_object_new_object();
		field_set_text(json, "kind", "error");
		field_set_text(json, "code", sbx_code_name(cli->err->code));
		field_set_escaped(json, "message", cli->err->message);
		cli_print_json(json);
	}
	error_prefix(cli->err, "%s", sbx_code_name(cli->err->code));
	return ret;
}

/* For a verb that has nothing to show. */
static int acknowledge(struct cli *cli, int ret)
{
	if (!ret && cli->options[OPTION_JSON])
		puts("{}");
	return conclude(cli, ret);
}

static uint64_t flags_of(const struct cli *cli)
{
	return cli->options[OPTION_RECURSIVE] ? SBX_FILE_RECURSIVE : 0;
}

/* Leaves lines and tabs as they are. */
static void print_text(const char *text, size_t size)
{
	auto_buffer struct buffer safe = { 0 };

	for (size_t start = 0, end = 0; end <= size; end++) {
		if (end < size && text[end] != '\n' && text[end] != '\t')
			continue;
		text_escape(&safe, text + start, end - start);
		buffer_add(&safe, text + end, end < size);
		start = end + 1;
	}
	fputs(safe.failed ? "?" : safe.data ?: "", stdout);
}

static void print_content_json(const char *data, size_t size, bool cut)
{
	auto_json struct json_object *json = json_object_new_object();
	auto_buffer struct buffer text = { 0 };

	utf8_repair(&text, data, size);
	field_set(json, "content", json_object_new_string_len(text.data ?: "", (int)text.size));
	field_set_number(json, "size", size);
	field_set_flag(json, "cut", cut);
	cli_print_json(text.failed ? NULL : json);
}

/* json-c's sizes are ints, and escaping turns one byte into at most six. */
#define SHOWN_BYTES_MAX (256U << 20)

static int show_content(struct cli *cli, uint64_t most, bool *cut)
{
	auto_free char *data = NULL;
	size_t size = 0;
	int ret = sbx_file_read(cli->sandbox, cli->operands[1],
				most && most < SHOWN_BYTES_MAX ? most : SHOWN_BYTES_MAX, &data,
				&size, cut, cli->err);

	if (!ret && cli->options[OPTION_JSON])
		print_content_json(data, size, *cut);
	else if (!ret)
		print_text(data, size);
	return ret;
}

static int read_file(struct cli *cli)
{
	uint64_t most = 0;
	bool cut = false;
	int ret = cli_number(cli, OPTION_MAX_BYTES, &most) ?: cli_attach(cli);

	if (!ret && (cli->options[OPTION_JSON] || isatty(STDOUT_FILENO)))
		ret = show_content(cli, most, &cut);
	else if (!ret)
		ret = sbx_file_read_to(cli->sandbox, cli->operands[1], most, STDOUT_FILENO, &cut,
				       cli->err);
	if (cut && !cli->options[OPTION_JSON] && !fflush(stdout))
		cli_say("the file is longer than what was read");
	return conclude(cli, ret);
}

static int write_file(struct cli *cli)
{
	const char *path = cli->operands[1], *text = cli->operands[2];
	int ret = cli_attach(cli);

	if (!ret && text)
		ret = sbx_file_write(cli->sandbox, path, text, strlen(text), flags_of(cli),
				     cli->err);
	else if (!ret)
		ret = sbx_file_write_from(cli->sandbox, path, STDIN_FILENO, flags_of(cli),
					  cli->err);
	return acknowledge(cli, ret);
}

static int edit(struct cli *cli)
{
	char **words = cli->operands;
	int ret = cli_attach(cli);

	ret = ret ?: sbx_file_edit(cli->sandbox, words[1], words[2], words[3], cli->err);
	return acknowledge(cli, ret);
}

static const char *type_name(enum sbx_file_type type)
{
	static const char *const names[] = { "other", "file", "directory", "symlink" };

	return names[type];
}

static struct json_object *entry_json(const struct sbx_entry *entry)
{
	struct json_object *json = json_object_new_object();
	auto_buffer struct buffer text = { 0 };

	field_set_escaped(json, "path", entry->path);
	if (entry->text) {
		utf8_repair(&text, entry->text, strlen(entry->text));
		field_set_number(json, "line", entry->line);
		field_set_text(json, "text", text.data ?: "");
		return json;
	}
	field_set_text(json, "type", type_name(entry->type));
	field_set_number(json, "mode", entry->mode);
	field_set_number(json, "size", entry->size);
	field_set(json, "mtime_ms", json_object_new_int64(entry->mtime_ms));
	return json;
}

static void print_entries_json(const struct sbx_entries *entries)
{
	auto_json struct json_object *json = json_object_new_object();
	struct json_object *list = json_object_new_array();

	for (size_t i = 0; list && i < entries->count; i++)
		json_object_array_add(list, entry_json(entries->items[i]));
	field_set(json, "entries", list);
	field_set_flag(json, "truncated", entries->truncated);
	field_set_number(json, "skipped", entries->skipped);
	cli_print_json(json);
}

static void print_entry(const struct sbx_entry *entry)
{
	auto_buffer struct buffer path = { 0 };

	text_escape(&path, entry->path, strlen(entry->path));
	fputs(path.data ?: "?", stdout);
	if (entry->text) {
		printf(":%" PRIu64 ":", entry->line);
		print_text(entry->text, strlen(entry->text));
	}
	putchar('\n');
}

/* Frees ENTRIES, which is NULL after a failure. */
static int show_entries(struct cli *cli, int ret, struct sbx_entries *entries)
{
	if (!ret && cli->options[OPTION_JSON]) {
		print_entries_json(entries);
	} else if (!ret) {
		for (size_t i = 0; i < entries->count; i++)
			print_entry(entries->items[i]);
		if (entries->skipped && !fflush(stdout))
			cli_say("skipped %" PRIu64 " that could not be read", entries->skipped);
		if (entries->truncated && !fflush(stdout))
			cli_say("there are more than these %zu", entries->count);
	}
	sbx_entries_free(entries);
	return conclude(cli, ret);
}

static int find_names(struct cli *cli)
{
	struct sbx_entries *entries = NULL;
	int ret = cli_attach(cli);

	if (!ret)
		ret = sbx_file_glob(cli->sandbox, cli->operands[2], cli->operands[1], &entries,
				    cli->err);
	return show_entries(cli, ret, entries);
}

static int find_lines(struct cli *cli)
{
	struct sbx_entries *entries = NULL;
	int ret = cli_attach(cli);

	if (!ret)
		ret = sbx_file_grep(cli->sandbox, cli->operands[2], cli->operands[1],
				    cli->options[OPTION_INCLUDE], &entries, cli->err);
	return show_entries(cli, ret, entries);
}

static int list(struct cli *cli)
{
	struct sbx_entries *entries = NULL;
	int ret = cli_attach(cli);

	ret = ret ?: sbx_file_list(cli->sandbox, cli->operands[1] ?: ".", &entries, cli->err);
	return show_entries(cli, ret, entries);
}

static int describe(struct cli *cli)
{
	struct sbx_entries *entries = NULL;
	int ret = cli_attach(cli);

	ret = ret ?: sbx_file_stat(cli->sandbox, cli->operands[1], &entries, cli->err);
	for (size_t i = 0; !ret && i < entries->count; i++) {
		const struct sbx_entry *entry = entries->items[i];
		auto_json struct json_object *json = entry_json(entry);

		if (cli->options[OPTION_JSON]) {
			cli_print_json(json);
			continue;
		}
		printf("%s %04o %" PRIu64 " %" PRId64 " ", type_name(entry->type), entry->mode,
		       entry->size, entry->mtime_ms);
		print_entry(entry);
	}
	sbx_entries_free(entries);
	return conclude(cli, ret);
}

static int exists(struct cli *cli)
{
	bool found = false;
	int ret = cli_attach(cli);

	ret = ret ?: sbx_file_exists(cli->sandbox, cli->operands[1], &found, cli->err);
	if (!ret)
		printf(cli->options[OPTION_JSON] ? "{\"exists\":%s}\n" : "%s\n",
		       found ? "true" : "false");
	return conclude(cli, ret);
}

static int make_folder(struct cli *cli)
{
	int ret = cli_attach(cli);

	ret = ret ?: sbx_file_mkdir(cli->sandbox, cli->operands[1], flags_of(cli), cli->err);
	return acknowledge(cli, ret);
}

static int remove_name(struct cli *cli)
{
	int ret = cli_attach(cli);

	ret = ret ?: sbx_file_remove(cli->sandbox, cli->operands[1], flags_of(cli), cli->err);
	return acknowledge(cli, ret);
}

static int move(struct cli *cli)
{
	int ret = cli_attach(cli);

	ret = ret ?: sbx_file_rename(cli->sandbox, cli->operands[1], cli->operands[2], cli->err);
	return acknowledge(cli, ret);
}

static int ping(struct cli *cli)
{
	return acknowledge(cli, cli_attach(cli) ?: sbx_ping(cli->sandbox, cli->err));
}

static int get_env(struct cli *cli)
{
	auto_json struct json_object *json = json_object_new_object();
	auto_free char *value = NULL;
	int ret = cli_attach(cli);

	ret = ret ?: sbx_get_env(cli->sandbox, cli->operands[1], &value, cli->err);
	if (!ret && cli->options[OPTION_JSON]) {
		field_set_text(json, "value", value);
		cli_print_json(json);
	} else if (!ret) {
		cli_print("%s", value);
	}
	return conclude(cli, ret);
}

static int shut_down(struct cli *cli)
{
	return acknowledge(cli, cli_attach(cli) ?: sbx_shutdown(cli->sandbox, cli->err));
}

/* The ID counts as the first operand. */
const struct command fs_commands[] = {
	{ LEAD "read", "PATH", "Print a file", read_file, TAKES(MAX_BYTES) | TAKES(JSON), 2, 2 },
	{ LEAD "write", "PATH [TEXT]", "Replace or create a file, with TEXT or else stdin",
	  write_file, TAKES(RECURSIVE) | TAKES(JSON), 2, 3 },
	{ LEAD "edit", "PATH OLD NEW", "Replace a text that occurs exactly once in a file", edit,
	  TAKES(JSON), 4, 4 },
	{ LEAD "glob", "PATTERN [FOLDER]", "Find files by name", find_names, TAKES(JSON), 2, 3 },
	{ LEAD "grep", "REGEX [PATH]", "Find lines by a PCRE2 expression", find_lines,
	  TAKES(INCLUDE) | TAKES(JSON), 2, 3 },
	{ LEAD "stat", "PATH", "Print a file's type, mode, size and time of change", describe,
	  TAKES(JSON), 2, 2 },
	{ LEAD "list", "[FOLDER]", "List a folder", list, TAKES(JSON), 1, 2 },
	{ LEAD "exists", "PATH", "Print true or false", exists, TAKES(JSON), 2, 2 },
	{ LEAD "mkdir", "PATH", "Make a folder", make_folder, TAKES(RECURSIVE) | TAKES(JSON), 2,
	  2 },
	{ LEAD "remove", "PATH", "Remove a file or a folder", remove_name,
	  TAKES(RECURSIVE) | TAKES(JSON), 2, 2 },
	{ LEAD "rename", "FROM TO", "Move a file or a folder", move, TAKES(JSON), 3, 3 },
	{ LEAD "ping", "", "Check that a sandbox answers", ping, TAKES(JSON), 1, 1 },
	{ LEAD "get_env", "NAME", "Print a variable as a command would get it", get_env,
	  TAKES(JSON), 2, 2 },
	{ LEAD "shutdown", "", "Ask a sandbox to end", shut_down, TAKES(JSON), 1, 1 },
	{ NULL },
};

static const struct command *find_verb(const char *verb)
{
	for (const struct command *command = fs_commands; verb && command->name; command++)
		if (!strcmp(command->name + strlen(LEAD), verb))
			return command;
	return NULL;
}

static char **skip_options(char **word)
{
	for (;
	     *word && (*word)[0] == '-' && strcmp(*word, "--help") != 0 && strcmp(*word, "-h") != 0;
	     word++)
		if (word[1] && (!strcmp(*word, "--socket") || !strcmp(*word, "--enforcer")))
			word++;
	return word;
}

const struct command *fs_take_verb(char **words)
{
	char **at = skip_options(words);
	char *verb;

	/* Without an ID, a verb still has its help and its usage. */
	if (*at && (*at)[0] != '-' && strcmp(*at, "help") != 0 && !find_verb(*at))
		at = skip_options(at + 1);
	verb = *at;
	memmove((void *)(words + 1), (void *)words, (at - words) * sizeof(*words));
	words[0] = verb;
	return find_verb(verb);
}
