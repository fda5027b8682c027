// SPDX-License-Identifier: MIT
#include "policy/pattern.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "policy/limits.h"

/* Enough to find a repeat among the spellings of one path, without a quadratic search. */
#define REPEAT_WINDOW 8

#define refuse(err, ...) error_set(err, SBX_ERR_INVALID, __VA_ARGS__)

static bool take_name(const char **text, const char *name)
{
	size_t size = strlen(name);

	if (strncmp(*text, name, size) != 0 || ((*text)[size] && (*text)[size] != '/'))
		return false;
	*text += size;
	return true;
}

enum anchor pattern_take_anchor(const char **text)
{
	if (take_name(text, "~"))
		return ANCHOR_HOME;
	if (take_name(text, "$WORKSPACE") || take_name(text, "${WORKSPACE}"))
		return ANCHOR_WORKSPACE;
	return ANCHOR_NONE;
}

/* Returns a member of a set, or 0 for what cannot be one. */
static unsigned char take_member(const char **at)
{
	unsigned char byte;

	if (**at == '[' && (*at)[1] == ':')
		return 0;
	*at += **at == '\\';
	byte = *(*at)++;
	return byte == '/' || byte >= 0x80 ? 0 : byte;
}

const char *char_set_read(const char *glob, struct char_set *out)
{
	const char *at = glob + 1;

	*out = (struct char_set){ .wide = *glob == '?' || *at == '!' || *at == '^' };
	if (*glob == '[') {
		at += out->wide;
		do {
			unsigned char low = take_member(&at), high = low;

			if (low && at[0] == '-' && at[1] != ']') {
				at++;
				high = take_member(&at);
			}
			if (!low || high < low)
				return NULL;
			for (; low <= high; low++)
				out->ascii[low >> 6] |= 1ULL << (low & 63);
		} while (*at != ']');
		at++;
	}
	if (out->wide) {
		out->ascii[0] = ~out->ascii[0];
		out->ascii[1] = ~out->ascii[1];
	}
	out->ascii[0] &= ~(1ULL << '/');
	return at;
}

/* Refuses what a shell would expand: taken as plain text, it would leave a deny without effect. */
static int check_plain(const char *at, const char *end, struct sbx_error *err)
{
	const char *closer = *at == '{' ? strchr(at, '}') : NULL;

	if (*at == '$' && (isalpha((unsigned char)at[1]) || at[1] == '_' || at[1] == '{'))
		return refuse(
			err,
			"unknown variable in %.*s: only ~ and $WORKSPACE are known, as the first name; a plain $ is written \\\\$",
			(int)(end - at), at);
	if (closer && memchr(at, ',', closer - at))
		return refuse(
			err,
			"{a,b} is not supported: write a pattern for each; a plain { is written \\\\{");
	return 0;
}

/* Checks one name. PLAIN gets it without escapes, and *WILD tells whether it has a wildcard. */
static int scan_name(const char *name, const char *end, struct buffer *plain, bool *wild,
		     struct sbx_error *err)
{
	for (const char *at = name; at < end;) {
		struct char_set set;
		int ret = check_plain(at, end, err);

		if (ret)
			return ret;
		if (*at == '*') {
			size_t stars = strspn(at, "*");

			if (stars > 1 && at != name && at + stars != end)
				return refuse(err, "** cannot stand inside a name: write a*/**/*b");
			at += stars;
			*wild = true;
		} else if (*at == '?' || *at == '[') {
			at = char_set_read(at, &set);
			if (!at)
				return refuse(
					err,
					"malformed [...]: it holds ASCII characters and rising ranges, and ends within its name; a plain [ is written \\\\[");
			*wild = true;
		} else {
			size_t size;

			at += *at == '\\';
			if (at == end)
				return refuse(err,
					      "a backslash at the end of a name escapes nothing");
			size = 1 + strcspn(at + 1, "/*?[\\${");
			buffer_add(plain, at, size);
			at += size;
		}
	}
	return 0;
}

/* A glob while it is built. A "**" is held back, since it adds nothing twice or at the end. */
struct glob {
	struct buffer text;
	size_t names;
	bool any_depth;
};

