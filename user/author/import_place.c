// SPDX-License-Identifier: MIT
#include "author/import_place.h"

#include <string.h>
#include <sys/stat.h>

#include "author/compose.h"
#include "base/jsonc.h"
#include "base/path.h"
#include "rules/floor.h"

void place_done(struct place *place)
{
	buffer_done(&place->text);
	free(place->pattern.prefix);
	free(place->pattern.glob);
}

static void look_at(struct place *place)
{
	char *real = realpath(place->pattern.prefix, NULL);
	struct stat st;

	place->is_link = !lstat(place->pattern.prefix, &st) && S_ISLNK(st.st_mode);
	if (!real)
		return;
	place->type = stat(real, &st) ? 0 : st.st_mode & S_IFMT;
	place->passes_link = strcmp(real, place->pattern.prefix) != 0;
	free(place->pattern.prefix);
	place->pattern.prefix = real;
}

int place_read(struct place *place, const struct import *import, const char *source, bool globs,
	       struct sbx_error *err)
{
	auto_parsed struct parsed_pattern parsed = { 0 };
	bool at_home = source[0] == '~' && (!source[1] || source[1] == '/');
	const char *rest = source + at_home;
	const char *base = at_home ? import->home : "/";
	int ret;

	place->source = source;
	place->relative = !at_home && *source != '/';
	if (!*source)
		return error_set(err, SBX_ERR_INVALID, "it is empty");
	if (globs && (strstr(source, "[!") || strstr(source, "[^")))
		return error_set(
			err, SBX_ERR_INVALID,
			"srt takes a ! or ^ in brackets for a character, and sbx for \"not\"");
	if (place->relative) {
		base = import->workspace;
		if (!strncmp(rest, "./", 2))
			rest += 2;
		else if (!strcmp(rest, "."))
			rest++;
		buffer_add_text(&place->text, *rest ? "$WORKSPACE/" : "$WORKSPACE");
	}
	buffer_add_text(&place->text, at_home ? "~" : "");
	pattern_escape(&place->text, rest, globs);
	ret = place->text.failed ? error_memory(err)
				 : pattern_parse(place->text.data, &parsed, err);
	if (ret)
		return ret;
	place->pattern.prefix = path_join(base, parsed.literal);
	place->pattern.glob = take_ptr(&parsed.glob);
	if (!place->pattern.prefix)
		return error_memory(err);
	path_normalise(place->pattern.prefix);
	/* Links there, such as /dev/stdout, lead elsewhere in a sandbox. */
	if (floor_hides(place->pattern.prefix) || !path_is_within(place->pattern.prefix, "/dev"))
		look_at(place);
	return 0;
}

bool place_take(struct place *place, struct setting *setting, const char *source, bool denies,
		bool globs)
{
	struct sbx_error err;

	if (!place_read(place, setting->import, source, globs, &err))
		return true;
	setting_note(setting, denies ? FATE_REFUSED : FATE_UNSUPPORTED, source, err.message);
	return false;
}

void place_append(const struct place *place, struct import *import, const char *section,
		  const char *key)
{
	import_append(import, section, key, json_object_new_string(place->text.data));
}

void import_deny_reading(struct import *import, const char *pattern, struct json_object *excepts,
			 bool links)
{
	struct json_object *path = pattern ? json_object_new_string(pattern) : NULL;
	struct json_object *rule = path;

	if (!jsonc_count(excepts))
		json_object_put(take_ptr(&excepts));
	if (excepts || links) {
		rule = json_object_new_object();
		import->notes.failed |= !compose_set(rule, NULL, "path", path);
	}
	if (excepts)
		import->notes.failed |= !compose_set(rule, NULL, "except", excepts);
	if (links)
		import->notes.failed |=
			!compose_set(rule, NULL, "links", json_object_new_boolean(true));
	import_append(import, "fs", "deny_read", rule);
}

bool place_may_be_written(const struct place *place, struct setting *setting)
{
	const char *path = place->pattern.prefix;
	int folder = floor_folder_of(path);

	if (place->source[0] != '/')
		return true;
	if (folder >= 0 && !floor_hides(path)) {
		setting_note(setting, FATE_CHANGED, place->source,
			     "each sandbox has one of its own");
		return false;
	}
	for (size_t i = 0; i < FLOOR_DEVICE_COUNT; i++)
		if (!strcmp(path, floor_devices[i]))
			return false;
	if (folder < 0 && path_is_within(path, "/dev") && strcmp(path, "/dev") != 0)
		return setting_may_widen(setting, place->source, "it would open a device");
	return true;
}
