// SPDX-License-Identifier: MIT
/* The keys of "network" that say what can be reached. */
#include <arpa/inet.h>
#include <ifaddrs.h>
#include <string.h>

#include "author/srt/srt.h"
#include "rules/net.h"
#include "rules/reach.h"

#define DIGITS "0123456789"
#define URL_SIZE 40

bool srt_is_domain(const char *text)
{
	const char *bracket = strchr(text, ']');
	const char *colon = strchrnul(bracket ?: text, ':');
	const char *host = strncmp(text, "*.", 2) ? text : text + 2;
	size_t size = colon - host;

	if (strchr(text, '/') || (*colon && (!colon[1] || colon[1 + strspn(colon + 1, DIGITS)])))
		return false;
	if (*text == '[' || (size == strlen("localhost") && !strncmp(text, "localhost", size)))
		return true;
	return memchr(host, '.', size) && host[size - 1] != '.';
}

/* With both of its proxies replaced, srt has nothing left that would read its lists. */
static bool ignores_lists(struct setting *setting)
{
	bool ignores = srt_get(setting->import, "network", "httpProxyPort") &&
		       srt_get(setting->import, "network", "socksProxyPort");

	if (ignores)
		setting_note(setting, FATE_KEPT, NULL,
			     "as in srt, your two proxies decide instead");
	return ignores;
}

static bool ranges_overlap(const struct sbx_net_rule *one, const struct sbx_net_rule *other)
{
	for (size_t i = 0; i < ARRAY_SIZE(one->mask); i++)
		if ((one->address[i] ^ other->address[i]) & one->mask[i] & other->mask[i])
			return false;
	return one->port_min <= other->port_max && other->port_min <= one->port_max;
}

/* Whether an entry of net.deny and one of net.allow have an address and a port in common. */
static bool addresses_overlap(const char *denied, const char *allowed)
{
	struct net_entry deny, allow;

	if (net_parse(denied, SBX_NET_DENY, &deny, NULL) ||
	    net_parse(allowed, SBX_NET_ALLOW, &allow, NULL) || deny.name[0] || allow.name[0])
		return false;
	for (size_t i = 0; i < deny.range_count; i++)
		for (size_t j = 0; j < allow.range_count; j++)
			if (ranges_overlap(&deny.ranges[i], &allow.ranges[j]))
				return true;
	return false;
}

static bool denies_allowed_address(const struct import *import, const char *denied)
{
	struct json_object *list = srt_get(import, "network", "allowedDomains");

	for (size_t i = 0; i < jsonc_count(list); i++)
		if (srt_is_domain(import_item(list, i)) &&
		    addresses_overlap(denied, import_item(list, i)))
			return true;
	return false;
}

static bool denies_own_proxy(const struct import *import, const char *denied)
{
	struct json_object *port = srt_get(import, "network", "httpProxyPort")
					   ?: srt_get(import, "network", "socksProxyPort");
	char proxy[URL_SIZE];

	snprintf(proxy, sizeof(proxy), "localhost:%d", json_object_get_int(port));
	return port && addresses_overlap(denied, proxy);
}

/* Returns whether ADDRESS is public, and then writes it as TEXT. */
static bool spell_public(const struct sockaddr *address, char text[INET6_ADDRSTRLEN])
{
	struct in6_addr mapped = { .s6_addr = { [10] = 0xff, 0xff } };
	const void *bytes = &mapped.s6_addr32[3];

	if (address && address->sa_family == AF_INET) {
		mapped.s6_addr32[3] = ((const struct sockaddr_in *)address)->sin_addr.s_addr;
	} else if (address && address->sa_family == AF_INET6) {
		mapped = ((const struct sockaddr_in6 *)address)->sin6_addr;
		bytes = &mapped;
	} else {
		return false;
	}
	return !reach_special(&mapped) &&
	       inet_ntop(address->sa_family, bytes, text, INET6_ADDRSTRLEN);
}

/* srt refuses a name that leads to this host. The floor does so only if the address is not public.
 */
