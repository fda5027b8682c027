// SPDX-License-Identifier: MIT
#include "policy/gitconfig.h"

#include <string.h>

void gitconfig_init(struct gitconfig *config, const struct buffer *text)
{
	*config = (struct gitconfig){ .at = text->data ?: "" };
	config->end = config->at + text->size;
}

void gitconfig_done(struct gitconfig *config)
{
	buffer_done(&config->section);
	buffer_done(&config->key);
	buffer_done(&config->value);
}

/* The end of the text reads as the end of a line. */
static char peek(const struct gitconfig *config)
{
	if (config->at == config->end || (config->at[0] == '\r' && config->at[1] == '\n'))
		return '\n';
	return *config->at;
}

static char take(struct gitconfig *config)
{
	char c = peek(config);

	if (config->at < config->end)
		config->at += c == *config->at ? 1 : 2;
	return c;
}

static bool is_blank(char c)
{
	return c == ' ' || c == '\t' || c == '\r';
}

static bool is_letter(char c)
{
	return (c | 0x20) >= 'a' && (c | 0x20) <= 'z';
}

static void skip_line(struct gitconfig *config)
{
	while (take(config) != '\n')
		;
}

static void read_word(struct gitconfig *config, struct buffer *out)
{
	buffer_resize(out, 0);
	for (char c; is_letter(c = peek(config)) || (c >= '0' && c <= '9') || c == '-';) {
		c = (char)(take(config) | 0x20);
		buffer_add(out, &c, 1);
	}
}

static void read_section(struct gitconfig *config)
{
	bool quoted = false;

	take(config);
	read_word(config, &config->section);
	for (char c; (c = take(config)) != '\n' && (quoted || c != ']');) {
		if (c == '\\')
			take(config);
		quoted ^= c == '"';
	}
}

static char unescape(char c)
{
	static const char letters[] = "ntb", meanings[] = "\n\t\b";
	const char *letter = strchr(letters, c);

	if (!letter)
		return c;
	return meanings[letter - letters];
}

static void read_value(struct gitconfig *config)
{
	struct buffer *value = &config->value;
	bool quoted = false;
	size_t kept = 0; /* the size without trailing blanks */

	buffer_resize(value, 0);
	for (char c; (c = take(config)) != '\n';) {
		if (!quoted && (c == '#' || c == ';')) {
			skip_line(config);
			break;
		}
		if (!quoted && is_blank(c)) {
			buffer_add(value, &c, value->size ? 1 : 0);
			continue;
		}
		if (c == '"') {
			quoted = !quoted;
		} else if (c == '\\' && peek(config) == '\n') {
			take(config);
		} else {
			if (c == '\\')
				c = unescape(take(config));
			buffer_add(value, &c, 1);
		}
		kept = value->size;
	}
	buffer_resize(value, kept);
}

int gitconfig_next(struct gitconfig *config)
{
	while (config->at < config->end) {
		char c = peek(config);

		if (c == '#' || c == ';') {
			skip_line(config);
		} else if (c == '[') {
			read_section(config);
		} else if (!is_letter(c)) {
			take(config);
		} else {
			read_word(config, &config->key);
			while (is_blank(peek(config)))
				take(config);
			if (take(config) != '=')
				continue;
			read_value(config);
			if (config->section.failed || config->key.failed || config->value.failed)
				return -ENOMEM;
			if (config->section.size && config->value.size && config->value.data[0])
				return 1;
		}
	}
	return 0;
}

bool gitconfig_is(const struct gitconfig *config, const char *section, const char *key)
{
	return !strcmp(config->section.data, section) && !strcmp(config->key.data, key);
}
