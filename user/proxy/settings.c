// SPDX-License-Identifier: MIT
#include "proxy/settings.h"

#include <event2/http.h>
#include <nettle/base64.h>
#include <string.h>

#include "base/field.h"
#include "protocol/proxy_start.h"
#include "proxy/parse/span.h"
#include "rules/reach.h"

#define DNS_PORT 53
#define HTTP_PORT 80
#define SSH_PORT 22
#define SCHEME "http://"

DEFINE_CLEANUP(struct evhttp_uri *, evhttp_uri_free)

static int read_credentials(struct upstream *upstream, const char *encoded, struct sbx_error *err)
{
	size_t size = 0;
	auto_free char *plain = evhttp_uridecode(encoded, 0, &size);

	if (!plain)
		return error_memory(err);
	if (!strchr(encoded, ':') || size > SETTINGS_CREDENTIALS_MAX)
		return error_set(err, SBX_ERR_INVALID, "expected USER:PASSWORD of at most %d bytes",
				 SETTINGS_CREDENTIALS_MAX);
	base64_encode_raw(stpcpy(upstream->authorization, "Basic "), size, (uint8_t *)plain);
	return 0;
}

static bool read_host(struct upstream *upstream, const char *host)
{
	int brackets = host[0] == '[';
	struct in6_addr address;

	if (!address_parse(host, strlen(host), &address))
		return net_name_read(host, strlen(host), upstream->host);
	snprintf(upstream->host, sizeof(upstream->host), "%.*s", (int)strlen(host) - 2 * brackets,
		 host + brackets);
	return true;
}

/* With a DEFAULT_PORT of 0, the port is required. NAME is for errors. */
static int read_upstream(struct upstream *upstream, const char *name, const char *text,
			 int default_port, struct sbx_error *err)
{
	auto_cleanup(evhttp_uri_free_ptr) struct evhttp_uri *uri = evhttp_uri_parse(text);
	const char *credentials = uri ? evhttp_uri_get_userinfo(uri) : NULL;
	const int port =
		uri && evhttp_uri_get_port(uri) >= 0 ? evhttp_uri_get_port(uri) : default_port;
	int ret = 0;

	if (!uri || strncmp(text, SCHEME, strlen(SCHEME)) != 0 || !port ||
	    strlen(evhttp_uri_get_path(uri) ?: "") > 1 || strpbrk(text, "?#") ||
	    !read_host(upstream, evhttp_uri_get_host(uri) ?: ""))
		ret = error_set(
			err, SBX_ERR_INVALID,
			"expected http://[USER:PASSWORD@]HOST:PORT, with USER and PASSWORD percent-encoded");
	else if (credentials)
		ret = read_credentials(upstream, credentials, err);
	if (ret)
		error_prefix(err, "%s", name);
	else
		upstream->port = port;
	return ret;
}

static int read_resolver(struct settings *settings, const char *text, struct sbx_error *err)
{
	union socket_address socket;
	int size = sizeof(socket);

	if (evutil_parse_sockaddr_port(text, &socket.any, &size) ||
	    !address_from_socket(&socket.any, &settings->resolver, &settings->resolver_port))
		return error_set(err, SBX_ERR_INVALID,
				 "proxy.resolver: expected ADDRESS[:PORT], not \"%.100s\"", text);
	settings->resolver_port = settings->resolver_port ?: DNS_PORT;
	return 0;
}

int settings_read(struct settings *settings, struct sbx_error *err)
{
	const char *upstream = getenv(PROXY_ENV_UPSTREAM), *resolver = getenv(PROXY_ENV_RESOLVER);
	int ret;

	*settings = (struct settings){ .ca_file = getenv(PROXY_ENV_CA_FILE) };
	if (settings->ca_file && settings->ca_file[0] != '/')
		return error_set(err, SBX_ERR_INVALID,
				 "proxy.ca_file: expected an absolute path, not \"%.100s\"",
				 settings->ca_file);
	ret = upstream ? read_upstream(&settings->upstream, "proxy.upstream", upstream, 0, err) : 0;
	return ret || !resolver ? ret : read_resolver(settings, resolver, err);
}

/* A variable for another kind of proxy, such as SOCKS, is passed over. */
static int read_variable(struct upstream *upstream, struct json_object *network, const char *name,
			 struct sbx_error *err)
{
	const char *text = field_text(network, name) ?: "";
	auto_buffer struct buffer url = { 0 };

	*upstream = (struct upstream){ 0 };
	buffer_printf(&url, "%s%s", strstr(text, "://") ? "" : SCHEME, text);
	if (url.failed)
		return error_memory(err);
	if (!*text || strncmp(url.data, SCHEME, strlen(SCHEME)) != 0)
		return 0;
	return read_upstream(upstream, name, url.data, HTTP_PORT, err);
}

int settings_take_callers(struct settings *settings, struct json_object *network,
			  struct sbx_error *err)
{
	if (settings->upstream.port)
		return 0;
	free(settings->no_proxy);
	settings->no_proxy = strdup(field_text(network, "no_proxy") ?: "");
	if (!settings->no_proxy)
		return error_memory(err);
	return read_variable(&settings->for_http, network, "http_proxy", err)
		       ?: read_variable(&settings->for_https, network, "https_proxy", err);
}

/* A name in no_proxy stands for those below it too, with or without a leading dot or "*.". */
static bool is_exempted_by(struct span word, const struct endpoint *target)
{
	char text[ENDPOINT_TEXT_SIZE];
	struct net_entry entry;
	const char *name = text;
	size_t skipped;

	snprintf(text, sizeof(text), "%.*s", SPAN_ARGUMENTS(word));
	if (text[0] == '.' || (text[0] == '*' && text[1] == '.'))
		name = strchr(text, '.') + 1;
	if (net_parse(name, SBX_NET_DENY, &entry, NULL) || target->port < entry.ranges->port_min ||
	    target->port > entry.ranges->port_max)
		return false;
	if (!entry.name[0])
		return reach_is_wildcard(entry.ranges) ||
		       (!target->name[0] && reach_covers(entry.ranges, &target->address));
	if (strlen(target->name) < strlen(entry.name))
		return false;
	skipped = strlen(target->name) - strlen(entry.name);
	return !strcmp(target->name + skipped, entry.name) &&
	       (!skipped || target->name[skipped - 1] == '.');
}

const struct upstream *settings_upstream(const struct settings *settings,
					 const struct endpoint *target, bool is_http)
{
	const struct upstream *callers = is_http ? &settings->for_http : &settings->for_https;

	if (settings->upstream.port)
		return &settings->upstream;
	/* ssh does not read those variables. */
	if (!callers->port || target->port == SSH_PORT)
		return NULL;
	for (const char *at = settings->no_proxy; *(at += strspn(at, ", \t"));) {
		const struct span word = { at, strcspn(at, ", \t") };

		if (is_exempted_by(word, target))
			return NULL;
		at += word.size;
	}
	return callers;
}

const char *settings_system_bundle(void)
{
	static const char *const paths[] = { "/etc/pki/tls/certs/ca-bundle.crt",
					     "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem" };
	const char *usual = "/etc/ssl/certs/ca-certificates.crt";

	for (size_t i = 0; access(usual, R_OK) && i < ARRAY_SIZE(paths); i++)
		usual = paths[i];
	return usual;
}
