// SPDX-License-Identifier: MIT
#include "rules/route.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "rules/reach.h"

#define CAPITALS "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"
#define UNRESERVED CAPITALS "abcdefghijklmnopqrstuvwxyz" DIGITS "-._~"
#define IN_PATH UNRESERVED "/!$&'()*+,=:@"
#define IN_TOKEN UNRESERVED "!#$%&'*+^`|"

#define refuse(err, ...) error_set(err, SBX_ERR_INVALID, __VA_ARGS__)

static bool is_among(const char *set, int byte)
{
	return byte && strchr(set, byte);
}

static bool is_control(unsigned char byte)
{
	return byte < ' ' || byte == 0x7f;
}

/* The byte that the escape at TEXT stands for, or -1 if there is none. */
static int read_escape(const char *text)
{
	if (text[0] != '%' || !isxdigit((unsigned char)text[1]) ||
	    !isxdigit((unsigned char)text[2]))
		return -1;
	return (int)strtol((char[]){ text[1], text[2], '\0' }, NULL, 16);
}

static void add_byte(struct buffer *out, unsigned char byte, bool plain)
{
	if (plain)
		buffer_add(out, &byte, 1);
	else
		buffer_printf(out, "%%%02X", byte);
}

/* Writes the path with normalised escapes to OUT, and fully decoded to PLAIN. */
static const char *respell(const char *path, const char *end, struct buffer *out,
			   struct buffer *plain)
{
	for (; path < end; path++) {
		bool escaped = *path == '%';
		int byte = escaped ? read_escape(path) : (unsigned char)*path;

		if (byte < 0)
			return "a % that starts no escape";
		if (byte == '\\' || byte == ';')
			return byte == ';' ? "a semicolon" : "a backslash";
		if (is_control(byte) || (escaped && is_among("/?#", byte)))
			return "an encoded /, ?, # or control character";
		add_byte(out, byte, is_among(escaped ? UNRESERVED : IN_PATH, byte));
		add_byte(plain, byte, true);
		path += escaped ? 2 : 0;
	}
	return NULL;
}

/* What a server that decodes twice, merges slashes or trims names would read otherwise. */
static const char *find_ambiguity(const char *plain, size_t size)
{
	for (size_t at = 0, step; at < size; at += step) {
		const char *rest = plain + at + 1;
		size_t filler = plain[at] == '/' ? strspn(rest, ". ") : 0;

		step = utf8_char_size(plain + at, size - at);
		if (!step)
			return "invalid UTF-8";
		if (read_escape(plain + at) >= 0 || (plain[at] == '%' && (*rest | 0x20) == 'u'))
			return "an escape that is encoded again";
		if (plain[at] == '/' && *rest == '/')
			return "a doubled slash";
		if (filler && (!rest[filler] || rest[filler] == '/') &&
		    (filler > 2 || strspn(rest, ".") < filler))
			return "a name of dots and spaces";
	}
	return NULL;
}

static void remove_dot_segments(char *path)
{
	char *out = path;

	for (const char *at = path; *at;) {
		size_t size = strcspn(at + 1, "/");
		bool dots = size && size <= 2 && strspn(at + 1, ".") == size;

		if (dots && size == 2)
			out = memrchr(path, '/', out - path) ?: path;
		if (!dots)
			out = (char *)memmove(out, at, size + 1) + size + 1;
		at += size + 1;
		if (dots && !*at)
			*out++ = '/';
	}
	*out = '\0';
}

/* Returns NULL if it is ambiguous or memory is short. */
static char *normalise(const char *path, size_t size, const char **ambiguity)
{
	auto_buffer struct buffer out = { 0 };
	auto_buffer struct buffer plain = { 0 };

	*ambiguity =
		respell(path, path + size, &out, &plain) ?: find_ambiguity(plain.data, plain.size);
	if (!size)
		buffer_add_text(&out, "/");
	if (*ambiguity || out.failed || plain.failed || !out.data)
		return NULL;
	remove_dot_segments(out.data);
	return buffer_take(&out);
}

static char *copy_as_ascii(const char *text, size_t size)
{
	struct buffer out = { 0 };

	for (size_t i = 0; i < size; i++)
		add_byte(&out, text[i], (unsigned char)text[i] < 0x80);
	return buffer_take(&out);
}

static enum route_scheme take_scheme(const char **text)
{
	bool tls = !strncasecmp(*text, "https://", strlen("https://"));

	if (!tls && strncasecmp(*text, "http://", strlen("http://")) != 0)
		return ROUTE_EITHER;
	*text = strchr(*text, '/') + 2;
	return tls ? ROUTE_HTTPS : ROUTE_HTTP;
}

