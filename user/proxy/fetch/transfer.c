// SPDX-License-Identifier: MIT
/* One exchange through libcurl, which resolves nothing and follows nothing itself. */
#include <ctype.h>
#include <curl/curl.h>
#include <limits.h>
#include <string.h>

#include "proxy/address.h"
#include "proxy/fetch/fetch.h"

/* Stands for the upstream's addresses. */
#define UPSTREAM_ALIAS "upstream.invalid"

struct transfer {
	struct fetch *fetch;
	const struct request *request;
	struct response *response;
	CURLM *multi;
	CURL *curl;
	struct curl_slist *headers;
	struct curl_slist *upstream_headers;
	struct curl_slist *addresses;
	bool failed; /* libcurl refused an option, or memory was short */

	size_t head_bytes; /* with those of interim responses and trailers */
	size_t head_lines;
	size_t body_max;
	bool stopped; /* by a callback: the response is whole enough, or else */
	int error;    /* this was set */
	char cause[CURL_ERROR_SIZE];
};

#define set(transfer, option, value) \
	((transfer)->failed |=       \
	 curl_easy_setopt((transfer)->curl, CURLOPT_##option, value) != CURLE_OK)

int transfer_init(struct settings *settings, struct sbx_error *err)
{
	if (curl_global_init(CURL_GLOBAL_DEFAULT))
		return error_set(err, SBX_ERR_INTERNAL, "cannot start libcurl");
	if (settings->ca_file && access(settings->ca_file, R_OK))
		return error_system(err, errno, "cannot read proxy.ca_file %s", settings->ca_file);
	settings->ca_file = settings->ca_file ?: settings_system_bundle();
	return 0;
}

void response_done(struct response *response)
{
	buffer_done(&response->head);
	buffer_done(&response->body);
	*response = (struct response){ 0 };
}

const char *response_location(const struct response *response)
{
	long status = response->status;

	if ((status < 301 || status > 303) && status != 307 && status != 308)
		return NULL;
	for (const char *line = NULL; (line = lines_next(&response->head, line));)
		if (header_is(line, "location") && line[strlen("location: ")])
			return line + strlen("location: ");
	return NULL;
}

/* Returns what makes libcurl give up. */
static size_t stop(struct transfer *transfer, int error)
{
	transfer->stopped = true;
	transfer->error = error;
	return 0;
}

static void add_trimmed(struct buffer *head, const char *text, const char *end)
{
	while (text < end && isspace((unsigned char)*text))
		text++;
	while (text < end && isspace((unsigned char)end[-1]))
		end--;
	for (; text < end; text++)
		buffer_add(head, header_value_is_valid(text, 1) ? text : " ", 1);
	buffer_add(head, "", 1);
}

static void add_header(struct buffer *head, const char *line, size_t size)
{
	const char *colon = memchr(line, ':', size);

	if (isblank((unsigned char)line[0]) && head->size) {
		head->data[head->size - 1] = ' ';
		add_trimmed(head, line, line + size);
	} else if (colon && header_value_is_valid(line, colon - line)) {
		for (const char *at = line; at < colon; at++)
			buffer_add(head, &(char){ (char)tolower((unsigned char)*at) }, 1);
		buffer_add_text(head, ": ");
		add_trimmed(head, colon + 1, line + size);
	}
}

static size_t on_header(char *line, size_t one, size_t size, void *context)
{
	struct transfer *transfer = context;
	struct response *response = transfer->response;

	transfer->head_bytes += size;
	if (transfer->head_bytes > HTTP_HEAD_MAX || ++transfer->head_lines > HTTP_HEADERS_MAX)
		return stop(transfer,
			    error_set(transfer->fetch->err, SBX_ERR_LIMIT,
				      "the response has more than %d headers, or %u KiB of them",
				      HTTP_HEADERS_MAX, HTTP_HEAD_MAX >> 10));
	curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &response->status);
	if (size > strlen("HTTP/") && !memcmp(line, "HTTP/", strlen("HTTP/")))
		buffer_resize(&response->head, 0);
	else if (size)
		add_header(&response->head, line, size);
	if (response->head.failed)
		return stop(transfer, error_memory(transfer->fetch->err));
	if (size && strchr("\r\n", line[0]) && response_location(response))
		return stop(transfer, 0);
	return size;
}

static size_t on_body(char *data, size_t one, size_t size, void *context)
{
	struct transfer *transfer = context;
	struct buffer *body = &transfer->response->body;
	size_t room = transfer->body_max - body->size;

	/* A decompressor may go on for a while. */
	if (transfer->stopped)
		return 0;
	buffer_add(body, data, size < room ? size : room);
	if (body->failed)
		return stop(transfer, error_memory(transfer->fetch->err));
	if (size <= room)
		return size;
	transfer->response->cut = true;
	if (transfer->request->max_bytes)
		return stop(transfer, 0);
	return stop(transfer,
		    error_set(transfer->fetch->err, SBX_ERR_LIMIT,
			      "the response's body is over %u MiB", SBX_HTTP_BODY_MAX >> 20));
}

static void append(struct transfer *transfer, struct curl_slist **list, const struct buffer *text)
{
	struct curl_slist *longer = text->failed ? NULL : curl_slist_append(*list, text->data);

	transfer->failed |= !longer;
	*list = longer ?: *list;
}

static void set_headers(struct transfer *transfer, const struct buffer *lines)
{
	/* Without a value, libcurl's own is left out. It would wait a second for an answer. */
	transfer->headers = curl_slist_append(NULL, "Expect:");
	for (const char *line = NULL; (line = lines_next(lines, line));) {
		auto_buffer struct buffer text = { 0 };
		const char *value = strchr(line, ':') + 1;

		if (value[strspn(value, " \t")])
			buffer_add_text(&text, line);
		else
			buffer_printf(&text, "%.*s;", (int)(value - 1 - line), line);
		append(transfer, &transfer->headers, &text);
	}
	set(transfer, HTTPHEADER, transfer->headers);
	set(transfer, HEADEROPT, (long)CURLHEADER_SEPARATE);
	set(transfer, USERAGENT, "sbx/" SBX_VERSION);
	set(transfer, ACCEPT_ENCODING, "");
}

static void set_method(struct transfer *transfer)
{
	const struct buffer *body = transfer->request->body;
	const char *method = transfer->request->method;

	set(transfer, CUSTOMREQUEST, method);
	if (!strcmp(method, "HEAD"))
		set(transfer, NOBODY, 1L);
	/* Servers want a length for these, even if it is 0. */
	if (body || !strcmp(method, "POST") || !strcmp(method, "PUT") || !strcmp(method, "PATCH")) {
		set(transfer, POSTFIELDSIZE_LARGE, (curl_off_t)(body ? body->size : 0));
		set(transfer, POSTFIELDS, body && body->data ? body->data : "");
	}
}

static void pin_addresses(struct transfer *transfer, const char *host, uint16_t port,
			  const struct lookup_result *dial)
{
	auto_buffer struct buffer entry = { 0 };
	char text[ADDRESS_TEXT_SIZE];

	buffer_printf(&entry, "%s:%u", host, port);
	for (size_t i = 0; i < dial->count; i++)
		buffer_printf(&entry, "%c%s", i ? ',' : ':',
			      address_format(&dial->addresses[i], 0, text));
	append(transfer, &transfer->addresses, &entry);
	set(transfer, RESOLVE, transfer->addresses);
}

static void set_passage(struct transfer *transfer, const struct passage *passage)
{
	const struct url *url = &transfer->request->url;
	auto_buffer struct buffer credentials = { 0 };

	set(transfer, NOPROXY, "");
	set(transfer, PROXY, passage->upstream ? "http://" UPSTREAM_ALIAS : "");
	if (!passage->upstream) {
		if (url->name[0])
			pin_addresses(transfer, url->name, url->port, &passage->dial);
		return;
	}
	pin_addresses(transfer, UPSTREAM_ALIAS, passage->upstream->port, &passage->dial);
	set(transfer, PROXYPORT, (long)passage->upstream->port);
	set(transfer, SUPPRESS_CONNECT_HEADERS, 1L);
	if (!passage->upstream->authorization[0])
		return;
	buffer_printf(&credentials, "Proxy-Authorization: %s", passage->upstream->authorization);
	append(transfer, &transfer->upstream_headers, &credentials);
	set(transfer, PROXYHEADER, transfer->upstream_headers);
}

static void set_basics(struct transfer *transfer)
{
	auto_free char *url = url_text(&transfer->request->url);
	const char *ca_file = transfer->fetch->settings.ca_file;

	transfer->failed |= !url;
	set(transfer, URL, url);
	set(transfer, PATH_AS_IS, 1L);
	set(transfer, NOSIGNAL, 1L);
	set(transfer, TIMEOUT_MS, (long)fetch_time_left_ms(transfer->fetch));
	set(transfer, SSL_VERIFYPEER, 1L);
	set(transfer, SSL_VERIFYHOST, 2L);
	set(transfer, SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
	if (ca_file) {
		set(transfer, CAINFO, ca_file);
		/* Some TLS libraries have no such folder, and refuse the option. */
		curl_easy_setopt(transfer->curl, CURLOPT_CAPATH, NULL);
	}
	set(transfer, ERRORBUFFER, transfer->cause);
	set(transfer, HEADERFUNCTION, on_header);
	set(transfer, HEADERDATA, transfer);
	set(transfer, WRITEFUNCTION, on_body);
	set(transfer, WRITEDATA, transfer);
}

/* The client says nothing while it waits, so anything on its socket means that it has left. */
static CURLcode perform(struct transfer *transfer)
{
	struct curl_waitfd client = { transfer->fetch->client.fd, CURL_WAIT_POLLIN };
	const CURLMsg *outcome;
	int count;

	while (!curl_multi_perform(transfer->multi, &count) && count)
		if (curl_multi_poll(transfer->multi, &client, 1, INT_MAX, NULL) || client.revents)
			return CURLE_ABORTED_BY_CALLBACK;
	outcome = curl_multi_info_read(transfer->multi, &count);
	return outcome ? outcome->data.result : CURLE_FAILED_INIT;
}

static void transfer_done(struct transfer *transfer)
{
	curl_multi_remove_handle(transfer->multi, transfer->curl);
	curl_easy_cleanup(transfer->curl);
	curl_multi_cleanup(transfer->multi);
	curl_slist_free_all(transfer->headers);
	curl_slist_free_all(transfer->upstream_headers);
	curl_slist_free_all(transfer->addresses);
}

static int explain(struct transfer *transfer, const struct passage *passage, CURLcode code)
{
	bool own_words = code != CURLE_COULDNT_CONNECT && transfer->cause[0];
	char authority[AUTHORITY_SIZE];
	long errnum = 0;

	if (code == CURLE_COULDNT_CONNECT)
		curl_easy_getinfo(transfer->curl, CURLINFO_OS_ERRNO, &errnum);
	return error_set(transfer->fetch->err,
			 code == CURLE_OPERATION_TIMEDOUT ? SBX_ERR_TIMEOUT : SBX_ERR_IO,
			 "%s%s: %s", url_authority(&transfer->request->url, authority),
			 passage->upstream ? " through the upstream proxy" : "",
			 own_words ? transfer->cause
			 : errnum  ? strerror((int)errnum)
				   : curl_easy_strerror(code));
}

int transfer_run(struct fetch *fetch, const struct request *request, const struct buffer *lines,
		 const struct passage *passage, struct response *response)
{
	auto_cleanup(transfer_done) struct transfer transfer = {
		fetch,
		request,
		response,
		curl_multi_init(),
		curl_easy_init(),
		.body_max = request->max_bytes ? request->max_bytes + fetch->masks.span
					       : SBX_HTTP_BODY_MAX,
	};
	CURLcode code;

	if (!transfer.multi || !transfer.curl)
		return error_memory(fetch->err);
	set_basics(&transfer);
	set_method(&transfer);
	set_headers(&transfer, lines);
	set_passage(&transfer, passage);
	if (transfer.failed || curl_multi_add_handle(transfer.multi, transfer.curl))
		return error_set(fetch->err, SBX_ERR_INTERNAL,
				 "libcurl refused the request's options");
	code = perform(&transfer);
	if (transfer.stopped)
		return transfer.error;
	return code ? explain(&transfer, passage, code) : 0;
}
