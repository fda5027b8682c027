// SPDX-License-Identifier: MIT
/* The policy that -p, --allow-read and their like make together. */
#include <string.h>

#include "author/compose.h"
#include "base/field.h"
#include "base/path.h"
#include "base/text.h"
#include "lib/options.h"
#include "policy/image_name.h"
#include "policy/pattern.h"
#include "rules/name.h"

/* As a shell would take it: from the current folder, and with no wildcards left. */
static char *spell_path(const char *given)
{
	bool in_home = !strcmp(given, "~") || !strncmp(given, "~/", 2);
	auto_free char *path = in_home ? strdup(given + 1) : path_absolute(given);
	auto_buffer struct buffer pattern = { 0 };

	if (!path)
		return NULL;
	buffer_add_text(&pattern, in_home ? "~" : "");
	pattern_escape(&pattern, path, false);
	return buffer_take(&pattern);
}

static char *spell_policy(const char *given)
{
	return policy_is_file(given) ? path_absolute(given) : strdup(given);
}

struct list {
	const char *section, *key;
	const char *const *values;
	char *(*spell)(const char *given);
};

static int add_list(struct json_object *policy, const struct list *list, struct sbx_error *err)
{
	for (const char *const *value = list->values; value && *value; value++) {
		auto_free char *text = list->spell(*value);

		if (!**value)
			return error_set(err, SBX_ERR_INVALID,
					 "a policy, a path or a host is empty");
		if (!text)
			return error_system(err, errno, "cannot locate %s", *value);
		if (!compose_append(policy, list->section, list->key, json_object_new_string(text)))
			return error_memory(err);
	}
	return 0;
}

/* No loaded policy has such a name, so `policy load --live` cannot drop what was added. */
static void set_name(struct json_object *policy, const char *first)
{
	const char *name = basename(first);
	size_t size = strcspn(name, ".");
	char label[POLICY_NAME_MAX + 1];

	size = utf8_cut(name, size < POLICY_NAME_MAX ? size : POLICY_NAME_MAX - 1);
	snprintf(label, sizeof(label), "%.*s+", (int)size, name);
	field_set_text(policy, "name", label);
}

int sbx_policy_compose(const struct sbx_rule_opts *given, char **text, struct sbx_error *err)
{
	static const char *const usual[] = { SBX_DEFAULT_POLICY, NULL };
	auto_json struct json_object *policy = json_object_new_object();
	struct sbx_rule_opts opts = { 0 };
	auto_free char *image = NULL;
	int ret = options_copy(&opts, sizeof(opts), given, err);
	const struct list lists[] = {
		{ NULL, "extends", opts.policies && *opts.policies ? opts.policies : usual,
		  spell_policy },
		{ "fs", "read", opts.allow_read, spell_path },
		{ "fs", "write", opts.allow_write, spell_path },
		{ "fs", "deny_read", opts.deny_read, strdup },
		{ "net", "allow", opts.allow_host, strdup },
	};

	for (size_t i = 0; !ret && i < ARRAY_SIZE(lists); i++)
		ret = add_list(policy, &lists[i], err);
	if (!ret && opts.image)
		ret = image_name_complete(opts.image, NULL, &image, err);
	if (ret)
		return ret;
	field_set_text(policy, "image", image);
	if (opts.isolation)
		field_set_text(policy, "isolation", opts.isolation);
	set_name(policy, lists[0].values[0]);
	*text = strdup(json_text(policy) ?: "");
	return *text ? 0 : error_memory(err);
}