static void deny_own_addresses(struct setting *setting)
{
	struct ifaddrs *list;

	if (getifaddrs(&list) < 0) {
		setting_note(setting, FATE_REFUSED, NULL,
			     "this host's addresses, to which no name may lead, cannot be listed");
		return;
	}
	for (const struct ifaddrs *at = list; at; at = at->ifa_next) {
		char text[INET6_ADDRSTRLEN];

		if (!spell_public(at->ifa_addr, text) ||
		    denies_allowed_address(setting->import, text))
			continue;
		import_destination(setting, text, true);
		import_note(setting->import, FATE_CHANGED, setting->key,
			    "no name may lead to this host, so net.deny has its present address %s",
			    text);
	}
	freeifaddrs(list);
}

void srt_allowed_domains(struct setting *setting)
{
	bool has_names = false;

	if (ignores_lists(setting))
		return;
	for (size_t i = 0; i < jsonc_count(setting->value); i++) {
		const char *text = import_item(setting->value, i);
		struct net_entry entry;

		if (!srt_is_domain(text) &&
		    !setting_may_widen(setting, text, "srt refuses settings with such a domain"))
			continue;
		import_destination(setting, text, false);
		has_names |= !net_parse(text, SBX_NET_ALLOW, &entry, NULL) && entry.name[0];
	}
	if (!has_names)
		return;
	setting_note(
		setting, FATE_CHANGED, NULL,
		"a name that leads to a private address, as on an intranet, also needs that address in net.allow");
	deny_own_addresses(setting);
}

static void deny_all(struct setting *setting, bool only_resolved)
{
	if (ignores_lists(setting))
		return;
	for (size_t i = 0; i < jsonc_count(setting->value); i++) {
		const char *text = import_item(setting->value, i);
		/* For srt, localhost is a name, and an allowed address wins over these. */
		bool yields = only_resolved || !strncasecmp(text, "localhost", strlen("localhost"));

		import_destination(setting, text, true);
		if (yields && denies_allowed_address(setting->import, text))
			setting_note(setting, FATE_CHANGED, text,
				     "here it also denies an address that allowedDomains lists");
		if (denies_own_proxy(setting->import, text))
			setting_note(setting, FATE_CHANGED, text, "here it also denies your proxy");
	}
}

void srt_denied_domains(struct setting *setting)
{
	deny_all(setting, false);
}

void srt_denied_addresses(struct setting *setting)
{
	deny_all(setting, true);
}

static void use_proxy(struct setting *setting, const char *scheme, const char *const *variables)
{
	int64_t port = json_object_get_int64(setting->value);
	struct import *import = setting->import;
	char url[URL_SIZE];

	if (port < 1 || port > UINT16_MAX) {
		setting_note(setting, FATE_REFUSED, NULL, "expected a port from 1 to 65535");
		return;
	}
	snprintf(url, sizeof(url), "%s://localhost:%d", scheme, (int)port);
	import_destination(setting, strrchr(url, '/') + 1, false);
	for (; *variables; variables++)
		import_set_variable(import, *variables, url);
}

void srt_http_proxy(struct setting *setting)
{
	static const char *const variables[] = { "HTTP_PROXY",	"http_proxy", "HTTPS_PROXY",
						 "https_proxy", "ALL_PROXY",  "all_proxy",
						 NULL };

	use_proxy(setting, "http", variables);
}

void srt_socks_proxy(struct setting *setting)
{
	static const char *const variables[] = { "SOCKS_PROXY", "socks_proxy", "FTP_PROXY",
						 "ftp_proxy", NULL };

	use_proxy(setting, "socks5h", variables);
}

void srt_sockets(struct setting *setting)
{
	for (size_t i = 0; i < jsonc_count(setting->value); i++) {
		auto_place struct place place = { 0 };

		if (place_take(&place, setting, import_item(setting->value, i), false, false) &&
		    setting_may_widen(setting, place.source, "srt ignores this list on Linux"))
			place_append(&place, setting->import, "net", "unix");
	}
}

void srt_all_sockets(struct setting *setting)
{
	if (!json_object_get_boolean(setting->value))
		return;
	import_append(setting->import, "net", "unix", json_object_new_string("/"));
	setting_note(
		setting, FATE_CHANGED, NULL,
		"a socket in /tmp, and before Landlock's ABI 9 one in /run, also needs its own entry in net.unix");
}
