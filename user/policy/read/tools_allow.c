// SPDX-License-Identifier: MIT
/* Checks one use of a tool or resource against a resolved `tools` section. */
#include <string.h>

#include "policy/read/tools.h"

/* Only `*` is special, because `?` and `[` are common in URIs. */
static bool wildcard_matches(const char *pattern, const char *end, const char *text)
{
	const char *after_star = NULL, *resume = NULL;

	while (*text) {
		if (pattern < end && *pattern == '*') {
			after_star = ++pattern;
			resume = text;
		} else if (pattern < end && *pattern == *text) {
			pattern++, text++;
		} else if (after_star) {
			pattern = after_star;
			text = ++resume;
		} else {
			return false;
		}
	}
	while (pattern < end && *pattern == '*')
		pattern++;
	return pattern == end;
}

/* The first entry that covers TARGET or, if that is NULL, anything of the server's. */
static const char *find_entry(struct json_object *list, const char *server, const char *target)
{
	for (size_t i = 0; i < jsonc_count(list); i++) {
		const char *entry = json_object_get_string(jsonc_item(list, i)) ?: "";
		const char *rest = strchrnul(entry, '/');

		if (wildcard_matches(entry, rest, server) &&
		    (!*rest || !target || wildcard_matches(rest + 1, rest + strlen(rest), target)))
			return entry;
	}
	return NULL;
}

/* Decodes once, as a server would. */
static void decode_uri(const char *uri, char *out)
{
	for (; *uri; uri++) {
		char digits[3] = { 0 };

		if (*uri == '%' && strspn(uri + 1, "0123456789abcdefABCDEF") >= 2) {
			memcpy(digits, uri + 1, 2);
			*out++ = (char)(strtoul(digits, NULL, 16) ?: 1);
			uri += 2;
		} else {
			*out++ = *uri;
		}
	}
	*out = '\0';
}

/* A server may resolve such a URI to one that no pattern covers. URL parsers drop tabs, too. */
static bool may_climb(const char *uri)
{
	for (const char *at = uri; *at; at++) {
		size_t dots = strchr("/\\:=", *at) ? strspn(at + 1, ".") : 0;

		if ((unsigned char)*at < ' ' ||
		    (dots && dots <= 2 && strchr("/\\?# ", at[dots + 1])))
			return true;
	}
	return false;
}

static bool refuse(struct buffer *rule, const char *cause, const char *detail)
{
	if (rule)
		buffer_printf(rule, "%s%s", cause, detail);
	return false;
}

bool tools_allow(struct json_object *tools, enum tools_use use, const char *server,
		 const char *target, struct buffer *rule)
{
	struct json_object *grants = jsonc_get(tools, "grants"), *deny = jsonc_get(tools, "deny");
	const char *key = use == TOOLS_READ ? "resources" : "allow";
	char decoded[TOOLS_TARGET_MAX + 1] = "";
	size_t granted = 0;
	const char *entry;

	if (target && strlen(target) > TOOLS_TARGET_MAX)
		return refuse(rule, "the name is too long", "");
	if (target && use == TOOLS_READ)
		decode_uri(target, decoded);
	entry = find_entry(deny, server, target ?: "");
	if (!entry && *decoded)
		entry = find_entry(deny, server, decoded);
	if (entry)
		return refuse(rule, "tools.deny: ", entry);
	for (size_t i = 0; i < jsonc_count(grants); i++)
		granted += !!find_entry(jsonc_get(jsonc_item(grants, i), key), server, target);
	if (!granted || granted < jsonc_count(grants))
		return refuse(rule, "no grant: tools.", key);
	return !may_climb(decoded) ||
	       refuse(rule, "a URI with a dot segment or a control byte", "");
}
