// SPDX-License-Identifier: MIT
#include "lib/warnings.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/jsonc.h"
#include "base/path.h"
#include "base/text.h"
#include "protocol/message.h"

#define REBASE_LIST "rebase-merge/git-rebase-todo"
#define REBASE_LIST_MAX (16U << 20)
#define STEPS_SHOWN_MAX 5
#define STEP_SHOWN_BYTES 200
/* A shell passes on its child's signal as this status too. */
#define EXIT_BAD_CALL (128 + SIGSYS)
#define OTHER_ABI \
	"status 159 is SIGSYS, with which sbx ends a 32-bit program: only 64-bit ones run in a sandbox"

static void warn(struct json_object *list, const char *path, const char *what, const char *line)
{
	auto_buffer struct buffer raw = { 0 };
	auto_buffer struct buffer text = { 0 };

	buffer_printf(&raw, "`git rebase --continue` %s %s%s%.*s", what, path, *line ? ": " : "",
		      STEP_SHOWN_BYTES, line);
	text_escape(&text, raw.data, raw.size);
	json_object_array_add(list, json_object_new_string(text.data ?: what));
}

/* Git has to write the list of a paused rebase, whose exec lines it runs when that goes on. */
static void check_rebase(struct json_object *list, const char *folder)
{
	auto_free char *path = path_join(folder, REBASE_LIST);
	auto_close int fd = path ? open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC) : -1;
	auto_buffer struct buffer text = { 0 };
	size_t shown = 0;
	struct stat st;

	if (fd < 0 && (errno == ENOENT || errno == ENOTDIR))
		return;
	if (fd < 0 || fstat(fd, &st) < 0 || !S_ISREG(st.st_mode) ||
	    file_read_fd(fd, REBASE_LIST_MAX, &text)) {
		warn(list, path ?: folder, "would run whatever is in the unreadable", "");
		return;
	}
	for (size_t at = 0; at < text.size; at++)
		if (!text.data[at])
			text.data[at] = ' ';
	for (char *rest = text.data, *line;
	     shown < STEPS_SHOWN_MAX && (line = strsep(&rest, "\n"));) {
		line += strspn(line, " \t\r");
		if (*line != 'x' && strncmp(line, "exec", 4) != 0)
			continue;
		warn(list, path,
		     ++shown < STEPS_SHOWN_MAX ? "would run this line of"
					       : "would run this line, and maybe more, of",
		     line);
	}
}

/* A connection to such a port is refused without a report, so a command that fails gets this. */
static void check_ports(struct json_object *list, struct json_object *exit)
{
	auto_buffer struct buffer line = { 0 };

	if (!field_text(exit, "gap") || !field_number(exit, "exit_code"))
		return;
	buffer_printf(
		&line,
		"\"%.300s\" has too many ports for a kernel without nft_socket and nft_tproxy, so clients that know no proxy reach only 22, 80, 443 and ports that are listed one by one",
		field_text(exit, "gap"));
	if (!line.failed)
		json_object_array_add(list, json_object_new_string(line.data));
}

struct json_object *warnings_find(const struct profile *profile, struct json_object *exit)
{
	struct json_object *from_profile = jsonc_get(profile->json, "warnings");
	struct json_object *all = json_object_new_object(), *list = json_object_new_array();

	/* Copies, since threads share the profile. */
	for (size_t i = 0; list && i < jsonc_count(from_profile); i++)
		json_object_array_add(
			list, json_object_new_string(
				      json_object_get_string(jsonc_item(from_profile, i)) ?: ""));
	for (const char **folder = profile->git_folders; list && folder && *folder; folder++)
		check_rebase(list, *folder);
	if (list)
		check_ports(list, exit);
	if (list && field_number(exit, "exit_code") == EXIT_BAD_CALL)
		json_object_array_add(list, json_object_new_string(OTHER_ABI));
	field_set(all, "warnings", list);
	return all;
}
