// SPDX-License-Identifier: MIT
/* The policy that -p, --allow-read and their like make together. */
#include <string.h>

#include "base/jsonc.h"
#include "base/text.h"
#include "cli/cli.h"
#include "policy/name.h"
#include "policy/path.h"
#include "policy/pattern.h"

static int append(struct cli *cli, const char *section, const char *key, const char *text)
{
	struct json_object *object = cli->rules = cli->rules ?: json_object_new_object();

	if (section && !jsonc_get(object, section))
		field_set(object, section, json_object_new_object());
	object = section ? jsonc_get(object, section) : object;
	if (!jsonc_get(object, key))
		field_set(object, key, json_object_new_array());
	return !text || !jsonc_get(object, key) ||
			       json_object_array_add(jsonc_get(object, key),
						     json_object_new_string(text))
		       ? error_memory(cli->err)
		       : 0;
}

/* As a shell would take it: from the current folder, and with no wildcards left. */
static int append_path(struct cli *cli, const char *key, const char *given)
{
	bool in_home = !strcmp(given, "~") || !strncmp(given, "~/", 2);
	auto_free char *path = in_home ? strdup(given + 1) : path_absolute(given);
	auto_buffer struct buffer pattern = { 0 };

	if (!path)
		return error_system(cli->err, errno, "cannot locate %s", given);
	buffer_add_text(&pattern, in_home ? "~" : "");
	pattern_escape(&pattern, path, false);
	return append(cli, "fs", key, pattern.failed ? NULL : pattern.data);
}

int cli_add_rule(struct cli *cli, enum option_id id, const char *value)
{
	auto_free char *file = NULL;

	if (!*value)
		return error_set(cli->err, SBX_ERR_INVALID, "a policy, a path or a host is empty");
	switch (id) {
	case OPTION_ALLOW_READ:
		return append_path(cli, "read", value);
	case OPTION_ALLOW_WRITE:
		return append_path(cli, "write", value);
	case OPTION_ALLOW_HOST:
		return append(cli, "net", "allow", value);
	case OPTION_DENY_READ:
		return append(cli, "fs", "deny_read", value);
	default:
		if (policy_is_file(value))
			value = file = path_absolute(value);
		return append(cli, NULL, "extends", value);
	}
}

int cli_finish_rules(struct cli *cli)
{
	struct json_object *extends = jsonc_get(cli->rules, "extends");
	const char *first =
		extends ? json_object_get_string(jsonc_item(extends, 0)) : POLICY_DEFAULT;
	const char *name = basename(first);
	size_t size = strcspn(name, ".");
	char label[POLICY_NAME_MAX + 1];

	if (!cli->rules ||
	    (jsonc_count(extends) == 1 && json_object_object_length(cli->rules) == 1))
		return 0;
	if (!extends && cli->options[OPTION_FROM])
		return error_set(cli->err, SBX_ERR_INVALID,
				 "with --from, rules need a -p to add to");
	if (!extends && append(cli, NULL, "extends", first))
		return -ENOMEM;
	/* No loaded policy has such a name, so `policy load --live` cannot drop what was added. */
	snprintf(label, sizeof(label), "%.*s+",
		 (int)utf8_cut(name, size < POLICY_NAME_MAX ? size : POLICY_NAME_MAX - 1), name);
	field_set_text(cli->rules, "name", label);
	cli->options[OPTION_POLICY] = json_text(cli->rules);
	return cli->options[OPTION_POLICY] ? 0 : error_memory(cli->err);
}
