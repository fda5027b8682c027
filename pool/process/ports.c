// SPDX-License-Identifier: MIT
#include "pool/process/ports.h"

#include <string.h>

#include <sbx_net.h>

#include "rules/reach.h"

/* Whatever the rules say, so that refusals are reported and a live change can open them. */
static const uint16_t usual[] = { SBX_PROXY_PORT, SBX_RESOLVER_PORT, 22, 80, 443 };

/* The sandbox's own server needs the port of a net.listen rule. */
static bool is_taken(const struct ports *ports, const struct reach *reach, unsigned int number)
{
	for (size_t i = 0; i < ports->count; i++)
		if (ports->numbers[i] == number)
			return true;
	for (size_t i = 0; i < reach->count; i++) {
		const struct sbx_net_rule *range = reach->rules[i].entry.ranges;

		if (range->kind == SBX_NET_LISTEN && number >= range->port_min &&
		    number <= range->port_max)
			return true;
	}
	return false;
}

/* Adds all of the range or, if that does not fit, none. */
static bool add_range(struct ports *ports, const struct reach *reach,
		      const struct sbx_net_rule *range)
{
	const size_t before = ports->count;

	for (unsigned int number = range->port_min ?: 1; number <= range->port_max; number++) {
		if (is_taken(ports, reach, number))
			continue;
		if (ports->count == WORKER_LISTENERS_MAX) {
			ports->count = before;
			return false;
		}
		ports->numbers[ports->count++] = number;
	}
	return true;
}

int ports_list(const struct spec *spec, struct ports *ports)
{
	auto_free char *text = strndup(spec->network, spec->header->network_size);
	auto_json struct json_object *network = text ? json_tokener_parse(text) : NULL;
	auto_cleanup(reach_done) struct reach reach = { 0 };
	int ret = reach_read(&reach, network, NULL);

	for (size_t i = 0; !ret && i < ARRAY_SIZE(usual); i++)
		if (usual[i] < IPPORT_RESERVED || !is_taken(ports, &reach, usual[i]))
			ports->numbers[ports->count++] = usual[i];
	for (const struct reach_rule *rule = reach.rules; !ret && rule < reach.rules + reach.count;
	     rule++) {
		for (size_t i = 0; i < rule->entry.range_count; i++) {
			const struct sbx_net_rule *range = &rule->entry.ranges[i];
			const bool is_hopeless = ports->gap && range->port_max - range->port_min >=
								       WORKER_LISTENERS_MAX;

			if (range->kind == SBX_NET_ALLOW && !is_hopeless &&
			    !add_range(ports, &reach, range) && !ports->gap)
				ports->gap = strdup(rule->text);
		}
	}
	return ret;
}

void ports_done(struct ports *ports)
{
	free(ports->gap);
}
