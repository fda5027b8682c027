// SPDX-License-Identifier: MIT
/* koda's sandbox policy: paths are plain prefixes, and no list of domains means all of them. */
#include <string.h>

#include "author/compose.h"
#include "author/import_place.h"
#include "base/jsonc.h"
#include "base/path.h"

#define LIST json_type_array

/*
 * An exception overrides its deny, so one above the deny would cancel all of it. A relative path
 * depends on the workspace, so it is an exception to each deny that it is not above now.
 */
static bool reopens(const struct place *allowed, const struct place *denied)
{
	const char *allow = allowed->pattern.prefix, *deny = denied->pattern.prefix;

	return path_is_within(allow, deny) ||
	       (allowed->relative && !denied->relative && !path_is_within(deny, allow));
}

static void deny_reading(struct setting *setting, const struct place *denied)
{
	struct json_object *reopened = jsonc_get(setting->section, "allow_read_within_deny");
	auto_json struct json_object *rule = json_object_new_object();
	struct import *import = setting->import;

	for (size_t i = 0; i < jsonc_count(reopened); i++) {
		auto_place struct place allowed = { 0 };

		if (!place_read(&allowed, import, import_item(reopened, i), false, NULL) &&
		    reopens(&allowed, denied))
			import->notes.failed |= !compose_append(
				rule, NULL, "except", json_object_new_string(allowed.text.data));
	}
	import_deny_reading(import, denied->text.data, json_object_get(jsonc_get(rule, "except")),
			    false);
}

static bool is_deny(const struct setting *setting)
{
	return setting->known->name[0] == 'd';
}

static void reads(struct setting *setting)
{
	for (size_t i = 0; i < jsonc_count(setting->value); i++) {
		const char *source = import_item(setting->value, i);
		auto_place struct place place = { 0 };

		if (place_take(&place, setting, source, is_deny(setting), false) &&
		    is_deny(setting))
			deny_reading(setting, &place);
	}
}

static void writes(struct setting *setting)
{
	for (size_t i = 0; i < jsonc_count(setting->value); i++) {
		const char *source = import_item(setting->value, i);
		auto_place struct place place = { 0 };

		if (!place_take(&place, setting, source, is_deny(setting), false))
			continue;
		if (is_deny(setting))
			place_append(&place, setting->import, "fs", "deny_write");
		else if (place_may_be_written(&place, setting))
			place_append(&place, setting->import, "fs", "write");
	}
}

static bool may_reach(struct setting *setting, const char *source)
{
	if (!strncmp(source, "*.", 2))
		return setting_may_widen(setting, source,
					 "here \"*.\" covers any number of labels");
	if (*source == '*' || strchr(source, '/'))
		return setting_may_widen(setting, source,
					 "it is no domain, but here it would open a range");
	return true;
}

static void domains(struct setting *setting)
{
	for (size_t i = 0; i < jsonc_count(setting->value); i++) {
		const char *source = import_item(setting->value, i);

		if (is_deny(setting) && !strncmp(source, "*.", 2))
			setting_note(setting, FATE_CHANGED, source,
				     "it now covers any number of labels");
		if (is_deny(setting) || may_reach(setting, source))
			import_destination(setting, source, is_deny(setting));
	}
}

static void local_binding(struct setting *setting)
{
	setting_note(
		setting, FATE_CHANGED, NULL,
		"a sandbox can always listen on its own loopback, which the host reaches only on net.listen ports");
}

static void limit(struct setting *setting)
{
	const char *key = strchr(setting->known->text, '.') + 1;

	if (json_object_get_int64(setting->value) < 1) {
		setting_note(setting, FATE_REFUSED, NULL,
			     "a limit must be 1 or more; null means none");
		return;
	}
	import_set(setting->import, "limits", key, json_object_get(setting->value));
	if (!strcmp(key, "output"))
		setting_note(setting, FATE_CHANGED, NULL,
			     "limits.output cuts captured output, and ends no command");
	if (!strcmp(key, "memory"))
		setting_note(setting, FATE_CHANGED, NULL,
			     "limits.memory counts all of the sandbox's processes together");
}

static const struct key fs[] = {
	{ "deny_read", LIST, reads, "fs.deny_read" },
	{ "allow_read_within_deny", LIST, reads, "exceptions to the denies that it lies in" },
	{ "allow_write", LIST, writes, "fs.write" },
	{ "deny_write_within_allow", LIST, writes, "fs.deny_write" },
	{ "allow_git_config", json_type_boolean, import_git_config, "fs.allow_git_config" },
	{ NULL },
};

static const struct key net[] = {
	{ "allowed_domains", LIST, domains, "net.allow" },
	{ "denied_domains", LIST, domains, "net.deny" },
	{ "allow_local_binding", json_type_boolean, local_binding },
	{ NULL },
};

static const struct key limits[] = {
	{ "cpu_time_secs", json_type_int, limit, "limits.cpu_time" },
	{ "wall_time_secs", json_type_int, limit, "limits.timeout" },
	{ "max_rss_bytes", json_type_int, limit, "limits.memory" },
	{ "max_open_fds", json_type_int, limit, "limits.open_files" },
	{ "max_output_bytes", json_type_int, limit, "limits.output" },
	{ NULL },
};

static const struct key keys[] = {
	{ "fs", json_type_object, .keys = fs },
	{ "net", json_type_object, .keys = net },
	{ "limits", json_type_object, .keys = limits },
	{ NULL },
};

static int begin(struct import *import, struct sbx_error *err)
{
	if (jsonc_count(jsonc_get(jsonc_get(import->settings, "net"), "allowed_domains")))
		return 0;
	import_append(import, "net", "allow", json_object_new_string("*"));
	import_note(import, FATE_CHANGED, "(no allowed domains)", "%s",
		    "as in koda that allows all, but here only public addresses");
	return 0;
}

const struct format format_koda = { keys, begin };
