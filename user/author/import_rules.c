// SPDX-License-Identifier: MIT
/* The kinds of rule that the formats share. */
#include <string.h>

#include "author/compose.h"
#include "author/import.h"
#include "base/jsonc.h"
#include "base/path.h"
#include "policy/pattern.h"
#include "rules/floor.h"
#include "rules/net.h"

/* A path of the source, as a policy spells it and as it would resolve here. */
struct place {
	const char *source;
	struct buffer text;
	struct pattern pattern;
};

static void place_done(struct place *place)
{
	buffer_done(&place->text);
	free(place->pattern.prefix);
	free(place->pattern.glob);
}
#define auto_place auto_cleanup(place_done)

static const char *item_text(struct json_object *list, size_t index)
{
	return json_object_get_string(jsonc_item(list, index));
}

static int place_read(struct place *place, const struct import *import, const char *source,
		      bool globs, struct sbx_error *err)
{
	auto_parsed struct parsed_pattern parsed = { 0 };
	bool at_home = source[0] == '~' && (!source[1] || source[1] == '/');
	const char *rest = source + at_home;
	const char *base = at_home ? import->home : "/";
	int ret;

	place->source = source;
	if (!*source)
		return error_set(err, SBX_ERR_INVALID, "it is empty");
	if (!at_home && *source != '/') {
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
	return 0;
}

static bool take_place(struct setting *setting, size_t index, bool denies, bool globs,
		       struct place *place)
{
	struct sbx_error err;

	if (!place_read(place, setting->import, item_text(setting->value, index), globs, &err))
		return true;
	setting_note(setting, denies ? FATE_REFUSED : FATE_UNSUPPORTED, place->source, err.message);
	return false;
}

static bool starts_with_wildcard(const struct place *place)
{
	return place->pattern.glob && !place->pattern.prefix[1];
}

/*
 * Whether ALLOWED becomes an exception to DENIED. An exception overrides its deny, so one above the
 * deny would cancel all of it. A relative path depends on the workspace, so it is an exception to
 * each deny that it is not above now.
 */
static bool reopens(const struct place *allowed, const struct place *denied)
{
	const struct pattern *allow = &allowed->pattern, *deny = &denied->pattern;
	bool relative = allowed->text.data[0] == '$' && denied->text.data[0] != '$';

	if (pattern_match(deny, allow->prefix).covers)
		return true;
	if (allow->glob)
		return path_is_within(allow->prefix, deny->prefix) ||
		       path_is_within(deny->prefix, allow->prefix);
	return relative && !deny->glob && !path_is_within(deny->prefix, allow->prefix);
}

static void add_read_deny(struct setting *setting, const struct place *denied,
			  struct json_object *reopened, bool globs)
{
	auto_json struct json_object *rule = json_object_new_object();
	struct import *import = setting->import;

	import->notes.failed |=
		!compose_set(rule, NULL, "path", json_object_new_string(denied->text.data));
	for (size_t i = 0; i < jsonc_count(reopened); i++) {
		auto_place struct place allowed = { 0 };

		if (json_object_is_type(jsonc_item(reopened, i), json_type_string) &&
		    !place_read(&allowed, import, item_text(reopened, i), globs, NULL) &&
		    (import->widen || !starts_with_wildcard(&allowed)) && reopens(&allowed, denied))
			import->notes.failed |= !compose_append(
				rule, NULL, "except", json_object_new_string(allowed.text.data));
	}
	import_append(import, "fs", "deny_read",
		      json_object_get(jsonc_get(rule, "except") ? rule : jsonc_get(rule, "path")));
}

void import_reads(struct setting *setting, const char *reopened_key, bool globs)
{
	bool denies = strcmp(setting->known->name, reopened_key) != 0;

	for (size_t i = 0; i < jsonc_count(setting->value); i++) {
		auto_place struct place place = { 0 };

		if (!take_place(setting, i, denies, globs, &place))
			continue;
		if (denies)
			add_read_deny(setting, &place, jsonc_get(setting->section, reopened_key),
				      globs);
		else if (starts_with_wildcard(&place))
			setting_may_widen(setting, place.source, "srt skips such a glob on Linux");
	}
}

static bool may_write(struct setting *setting, const struct place *place)
{
	const char *path = place->pattern.prefix;
	int folder = place->source[0] == '/' ? floor_folder_of(path) : -1;

	if (place->pattern.glob)
		return setting_may_widen(setting, place->source,
					 "srt ignores write globs on Linux");
	if (folder >= 0 && !floor_hides(path)) {
		setting_note(setting, FATE_CHANGED, place->source,
			     "each sandbox has one of its own");
		return false;
	}
	for (size_t i = 0; i < FLOOR_DEVICE_COUNT; i++)
		if (!strcmp(path, floor_devices[i]))
			return false;
	if (folder < 0 && place->source[0] == '/' && path_is_within(path, "/dev") &&
	    strcmp(path, "/dev") != 0)
		return setting_may_widen(setting, place->source, "it would open a device");
	return true;
}

void import_writes(struct setting *setting, bool denies, bool globs)
{
	for (size_t i = 0; i < jsonc_count(setting->value); i++) {
		auto_place struct place place = { 0 };

		if (!take_place(setting, i, denies, globs, &place) ||
		    (!denies && !may_write(setting, &place)))
			continue;
		if (denies && place.pattern.glob)
			setting_note(setting, FATE_CHANGED, place.source,
				     "srt ignores it on Linux, and here it holds");
		import_append(setting->import, "fs", denies ? "deny_write" : "write",
			      json_object_new_string(place.text.data));
	}
}

void import_sockets(struct setting *setting)
{
	for (size_t i = 0; i < jsonc_count(setting->value); i++) {
		auto_place struct place place = { 0 };

		if (take_place(setting, i, false, false, &place) &&
		    setting_may_widen(setting, place.source, "srt ignores this list on Linux"))
			import_append(setting->import, "net", "unix",
				      json_object_new_string(place.text.data));
	}
}

static bool may_reach(struct setting *setting, const char *source, bool one_label)
{
	if (!strncmp(source, "*.", 2))
		return !one_label || setting_may_widen(setting, source,
						       "here \"*.\" covers any number of labels");
	if (*source == '*' || strchr(source, '/'))
		return setting_may_widen(setting, source,
					 "it is no domain, but here it would open a range");
	return true;
}

void import_domains(struct setting *setting, bool denies, bool one_label)
{
	for (size_t i = 0; i < jsonc_count(setting->value); i++) {
		const char *source = item_text(setting->value, i);
		auto_buffer struct buffer text = { 0 };
		struct net_entry entry;
		struct sbx_error err;

		if (net_parse(source, SBX_NET_ALLOW, &entry, &err)) {
			setting_note(setting, denies ? FATE_REFUSED : FATE_UNSUPPORTED, NULL,
				     err.message);
			continue;
		}
		if (!denies && !may_reach(setting, source, one_label))
			continue;
		if (denies && one_label && entry.name[0] == '*')
			setting_note(setting, FATE_CHANGED, source,
				     "it now covers any number of labels");
		buffer_printf(&text, "%s%s", source,
			      !denies && entry.name[0] && !strchr(source, ':') ? ":*" : "");
		import_append(setting->import, "net", denies ? "deny" : "allow",
			      text.failed ? NULL : json_object_new_string(text.data));
	}
}

void import_git_config(struct setting *setting)
{
	if (json_object_get_boolean(setting->value))
		import_set(setting->import, "fs", "allow_git_config",
			   json_object_new_boolean(true));
}

void import_local_binding(struct setting *setting)
{
	setting_note(
		setting, FATE_CHANGED, NULL,
		"a sandbox can always listen on its own loopback, which the host reaches only on net.listen ports");
}
