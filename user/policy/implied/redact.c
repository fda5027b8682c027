// SPDX-License-Identifier: MIT
#include "policy/implied/redact.h"

#include <ctype.h>
#include <string.h>

#include "rules/git/config.h"

#define WORD_ENDS " \t\r\n\"'<>,="
#define TOKEN_SIZE_MIN 16

static const char git_sections[] =
	" advice alias am apply author blame branch checkout clean clone color column commit committer "
	"core credential delta diff difftool extensions feature fetch filter format fsck gc gpg grep gui "
	"help hook http i18n include includeif index init interactive lfs log mailmap maintenance merge "
	"mergetool notes pack pager pretty protocol pull push rebase receive remote rerere safe sequence "
	"ssh stash status submodule tag transfer url user versionsort worktree ";

static bool has_any(const char *text, const char *const *words)
{
	while (*words && !strcasestr(text, *words))
		words++;
	return *words;
}

/* Long, and of letters and digits both. */
static bool is_like_token(const char *word, size_t size)
{
	size_t digits = 0, letters = 0;

	for (size_t i = 0; i < size; i++) {
		digits += !!isdigit((unsigned char)word[i]);
		letters += !!isalpha((unsigned char)word[i]);
	}
	return size >= TOKEN_SIZE_MIN && digits && letters && digits + letters >= size - size / 8;
}

/* Where a login before a host starts, or a token in a URL's path. Sets its SIZE. */
static const char *find_login(const char *text, size_t *size)
{
	for (const char *word = text; *(word += strspn(word, WORD_ENDS));
	     word += strcspn(word, WORD_ENDS)) {
		const char *end = word + strcspn(word, WORD_ENDS);
		const char *scheme = memmem(word, end - word, "://", 3);
		const char *at = scheme ? scheme + 3 : word;
		const char *sign = memrchr(at, '@', strcspn(at, "/" WORD_ENDS));

		*size = sign ? sign + 1 - at : 0;
		if (sign && (scheme ? strncmp(at, "git@", *size) != 0 : !!memchr(at, ':', *size)))
			return at;
		while (scheme && (at += strcspn(at, "/?" WORD_ENDS)) < end) {
			*size = strcspn(++at, "/?" WORD_ENDS);
			if (is_like_token(at, *size) ||
			    (at[-1] == '?' && (*size = strcspn(at, " \t\"'<"))))
				return at;
		}
	}
	return NULL;
}

static bool names_secret(const char *name)
{
	static const char *const words[] = { "token",	"passw",   "secret",  "apikey",
					     "api_key", "api-key", "_auth",   "access_key",
					     "header",	"cookie",  "private", NULL };

	return has_any(name, words) && strcasecmp(name, "GOPRIVATE") != 0;
}

static bool holds_secret(const char *text)
{
	static const char *const words[] = { "token",	"passw",	 "secret", "bearer ",
					     "api_key", "authorization", NULL };
	size_t size;

	return has_any(text, words) || find_login(text, &size);
}

static bool is_plain_entry(const struct git_config *entry)
{
	char section[32];

	snprintf(section, sizeof(section), " %.*s ", (int)strcspn(entry->section, "."),
		 entry->section);
	return strstr(git_sections, section) && !holds_secret(entry->section) &&
	       !names_secret(entry->key) && !holds_secret(entry->value) &&
	       /* The template's hooks could not be copied into a new repository. */
	       !git_config_is(entry, "init", "templatedir");
}

static void add_item(struct buffer *out, const struct git_config *config, enum git_item item)
{
	size_t room = GIT_WRITTEN_MAX(strlen(config->section) + strlen(config->key) +
				      strlen(config->value));
	struct git_text text = { buffer_reserve(out, room), room };

	if (!text.data)
		return;
	git_config_write(config, item, &text);
	buffer_resize(out, out->size + text.size);
}

bool redact_git(const struct buffer *text, struct buffer *out)
{
	bool dropped = false, has_section = false;
	struct git_config config;
	int item;

	git_config_init(&config, text->data, text->size);
	while ((item = git_config_next(&config)) > GIT_END) {
		auto_free char *comment =
			strndup(config.comment_size ? config.comment : "", config.comment_size);

		config.comment_size = 0;
		dropped |= !comment || holds_secret(comment);
		if (item == GIT_SECTION) {
			has_section = false;
			dropped |= holds_secret(config.section);
		} else if (item == GIT_ENTRY && !is_plain_entry(&config)) {
			dropped = true;
		} else if (item == GIT_ENTRY) {
			if (!has_section)
				add_item(out, &config, GIT_SECTION);
			has_section = true;
			add_item(out, &config, GIT_ENTRY);
		}
	}
	return dropped || item < 0;
}

static bool add_without_logins(struct buffer *out, const char *line)
{
	const char *rest = line;
	size_t size;

	for (const char *login; (login = find_login(rest, &size)); rest = login + size)
		buffer_add(out, rest, login - rest);
	buffer_printf(out, "%s\n", rest);
	return rest != line;
}

static bool is_secret_line(const char *line)
{
	auto_free char *name = strndup(line, strcspn(line, "="));

	return !name || (*line != '[' && names_secret(name)) || strcasestr(line, "token =") ||
	       strcasestr(line, "token=") || !strncmp(line, "env.", 4);
}

bool redact_lines(const struct buffer *text, struct buffer *out)
{
	auto_free char *copy = strdup(text->data ?: "");
	size_t dropped_at = SIZE_MAX; /* a value goes on in the lines that are indented more */
	bool changed = !copy, in_long_text = false, in_variables = false;

	for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
		size_t indent = strspn(line, " \t");
		const char *quotes = strstr(line, "\"\"\"") ?: strstr(line, "\'\'\'");

		/* Cargo's variables for build scripts have any name. */
		if (!in_long_text && line[indent] == '[')
			in_variables = !strncmp(line + indent, "[env", 4);
		if (!in_long_text && indent <= dropped_at)
			dropped_at = in_variables || is_secret_line(line) ? indent : SIZE_MAX;
		if (dropped_at == SIZE_MAX) {
			changed |= add_without_logins(out, line);
			continue;
		}
		changed = true;
		in_long_text ^= quotes && !memmem(quotes + 3, strlen(quotes + 3), quotes, 3);
	}
	return changed;
}

bool redact_maven(const struct buffer *text, struct buffer *out)
{
	const char *start = strstr(text->data ?: "", "<mirrors>");
	const char *end = start ? strstr(start, "</mirrors>") : NULL;
	auto_free char *mirrors = end ? strndup(start, end - start) : NULL;

	buffer_add_text(out, "<settings>\n");
	if (mirrors) {
		add_without_logins(out, mirrors);
		buffer_add_text(out, "</mirrors>\n");
	}
	buffer_add_text(out, "</settings>\n");
	return true;
}
