// SPDX-License-Identifier: MIT
/* A file that names MCP servers, in the form that MCP clients share. */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/jsonc.h"
#include "base/path.h"
#include "lib/tools/mcp.h"

#define FILE_MAX (1U << 20)
#define ANY_TYPE (JSONC_BOOLEAN | JSONC_NUMBER | JSONC_STRING | JSONC_LIST | JSONC_OBJECT)

/* Other clients keep settings of their own in the same file. */
static const struct jsonc_field any_fields[] = {
	{ "*", ANY_TYPE, ANY_TYPE, any_fields },
	{ 0 },
};

static const struct jsonc_field env_fields[] = {
	{ "*", JSONC_STRING },
	{ 0 },
};

static int check_server(struct json_object *value, struct sbx_error *err)
{
	if (jsonc_get(value, "command") || jsonc_get(value, "url"))
		return 0;
	return error_set(err, SBX_ERR_INVALID, "this server lacks its \"command\"");
}

static const struct jsonc_field server_fields[] = {
	{ "command", JSONC_STRING },
	{ "args", JSONC_LIST, JSONC_STRING },
	{ "env", JSONC_OBJECT, .fields = env_fields },
	{ "cwd", JSONC_STRING },
	{ "disabled", JSONC_BOOLEAN },
	{ "*", ANY_TYPE, ANY_TYPE, any_fields },
	{ 0 },
};

static const struct jsonc_field servers_fields[] = {
	{ "*", JSONC_OBJECT, .fields = server_fields, .check = check_server },
	{ 0 },
};

static const struct jsonc_field file_fields[] = {
	{ "mcpServers", JSONC_OBJECT, .fields = servers_fields },
	{ "*", ANY_TYPE, ANY_TYPE, any_fields },
	{ 0 },
};

static bool is_regular(const char *path)
{
	struct stat st;

	return !stat(path, &st) && S_ISREG(st.st_mode);
}

static void protect(struct sbx_tools *tools, const char *path)
{
	if (*path != '/' || !is_regular(path))
		return;
	pthread_mutex_lock(&tools->lock);
	buffer_add_string(&tools->files, path);
	pthread_mutex_unlock(&tools->lock);
}

/* What stands for the text between "${" and "}", or NULL. Changes INSIDE. */
static const char *value_for(char *inside)
{
	char *otherwise = strstr(inside, ":-");
	const char *value;

	if (!otherwise)
		return getenv(inside);
	*otherwise = '\0';
	value = getenv(inside);
	return value && *value ? value : otherwise + 2;
}

/*
 * Replaces ${NAME} and ${NAME:-DEFAULT}. An unset name stays as it is written, as in other clients,
 * so "${DIR}/server" never means "/server". The caller frees the result.
 */
static char *expand(const char *text)
{
	struct buffer out = { 0 };

	for (const char *open, *end; (open = strstr(text, "${")) && (end = strchr(open, '}'));
	     text = end + 1) {
		auto_free char *inside = strndup(open + 2, end - open - 2);
		const char *value = inside ? value_for(inside) : NULL;

		buffer_add(&out, text, (value ? open : end + 1) - text);
		buffer_add_text(&out, value ?: "");
		out.failed |= !inside;
	}
	buffer_add_text(&out, text);
	return buffer_take(&out);
}

static bool names_script(const char *word)
{
	static const char *const endings[] = { ".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb" };

	for (size_t i = 0; i < ARRAY_SIZE(endings); i++)
		if (!strcmp(strrchr(word, '.') ?: "", endings[i]))
			return true;
	return false;
}

/*
 * Not every word that names a file is a path: a sandbox that made a file called "run" or "pkg" must
 * not change what `uv run` or `npx pkg` means next time.
 */
