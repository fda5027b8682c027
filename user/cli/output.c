// SPDX-License-Identifier: MIT
#include <ctype.h>
#include <stdarg.h>
#include <string.h>

#include "base/jsonc.h"
#include "base/text.h"
#include "cli/cli.h"

#define COLUMNS_MAX 16
#define DEPTH_MAX 256

static void printf_like(3, 0)
	print_line(FILE *stream, const char *lead, const char *format, va_list args)
{
	auto_free char *text = NULL;

	if (vasprintf(&text, format, args) < 0)
		text = NULL;
	fputs(lead, stream);
	text_print(stream, text ?: "out of memory");
	fputc('\n', stream);
}

void cli_say(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	print_line(stderr, "sbxctl: ", format, args);
	va_end(args);
}

void cli_note(void *context, const char *text)
{
	cli_say("%s", text);
}

void cli_print(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	print_line(stdout, "", format, args);
	va_end(args);
}

void cli_print_json(struct json_object *json)
{
	auto_buffer struct buffer text = { 0 };

	json_printable(&text, json);
	puts(text.failed ? "null" : text.data);
}

struct json_object *cli_parse(const char *text)
{
	struct json_tokener *tokener = json_tokener_new_ex(DEPTH_MAX);
	struct json_object *json =
		tokener && text ? json_tokener_parse_ex(tokener, text, -1) : NULL;

	if (tokener)
		json_tokener_free(tokener);
	return json;
}

int cli_show(struct cli *cli, char *text, void (*show)(struct json_object *json))
{
	auto_json struct json_object *json = cli_parse(text);

	free(text);
	if (!json)
		return error_set(cli->err, SBX_ERR_PROTOCOL, "the reply is no JSON");
	(cli->options[OPTION_JSON] ? cli_print_json : show)(json);
	return 0;
}

int cli_show_verdict(struct cli *cli, char *text, void (*show)(struct json_object *json),
		     const char *key)
{
	auto_json struct json_object *json = cli_parse(text);

	return cli_show(cli, text, show) ?: !json_object_get_boolean(jsonc_get(json, key));
}

int cli_show_feed(struct cli *cli, struct sbx_feed *feed, void (*show)(struct json_object *json))
{
	const char *record = NULL;
	int ret = 0;

	while (!ret) {
		/* Output is flushed whenever there is a pause, and not for each line of a burst. */
		if (!record && fflush(stdout))
			break;
		ret = sbx_feed_next(feed, record ? 0 : -1, &record, cli->err);
		if (!ret && record)
			ret = cli_show(cli, strdup(record), show);
	}
	sbx_feed_free(feed);
	return ret < 0 ? ret : 0;
}

static const char *cell(struct json_object *list, size_t row, const char *key)
{
	struct json_object *value =
		json_object_object_get(json_object_array_get_idx(list, row), key);

	return value ? json_object_get_string(value) : "-";
}

void cli_table(struct json_object *list, const char *const *columns)
{
	size_t rows =
		json_object_is_type(list, json_type_array) ? json_object_array_length(list) : 0;
	int widths[COLUMNS_MAX] = { 0 };

	for (size_t i = 0; columns[i] && columns[i + 1]; i++) {
		widths[i] = (int)strlen(columns[i]) + 2;
		for (size_t row = 0; row < rows; row++)
			if ((int)strlen(cell(list, row, columns[i])) + 2 > widths[i])
				widths[i] = (int)strlen(cell(list, row, columns[i])) + 2;
	}
	for (size_t row = 0; row <= rows; row++) {
		auto_buffer struct buffer line = { 0 };

		for (size_t i = 0; columns[i]; i++)
			buffer_printf(&line, "%-*s", widths[i],
				      row ? cell(list, row - 1, columns[i]) : columns[i]);
		for (size_t at = 0; !row && at < line.size; at++)
			line.data[at] = (char)toupper((unsigned char)line.data[at]);
		cli_print("%s", line.data ?: "");
	}
}
