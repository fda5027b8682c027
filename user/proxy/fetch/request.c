// SPDX-License-Identifier: MIT
/* What the client asked for, and what a redirect makes of it. */
#include <curl/curl.h>
#include <string.h>

#include "proxy/address.h"
#include "proxy/fetch/fetch.h"

DEFINE_CLEANUP(CURLU *, curl_url_cleanup)
DEFINE_CLEANUP(char *, curl_free)

bool header_is(const char *line, const char *name)
{
	size_t size = strcspn(name, ":");

	return !strncasecmp(line, name, size) && line[size] == ':';
}

const char *lines_next(const struct buffer *lines, const char *line)
{
	size_t at = line ? line - lines->data + strlen(line) + 1 : 0;

	return at < lines->size ? lines->data + at : NULL;
}

bool lines_have(const struct buffer *lines, const char *name)
{
	for (const char *line = NULL; (line = lines_next(lines, line));)
		if (header_is(line, name))
			return true;
	return false;
}

static char *format_host(const struct url *url, char text[AUTHORITY_SIZE])
{
	if (url->name[0])
		return stpcpy(text, url->name);
	return text + strlen(address_format(&url->address, 0, text));
}

const char *url_authority(const struct url *url, char text[AUTHORITY_SIZE])
{
	snprintf(format_host(url, text), sizeof(":65535"), ":%u", url->port);
	return text;
}

char *url_text(const struct url *url)
{
	char authority[AUTHORITY_SIZE];
	struct buffer text = { 0 };

	if (url->port == (url->tls ? 443 : 80))
		format_host(url, authority);
	else
		url_authority(url, authority);
	buffer_printf(&text, "%s://%s%s%s", url->tls ? "https" : "http", authority, url->path,
		      url->query);
	return buffer_take(&text);
}

static int check_headers(const char *const *lines, struct sbx_error *err)
{
	size_t bytes = 0;

	for (size_t i = 0; lines[i]; i++) {
		size_t size = strlen(lines[i]), name_size = strcspn(lines[i], ":");
		int ret;

		/* It may be a credential, so it is not quoted. */
		if (name_size == size || !header_value_is_valid(lines[i], size))
			return error_set(
				err, SBX_ERR_INVALID,
				"header %zu must be NAME: VALUE, without control characters",
				i + 1);
		ret = header_check_name(lines[i], name_size, err);
		if (ret)
			return ret;
		bytes += size;
		if (i >= HTTP_HEADERS_MAX || bytes > HTTP_HEAD_MAX)
			return error_set(err, SBX_ERR_LIMIT,
					 "a request may have %d headers, of %u KiB in all",
					 HTTP_HEADERS_MAX, HTTP_HEAD_MAX >> 10);
	}
	return 0;
}

int request_read(struct request *request, struct json_object *json, struct sbx_error *err)
{
	const char *url = field_text(json, "url");
	uint64_t max_bytes = field_number(json, "max_bytes");
	int ret;

	request->method = field_text(json, "method");
	request->headers = field_texts(json, "headers");
	request->max_bytes = max_bytes < SBX_HTTP_BODY_MAX ? max_bytes : SBX_HTTP_BODY_MAX;
	if (!request->method || !url || !request->headers)
		return error_set(err, SBX_ERR_PROTOCOL, "the request is malformed");
	if (!strcmp(request->method, "HEAD") && field_number(json, "fds"))
		return error_set(err, SBX_ERR_INVALID, "a HEAD request has no body");
	ret = method_check(request->method, err) ?: url_parse(url, &request->url, err);
	return ret ?: check_headers(request->headers, err);
}

void request_done(struct request *request)
{
	url_done(&request->url);
	free((void *)request->headers);
}

static int join(const struct url *base, const char *location, struct url *out,
		struct sbx_error *err)
{
	const unsigned int flags = CURLU_URLENCODE | CURLU_ALLOW_SPACE | CURLU_NON_SUPPORT_SCHEME;
	auto_cleanup(curl_url_cleanup_ptr) CURLU *url = curl_url();
	auto_cleanup(curl_free_ptr) char *joined = NULL;
	auto_free char *text = url_text(base);

	if (!url || !text)
		return error_memory(err);
	if (curl_url_set(url, CURLUPART_URL, text, CURLU_PATH_AS_IS) ||
	    curl_url_set(url, CURLUPART_URL, location, flags) ||
	    curl_url_get(url, CURLUPART_URL, &joined, 0))
		return error_set(err, SBX_ERR_IO, "its target is no URL");
	return url_parse(joined, out, err);
}

static bool is_same_origin(const struct url *a, const struct url *b)
{
	char one[AUTHORITY_SIZE], other[AUTHORITY_SIZE];

	return a->tls == b->tls && !strcmp(url_authority(a, one), url_authority(b, other));
}

/* Any header can hold a credential, so another origin gets only those that are known not to. */
static bool still_applies(const struct request *request, const char *line)
{
	static const char *const harmless[] = {
		"Accept", "Accept-Encoding", "Accept-Language",	 "User-Agent",
		"Range",  "Content-Type",    "Content-Encoding",
	};
	bool kept = !request->left_origin;

	for (size_t i = 0; i < ARRAY_SIZE(harmless); i++)
		kept |= header_is(line, harmless[i]);
	return kept && (request->body || strncasecmp(line, "Content-", strlen("Content-")) != 0);
}

int request_redirect(struct request *request, long status, const char *location,
		     struct sbx_error *err)
{
	auto_url struct url target = { 0 };
	const char **kept = request->headers;
	int ret = join(&request->url, location, &target, err);

	if (ret)
		return ret;
	request->left_origin |= !is_same_origin(&request->url, &target);
	url_done(&request->url);
	request->url = target;
	target = (struct url){ 0 };
	if (status == 303 ? strcmp(request->method, "HEAD") != 0
			  : status < 303 && !strcmp(request->method, "POST")) {
		request->method = "GET";
		request->body = NULL;
	}
	for (const char **header = request->headers; *header; header++)
		if (still_applies(request, *header))
			*kept++ = *header;
	*kept = NULL;
	return 0;
}