static bool add_word(struct sbx_tools *tools, struct json_object *argv, const char *folder,
		     const char *written)
{
	auto_free char *expanded = expand(written);
	auto_free char *path = expanded ? path_join(folder, expanded) : NULL;
	const char *word = expanded;
	size_t dots;

	if (!path)
		return false;
	dots = strspn(word, ".");
	if ((dots && dots <= 2 && strchr("/", word[dots])) ||
	    (!json_object_array_length(argv) && strchr(word, '/')) ||
	    (names_script(word) && is_regular(path)))
		word = path;
	protect(tools, word);
	return !json_object_array_add(argv, json_object_new_string(word));
}

static bool add_environment(struct json_object *env, struct json_object *own)
{
	for (char **entry = environ; entry && *entry; entry++) {
		auto_free char *name = strndup(*entry, strcspn(*entry, "="));

		if (!name || (!jsonc_get(own, name) &&
			      json_object_array_add(env, json_object_new_string(*entry))))
			return false;
	}
	if (!own)
		return true;
	json_object_object_foreach(own, name, value) {
		auto_free char *expanded = expand(json_object_get_string(value));
		auto_buffer struct buffer entry = { 0 };

		buffer_printf(&entry, "%s=%s", name, expanded ?: "");
		if (!expanded || entry.failed ||
		    json_object_array_add(env, json_object_new_string(entry.data)))
			return false;
	}
	return true;
}

static char *folder_for(const char *file_folder, const char *cwd)
{
	auto_free char *expanded = NULL;

	if (!cwd)
		return strdup(file_folder);
	expanded = expand(cwd);
	return expanded ? path_join(file_folder, expanded) : NULL;
}

/*
 * `python -m` and `npx` load code from the current folder, so a server starts in /
 * by default, not in the workspace.
 */
static int add_server(struct sbx_tools *tools, const char *name, struct json_object *written,
		      const char *file_folder, struct sbx_error *err)
{
	auto_json struct json_object *settings = json_object_new_object();
	auto_json struct json_object *argv = json_object_new_array();
	auto_json struct json_object *env = json_object_new_array();
	const char *command = field_text(written, "command"), *cwd = field_text(written, "cwd");
	auto_free char *folder = folder_for(file_folder, cwd);
	struct json_object *args = jsonc_get(written, "args");
	bool made = settings && argv && env && folder;

	if (!command)
		return tools_add_mcp(tools, name, NULL, err);
	made = made && add_word(tools, argv, folder, command);
	for (size_t i = 0; made && i < jsonc_count(args); i++)
		made = add_word(tools, argv, folder, json_object_get_string(jsonc_item(args, i)));
	if (!made || !add_environment(env, jsonc_get(written, "env")))
		return error_memory(err);
	field_set(settings, "argv", take_ptr(&argv));
	field_set(settings, "env", take_ptr(&env));
	field_set_text(settings, "cwd", cwd ? folder : "/");
	return tools_add_mcp(tools, name, settings, err);
}

static int add_servers(struct sbx_tools *tools, struct json_object *servers, const char *file,
		       const char *folder, struct sbx_error *err)
{
	json_object_object_foreach(servers, name, written) {
		int ret = field_flag(written, "disabled")
				  ? 0
				  : add_server(tools, name, written, folder, err);

		if (ret) {
			error_prefix(err, "%s:%u", file, jsonc_line(written));
			return ret;
		}
	}
	return 0;
}

int sbx_tools_load(struct sbx_tools *tools, const char *file, struct sbx_error *err)
{
	auto_json struct json_object *root = NULL;
	auto_buffer struct buffer text = { 0 };
	auto_free char *path = path_absolute(file);
	int ret = path ? file_read(AT_FDCWD, file, FILE_MAX, &text) : -errno;

	if (ret || !path)
		return error_system(err, ret, "cannot read %s", file);
	ret = jsonc_parse(file, text.data, text.size, file_fields, &root, err);
	if (ret)
		return ret;
	if (!jsonc_get(root, "mcpServers"))
		return error_set(err, SBX_ERR_INVALID, "%s has no \"mcpServers\"", file);
	protect(tools, path);
	*strrchr(path, '/') = '\0';
	return add_servers(tools, jsonc_get(root, "mcpServers"), file, *path ? path : "/", err);
}
