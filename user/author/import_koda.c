// SPDX-License-Identifier: MIT
/* koda's sandbox policy: paths are plain prefixes, and no list of domains means all of them. */
#include <string.h>

#include "author/import.h"
#include "base/jsonc.h"

#define LIST json_type_array

static void reads(struct setting *setting)
{
	import_reads(setting, "allow_read_within_deny", false);
}

static void writes(struct setting *setting)
{
	import_writes(setting, setting->known->name[0] == 'd', false);
}

static void domains(struct setting *setting)
{
	import_domains(setting, setting->known->name[0] == 'd', true);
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
	{ "allow_local_binding", json_type_boolean, import_local_binding },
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

static void begin(struct import *import, struct json_object *settings)
{
	if (jsonc_count(jsonc_get(jsonc_get(settings, "net"), "allowed_domains")))
		return;
	import_append(import, "net", "allow", json_object_new_string("*"));
	import_note(import, FATE_CHANGED, "(no allowed domains)", "%s",
		    "as in koda that allows all, but here only public addresses");
}

const struct format format_koda = { keys, begin };
