/* SPDX-License-Identifier: MIT */
/* The limits of a request to sbx-fetch. docs/http.md has its messages. */
#ifndef SBX_PROTOCOL_HTTP_H
#define SBX_PROTOCOL_HTTP_H

#define HTTP_HEAD_MAX (128U << 10) /* bytes of headers, each way */
#define HTTP_HEADERS_MAX 500
#define HTTP_REDIRECTS_MAX 10
#define HTTP_TIMEOUT_DEFAULT_MS 60000
#define HTTP_TIMEOUT_MAX_MS 3600000

#endif
