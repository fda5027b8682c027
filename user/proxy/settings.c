// SPDX-License-Identifier: MIT
#include "proxy/settings.h"

#include <event2/http.h>
#include <nettle/base64.h>
#include <string.h>

#include "protocol/proxy_start.h"
#include "proxy/address.h"

#define DNS_PORT 53

DEFINE_CLEANUP(struct evhttp_uri *, evhttp_uri_free)

static int read_credentials(struct settings *settings, const char *encoded, struct sbx_error *err)
{
	size_t size = 0;
	auto_free char *plain = evhttp_uridecode(encoded, 0, &size);

	if (!plain)
		return error_memory(err);
	if (!strchr(encoded, ':') || size > SETTINGS_CREDENTIALS_MAX)
		return error_set(err, SBX_ERR_INVALID,
				 "proxy.upstream: expected USER:PASSWORD of at most %d bytes",
				 SETTINGS_CREDENTIALS_MAX);
	base64_encode_raw(stpcpy(settings->upstream_authorization, "Basic "), size, (uint8_t *)plain);
	return 0;
}

static bool read_host(struct settings *settings, const char *host)
{
	int brackets = host[0] == '[';
	struct in6_addr address;

	if (!address_parse(host, strlen(host), &address))
		return net_name_read(host, strlen(host), settings->upstream_host);
	snprintf(settings->upstream_host, sizeof(settings->upstream_host), "%.*s",
		 (int)strlen(host) - 2 * brackets, host + brackets);
	return true;
}

static int read_upstream(struct settings *settings, const char *text, struct sbx_error *err)
{
	auto_cleanup(evhttp_uri_free_ptr) struct evhttp_uri *uri = evhttp_uri_parse(text);
	const char *credentials = uri ? evhttp_uri_get_userinfo(uri) : NULL;

	if (!uri || strncmp(text, "http://", strlen("http://")) || evhttp_uri_get_port(uri) <= 0 ||
	    strlen(evhttp_uri_get_path(uri) ?: "") > 1 || strpbrk(text, "?#") ||
	    !read_host(settings, evhttp_uri_get_host(uri) ?: ""))
		return error_set(
			err, SBX_ERR_INVALID,
			"proxy.upstream: expected http://[USER:PASSWORD@]HOST:PORT, with USER and PASSWORD percent-encoded");
	settings->upstream_port = evhttp_uri_get_port(uri);
	return credentials ? read_credentials(settings, credentials, err) : 0;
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
	ret = upstream ? read_upstream(settings, upstream, err) : 0;
	return ret || !resolver ? ret : read_resolver(settings, resolver, err);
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
