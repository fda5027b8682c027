// SPDX-License-Identifier: MIT
#include "rules/net.h"

#include <arpa/inet.h>
#include <string.h>

#define DIGITS "0123456789"
#define LABEL_CHARACTERS "abcdefghijklmnopqrstuvwxyz_-" DIGITS
#define LABEL_SIZE_MAX 63

#define refuse(err, ...) error_set(err, SBX_ERR_INVALID, __VA_ARGS__)

/* Returns the number of up to five digits at *TEXT and moves past it, or returns -1. */
static long take_number(const char **text)
{
	size_t digits = strspn(*text, DIGITS);
	long number = digits && digits <= 5 ? strtol(*text, NULL, 10) : -1;

	*text += digits;
	return number;
}

static int parse_ports(const char *text, struct sbx_net_rule *range, struct sbx_error *err)
{
	long low, high;

	if (!strcmp(text, "*"))
		return 0;
	low = high = take_number(&text);
	if (*text == '-') {
		text++;
		high = take_number(&text);
	}
	if (*text || low < 1 || high < low || high > UINT16_MAX)
		return refuse(err, "expected a port from 1 to 65535, or a range such as 8000-8100");
	range->port_min = low;
	range->port_max = high;
	return 0;
}

static bool set_address(struct sbx_net_rule *range, const char *text, long bits)
{
	uint8_t address[16] = { [10] = 0xff, 0xff }, mask[16] = { 0 };
	bool v4 = inet_pton(AF_INET, text, address + 12) == 1;

	if (!v4 && inet_pton(AF_INET6, text, address) != 1)
		return false;
	if (bits < 0)
		bits = 128;
	else if (v4)
		bits += 96;
	if (bits > 128)
		return false;
	for (long bit = 0; bit < bits; bit++)
		mask[bit / 8] |= 0x80 >> bit % 8;
	for (size_t i = 0; i < sizeof(address); i++)
		address[i] &= mask[i];
	memcpy(range->address, address, sizeof(address));
	memcpy(range->mask, mask, sizeof(mask));
	return true;
}

/* A last label that starts with a digit is a mistyped address, such as 10.0.0 or 0x7f.1. */
static bool is_name(const char *name)
{
	for (;;) {
		size_t size = strspn(name, LABEL_CHARACTERS);

		if (!size || size > LABEL_SIZE_MAX || name[0] == '-')
			return false;
		if (name[size] != '.')
			return !name[size] && !strchr(DIGITS, name[0]);
		name += size + 1;
	}
}

bool net_name_read(const char *text, size_t size, char name[NET_NAME_MAX + 1])
{
	size -= size && text[size - 1] == '.';
	if (size > NET_NAME_MAX || memchr(text, '\0', size))
		return false;
	for (size_t i = 0; i < size; i++)
		name[i] = (char)(text[i] >= 'A' && text[i] <= 'Z' ? text[i] + 'a' - 'A' : text[i]);
	name[size] = '\0';
	return is_name(name);
}

static bool set_name(struct net_entry *entry, const char *host, bool has_ports)
{
	struct sbx_net_rule *ranges = entry->ranges;
	size_t star = strncmp(host, "*.", 2) ? 0 : 2;

	memcpy(entry->name, host, star);
	if (!net_name_read(host + star, strlen(host + star), entry->name + star))
		return false;
	ranges[1] = ranges[0];
	if (!strcmp(entry->name, "localhost")) {
		entry->name[0] = '\0';
		entry->range_count = 2;
		return set_address(&ranges[0], "127.0.0.1",
				   ranges->kind == SBX_NET_DENY ? 8 : 32) &&
		       set_address(&ranges[1], "::1", 128);
	}
	if (!has_ports && ranges->kind != SBX_NET_DENY) {
		ranges[0].port_min = ranges[0].port_max = 80;
		ranges[1].port_min = ranges[1].port_max = 443;
		entry->range_count = 2;
	}
	return true;
}

/* Accepts ADDRESS and ADDRESS/BITS, with brackets around the address or around both. */
static bool set_network(struct sbx_net_rule *range, char *host)
{
	char *closer = host[0] == '[' ? strchr(host, ']') : NULL;
	char *slash;
	long bits = -1;

	if (closer && (!closer[1] || closer[1] == '/')) {
		memmove(closer, closer + 1, strlen(closer));
		host++;
	}
	slash = strchr(host, '/');
	if (slash) {
		const char *rest = slash + 1;

		bits = take_number(&rest);
		if (bits < 0 || *rest)
			return false;
		*slash = '\0';
	}
	return set_address(range, host, bits);
}

/* The colon before the ports, or NULL. Those of an IPv6 address are not it. */
static char *find_ports(char *text)
{
	char *after = strchr(text, ']') ?: strchr(text, '/');
	char *colon = strchr(after ?: text, ':');

	return colon && !strchr(colon + 1, ':') ? colon : NULL;
}

static int parse_destination(const char *text, struct net_entry *entry, struct sbx_error *err)
{
	auto_free char *host = strdup(text);
	char *colon = host ? find_ports(host) : NULL;
	bool is_address;
	int ret;

	if (!host)
		return error_memory(err);
	if (strstr(text, "://"))
		return refuse(err, "expected HOST or HOST:PORT, not a URL");
	if (colon) {
		*colon = '\0';
		ret = parse_ports(colon + 1, entry->ranges, err);
		if (ret)
			return ret;
	}
	if (!strcmp(host, "*"))
		return 0;
	is_address = strpbrk(host, "[/:") || strspn(host, DIGITS ".") == strlen(host);
	if (is_address ? set_network(entry->ranges, host) : set_name(entry, host, colon))
		return 0;
	return refuse(
		err,
		"expected an address or an ASCII name, such as 10.0.0.0/8, [::1]:8080, example.org or *.example.org:443");
}

int net_parse(const char *text, enum sbx_net_kind kind, struct net_entry *out,
	      struct sbx_error *err)
{
	struct net_entry entry = {
		.ranges = { { .port_max = UINT16_MAX, .kind = kind } },
		.range_count = 1,
	};
	int ret;

	entry.any_host_port = kind == SBX_NET_LISTEN &&
			      !strncmp(text, NET_ANY_HOST_PORT, strlen(NET_ANY_HOST_PORT));
	if (kind == SBX_NET_LISTEN)
		ret = parse_ports(entry.any_host_port ? text + strlen(NET_ANY_HOST_PORT) : text,
				  entry.ranges, err);
	else
		ret = parse_destination(text, &entry, err);
	if (ret)
		error_prefix(err, "\"%.300s\"", text);
	else
		*out = entry;
	return ret;
}

bool net_name_matches(const char *pattern, const char *name)
{
	size_t tail = strlen(pattern) - 1, size = strlen(name);

	if (pattern[0] != '*')
		return !strcmp(pattern, name);
	return size > tail && !strcmp(pattern + 1, name + size - tail);
}

bool net_text_covers(const char *text, const char *name, uint16_t port)
{
	struct net_entry entry;

	if (net_parse(text, SBX_NET_ALLOW, &entry, NULL) || !entry.name[0] ||
	    !net_name_matches(entry.name, name))
		return false;
	for (size_t i = 0; i < entry.range_count; i++)
		if (port >= entry.ranges[i].port_min && port <= entry.ranges[i].port_max)
			return true;
	return false;
}
