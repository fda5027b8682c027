// SPDX-License-Identifier: MIT
#include "proxy/relay/reply.h"

#include "proxy/parse/socks.h"

/* It says that the proxy is bound to 0.0.0.0:0, since the host's address is no sandbox's affair. */
static void add_socks(struct buffer *out, int code)
{
	buffer_add(out, (const uint8_t[SOCKS_REPLY_SIZE]){ SOCKS_VERSION, code, 0, 1 },
		   SOCKS_REPLY_SIZE);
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
		http_write_failure(out, status, reason);
	else if (dialect == DIALECT_SOCKS)
		add_socks(out, socks_code);
	else if (dialect == DIALECT_TLS && status == HTTP_FORBIDDEN)
		buffer_add(out, access_denied_alert, sizeof(access_denied_alert));
}
