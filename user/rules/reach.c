// SPDX-License-Identifier: MIT
#include "rules/reach.h"

#include <string.h>

#include "base/field.h"

#define SPECIAL(kind) "floor: " kind " addresses need an address rule in net.allow"
#define LOOPBACK SPECIAL("loopback")
#define LINK_LOCAL SPECIAL("link-local")
#define METADATA SPECIAL("metadata")
#define PRIVATE SPECIAL("private")
#define RESERVED SPECIAL("reserved")

struct block {
	uint8_t start[16];
	unsigned int bits;
	const char *rule;
};

/*
 * The first match counts. The metadata services are those of AWS and most others, Alibaba, Azure.
 */
static const struct block blocks_v4[] = {
	{ { 169, 254, 169, 254 }, 32, METADATA },
	{ { 100, 100, 100, 200 }, 32, METADATA },
	{ { 168, 63, 129, 16 }, 32, METADATA },
	{ { 0 }, 8, LOOPBACK },
	{ { 127 }, 8, LOOPBACK },
	{ { 169, 254 }, 16, LINK_LOCAL },
	{ { 10 }, 8, PRIVATE },
	{ { 100, 64 }, 10, PRIVATE },
	{ { 172, 16 }, 12, PRIVATE },
	{ { 192, 168 }, 16, PRIVATE },
	{ { 192, 0, 0 }, 24, RESERVED },
	{ { 198, 18 }, 15, RESERVED },
	{ { 224 }, 3, RESERVED },
	{ { 0 }, 0, NULL },
};

static const struct block blocks_v6[] = {
	{ { 0 }, 127, LOOPBACK },
	{ { 0xfd, 0x00, 0x0e, 0xc2, [14] = 0x02, 0x54 }, 128, METADATA },
	{ { 0xfc }, 7, PRIVATE },
	{ { 0xfe, 0x80 }, 10, LINK_LOCAL },
	{ { 0x20, 0x01 }, 32, RESERVED }, /* Teredo, which hides an IPv4 address */
	{ { 0x20 }, 3, NULL },
	{ { 0 }, 0, RESERVED },
};

static bool starts_with(const uint8_t *address, const uint8_t *start, unsigned int bits)
{
	return !memcmp(address, start, bits / 8) &&
	       (!(bits % 8) || !((address[bits / 8] ^ start[bits / 8]) >> (8 - bits % 8)));
}

static const char *classify(const struct block *block, const uint8_t *address)
{
	while (!starts_with(address, block->start, block->bits))
		block++;
	return block->rule;
}

/* The IPv4 address that a mapped, NAT64 or 6to4 address leads to, or NULL. */
static const uint8_t *find_v4(const struct in6_addr *address)
{
	static const uint8_t nat64[12] = { 0x00, 0x64, 0xff, 0x9b }, six_to_four[] = { 0x20, 0x02 };

	if (IN6_IS_ADDR_V4MAPPED(address) || starts_with(address->s6_addr, nat64, 96))
		return address->s6_addr + 12;
	return starts_with(address->s6_addr, six_to_four, 16) ? address->s6_addr + 2 : NULL;
}

const char *reach_special(const struct in6_addr *address)
{
	const uint8_t *v4 = find_v4(address);

	return v4 ? classify(blocks_v4, v4) : classify(blocks_v6, address->s6_addr);
}

bool reach_is_private(const struct in6_addr *address)
{
	return !strcmp(reach_special(address) ?: "", PRIVATE);
}

bool reach_is_wildcard(const struct sbx_net_rule *range)
{
	return !range->mask[0] && !range->mask[1] && !range->mask[2] && !range->mask[3];
}

bool reach_covers(const struct sbx_net_rule *range, const struct in6_addr *address)
{
	for (int i = 0; i < 4; i++)
		if ((range->address[i] ^ address->s6_addr32[i]) & range->mask[i])
			return false;
	return true;
}

static int read_list(struct reach *reach, struct json_object *network, const char *key,
		     enum sbx_net_kind kind, struct sbx_error *err)
{
	auto_free const char **texts = field_texts(network, key);
	size_t count = 0;
	void *grown;

	if (!texts)
		return error_set(err, SBX_ERR_PROTOCOL, "the network's rules lack \"%s\"", key);
	while (texts[count])
		count++;
	grown = reallocarray(reach->rules, reach->count + count + 1, sizeof(*reach->rules));
	if (!grown)
		return error_memory(err);
	reach->rules = grown;
	for (size_t i = 0; i < count; i++, reach->count++) {
		struct reach_rule *rule = &reach->rules[reach->count];
		int ret = net_parse(texts[i], kind, &rule->entry, err);

		if (ret)
			return ret;
		if (asprintf(&rule->text, "net.%s: %s", key, texts[i]) < 0)
			return error_memory(err);
	}
	return 0;
}

