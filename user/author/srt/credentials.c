// SPDX-License-Identifier: MIT
/* "credentials": files and variables that are hidden, or swapped in by the proxy. */
#include <string.h>

#include "author/compose.h"
#include "author/srt/srt.h"
#include "base/field.h"
#include "rules/net.h"

#define HTTPS_PORT 443

enum mode {
	MODE_MALFORMED,
	MODE_DENY,
	MODE_MASK,
};

static enum mode take_mode(struct setting *setting, struct json_object *item, const char *subject)
{
	const char *mode = field_text(item, "mode") ?: "";

	if (subject && !strcmp(mode, "deny"))
		return MODE_DENY;
	if (subject && !strcmp(mode, "mask"))
		return MODE_MASK;
	setting_note(setting, FATE_REFUSED, subject,
		     "expected a name or path, and the mode \"deny\" or \"mask\"");
	return MODE_MALFORMED;
}

/* srt shows a copy with placeholders, whatever allowRead says. */
static void hide_masked_file(struct setting *setting, const char *path)
{
	auto_place struct place place = { 0 };

	if (!place_take(&place, setting, path, true, false))
		return;
	place_append(&place, setting->import, "fs", "deny_read");
	setting_note(setting, FATE_CHANGED, path,
		     "it cannot be read at all, since sbx swaps in only a variable's secret");
}

void srt_credential_files(struct setting *setting)
{
	for (size_t i = 0; i < jsonc_count(setting->value); i++) {
		struct json_object *item = jsonc_item(setting->value, i);
		const char *path = field_text(item, "path");
		enum mode mode = take_mode(setting, item, path);

		if (mode == MODE_DENY)
			srt_deny_reading(setting, path);
		else if (mode == MODE_MASK)
			hide_masked_file(setting, path);
	}
}

static void hide_variable(struct setting *setting, const char *name)
{
	if (!policy_passes(setting->import->base, name))
		return;
	import_set_variable(setting->import, name, "");
	setting_note(setting, FATE_CHANGED, name, "sbx always passes it, so it is set to nothing");
}

/* Of two patterns of names, the one that lies within the other, or NULL. */
static const char *narrower(const char *one, const char *other)
{
	if (net_name_matches(other, one))
		return one;
	return net_name_matches(one, other) ? other : NULL;
}

static bool read_name(const char *text, struct net_entry *entry)
{
	return srt_is_domain(text) && !net_parse(text, SBX_NET_ALLOW, entry, NULL) &&
	       entry->name[0];
}

static bool is_decrypted(const struct import *import, const char *name)
{
	struct json_object *excluded =
		jsonc_get(srt_get(import, "network", "tlsTerminate"), "excludeDomains");
	struct net_entry entry;

	for (size_t i = 0; i < jsonc_count(excluded); i++)
		if (read_name(import_item(excluded, i), &entry) && narrower(name, entry.name))
			return false;
	return true;
}

/* A secret's host is also allowed, so it must lie within an allowed domain and have its port. */
static void add_hosts(struct setting *setting, struct json_object *secret, const char *wanted)
{
	struct json_object *allowed = srt_get(setting->import, "network", "allowedDomains");

	for (size_t i = 0; i < jsonc_count(allowed); i++) {
		const char *text = import_item(allowed, i), *name;
		auto_buffer struct buffer host = { 0 };
		struct net_entry entry;

		if (!read_name(text, &entry))
			continue;
		name = wanted ? narrower(wanted, entry.name) : entry.name;
		if (!name)
			continue;
		if (!is_decrypted(setting->import, name)) {
			setting_note(setting, FATE_CHANGED, name,
				     "excludeDomains has some or all of it, so it gets no secret");
			continue;
		}
		buffer_printf(&host, "%s:%d", name,
			      strchr(text, ':') ? entry.ranges->port_min : HTTPS_PORT);
		setting->import->notes.failed |=
			!compose_append(secret, NULL, "hosts",
					host.failed ? NULL : json_object_new_string(host.data));
	}
}

static bool signs_for_aws(const struct import *import, const char *name)
{
	struct json_object *pairs = srt_get(import, "credentials", "awsPairs");

	for (size_t i = 0; i < jsonc_count(pairs); i++)
		if (!strcmp(field_text(jsonc_item(pairs, i), "secretAccessKeyVar") ?: "", name))
			return true;
	return !strcmp(name, "AWS_SECRET_ACCESS_KEY");
}

/* Returns why a policy's secret would not do what the masked variable does, or NULL. */
static const char *find_obstacle(const struct import *import, struct json_object *item,
				 const char *name)
{
	if (jsonc_get(item, "extract") || jsonc_get(item, "decode"))
		return "it is not passed, since sbx has no placeholder for a part of a value or a JWT";
	if (signs_for_aws(import, name))
		return "it is not passed, since sbx does not sign requests for AWS";
	if (srt_get(import, "network", "httpProxyPort"))
		return "it is not passed, since no secret is swapped in behind your own proxy";
	if (!srt_get(import, "network", "tlsTerminate"))
		return "it is not passed, since without tlsTerminate srt swaps it into no HTTPS request";
	return NULL;
}

/* Returns whether the variable has become a secret. */
static bool mask_variable(struct setting *setting, struct json_object *item, const char *name)
{
	const char *obstacle = find_obstacle(setting->import, item, name);
	auto_json struct json_object *secret = json_object_new_object();
	struct json_object *hosts = jsonc_get(item, "injectHosts");
	struct net_entry entry;

	if (obstacle) {
		setting_note(setting, FATE_UNSUPPORTED, name, obstacle);
		return false;
	}
	field_set_text(secret, "env", name);
	if (!hosts)
		add_hosts(setting, secret, NULL);
	for (size_t i = 0; i < jsonc_count(hosts); i++)
		if (read_name(import_item(hosts, i), &entry))
			add_hosts(setting, secret, entry.name);
	if (!jsonc_get(secret, "hosts")) {
		setting_note(setting, FATE_UNSUPPORTED, name,
			     "it is not passed, since none of its hosts is an allowed name");
		return false;
	}
	import_append(setting->import, NULL, "secrets", take_ptr(&secret));
	setting_note(
		setting, FATE_CHANGED, name,
		"as a secret, it is swapped into the headers of HTTPS requests but not their bodies, for names but not addresses, and on port 443 unless allowedDomains gives another, which then carries only HTTP");
	return true;
}

void srt_credential_variables(struct setting *setting)
{
	for (size_t i = 0; i < jsonc_count(setting->value); i++) {
		struct json_object *item = jsonc_item(setting->value, i);
		const char *name = field_text(item, "name");
		enum mode mode = take_mode(setting, item, name);

		if (mode == MODE_DENY || (mode == MODE_MASK && !mask_variable(setting, item, name)))
			hide_variable(setting, name);
	}
}
