/* SPDX-License-Identifier: MIT */
/* What the proxy itself says to a client. Both add nothing where the dialect has no words. */
#ifndef SBX_PROXY_RELAY_REPLY_H
#define SBX_PROXY_RELAY_REPLY_H

#include "proxy/relay/connection.h"

#define REPLY_REASON_SIZE 1024

void reply_success(struct buffer *out, enum dialect dialect);
void reply_failure(struct buffer *out, enum dialect dialect, enum http_status status,
		   int socks_code, const char *reason);

#endif