static void add_glob_name(struct glob *glob, const char *name, const char *end)
{
	size_t stars = strspn(name, "*");

	if (stars > 1) {
		glob->any_depth = true;
		if (name + stars == end)
			return;
		name += stars - 1;
	}
	if (glob->names)
		buffer_add_text(&glob->text, "/");
	if (glob->any_depth)
		buffer_add_text(&glob->text, "**/");
	buffer_add(&glob->text, name, end - name);
	glob->names += 1 + glob->any_depth;
	glob->any_depth = end - name > 2 && end[-1] == '*' && end[-2] == '*' && end[-3] != '\\';
}

static int split(const char *text, struct buffer *literal, struct glob *glob, struct sbx_error *err)
{
	bool in_glob = false;

	for (const char *end; *(text += strspn(text, "/")); text = end) {
		auto_buffer struct buffer plain = { 0 };
		bool wild = false;
		int ret;

		end = strchrnul(text, '/');
		ret = scan_name(text, end, &plain, &wild, err);
		if (ret)
			return ret;
		if (!buffer_reserve(&plain, 0))
			return error_memory(err);
		in_glob |= wild;
		if (!wild && !strcmp(plain.data, "."))
			continue;
		if (in_glob && !wild && !strcmp(plain.data, ".."))
			return refuse(err, ".. cannot follow a wildcard");
		if (in_glob) {
			add_glob_name(glob, text, end);
			continue;
		}
		buffer_add_text(literal, literal->size ? "/" : "");
		buffer_add(literal, plain.data, plain.size);
	}
	if (glob->names > PATTERN_GLOB_NAMES_MAX)
		return error_set(err, SBX_ERR_LIMIT, "more than %d names follow the first wildcard",
				 PATTERN_GLOB_NAMES_MAX);
	return 0;
}

int pattern_parse(const char *text, struct parsed_pattern *out, struct sbx_error *err)
{
	auto_buffer struct buffer literal = { 0 };
	struct glob glob = { 0 };
	const char *rest = text;
	enum anchor anchor = pattern_take_anchor(&rest);
	int ret;

	if (!*text)
		return refuse(err, "a pattern cannot be empty");
	if (strlen(text) > PATTERN_SIZE_MAX)
		return error_set(err, SBX_ERR_LIMIT, "a pattern is longer than %d bytes",
				 PATTERN_SIZE_MAX);
	if (*rest == '~')
		ret = refuse(err, "~user is not supported: write the folder's path, or ./~name");
	else
		ret = split(rest, &literal, &glob, err);
	if (!ret && (!buffer_reserve(&literal, 0) || glob.text.failed))
		ret = error_memory(err);
	if (ret) {
		buffer_done(&glob.text);
		error_prefix(err, "\"%.200s\"", text);
		return ret;
	}
	out->anchor = anchor == ANCHOR_NONE && *text != '/' ? ANCHOR_WORKSPACE : anchor;
	out->literal = buffer_take(&literal);
	out->glob = glob.text.data;
	return 0;
}

void parsed_pattern_done(struct parsed_pattern *parsed)
{
	free(parsed->literal);
	free(parsed->glob);
}

int patterns_add(struct pattern **patterns, size_t *count, const char *prefix, const char *glob)
{
	struct pattern *list = *patterns, *added;

	for (size_t i = *count; i > 0 && *count - i < REPEAT_WINDOW; i--)
		if (!strcmp(list[i - 1].prefix, prefix) &&
		    !strcmp(list[i - 1].glob ?: "", glob ?: ""))
			return 0;
	if (!(*count & (*count - 1))) {
		list = reallocarray(list, *count ? *count * 2 : 1, sizeof(*list));
		if (!list)
			return -ENOMEM;
		*patterns = list;
	}
	added = &list[(*count)++];
	*added = (struct pattern){ strdup(prefix), glob ? strdup(glob) : NULL };
	return added->prefix && (added->glob || !glob) ? 0 : -ENOMEM;
}

void patterns_free(struct pattern *patterns, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		free(patterns[i].prefix);
		free(patterns[i].glob);
	}
	free(patterns);
}

void pattern_escape(struct buffer *out, const char *path, bool globs)
{
	for (const char *at = path; *at; at++) {
		/* A policy is UTF-8, and "?" takes a stray byte for a character. */
		size_t size = utf8_char_size(at, strnlen(at, 4));

		if (strchr(globs ? "\\{}$" : "\\{}$*?[", *at) || (*at == '~' && at == path))
			buffer_add_text(out, "\\");
		if (size) {
			buffer_add(out, at, size);
			at += size - 1;
		} else {
			buffer_add_text(out, "?");
		}
	}
}
