// SPDX-License-Identifier: MIT
/*
 * denyRead. srt covers each denied path, and then shows again what allowRead and allowWrite name in
 * it. So the deeper rule wins there, where in a policy an exception lifts all that is below it.
 */
#include <string.h>
#include <sys/stat.h>

#include "author/compose.h"
#include "author/srt/srt.h"
#include "base/path.h"

struct deny {
	struct setting *setting;
	const struct place *place;
	struct json_object *rule; /* holds the list "except" */
};

static void add_except(const struct deny *deny, const char *text)
{
	deny->setting->import->notes.failed |=
		!compose_append(deny->rule, NULL, "except", json_object_new_string(text));
}

static bool overlap(const struct place *one, const struct place *other)
{
	return path_is_within(one->pattern.prefix, other->pattern.prefix) ||
	       path_is_within(other->pattern.prefix, one->pattern.prefix);
}

static bool covers_parent(const struct pattern *pattern, const char *path)
{
	auto_free char *parent = path_parent(path);

	return !parent || (path[1] && pattern_match(pattern, parent).covers);
}

static bool lifts_path(const struct place *allowed, bool writes, const struct place *denied)
{
	const char *path = denied->pattern.prefix;
	bool is_above = covers_parent(&allowed->pattern, path);
	bool is_same = !is_above && pattern_match(&allowed->pattern, path).covers;

	/* Only allowRead uncovers a single file. */
	if (is_same)
		return !writes || S_ISDIR(denied->type);
	if (denied->type && !S_ISDIR(denied->type))
		return false;
	/* Another workspace may lie in it. Where one lies above it, the exception does not count.
	 */
	if (allowed->relative && !denied->relative)
		return true;
	return !is_above && overlap(allowed, denied);
}

/* What the glob matches below an exception, srt covers again. */
static void deny_again_below(const struct deny *deny, const struct place *allowed)
{
	const char *source = deny->place->source, *name = basename(deny->place->pattern.glob);
	auto_buffer struct buffer text = { 0 };
	size_t size = strlen(source);

	if (!strstr(source, "**") || (!allowed->pattern.glob && S_ISREG(allowed->type)))
		return;
	buffer_printf(&text, "%s/**/%s", allowed->text.data,
		      strcmp(source + size - 2, "**") ? name : "*");
	import_deny_reading(deny->setting->import, text.failed ? NULL : text.data, NULL, true);
}

/* A glob's own text stands for its matches: "**" and "*.pub" are names like any other. */
static void lift_glob(const struct deny *deny, const struct place *allowed, bool writes)
{
	const struct pattern *denied = &deny->place->pattern, *allow = &allowed->pattern;
	auto_free char *path =
		allow->glob ? path_join(allow->prefix, allow->glob) : strdup(allow->prefix);

	if (!path) {
		deny->setting->import->notes.failed = true;
	} else if (!pattern_match(denied, path).covers) {
		if (allow->glob && overlap(allowed, deny->place))
			import_note(deny->setting->import, FATE_CHANGED, deny->setting->key,
				    "\"%.300s\": it also denies what \"%.300s\" matches",
				    deny->place->source, allowed->source);
	} else if (!writes || S_ISDIR(allowed->type) ||
		   (covers_parent(denied, path) && !strstr(deny->place->source, "**"))) {
		add_except(deny, allowed->text.data);
		deny_again_below(deny, allowed);
	}
}

static void add_excepts(const struct deny *deny, bool writes)
{
	const struct import *import = deny->setting->import;
	struct json_object *list =
		srt_get(import, "filesystem", writes ? "allowWrite" : "allowRead");

	for (size_t i = 0; i < jsonc_count(list); i++) {
		auto_place struct place allowed = { 0 };

		if (!srt_grant_counts(&allowed, import, import_item(list, i), writes))
			continue;
		if (deny->place->pattern.glob)
			lift_glob(deny, &allowed, writes);
		else if (lifts_path(&allowed, writes, deny->place))
			add_except(deny, allowed.text.data);
	}
}

/* Returns how the deny goes further than in srt, or NULL. */
static const char *describe_excess(const struct import *import, const struct place *place)
{
	const char *path = place->pattern.prefix;

	if (place->pattern.glob && !path[1])
		return "srt skips such a glob on Linux, and here it holds";
	if (place->pattern.glob)
		return "it also covers files that are made later";
	if (!place->type && srt_is_writable(import, path))
		return "it does not exist, and here a command cannot make it either";
	if (S_ISDIR(place->type) &&
	    (path_is_within("/tmp", path) || path_is_within("/var/tmp", path)))
		return "it also closes the sandbox's own temporary folder there";
	return NULL;
}

void srt_deny_reading(struct setting *setting, const char *source)
{
	static const char *const spared[] = { "/proc", "/dev", "/sys" };
	auto_json struct json_object *rule = json_object_new_object();
	auto_place struct place place = { 0 };
	const struct deny deny = { setting, &place, rule };
	const char *excess;
	bool at_root;

	if (!place_take(&place, setting, source, true, true))
		return;
	at_root = !place.pattern.prefix[1];
	srt_note_variable(setting, &place);
	excess = describe_excess(setting->import, &place);
	if (excess)
		setting_note(setting, FATE_CHANGED, source, excess);
	for (size_t i = 0; at_root && !place.pattern.glob && i < ARRAY_SIZE(spared); i++)
		add_except(&deny, spared[i]);
	add_excepts(&deny, false);
	add_excepts(&deny, true);
	import_deny_reading(setting->import, place.text.data,
			    json_object_get(jsonc_get(rule, "except")),
			    place.pattern.glob && !at_root);
}

void srt_deny_read(struct setting *setting)
{
	for (size_t i = 0; i < jsonc_count(setting->value); i++)
		srt_deny_reading(setting, import_item(setting->value, i));
}