static uint16_t default_port(bool tls)
{
	return tls ? 443 : 80;
}

/* Where the colon before a port is, or else the end. */
static char *find_port(char *authority)
{
	return strchrnul(strchr(authority, ']') ?: authority, ':');
}

static bool read_authority(char *host, struct url *url)
{
	char *colon = find_port(host);
	size_t size = colon - host;
	unsigned long port = *colon ? strtoul(colon + 1, NULL, 10) : default_port(url->tls);

	if (!port || port > UINT16_MAX || (*colon && colon[1 + strspn(colon + 1, DIGITS)]))
		return false;
	url->port = port;
	*colon = '\0';
	if (host[0] == '[' && host[size - 1] == ']') {
		host[size - 1] = '\0';
		return inet_pton(AF_INET6, host + 1, &url->address) == 1;
	}
	url->address = (struct in6_addr){ .s6_addr = { [10] = 0xff, 0xff } };
	return inet_pton(AF_INET, host, url->address.s6_addr + 12) == 1 ||
	       net_name_read(host, size, url->name);
}

static bool has_blanks(const char *text)
{
	while (*text != ' ' && !is_control(*text))
		text++;
	return *text;
}

int url_parse(const char *text, struct url *url, struct sbx_error *err)
{
	auto_free char *authority = NULL;
	enum route_scheme scheme;
	size_t size;

	if (strlen(text) > URL_SIZE_MAX)
		return error_set(err, SBX_ERR_LIMIT, "a URL may take %d bytes", URL_SIZE_MAX);
	if (has_blanks(text))
		return refuse(err, "a URL cannot hold spaces or control characters");
	scheme = take_scheme(&text);
	if (scheme == ROUTE_EITHER)
		return refuse(err, "a URL must start with http:// or https://");
	url->tls = scheme == ROUTE_HTTPS;
	authority = strndup(text, strcspn(text, "/?#"));
	if (!authority)
		return error_memory(err);
	text += strlen(authority);
	if (strchr(authority, '@'))
		return refuse(err, "a URL cannot hold credentials: send an Authorization header");
	if (!read_authority(authority, url))
		return refuse(
			err,
			"a URL's host must be an ASCII name or an address, and its port from 1 to 65535");
	size = strcspn(text, "?#");
	url->path = normalise(text, size, &url->ambiguity);
	if (url->ambiguity)
		url->path = copy_as_ascii(text, size);
	url->query = copy_as_ascii(text + size, strcspn(text + size, "#"));
	return url->path && url->query ? 0 : error_memory(err);
}

void url_done(struct url *url)
{
	free(url->path);
	free(url->query);
	*url = (struct url){ 0 };
}

int method_check(const char *method, struct sbx_error *err)
{
	size_t size = strspn(method, CAPITALS "-");

	if (!size || size > METHOD_SIZE_MAX || method[size])
		return refuse(err, "expected a method in capitals, such as GET, not \"%.40s\"",
			      method);
	/* CONNECT opens a tunnel, and TRACE and TRACK echo the headers. */
	if (!strcmp(method, "CONNECT") || !strcmp(method, "TRACE") || !strcmp(method, "TRACK"))
		return refuse(err, "the method %s is not supported", method);
	return 0;
}

static int read_glob(const char *text, struct route *route, struct sbx_error *err)
{
	const char *ambiguity, *stars;

	if (strpbrk(text, "?#"))
		return refuse(err, "a route judges the path alone, so it cannot hold ? or #");
	route->glob = normalise(text, strlen(text), &ambiguity);
	if (ambiguity)
		return refuse(err, "no request can match a path with %s", ambiguity);
	if (!route->glob)
		return error_memory(err);
	stars = strstr(route->glob, "**");
	if (stars && (stars[-1] != '/' || stars[2]))
		return refuse(err, "** can only be the path's last name");
	if (stars)
		route->glob[stars + 1 - route->glob] = '\0';
	return 0;
}

static bool is_any_host(const struct route *route)
{
	return !route->host.name[0] && reach_is_wildcard(route->host.ranges);
}

