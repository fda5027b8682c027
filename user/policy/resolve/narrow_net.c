// SPDX-License-Identifier: MIT
/* The network's half of narrow.h. */
#include <arpa/inet.h>
#include <string.h>

#include "base/field.h"
#include "policy/limits.h"
#include "policy/resolve/http.h"
#include "policy/resolve/narrow.h"
#include "policy/resolve/prefixes.h"
#include "policy/rule.h"
#include "rules/reach.h"
#include "rules/route.h"

#define MAPPED_BITS 96
#define KEY_SIZE (NET_NAME_MAX + 4)

/* One range of an entry. */
struct side {
	const char *name;
	const struct sbx_net_rule *range;
	bool host_mode;
	bool any_host_port;
};

/* In a private network "*" stands for names and public addresses, and on the host for addresses. */
static bool holds(const struct side *outer, const struct side *inner)
{
	const struct in6_addr *address = (const struct in6_addr *)inner->range->address;

	if (*outer->name)
		return *inner->name && net_name_matches(outer->name, inner->name);
	if (reach_is_wildcard(outer->range))
		return outer->host_mode || reach_is_wildcard(inner->range) ||
		       (!~inner->range->mask[3] && !reach_special(address));
	for (int i = 0; i < 4; i++)
		if (outer->range->mask[i] & ~inner->range->mask[i])
			return false;
	return reach_covers(outer->range, address);
}

static void spell_host(struct buffer *out, const struct side *side)
{
	const struct in6_addr *address = (const struct in6_addr *)side->range->address;
	char text[INET6_ADDRSTRLEN];
	int bits = 0;

	for (int i = 0; i < 4; i++)
		bits += __builtin_popcount(side->range->mask[i]);
	if (*side->name || !bits)
		buffer_printf(out, "%s:", *side->name ? side->name : "*");
	else if (IN6_IS_ADDR_V4MAPPED(address))
		buffer_printf(out, "%s/%d:",
			      inet_ntop(AF_INET, &address->s6_addr32[3], text, sizeof(text)),
			      bits - MAPPED_BITS);
	else
		buffer_printf(out, "[%s]/%d:", inet_ntop(AF_INET6, address, text, sizeof(text)),
			      bits);
}

static int add_entry(struct policy *result, enum rule_kind kind, const char *text,
		     struct sbx_error *err)
{
	struct rule *rule;

	if (result->rule_count >= SBX_BLAME_AT_END)
		return error_set(err, SBX_ERR_LIMIT,
				 "the network's rules overlap in too many ways");
	rule = policy_add_rule(result, kind, ORIGIN_USER, "net.%s: %s", rule_infos[kind].key, text);
	return rule ? policy_set_destination(result, rule, text, err) : error_memory(err);
}

/* The side whose hosts all lie within the other's, or NULL. */
static const struct side *narrower_side(const struct side *a, const struct side *b)
{
	if (holds(a, b))
		return b;
	return holds(b, a) ? a : NULL;
}

static int add_overlap(struct policy *result, const struct side *a, const struct side *b,
		       struct sbx_error *err)
{
	const struct sbx_net_rule *x = a->range, *y = b->range;
	unsigned int first = x->port_min > y->port_min ? x->port_min : y->port_min;
	unsigned int last = x->port_max < y->port_max ? x->port_max : y->port_max;
	const struct side *inner = narrower_side(a, b);
	bool listens = x->kind == SBX_NET_LISTEN;
	auto_buffer struct buffer text = { 0 };

	if (!first)
		first = 1;
	if (x->kind != y->kind || x->kind == SBX_NET_DENY || first > last || !inner)
		return 0;
	if (!listens)
		spell_host(&text, inner);
	else if (a->any_host_port || b->any_host_port)
		buffer_add_text(&text, NET_ANY_HOST_PORT);
	buffer_printf(&text, "%u", first);
	if (last > first)
		buffer_printf(&text, "-%u", last);
	if (text.failed)
		return error_memory(err);
	return add_entry(result, listens ? RULE_NET_LISTEN : RULE_NET_ALLOW, text.data, err);
}

/*
 * A side can hold another only if its key begins the other's. The key has the kind of rule, and
 * then a name backwards or the bits of an address.
 */
static const char *make_key(char key[KEY_SIZE], const char *name, const struct sbx_net_rule *range)
{
	const uint8_t *mask = (const uint8_t *)range->mask;
	const uint8_t *address = (const uint8_t *)range->address;
	size_t size = 0;

	key[size++] = (char)('0' + range->kind);
	for (size_t at = strlen(name); at && name[at - 1] != '*'; at--)
		key[size++] = name[at - 1];
	for (int bit = 0; !*name && bit < 128 && mask[bit / 8] << bit % 8 & 0x80; bit++)
		key[size++] = address[bit / 8] << bit % 8 & 0x80 ? '+' : '-';
	key[size] = '\0';
	return key;
}

