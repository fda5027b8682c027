// SPDX-License-Identifier: MIT
/* allowRead, allowWrite and denyWrite. srt makes a mount for each that exists when it starts. */
#include <string.h>
#include <sys/stat.h>

#include "author/srt/srt.h"
#include "base/path.h"
#include "rules/floor.h"

#define NOTE_SIZE 512

/* srt first takes one "**" name off the end. */
static bool is_glob(const char *source)
{
	const char *wildcard = strpbrk(source, "*?[]");

	return wildcard && !(wildcard > source && !strcmp(wildcard - 1, "/**"));
}

/* These return why the grant would give more here than it does in srt, or NULL. */

static const char *reading_differs(const struct place *place)
{
	if (place->pattern.glob && !place->pattern.prefix[1])
		return "srt skips such a glob on Linux";
	return place->is_link ? "srt does not open a symlink's target as sbx would" : NULL;
}

static const char *writing_differs(const struct place *place)
{
	if (is_glob(place->source))
		return "srt ignores write globs on Linux";
	if (place->passes_link || place->is_link)
		return "srt skips a path that leads through a symlink";
	if (path_is_within(place->pattern.prefix, "/dev"))
		return "srt has a /dev of its own";
	return place->type ? NULL : "it does not exist, and srt skips such a path";
}

bool srt_grant_counts(struct place *place, const struct import *import, const char *source,
		      bool writes)
{
	if (place_read(place, import, source, true, NULL))
		return false;
	return import->widen || !(writes ? writing_differs(place) : reading_differs(place));
}

bool srt_is_writable(const struct import *import, const char *path)
{
	struct json_object *list = srt_get(import, "filesystem", "allowWrite");

	for (size_t i = 0; i < jsonc_count(list); i++) {
		auto_place struct place place = { 0 };

		if (srt_grant_counts(&place, import, import_item(list, i), true) &&
		    pattern_match(&place.pattern, path).covers)
			return true;
	}
	return false;
}

void srt_note_variable(struct setting *setting, const struct place *place)
{
	if (place->source[0] == '$')
		setting_note(
			setting, FATE_KEPT, place->source,
			"as in srt, this is a name in the workspace, and no variable; your home is ~");
}

/* A deny of the presets that lies below PATH and takes RIGHT away. */
static const struct rule *find_deny_below(const struct policy *base, const char *path,
					  unsigned int right)
{
	for_each_rule(rule, base) {
		bool takes = rule->kind == RULE_DENY_READ ||
			     (rule->kind == RULE_DENY_WRITE && right == SBX_RIGHT_WRITE);

		for (size_t i = 0; takes && i < rule->pattern_count; i++)
			if (path_is_within(rule->patterns[i].prefix, path))
				return rule;
	}
	return NULL;
}

/* The note on the defaults has told what is denied in the workspace as a whole. */
static void note_presets(struct setting *setting, const struct place *place, unsigned int right)
{
	const struct policy *base = setting->import->base;
	const char *path = place->pattern.prefix;
	const struct rule *below = find_deny_below(base, path, right);
	struct decision decision;
	char note[NOTE_SIZE];

	policy_decide(base, path, &decision);
	if (decision.denied & right)
		snprintf(note, sizeof(note), "it stays denied by \"%.400s\"",
			 decision.denied_by[__builtin_ctz(right)]->text);
	else if (below && strcmp(path, base->workspace) != 0)
		snprintf(note, sizeof(note), "some of it stays denied, as by \"%.400s\"",
			 below->text);
	else
		return;
	setting_note(setting, FATE_CHANGED, place->source, note);
}

/* srt reads all that is not denied, so an item matters to it only as an exception. */
static bool needs_grant(const struct policy *base, const struct place *place)
{
	const char *path = place->pattern.prefix;
	struct decision decision;

	policy_decide(base, path, &decision);
	if (place->relative || path_is_within(path, "/dev"))
		return false;
	return floor_hides(path) ||
	       (floor_folder_of(path) < 0 && !(decision.granted & SBX_RIGHT_READ));
}

void srt_allow_read(struct setting *setting)
{
	for (size_t i = 0; i < jsonc_count(setting->value); i++) {
		auto_place struct place place = { 0 };
		const char *reason;

		if (!place_take(&place, setting, import_item(setting->value, i), false, true))
			continue;
		srt_note_variable(setting, &place);
		reason = reading_differs(&place);
		if (reason && !setting_may_widen(setting, place.source, reason))
			continue;
		note_presets(setting, &place, SBX_RIGHT_READ);
		if (needs_grant(setting->import->base, &place))
			place_append(&place, setting->import, "fs", "read");
	}
}

/* A grant around an absent path already lets a command make it. */
static bool adds_nothing(const struct import *import, const struct place *place)
{
	return !import->widen && !place->type && !place->is_link && !is_glob(place->source) &&
	       srt_is_writable(import, place->pattern.prefix);
}

static bool may_write(struct setting *setting, const struct place *place)
{
	const char *reason = writing_differs(place);

	if (adds_nothing(setting->import, place) || !place_may_be_written(place, setting))
		return false;
	/* For a device, that has been asked already. */
	if (!floor_hides(place->pattern.prefix) && path_is_within(place->pattern.prefix, "/dev"))
		return setting->import->widen;
	return !reason || setting_may_widen(setting, place->source, reason);
}

void srt_allow_write(struct setting *setting)
{
	for (size_t i = 0; i < jsonc_count(setting->value); i++) {
		auto_place struct place place = { 0 };

		if (!place_take(&place, setting, import_item(setting->value, i), false, true))
			continue;
		srt_note_variable(setting, &place);
		if (!may_write(setting, &place))
			continue;
		note_presets(setting, &place, SBX_RIGHT_WRITE);
		place_append(&place, setting->import, "fs", "write");
		if (!writing_differs(&place))
			place_append(&place, setting->import, "fs", "keep");
	}
}

void srt_deny_write(struct setting *setting)
{
	for (size_t i = 0; i < jsonc_count(setting->value); i++) {
		auto_place struct place place = { 0 };

		if (!place_take(&place, setting, import_item(setting->value, i), true, true))
			continue;
		srt_note_variable(setting, &place);
		if (is_glob(place.source))
			setting_note(setting, FATE_CHANGED, place.source,
				     "srt ignores it on Linux, and here it holds");
		else
			place_append(&place, setting->import, "fs", "keep");
		place_append(&place, setting->import, "fs", "deny_write");
	}
}
