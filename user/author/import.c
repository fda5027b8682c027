// SPDX-License-Identifier: MIT
#include "author/import.h"

#include <stdarg.h>
#include <string.h>

#include "author/compose.h"
#include "base/field.h"
#include "base/jsonc.h"
#include "policy/read/schema.h"

#define KEY_SIZE 160
#define ANY_TYPE (~0U)

static const struct jsonc_field anything[] = {
	{ "*", ANY_TYPE, ANY_TYPE, anything },
	{ NULL },
};

void import_note(struct import *import, enum fate fate, const char *key, const char *format, ...)
{
	static const char *const names[] = { "kept", "changed", "unsupported", "refused" };
	char reason[1024];
	va_list args;

	va_start(args, format);
	vsnprintf(reason, sizeof(reason), format, args);
	va_end(args);
	import->refusals += fate == FATE_REFUSED;
	buffer_printf(&import->notes, "%-11s %s%s%s", names[fate], key, *reason ? ": " : "",
		      reason);
	buffer_add(&import->notes, "", 1);
}

void setting_note(struct setting *setting, enum fate fate, const char *item, const char *reason)
{
	setting->noted = true;
	if (item)
		import_note(setting->import, fate, setting->key, "\"%.300s\": %s", item, reason);
	else
		import_note(setting->import, fate, setting->key, "%s", reason);
}

bool setting_may_widen(struct setting *setting, const char *item, const char *reason)
{
	bool widen = setting->import->widen;
	char text[256];

	snprintf(text, sizeof(text), "%s, so %s", reason,
		 widen ? "this now allows more" : "it is left out; --widen takes it");
	setting_note(setting, widen ? FATE_CHANGED : FATE_UNSUPPORTED, item, text);
	return widen;
}

void import_set(struct import *import, const char *section, const char *key,
		struct json_object *value)
{
	import->notes.failed |= !compose_set(import->policy, section, key, value);
}

void import_append(struct import *import, const char *section, const char *key,
		   struct json_object *value)
{
	import->notes.failed |= !compose_append(import->policy, section, key, value);
}

static bool has_type(struct json_object *value, enum json_type type)
{
	for (size_t i = 0; type == json_type_array && i < jsonc_count(value); i++)
		if (!json_object_is_type(jsonc_item(value, i), json_type_string))
			return false;
	return json_object_is_type(value, type);
}

static bool is_unset(struct json_object *value)
{
	return !value ||
	       (json_object_is_type(value, json_type_boolean) && !json_object_get_boolean(value)) ||
	       (json_object_is_type(value, json_type_array) && !json_object_array_length(value)) ||
	       (json_object_is_type(value, json_type_object) && !json_object_object_length(value));
}

static void convert_keys(struct import *import, const char *path, struct json_object *object,
			 const struct key *keys);

static void call_converter(struct setting *setting)
{
	setting->known->convert(setting);
	if (!setting->noted)
		import_note(setting->import, FATE_KEPT, setting->key, "as %s",
			    setting->known->text);
}

static void convert(struct setting *setting, const char *name)
{
	const struct key *known = setting->known;

	if (strchr("_$/#", *name) && *name)
		setting_note(setting, FATE_UNSUPPORTED, NULL, "a comment");
	else if (!setting->value || (!known->convert && !known->keys && is_unset(setting->value)))
		setting_note(setting, FATE_KEPT, NULL, "it sets nothing");
	else if (!known->name)
		setting_note(setting, FATE_REFUSED, NULL,
			     "an unknown key, which may be a protection");
	else if (!known->convert && !known->keys)
		setting_note(setting, known->fate, NULL, known->text);
	else if (!has_type(setting->value, known->type))
		import_note(setting->import, FATE_REFUSED, setting->key, "expected %s %s",
			    known->type == json_type_array ? "a list of" : "a value of type",
			    known->type == json_type_array ? "strings"
							   : json_type_to_name(known->type));
	else if (known->keys)
		convert_keys(setting->import, setting->key, setting->value, known->keys);
	else
		call_converter(setting);
}

static void convert_keys(struct import *import, const char *path, struct json_object *object,
			 const struct key *keys)
{
	json_object_object_foreach(object, name, value) {
		char key[KEY_SIZE];
		struct setting setting = { import, key, value, object, keys };

		snprintf(key, sizeof(key), "%s%s%s", path, *path ? "." : "", name);
		while (setting.known->name && strcmp(setting.known->name, name) != 0)
			setting.known++;
		convert(&setting, name);
	}
}

static const struct format *find_format(const char *name)
{
	if (!strcmp(name, "srt"))
		return &format_srt;
	if (!strcmp(name, "koda"))
		return &format_koda;
	return NULL;
}

int import_settings(struct import *import, const char *format_name, const char *file,
		    const struct buffer *text, struct sbx_error *err)
{
	const struct format *format = find_format(format_name);
	auto_json struct json_object *settings = NULL;
	auto_json struct json_object *checked = NULL;
	const char *result;
	int ret;

	if (!format)
		return error_set(err, SBX_ERR_INVALID, "--from must be srt or koda, not \"%.64s\"",
				 format_name);
	ret = jsonc_parse(file, text->data, text->size, anything, &settings, err);
	if (ret)
		return ret;
	import->policy = json_object_new_object();
	import_append(import, NULL, "extends", json_object_new_string("read-only"));
	/* Both sources let a command read the home folder. */
	import_append(import, "fs", "read", json_object_new_string("~"));
	import_note(
		import, FATE_CHANGED, "(defaults)", "%s",
		"the preset read-only also hides well-known credentials such as ~/.ssh, and passes few variables");
	format->begin(import, settings);
	convert_keys(import, "", settings, format->keys);
	result = json_text(import->policy);
	if (import->notes.failed || !result)
		return error_memory(err);
	if (!import->refusals)
		return jsonc_parse("the imported policy", result, strlen(result), schema_policy,
				   &checked, err);
	ret = error_set(err, SBX_ERR_UNENFORCEABLE,
			"%s: a policy would protect less than these settings do", file);
	error_hint(err, "mend or remove what is marked \"refused\"");
	return ret;
}

void import_done(struct import *import)
{
	json_object_put(take_ptr(&import->policy));
	buffer_done(&import->notes);
}
