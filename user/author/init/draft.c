// SPDX-License-Identifier: MIT
/* Turns the settings found in tools and files into the lines of a policy. */
#include <ctype.h>
#include <stdarg.h>
#include <string.h>

#include "author/init/init.h"
#include "base/text.h"
#include "rules/reach.h"

#define ENTRIES_MAX 100
#define URL_MAX 2048

struct url {
	size_t host_at;	   /* after any credentials */
	size_t scheme_end; /* after "://" */
	size_t end;	   /* before any query, which may hold a token */
	char rule[NET_NAME_MAX + 16];
	struct net_entry entry;
};

void draft_done(struct draft *draft)
{
	buffer_done(&draft->folders);
	buffer_done(&draft->presets);
	buffer_done(&draft->notes);
	buffer_done(&draft->hosts);
	buffer_done(&draft->variables);
	json_object_put(draft->said);
}

/* Each kind has a limit of its own, so that a project cannot crowd out the user's settings. */
static bool is_new(struct draft *draft, enum entry_kind kind, const char *text)
{
	static const char *const names[ENTRY_KINDS] = { "notes", "variables", "hosts of yours",
							"hosts of the project's" };
	auto_buffer struct buffer key = { 0 };

	buffer_printf(&key, "%d %s", kind, text);
	if (key.failed || json_object_object_get_ex(draft->said, key.data, NULL))
		return false;
	if (draft->counts[kind]++ < ENTRIES_MAX)
		return !json_object_object_add(draft->said, key.data, NULL);
	if (draft->counts[kind] == ENTRIES_MAX + 1) {
		buffer_printf(&draft->notes, "// Only the first %d %s are listed.\n", ENTRIES_MAX,
			      names[kind]);
		notes_add(&draft->teller, "Only the first %d %s are listed.", ENTRIES_MAX,
			  names[kind]);
	}
	return false;
}

static void add_quoted(struct buffer *out, const char *text)
{
	auto_json struct json_object *string = json_object_new_string(text);

	if (string)
		json_printable(out, string);
	else
		out->failed = true;
}

static const char *text_of(const struct buffer *buffer)
{
	return buffer->data ?: "";
}

static void add_comment(struct buffer *out, const char *text)
{
	buffer_add_text(out, "// ");
	text_escape(out, text, strlen(text));
	buffer_add_text(out, "\n");
}

void draft_extend(struct draft *draft, const char *preset)
{
	buffer_add_text(&draft->presets, draft->presets.size ? ", " : "");
	add_quoted(&draft->presets, preset);
}

void draft_note(struct draft *draft, const char *format, ...)
{
	char text[1024];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	if (!is_new(draft, ENTRY_NOTE, text))
		return;
	add_comment(&draft->notes, text);
	notes_add(&draft->teller, "%s", text);
}

void draft_set(struct draft *draft, const char *name, const char *value)
{
	if (strlen(name) + strlen(value) > URL_MAX || strchr(name, '=')) {
		draft_note(draft, "The variable %.64s is too long or misnamed, and is left out.",
			   name);
		return;
	}
	if (!is_new(draft, ENTRY_VARIABLE, name))
		return;
	buffer_add_text(&draft->variables, "      ");
	add_quoted(&draft->variables, name);
	buffer_add_text(&draft->variables, ": ");
	add_quoted(&draft->variables, value);
	buffer_add_text(&draft->variables, ",\n");
}

/* Of "sparse+https" and the like, the last part counts. Returns NULL for an unknown scheme. */
static const char *default_port(const char *text, size_t size)
{
	static const char *const ports[][2] = {
		{ "https", "443" }, { "http", "80" }, { "ssh", "22" }, { "git", "9418" }
	};
	const char *plus = memrchr(text, '+', size);
	const char *scheme = plus ? plus + 1 : text;

	size -= scheme - text;
	for (size_t i = 0; i < ARRAY_SIZE(ports); i++)
		if (size == strlen(ports[i][0]) && !strncasecmp(scheme, ports[i][0], size))
			return ports[i][1];
	return NULL;
}

/* Sets the rule for one host and one port. A wildcard or a range would allow more than that. */
static bool read_authority(struct url *url, const char *text, size_t size, const char *port)
{
	const char *colon = memrchr(text, ':', size);
	bool has_port = colon && text[size - 1] != ']';

	if (!size || size > NET_NAME_MAX || memchr(text, '*', size) ||
	    (has_port && colon + 1 + strspn(colon + 1, "0123456789") != text + size))
		return false;
	snprintf(url->rule, sizeof(url->rule), "%.*s%s%s", (int)size, text, has_port ? "" : ":",
		 has_port ? "" : port);
	return !net_parse(url->rule, SBX_NET_ALLOW, &url->entry, NULL) &&
	       url->entry.ranges->port_min == url->entry.ranges->port_max;
}