static int index_sides(struct prefixes *sides, const struct reach *reach)
{
	char key[KEY_SIZE];

	for (size_t i = 0; i < reach->count; i++) {
		const struct net_entry *entry = &reach->rules[i].entry;

		for (size_t j = 0; j < entry->range_count && entry->ranges->kind != SBX_NET_DENY;
		     j++)
			prefixes_add(sides, make_key(key, entry->name, &entry->ranges[j]), i);
	}
	return prefixes_sort(sides);
}

static int add_overlaps(const struct narrowing *narrowing, const struct net_entry *own,
			const struct reach *parent, struct prefixes *sides, struct sbx_error *err)
{
	const size_t *numbers = NULL;
	char key[KEY_SIZE];
	ssize_t count;
	int ret = 0;

	for (size_t i = 0; i < own->range_count; i++)
		prefixes_find(sides, make_key(key, own->name, &own->ranges[i]));
	count = prefixes_take(sides, &numbers);
	for (ssize_t at = 0; !ret && at < count; at++) {
		const struct net_entry *other = &parent->rules[numbers[at]].entry;

		for (size_t i = 0; !ret && i < own->range_count * other->range_count; i++) {
			const struct side a = { own->name, &own->ranges[i % own->range_count],
						narrowing->own->flags & SBX_TABLE_HOST_NET,
						own->any_host_port };
			const struct side b = { other->name, &other->ranges[i / own->range_count],
						narrowing->parent->flags & SBX_TABLE_HOST_NET,
						other->any_host_port };

			ret = add_overlap(narrowing->result, &a, &b, err);
		}
	}
	return count < 0 ? error_memory(err) : ret;
}

static int add_denies(struct policy *result, const struct reach *reach, struct sbx_error *err)
{
	int ret = 0;

	for (size_t i = 0; !ret && i < reach->count; i++)
		if (reach->rules[i].entry.ranges->kind == SBX_NET_DENY)
			ret = add_entry(result, RULE_NET_DENY,
					strchr(reach->rules[i].text, ' ') + 1, err);
	return ret;
}

static bool has_route(const struct policy *policy, const struct rule *rule)
{
	for_each_rule(it, policy)
		if (it->kind == RULE_NET_HTTP && !strcmp(it->text, rule->text) &&
		    !strcmp(it->http.prefix ?: "", rule->http.prefix ?: ""))
			return true;
	return false;
}

/* Whether net.allow opens the route's name on each of its few ports. */
static bool allows_route(const struct reach *reach, const struct rule *rule)
{
	auto_route struct route route = { 0 };
	bool all = !rule->http.secret && !route_parse(rule->http.route, false, &route, NULL) &&
		   route.host.name[0];

	for (size_t i = 0; all && i < route.host.range_count; i++)
		all = route.host.ranges[i].port_min == route.host.ranges[i].port_max &&
		      reach_name(reach, route.host.name, route.host.ranges[i].port_min).allowed;
	return all;
}

/* The routes of FROM that the other allows whole, or with TWINS also has itself. */
static int add_routes(struct policy *result, const struct policy *from, const struct policy *twins,
		      const struct reach *other, struct sbx_error *err)
{
	int ret = 0;

	for (const struct rule *rule = from->rules; !ret && rule < from->rules + from->rule_count;
	     rule++)
		if (rule->kind == RULE_NET_HTTP &&
		    ((twins && has_route(twins, rule)) || allows_route(other, rule)))
			ret = http_copy_rule(result, rule, err);
	return ret;
}

static int read_reach(struct reach *reach, const struct policy *policy, struct sbx_error *err)
{
	auto_json struct json_object *network = policy_network(policy, false);

	return reach_read(reach, network, err);
}

int narrow_network(const struct narrowing *narrowing, struct sbx_error *err)
{
	auto_cleanup(reach_done) struct reach own = { 0 };
	auto_cleanup(reach_done) struct reach parent = { 0 };
	auto_prefixes struct prefixes sides = { 0 };
	struct policy *result = narrowing->result;
	int ret = read_reach(&own, narrowing->own, err);

	ret = ret ?: read_reach(&parent, narrowing->parent, err);
	if (!ret && index_sides(&sides, &parent))
		return error_memory(err);
	for (size_t i = 0; !ret && i < own.count; i++)
		ret = add_overlaps(narrowing, &own.rules[i].entry, &parent, &sides, err);
	ret = ret ?: add_denies(result, &own, err);
	ret = ret ?: add_denies(result, &parent, err);
	ret = ret ?: add_routes(result, narrowing->own, narrowing->parent, &parent, err);
	return ret ?: add_routes(result, narrowing->parent, NULL, &own, err);
}
