// SPDX-License-Identifier: MIT
#include "proxy/relay/reply.h"

#include <string.h>

#include "base/text.h"
#include "proxy/parse/socks.h"

/* It says that the proxy is bound to 0.0.0.0:0, since the host's address is no sandbox's affair. */
static void add_socks(struct buffer *out, int code)
{
	buffer_add(out, (const uint8_t[SOCKS_REPLY_SIZE]){ SOCKS_VERSION, code, 0, 1 },
		   SOCKS_REPLY_SIZE);
}

/* Many clients show the reason phrase alone. */
static void add_http(struct buffer *out, enum http_status status, const char *reason)
{
	auto_buffer struct buffer text = { 0 };

	buffer_add_text(&text, "sbx: ");
	text_escape(&text, reason, strlen(reason));
	if (!text.failed)
		buffer_printf(out,
			      "HTTP/1.1 %d %s\r\nContent-Type: text/plain\r\n"
			      "Content-Length: %zu\r\nConnection: close\r\n\r\n%s\n",
			      (int)status, text.data, text.size + 1, text.data);
}

void reply_success(struct buffer *out, enum dialect dialect)
{
	if (dialect == DIALECT_CONNECT)
		buffer_add_text(out, "HTTP/1.1 200 Connection established\r\n\r\n");
	else if (dialect == DIALECT_SOCKS)
		add_socks(out, SOCKS_OK);
}

void reply_failure(struct buffer *out, enum dialect dialect, enum http_status status,
		   int socks_code, const char *reason)
{
	static const uint8_t access_denied_alert[] = { 21, 3, 3, 0, 2, 2, 49 };

	if (dialect == DIALECT_CONNECT || dialect == DIALECT_FORWARD)
		add_http(out, status, reason);
	else if (dialect == DIALECT_SOCKS)
		add_socks(out, socks_code);
	else if (dialect == DIALECT_TLS && status == HTTP_FORBIDDEN)
		buffer_add(out, access_denied_alert, sizeof(access_denied_alert));
}
