/* SPDX-License-Identifier: MIT */
/* What the parts of sbx-fetch share. It makes one request, which is a hop for each redirect. */
#ifndef SBX_PROXY_FETCH_FETCH_H
#define SBX_PROXY_FETCH_FETCH_H

#include "protocol/http.h"
#include "protocol/wire.h"
#include "proxy/lookup.h"
#include "proxy/mask.h"
#include "rules/reach.h"
#include "rules/route.h"

#define AUTHORITY_SIZE (NET_NAME_MAX + sizeof(":65535"))

/* An entry of net.http. Its strings belong to the rules' JSON. */
struct grant {
	struct route route;
	const char *header; /* NULL unless it adds one */
	const char *prefix;
	const char *source;
	char *secret; /* once the client has given it */
};

struct fetch {
	struct settings settings;
	struct wire agent;
	struct wire client;
	struct event_base *events;
	struct lookups *lookups;

	struct json_object *rules;
	struct reach reach;
	struct grant *grants;
	size_t grant_count;
	struct masks masks; /* of the secrets that were sent */

	uint64_t deadline_us;
	struct sbx_error *err;
};

/* The request as it stands, after any redirects. */
struct request {
	const char *method;
	struct url url;
	const char **headers;	   /* null-terminated and checked */
	const struct buffer *body; /* or NULL */
	size_t max_bytes;	   /* of the response's body; 0 for all */
	bool left_origin;
};

/* Where a hop may go. */
struct passage {
	struct lookup_result dial;	 /* the host's addresses, or the upstream's */
	const struct upstream *upstream; /* or NULL */
};

struct response {
	long status;
	struct buffer head; /* "name: value", each with its NUL */
	struct buffer body;
	bool cut;
};

/* fetch.c */
/* Makes REQUEST and follows its redirects. RESPONSE needs response_done() after a failure too. */
int fetch_run(struct fetch *fetch, struct request *request, struct response *response);
/* At least 1, which times out at once. */
int fetch_time_left_ms(const struct fetch *fetch);

/* request.c */
int request_read(struct request *request, struct json_object *json, struct sbx_error *err);
void request_done(struct request *request);
/* Turns REQUEST into the one that a redirect asks for. */
int request_redirect(struct request *request, long status, const char *location,
		     struct sbx_error *err);
/* NAME may be a line too. */
bool header_is(const char *line, const char *name);
/* The line after LINE, the first for NULL, and NULL after the last. */
const char *lines_next(const struct buffer *lines, const char *line);
bool lines_have(const struct buffer *lines, const char *name);
/* "HOST:PORT". Returns TEXT. */
const char *url_authority(const struct url *url, char text[AUTHORITY_SIZE]);
/* The one spelling that is judged, sent and reported. The caller frees it. */
char *url_text(const struct url *url);

/* judge.c */
int rules_read(struct fetch *fetch, int memfd);
void rules_done(struct fetch *fetch);
bool grant_covers(const struct grant *grant, const struct request *request);
/* Resolves the host once. Reports a refusal to the agent, and fails with it. */
int judge_request(struct fetch *fetch, const struct request *request, struct passage *passage);

/* secret.c */
/* Adds the headers that the rules give REQUEST to LINES, each with its NUL. */
int secrets_add(struct fetch *fetch, const struct request *request, struct buffer *lines);

/* transfer.c */
/* Before confinement. Sets `ca_file` to the system's if there is none. */
int transfer_init(struct settings *settings, struct sbx_error *err);
/* One hop. LINES are its headers, each with its NUL. A redirect's body is not read. */
int transfer_run(struct fetch *fetch, const struct request *request, const struct buffer *lines,
		 const struct passage *passage, struct response *response);
/* Where a redirect leads, or NULL if RESPONSE is none. */
const char *response_location(const struct response *response);
void response_done(struct response *response);

#endif
