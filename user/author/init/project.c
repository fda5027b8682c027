// SPDX-License-Identifier: MIT
/* The project's files are read as text. No tool sees them, and no variable in them is expanded. */
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>

#include "author/init/init.h"
#include "base/file.h"

#define FOLDERS_MAX 1000
/* For all files together. Lock files are the large ones. */
#define SETTINGS_MAX (64U << 20)
#define BLANKS " \t\r"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* Excludes the folders that hold third-party code. */
static int is_own_folder(const struct dirent *entry)
{
	static const char *const foreign[] = { "node_modules", "vendor", "third_party", "target" };

	for (size_t i = 0; i < ARRAY_SIZE(foreign); i++)
		if (!strcmp(entry->d_name, foreign[i]))
			return false;
	return entry->d_name[0] != '.' && (entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN);
}

void project_list_folders(struct draft *draft)
{
	auto_free struct dirent **entries = NULL;
	int count = scandir(draft->workspace, &entries, is_own_folder, alphasort);

	buffer_add_string(&draft->folders, ".");
	for (int i = 0; i < count; i++) {
		if (i < FOLDERS_MAX)
			buffer_add_string(&draft->folders, entries[i]->d_name);
		free(entries[i]);
	}
	if (count > FOLDERS_MAX)
		draft_note(draft, "Only the first %d folders were looked at.", FOLDERS_MAX);
}

/* Sets PATH to NAME in the folder at *AT, and moves on to the next. */
static bool next_path(const struct draft *draft, size_t *at, const char *name, struct buffer *path)
{
	const char *folder;

	if (*at >= draft->folders.size)
		return false;
	folder = draft->folders.data + *at;
	buffer_done(path);
	buffer_printf(path, "%s/%s%s%s", draft->workspace, *at ? folder : "", *at ? "/" : "", name);
	*at += strlen(folder) + 1;
	return !path->failed;
}

bool project_has(const struct draft *draft, const char *const *names)
{
	auto_buffer struct buffer path = { 0 };

	for (; *names; names++)
		for (size_t at = 0; next_path(draft, &at, *names, &path);)
			if (!access(path.data, F_OK))
				return true;
	return false;
}

bool tool_settings_read(struct draft *draft, const char *path, struct buffer *text)
{
	auto_close int fd = -1;
	struct stat st;
	int ret;

	/* Opening a device can have side effects. */
	if (stat(path, &st) || !S_ISREG(st.st_mode) || !st.st_size)
		return false;
	if (st.st_size > (off_t)(SETTINGS_MAX - draft->bytes_read)) {
		draft_note(draft, "%.300s was not read: the settings are over %u MiB in all.", path,
			   SETTINGS_MAX >> 20);
		return false;
	}
	draft->bytes_read += st.st_size;
	fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
	ret = fd < 0 ? -errno : file_read_fd(fd, st.st_size, text);
	if (ret)
		draft_note(draft, "%.300s was not read: %s.", path, strerror(-ret));
	else if (text->size && !strncmp(text->data, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)))
		buffer_consume(text, strlen(BYTE_ORDER_MARK));
	return !ret && text->size;
}

/* The colon of "@scope:registry" is part of the key. */
static char *find_key_end(char *key)
{
	char *end = key + strcspn(key, BLANKS "=");

	return end > key && end[-1] == ':' ? end - 1 : end;
}

static char *unquote(char *text)
{
	size_t size = strlen(text);

	while (size && strchr(BLANKS, text[size - 1]))
		text[--size] = '\0';
	if (size < 2 || !strchr("\"'", text[0]) || text[size - 1] != text[0])
		return text;
	text[size - 1] = '\0';
	return text + 1;
}

bool tool_settings_next(char **rest, char **section, char **key, char **value)
{
	for (char *line; (line = strsep(rest, "\n"));) {
		char *end;

		line += strspn(line, BLANKS);
		if (!*line || *line == '#' || *line == ';')
			continue;
		if (*line == '[') {
			*section = line + strspn(line, "[" BLANKS);
			(*section)[strcspn(*section, "]")] = '\0';
			continue;
		}
		end = find_key_end(line);
		*value = end + strspn(end, BLANKS "=:");
		*end = '\0';
		for (end = *value; (end = strpbrk(end, "#;")); end++)
			if (end > *value && strchr(BLANKS, end[-1]))
				break;
		if (end)
			*end = '\0';
		*value = unquote(*value);
		*key = unquote(line);
		return true;
	}
	return false;
}

/* VALUE is a URL, or a list or a table of them on one line. */
static void allow_urls(struct draft *draft, const struct origin *origin, const char *value)
{
	static const char separators[] = BLANKS "\"',";

	while (*(value += strspn(value, separators))) {
		size_t size = strcspn(value, separators);

		if (memmem(value, size, "://", 3) && !memmem(value, size, "file:", 5))
			draft_allow(draft, origin, value, size, NULL);
		value += size;
	}
}

bool tool_settings_scan(struct draft *draft, const char *path, const struct origin *origin,
			const char *const *keys)
{
	auto_buffer struct buffer text = { 0 };
	char *rest = tool_settings_read(draft, path, &text) ? text.data : NULL;
	char *section = NULL, *key, *value;
	bool met_first = false;

	while (tool_settings_next(&rest, &section, &key, &value)) {
		char name[256];

		snprintf(name, sizeof(name), "%.120s/%.120s", section ?: "", key);
		for (const char *const *pattern = keys; *pattern; pattern++) {
			if (fnmatch(*pattern, name, 0))
				continue;
			allow_urls(draft, origin, value);
			met_first |= pattern == keys;
			break;
		}
	}
	return met_first;
}

bool project_scan(struct draft *draft, const char *name, const char *const *keys)
{
	auto_buffer struct buffer path = { 0 };
	bool met_first = false;

	for (size_t at = 0; next_path(draft, &at, name, &path);) {
		const struct origin origin = { path.data + strlen(draft->workspace) + 1, true };

		met_first |= tool_settings_scan(draft, path.data, &origin, keys);
	}
	return met_first;
}
