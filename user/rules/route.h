/* SPDX-License-Identifier: MIT */
/* The entries of net.http, and the parts of a request that they judge. Pure. */
#ifndef SBX_RULES_ROUTE_H
#define SBX_RULES_ROUTE_H

#include <netinet/in.h>

#include "rules/net.h"

#define METHOD_SIZE_MAX 20
#define URL_SIZE_MAX 16384
#define ROUTE_SIZE_MAX 2048
#define SECRET_SIZE_MAX 8192
/* Every placeholder ends so, for programs that remember a key by its last characters. */
#define SECRET_PLACEHOLDER_END "-kept-outside-by-sbx"

/* A secret's source is one of these, followed by a variable's name or an absolute path. */
#define SECRET_ENV "env "
#define SECRET_FILE "file "

struct url {
	bool tls;
	char name[NET_NAME_MAX + 1]; /* empty for an address */
	struct in6_addr address;
	uint16_t port;
	char *path;	       /* normalised, unless it is ambiguous */
	char *query;	       /* with its "?", or empty */
	const char *ambiguity; /* what servers read in different ways, or NULL; static */
};

/* Fills a zeroed URL, which needs url_done() after a failure too. Errors do not quote TEXT. */
int url_parse(const char *text, struct url *url, struct sbx_error *err);
void url_done(struct url *url);
#define auto_url auto_cleanup(url_done)

enum route_scheme {
	ROUTE_EITHER,
	ROUTE_HTTP,
	ROUTE_HTTPS,
};

struct route {
	char method[METHOD_SIZE_MAX + 1]; /* or "*" */
	enum route_scheme scheme;
	struct net_entry host;
	bool has_ports; /* otherwise it means the scheme's own */
	char *glob;
};

/* Fills a zeroed ROUTE, which needs route_done() after a failure too. */
int route_parse(const char *text, bool has_secret, struct route *route, struct sbx_error *err);
void route_done(struct route *route);
#define auto_route auto_cleanup(route_done)

/* Whether the host is an address or "localhost", which the route opens even if it is not public. */
bool route_names_address(const struct route *route);
/* Whatever the scheme, the port and the rest. */
bool route_has_host(const struct route *route, const struct url *url);
bool route_matches(const struct route *route, const char *method, const struct url *url);

int method_check(const char *method, struct sbx_error *err);
/* Refuses a NAME of SIZE bytes that is malformed, or that only sbx may set. */
int header_check_name(const char *name, size_t size, struct sbx_error *err);
/* Whether common servers take that header for the request's own method, host or path. */
bool header_overrides_route(const char *name, size_t size);
bool header_value_is_valid(const char *value, size_t size);

#endif