static bool url_parse(const char *text, struct url *url)
{
	size_t scheme = strspn(text, "abcdefghijklmnopqrstuvwxyzHTPS+");
	const char *port = default_port(text, scheme);
	const char *start, *end, *at;

	for (const char *c = text; *c; c++)
		if (!isascii(*c) || !isgraph(*c) || *c == '\\')
			return false;
	if (!port || strncmp(text + scheme, "://", 3) != 0)
		return false;
	start = text + scheme + 3;
	end = start + strcspn(start, "/?#");
	at = memrchr(start, '@', end - start);
	url->scheme_end = start - text;
	start = at ? at + 1 : start;
	url->host_at = start - text;
	url->end = strcspn(text, "?#");
	if (!read_authority(url, start, end - start, port))
		return false;
	/* With a bare slash in a password, the user's name looks like a host. */
	return !strchr(end, '@') || !url->entry.name[0] || strchr(url->entry.name, '.');
}

/* Why a rule is written as a comment, or NULL. */
static const char *find_objection(const struct url *url, const struct origin *origin)
{
	struct in6_addr address;
	const char *special;

	memcpy(&address, url->entry.ranges->address, sizeof(address));
	special = url->entry.name[0] ? NULL : reach_special(&address);
	if (special && (strstr(special, "metadata") || strstr(special, "link-local")))
		return "clouds serve credentials at such addresses";
	return special && origin->project ? "the project chose this private address" : NULL;
}

static void add_host(struct draft *draft, const struct url *url, const struct origin *origin)
{
	const char *objection = find_objection(url, origin);

	if (!is_new(draft, origin->project ? ENTRY_PROJECT_HOST : ENTRY_HOST, url->rule))
		return;
	if (objection)
		draft_note(draft, "%s (%.200s) is commented out: %s.", url->rule, origin->label,
			   objection);
	else if (origin->project)
		notes_add(&draft->teller, "allowing %s, which the project's %s names", url->rule,
			  origin->label);
	buffer_add_text(&draft->hosts, objection ? "      // " : "      ");
	add_quoted(&draft->hosts, url->rule);
	buffer_add_text(&draft->hosts, ", ");
	add_comment(&draft->hosts, origin->label);
}

bool draft_allow(struct draft *draft, const struct origin *origin, const char *text, size_t size,
		 struct buffer *clean)
{
	auto_free char *copy = size <= URL_MAX ? strndup(text, size) : NULL;
	struct url url;

	if (!copy || !url_parse(copy, &url)) {
		/* It is not shown, since any part of it may be a secret. */
		draft_note(draft,
			   "%.200s names a source that is no URL of one host. It is left out.",
			   origin->label);
		return false;
	}
	add_host(draft, &url, origin);
	if (!clean)
		return true;
	buffer_add(clean, copy, url.scheme_end);
	buffer_add(clean, copy + url.host_at, url.end - url.host_at);
	if (url.host_at != url.scheme_end || copy[url.end])
		draft_note(draft, "The credentials in the URL from %.200s are not copied.",
			   origin->label);
	return true;
}

/* Such as Go's "direct", or a folder of packages. */
static bool needs_no_network(const char *item, size_t size)
{
	if (memchr(item, '@', size))
		return false;
	return item[0] == '/' || !strncmp(item, "file:///", 8) ||
	       (size == 6 && !strncmp(item, "direct", 6)) ||
	       (size == 3 && !strncmp(item, "off", 3));
}

void draft_carry(struct draft *draft, const char *label, const char *variable, const char *list,
		 const char *separators)
{
	const struct origin origin = { label };
	auto_buffer struct buffer clean = { 0 };
	size_t kept = 0;

	while (*(list += strspn(list, separators))) {
		size_t size = strcspn(list, separators);

		if (needs_no_network(list, size)) {
			buffer_add(&clean, list, size);
		} else if (!draft_allow(draft, &origin, list, size, &clean)) {
			list += size;
			continue;
		}
		kept = clean.size;
		list += size;
		buffer_add(&clean, list, 1);
	}
	draft->variables.failed |= clean.failed;
	if (!variable || !kept || clean.failed)
		return;
	buffer_resize(&clean, kept);
	draft_set(draft, variable, clean.data);
}

void draft_write(const struct draft *draft, struct buffer *text)
{
	buffer_printf(
		text,
		"// A starter policy. Use it with: sbxctl run -p FILE -- COMMAND\n"
		"%s"
		"{\n"
		"  // `sbxctl policy show NAME` prints what each of these gives.\n"
		"  \"extends\": [%s],\n"
		"  \"net\": {\n"
		"    // A name that leads to a private or loopback address needs that address\n"
		"    // listed too, as in \"10.1.2.3:443\".\n"
		"    \"allow\": [\n%s    ],\n"
		"  },\n"
		"  \"env\": {\n"
		"    // Variables to take from your environment, such as a token.\n"
		"    \"pass\": [],\n",
		text_of(&draft->notes), text_of(&draft->presets), text_of(&draft->hosts));
	if (draft->variables.size)
		buffer_printf(
			text,
			"    // Your tools' settings, which a sandbox may be unable to read.\n"
			"    \"set\": {\n%s    },\n",
			draft->variables.data);
	buffer_add_text(text, "  },\n}\n");
	text->failed |= draft->folders.failed || draft->presets.failed || draft->notes.failed ||
			draft->hosts.failed || draft->variables.failed;
}
