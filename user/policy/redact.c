// SPDX-License-Identifier: MIT
#include "policy/redact.h"

#include <string.h>

#include "git/config.h"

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

/* Where a URL's user and password start, if it has any but git's own name. Sets their SIZE. */
static const char *find_login(const char *text, size_t *size)
{
	for (const char *at = text; (at = strstr(at, "://"));) {
		const char *sign;

		at += strlen("://");
		sign = memrchr(at, '@', strcspn(at, "/ \t\"'"));
		*size = sign ? sign + 1 - at : 0;
		if (sign && strncmp(at, "git@", *size) != 0)
			return at;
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

	snprintf(section, sizeof(section), " %.*s ", (int)strcspn(entry->section, "."), entry->section);
	return strstr(git_sections, section) && !holds_secret(entry->section) &&
	       !names_secret(entry->key) && !holds_secret(entry->value) &&
	       /* Its hooks could not be copied into a new repository. */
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
		auto_free char *comment = strndup(config.comment_size ? config.comment : "",
						  config.comment_size);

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
	       strcasestr(line, "token=");
}

bool redact_lines(const struct buffer *text, struct buffer *out)
{
	auto_free char *copy = strdup(text->data ?: "");
	size_t dropped_at = SIZE_MAX; /* a value goes on in the lines that are indented more */
	bool changed = !copy, in_long_text = false;

	for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
		size_t indent = strspn(line, " \t");
		const char *quotes = strstr(line, "\"\"\"") ?: strstr(line, "\'\'\'");

		if (!in_long_text && indent <= dropped_at)
			dropped_at = is_secret_line(line) ? indent : SIZE_MAX;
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