static int read_route(const char *text, bool has_secret, struct route *route, struct sbx_error *err)
{
	const char *rest = strchrnul(text, ' '), *path;
	auto_free char *host = NULL;
	int ret;

	snprintf(route->method, sizeof(route->method), "%.*s", (int)(rest - text), text);
	if (rest - text > METHOD_SIZE_MAX)
		rest = "";
	rest += strspn(rest, " ");
	route->scheme = take_scheme(&rest);
	if (route->scheme == ROUTE_EITHER && has_secret)
		route->scheme = ROUTE_HTTPS;
	path = strchr(rest, '/');
	if (!path || has_blanks(rest) || strstr(rest, "://"))
		return refuse(
			err,
			"expected METHOD HOST[:PORT]/PATH, such as \"GET api.example.com/repos/*\"");
	host = strndup(rest, path - rest);
	if (!host)
		return error_memory(err);
	route->has_ports = *find_port(host);
	if (route->has_ports && strchr(find_port(host) + 1, ':'))
		return refuse(err, "an IPv6 address needs brackets");
	ret = strcmp(route->method, "*") ? method_check(route->method, err) : 0;
	ret = ret ?: net_parse(host, SBX_NET_ALLOW, &route->host, err);
	if (!ret && has_secret && is_any_host(route))
		return refuse(err, "a secret cannot go to every host");
	return ret ?: read_glob(path, route, err);
}

int route_parse(const char *text, bool has_secret, struct route *route, struct sbx_error *err)
{
	int ret = strlen(text) > ROUTE_SIZE_MAX
			  ? refuse(err, "a route may take %d bytes", ROUTE_SIZE_MAX)
			  : read_route(text, has_secret, route, err);

	if (ret)
		error_prefix(err, "\"%.300s\"", text);
	return ret;
}

void route_done(struct route *route)
{
	free(take_ptr(&route->glob));
}

bool route_names_address(const struct route *route)
{
	return !route->host.name[0] && !is_any_host(route);
}

bool route_has_host(const struct route *route, const struct url *url)
{
	const struct net_entry *host = &route->host;

	if (host->name[0])
		return url->name[0] && net_name_matches(host->name, url->name);
	/* Of the entries without a name, only "localhost" has two ranges. */
	if (url->name[0])
		return is_any_host(route) ||
		       (host->range_count == 2 && !strcmp(url->name, "localhost"));
	return reach_covers(&host->ranges[0], &url->address) ||
	       reach_covers(&host->ranges[host->range_count - 1], &url->address);
}

/* A star stays within a name, but as the whole last name it takes all the rest. */
static bool glob_matches(const char *glob, const char *path)
{
	const char *after_star = NULL, *retry = NULL;

	while (*glob || *path) {
		if (*glob == '*') {
			if (glob[-1] == '/' && !glob[1])
				return true;
			after_star = ++glob;
			retry = path;
		} else if (*glob == *path) {
			after_star = *glob == '/' ? NULL : after_star;
			glob++, path++;
		} else if (after_star && *retry && *retry != '/') {
			glob = after_star;
			path = retry += *retry == '%' ? 3 : 1;
		} else {
			return false;
		}
	}
	return true;
}

bool route_matches(const struct route *route, const char *method, const struct url *url)
{
	const struct sbx_net_rule *ports = route->host.ranges;

	if (url->ambiguity || route->scheme == (url->tls ? ROUTE_HTTP : ROUTE_HTTPS))
		return false;
	if (route->has_ports ? url->port < ports->port_min || url->port > ports->port_max
			     : url->port != default_port(url->tls))
		return false;
	return (!strcmp(route->method, "*") || !strcmp(route->method, method)) &&
	       route_has_host(route, url) && glob_matches(route->glob, url->path);
}

int header_check_name(const char *name, size_t size, struct sbx_error *err)
{
	static const char *const reserved[] = {
		"Host",		  "Content-Length",   "Transfer-Encoding",
		"Connection",	  "Keep-Alive",	      "Upgrade",
		"Expect",	  "Trailer",	      "TE",
		"HTTP2-Settings", "Proxy-Connection", "Proxy-Authorization",
	};

	if (!size || strspn(name, IN_TOKEN) < size)
		return refuse(err, "\"%.*s\" cannot name a header", size < 64 ? (int)size : 64,
			      name);
	for (size_t i = 0; i < ARRAY_SIZE(reserved); i++)
		if (strlen(reserved[i]) == size && !strncasecmp(name, reserved[i], size))
			return refuse(err, "the header %s cannot be set", reserved[i]);
	return 0;
}

bool header_value_is_valid(const char *value, size_t size)
{
	for (size_t i = 0; i < size; i++)
		if (is_control(value[i]) && value[i] != '\t')
			return false;
	return true;
}

bool header_overrides_route(const char *name, size_t size)
{
	static const char *const names[] = {
		"X-HTTP-Method-Override", "X-HTTP-Method",    "X-Method-Override", "X-Original-URL",
		"X-Rewrite-URL",	  "X-Forwarded-Host", "Forwarded",
	};
	char plain[32];

	/* CGI and its heirs cannot tell the two apart. */
	snprintf(plain, sizeof(plain), "%.*s", (int)size, name);
	for (char *at = plain; (at = strchr(at, '_'));)
		*at = '-';
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (!strcasecmp(plain, names[i]))
			return true;
	return false;
}