int reach_read(struct reach *reach, struct json_object *network, struct sbx_error *err)
{
	int ret;

	*reach = (struct reach){ .audit = field_flag(network, "audit"),
				 .asks = field_flag(network, "ask"),
				 .direct_ports = json_object_get(
					 json_object_object_get(network, "direct_ports")) };
	ret = read_list(reach, network, "allow", SBX_NET_ALLOW, err);
	ret = ret ?: read_list(reach, network, "deny", SBX_NET_DENY, err);
	return ret ?: read_list(reach, network, "listen", SBX_NET_LISTEN, err);
}

void reach_done(struct reach *reach)
{
	for (size_t i = 0; i < reach->count; i++)
		free(reach->rules[i].text);
	free(reach->rules);
	json_object_put(reach->direct_ports);
	*reach = (struct reach){ 0 };
}

/* A name or an address. "*" matches either, unless it has to be named. */
struct target {
	const char *name;
	const struct in6_addr *address;
	uint16_t port;
	bool must_be_named;
};

static bool range_matches(const struct net_entry *entry, const struct sbx_net_rule *range,
			  const struct target *target)
{
	bool every_port = range->port_min <= 1 && range->port_max == UINT16_MAX;

	if (target->port ? target->port < range->port_min || target->port > range->port_max
			 : range->kind == SBX_NET_DENY && !every_port)
		return false;
	if (entry->name[0])
		return target->name && net_name_matches(entry->name, target->name);
	if (reach_is_wildcard(range))
		return !target->must_be_named;
	return target->address && reach_covers(range, target->address);
}

static const char *find(const struct reach *reach, enum sbx_net_kind kind,
			const struct target *target)
{
	for (const struct reach_rule *rule = reach->rules; rule < reach->rules + reach->count;
	     rule++)
		for (size_t i = 0; i < rule->entry.range_count; i++)
			if (rule->entry.ranges[i].kind == kind &&
			    range_matches(&rule->entry, &rule->entry.ranges[i], target))
				return rule->text;
	return NULL;
}

static struct ruling conclude(const struct reach *reach, const char *denied, const char *granted)
{
	if (denied || !granted)
		return (struct ruling){ reach->audit, true, denied ?: REACH_NO_GRANT };
	return (struct ruling){ true, false, granted };
}

struct ruling reach_name(const struct reach *reach, const char *name, uint16_t port)
{
	const struct target target = { name, NULL, port };

	return conclude(reach, find(reach, SBX_NET_DENY, &target),
			find(reach, SBX_NET_ALLOW, &target));
}

struct ruling reach_directly(const struct reach *reach, bool to_localhost, uint16_t port)
{
	struct json_object *ports = reach->direct_ports;
	bool passes = !ports;

	for (size_t i = 0; !passes && to_localhost && json_object_is_type(ports, json_type_array) &&
			   i < json_object_array_length(ports);
	     i++)
		passes = json_object_get_int(json_object_array_get_idx(ports, i)) == port;
	return conclude(reach, passes ? NULL : "net.direct: false", "");
}

bool reach_may_ask(const struct reach *reach, struct ruling ruling)
{
	return reach->asks && !ruling.allowed && !strcmp(ruling.rule, REACH_NO_GRANT);
}

/* The kernel takes the unspecified address for loopback, and NAT64 leads to an IPv4 host. */
const char *reach_denial(const struct reach *reach, const struct in6_addr *address, uint16_t port)
{
	struct in6_addr meant = { .s6_addr = { [10] = 0xff, 0xff, 127, 0, 0, 1 } };
	const uint8_t *v4 = find_v4(address);

	if (v4 && (v4[0] || v4[1] || v4[2] || v4[3]))
		memcpy(meant.s6_addr + 12, v4, 4);
	else if (!v4)
		meant = IN6_IS_ADDR_UNSPECIFIED(address) ? in6addr_loopback : *address;
	return find(reach, SBX_NET_DENY, &(struct target){ NULL, address, port })
		       ?: find(reach, SBX_NET_DENY, &(struct target){ NULL, &meant, port });
}

/* Audit mode does not open what is not public. */
static struct ruling judge_address(const struct reach *reach, const struct in6_addr *address,
				   uint16_t port, const char *granted)
{
	const char *denied = reach_denial(reach, address, port);
	const char *special = reach_special(address);
	const char *named =
		find(reach, SBX_NET_ALLOW, &(struct target){ NULL, address, port, special });

	if (special && !named)
		return (struct ruling){ false, true, denied ?: special };
	return conclude(reach, denied, named ?: granted);
}

struct ruling reach_address(const struct reach *reach, const struct in6_addr *address,
			    uint16_t port)
{
	return judge_address(reach, address, port, NULL);
}

struct ruling reach_resolved(const struct reach *reach, const struct in6_addr *address,
			     uint16_t port)
{
	return judge_address(reach, address, port, "");
}
