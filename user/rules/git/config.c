// SPDX-License-Identifier: MIT
#include "rules/git/config.h"

#include <errno.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct field {
	char *data;
	size_t room;
	size_t size;
};

void git_config_init(struct git_config *config, const char *text, size_t size)
{
	size_t mark = strlen(BYTE_ORDER_MARK);

	config->at = text ?: "";
	config->end = config->at + size;
	if (size >= mark && !memcmp(config->at, BYTE_ORDER_MARK, mark))
		config->at += mark;
	config->in_line = config->at_end = false;
	config->section[0] = '\0';
}

/* The end of the text reads as the end of a line. */
static char take(struct git_config *config)
{
	config->at_end = config->at == config->end;
	if (config->at_end)
		return '\n';
	if (config->at[0] == '\r' && config->at + 1 < config->end && config->at[1] == '\n')
		config->at++;
	return *config->at++;
}

static bool is_space(char c)
{
	return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

static bool is_letter(char c)
{
	return (c | 0x20) >= 'a' && (c | 0x20) <= 'z';
}

static bool is_key_character(char c)
{
	return is_letter(c) || (c >= '0' && c <= '9') || c == '-';
}

static void add(struct field *field, char c)
{
	if (field->size < field->room)
		field->data[field->size] = c;
	field->size += c ? 1 : field->room;
}

static void add_lower(struct field *field, char c)
{
	add(field, (char)(is_letter(c) ? c | 0x20 : c));
}

static int close_field(struct field *field, int item)
{
	if (field->size >= field->room)
		return -E2BIG;
	field->data[field->size] = '\0';
	return item;
}

/* Its mark has just been taken. Takes the end of the line too. */
static void read_comment(struct git_config *config)
{
	config->comment = config->at - 1;
	for (config->comment_size = 1; take(config) != '\n';)
		config->comment_size++;
}

static int read_subsection(struct git_config *config, struct field *name, char c)
{
	while (is_space(c) && c != '\n')
		c = take(config);
	if (c != '"')
		return -EINVAL;
	add(name, '.');
	while ((c = take(config)) != '"') {
		if (c == '\\')
			c = take(config);
		if (c == '\n')
			return -EINVAL;
		add(name, c);
	}
	return take(config) == ']' ? close_field(name, GIT_SECTION) : -EINVAL;
}

static int read_section(struct git_config *config)
{
	struct field name = { config->section, sizeof(config->section) };
	char c;

	while (is_key_character(c = take(config)) || c == '.')
		add_lower(&name, c);
	if (c != ']')
		return is_space(c) ? read_subsection(config, &name, c) : -EINVAL;
	return name.size ? close_field(&name, GIT_SECTION) : -EINVAL;
}

static const char escapes[] = "ntb\\\"", escaped[] = "\n\t\b\\\"";

static bool read_escape(struct git_config *config, struct field *value)
{
	char c = take(config);
	const char *known = c ? strchr(escapes, c) : NULL;

	if (known)
		add(value, escaped[known - escapes]);
	return known || c == '\n';
}

static int read_value(struct git_config *config)
{
	struct field value = { config->value, sizeof(config->value) };
	bool quoted = false;
	size_t kept = 0; /* the size without trailing spaces */

	for (char c; (c = take(config)) != '\n';) {
		if (!quoted && (c == '#' || c == ';')) {
			read_comment(config);
			break;
		}
		if (!quoted && is_space(c)) {
			if (value.size)
				add(&value, c);
			continue;
		}
		if (c == '"')
			quoted = !quoted;
		else if (c != '\\')
			add(&value, c);
		else if (!read_escape(config, &value))
			return -EINVAL;
		kept = value.size;
	}
	value.size = kept;
	return quoted ? -EINVAL : close_field(&value, GIT_ENTRY);
}

static int read_entry(struct git_config *config, char c)
{
	struct field key = { config->key, sizeof(config->key) };

	for (; is_key_character(c); c = take(config))
		add_lower(&key, c);
	while (c == ' ' || c == '\t')
		c = take(config);
	config->has_value = c == '=';
	config->value[0] = '\0';
	if (c != '=' && c != '\n')
		return -EINVAL;
	if (close_field(&key, 0))
		return -E2BIG;
	return config->has_value ? read_value(config) : GIT_ENTRY;
}

int git_config_next(struct git_config *config)
{
	config->comment_size = 0;
	for (;;) {
		bool in_line = config->in_line;
		char c = take(config);

		if (config->at_end)
			return GIT_END;
		if (c != '\n' && is_space(c))
			continue;
		config->in_line = c == '[';
		if (c == '[')
			return read_section(config);
		if (c == '#' || c == ';')
			read_comment(config);
		else if (c != '\n')
			return is_letter(c) ? read_entry(config, c) : -EINVAL;
		if (config->comment_size || !in_line)
			return GIT_COMMENT;
	}
}

const char *git_config_subsection(const struct git_config *config)
{
	const char *dot = strchr(config->section, '.');

	return dot ? dot + 1 : NULL;
}

bool git_config_is(const struct git_config *config, const char *section, const char *key)
{
	size_t size = strcspn(config->section, ".");

	return (!section ||
		(strlen(section) == size && !strncmp(config->section, section, size))) &&
	       (!key || !strcmp(config->key, key));
}

void git_text_add(struct git_text *text, const char *data, size_t size)
{
	if (text->size + size <= text->room)
		memcpy(text->data + text->size, data, size);
	text->size += size;
}

static void put(struct git_text *out, const char *text)
{
	git_text_add(out, text, strlen(text));
}

/* SPECIAL is the end of `escaped` that needs an escape here. */
static void put_escaped(struct git_text *out, const char *text, const char *special)
{
	for (; *text; text++) {
		const char *known = strchr(special, *text);

		put(out, known ? "\\" : "");
		git_text_add(out, known ? &escapes[known - escaped] : text, 1);
	}
}

static void write_section(const struct git_config *config, struct git_text *out)
{
	const char *subsection = git_config_subsection(config);

	put(out, "[");
	git_text_add(out, config->section, strcspn(config->section, "."));
	if (subsection) {
		put(out, " \"");
		put_escaped(out, subsection, strchr(escaped, '\\'));
	}
	put(out, subsection ? "\"]" : "]");
}

static void write_entry(const struct git_config *config, struct git_text *out)
{
	const char *value = config->value;
	bool quoted = *value &&
		      (strpbrk(value, ";#\r") || *value == ' ' || value[strlen(value) - 1] == ' ');

	put(out, "\t");
	put(out, config->key);
	if (!config->has_value)
		return;
	put(out, quoted ? " = \"" : " = ");
	put_escaped(out, value, escaped);
	put(out, quoted ? "\"" : "");
	put(out, config->comment_size ? " " : "");
}

void git_config_write(const struct git_config *config, enum git_item item, struct git_text *out)
{
	if (item == GIT_SECTION)
		write_section(config, out);
	else if (item == GIT_ENTRY)
		write_entry(config, out);
	/* Other readers end a line at other characters than git does. */
	for (size_t i = 0; i < config->comment_size; i++) {
		unsigned char c = config->comment[i];

		git_text_add(out, c < ' ' && c != '\t' ? " " : &config->comment[i], 1);
	}
	put(out, "\n");
}
