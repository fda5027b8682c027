// SPDX-License-Identifier: MIT
/* `sbxctl http`: one request under a sandbox's network rules. */

#include <fcntl.h>
#include <nettle/base64.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "cli/cli.h"

DEFINE_CLEANUP(struct sbx_http_response *, sbx_http_response_free)

static int read_body(struct cli *cli, struct buffer *body)
{
	const char *data = cli->options[OPTION_DATA];
	int ret;

	if (!data)
		return 0;
	if (data[0] != '@') {
		buffer_add_text(body, data);
		return body->failed ? error_memory(cli->err) : 0;
	}
	ret = strcmp(data, "@-") ? file_read(AT_FDCWD, data + 1, SBX_HTTP_BODY_MAX, body)
				 : file_read_fd(STDIN_FILENO, SBX_HTTP_BODY_MAX, body);
	/* A body that is too large is left for the library to refuse, with the limit. */
	return ret && ret != -EFBIG ? error_system(cli->err, ret, "cannot read %s", data + 1) : 0;
}

/* A list of values for each name, since some headers repeat and cannot be joined. */
static struct json_object *group_headers(const char *const *lines)
{
	struct json_object *headers = json_object_new_object();

	for (; headers && *lines; lines++) {
		auto_free char *name = strndup(*lines, strcspn(*lines, ":"));
		const char *value = strchrnul(*lines, ':');
		struct json_object *values;

		if (name && !field_get(headers, name, json_type_array))
			json_object_object_add(headers, name, json_object_new_array());
		values = name ? field_get(headers, name, json_type_array) : NULL;
		if (values)
			json_object_array_add(values,
					      json_object_new_string(value + strnlen(value, 2)));
	}
	return headers;
}

static int print_json(struct cli *cli, const struct sbx_http_response *response)
{
	auto_json struct json_object *json = json_object_new_object();
	auto_buffer struct buffer text = { 0 };
	size_t size = response->body_size;

	utf8_repair(&text, response->body, size);
	field_set_number(json, "status", response->status);
	field_set_text(json, "url", response->url);
	field_set(json, "headers", group_headers(response->headers));
	field_set(json, "body", json_object_new_string_len(text.data ?: "", (int)text.size));
	/* Repairing invalid UTF-8 adds bytes, so another size means that the body is binary. */
	if (text.size != size && buffer_reserve(&text, size / 3 + 4)) {
		base64_encode_raw(text.data, size, (const uint8_t *)response->body);
		buffer_resize(&text, BASE64_ENCODE_RAW_LENGTH(size));
		field_set_text(json, "body_base64", text.data);
	}
	field_set_number(json, "size", size);
	field_set_flag(json, "cut", response->cut);
	if (text.failed)
		return error_memory(cli->err);
	cli_print_json(json);
	return 0;
}

/* Keeps tabs and the ends of lines, which servers often write as CRLF. */
static void print_for_terminal(const char *text, size_t size)
{
	for (const char *end = text + size; text < end; text++) {
		auto_buffer struct buffer safe = { 0 };
		size_t run = strcspn(text, "\t\r\n");

		text += run;
		text_escape(&safe, text - run, run + (text < end && !*text));
		fputs(safe.data ?: "", stdout);
		if (*text == '\t' || *text == '\n')
			putchar(*text);
	}
}

/* Scripts need the code, to tell the policy's refusal from other failures. */
static int fail(struct cli *cli, int ret)
{
	auto_json struct json_object *json = json_object_new_object();

	field_set_text(json, "kind", "error");
	field_set_error(json, cli->err);
	if (cli->options[OPTION_JSON])
		cli_print_json(json);
	error_prefix(cli->err, "%s", sbx_code_name(cli->err->code));
	return ret;
}

static int show(struct cli *cli, const struct sbx_http_response *response)
{
	bool failed = response->status >= 400;

	if (cli->options[OPTION_JSON])
		return print_json(cli, response) ?: failed;
	if (isatty(STDOUT_FILENO))
		print_for_terminal(response->body, response->body_size);
	else
		fwrite(response->body, 1, response->body_size, stdout);
	if (fflush(stdout))
		return error_system(cli->err, errno, "cannot write to stdout");
	if (response->cut)
		cli_say("the body is longer than what was read");
	if (failed)
		cli_say("HTTP status %d from %s", response->status, response->url);
	return failed;
}

static int request(struct cli *cli)
{
	auto_cleanup(sbx_http_response_free_ptr) struct sbx_http_response *response = NULL;
	struct sbx_http_opts opts = { sizeof(opts), 0, cli->operands[1], cli->operands[2],
				      cli->values[OPTION_HEADER] };
	auto_buffer struct buffer body = { 0 };
	int ret = cli_duration(cli, OPTION_TIMEOUT, &opts.timeout_ms)
			  ?: cli_number(cli, OPTION_MAX_BYTES, &opts.max_bytes);

	ret = ret ?: cli_attach(cli) ?: read_body(cli, &body);
	opts.body = body.data;
	opts.body_size = body.size;
	ret = ret ?: sbx_http(cli->sandbox, &opts, &response, cli->err);
	return ret ? fail(cli, ret) : show(cli, response);
}

const struct command http_commands[] = {
	{ "http", "ID METHOD URL", "Make an HTTP request under a sandbox's network rules", request,
	  TAKES(HEADER) | TAKES(DATA) | TAKES(TIMEOUT) | TAKES(MAX_BYTES) | TAKES(JSON), 3, 3 },
	{ NULL },
};
