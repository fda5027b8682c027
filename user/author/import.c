// SPDX-License-Identifier: MIT
#include "author/import.h"

#include <stdarg.h>
#include <string.h>

#include "author/compose.h"
#include "base/field.h"
#include "base/jsonc.h"
#include "policy/policy.h"
#include "policy/read/schema.h"
#include "rules/net.h"

#define KEY_SIZE 160
#define ANY_TYPE (~0U)

static const struct jsonc_field anything[] = {
	{ "*", ANY_TYPE, ANY_TYPE, anything },
	{ NULL },
};

/* What the preset read-only, and the floor, deny beyond either source. */
static const char *const stricter[] = {
	"well-known credentials such as ~/.ssh, other people's homes and removable media cannot be read",
	"more of what would run later cannot be written, such as .envrc, .claude and new git hooks",
	"the sandbox has its own /tmp, and gets few of your variables; env.pass names more",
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
	char text[512];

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

void import_set_variable(struct import *import, const char *name, const char *value)
{
	if (!jsonc_get(jsonc_get(import->policy, "env"), "set"))
		import_set(import, "env", "set", json_object_new_object());
	import->notes.failed |= !compose_set(jsonc_get(import->policy, "env"), "set", name,
					     json_object_new_string(value));
}

const char *import_item(struct json_object *list, size_t index)
{
	return json_string_of(jsonc_item(list, index)) ?: "";
}

void import_git_config(struct setting *setting)
{
	if (json_object_get_boolean(setting->value))
		import_set(setting->import, "fs", "allow_git_config",
			   json_object_new_boolean(true));
}

void import_destination(struct setting *setting, const char *text, bool denies)
{
	auto_buffer struct buffer whole = { 0 };
	struct net_entry entry;
	struct sbx_error err;

	if (net_parse(text, SBX_NET_ALLOW, &entry, &err)) {
		setting_note(setting, denies ? FATE_REFUSED : FATE_UNSUPPORTED, NULL, err.message);
		return;
	}
	buffer_printf(&whole, "%s%s", text,
		      !denies && entry.name[0] && !strchr(text, ':') ? ":*" : "");
	import_append(setting->import, "net", denies ? "deny" : "allow",
		      whole.failed ? NULL : json_object_new_string(whole.data));
}

static bool has_type(struct json_object *value, const struct key *known)
{
	enum json_type of_items = known->of_objects ? json_type_object : json_type_string;

	for (size_t i = 0; known->type == json_type_array && i < jsonc_count(value); i++)
		if (!json_object_is_type(jsonc_item(value, i), of_items))
			return false;
	return json_object_is_type(value, known->type);
}

static void refuse_type(struct setting *setting)
{
	const struct key *known = setting->known;

	if (known->type == json_type_array)
		import_note(setting->import, FATE_REFUSED, setting->key, "expected a list of %s",
			    known->of_objects ? "objects" : "strings");
	else
		import_note(setting->import, FATE_REFUSED, setting->key,
			    "expected a value of type %s", json_type_to_name(known->type));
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
	else if (!has_type(setting->value, known))
		refuse_type(setting);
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
	for (size_t i = 0; i < ARRAY_SIZE(stricter); i++)
		import_note(import, FATE_CHANGED, "(defaults)", "%s", stricter[i]);
	import->settings = settings;
	ret = format->begin(import, err);
	if (!ret)
		convert_keys(import, "", settings, format->keys);
	import->settings = NULL;
	if (ret)
		return ret;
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
	policy_free(take_ptr(&import->base));
	buffer_done(&import->notes);
}
