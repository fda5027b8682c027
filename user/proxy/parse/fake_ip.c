// SPDX-License-Identifier: MIT
#include "proxy/parse/fake_ip.h"

#include <stdlib.h>
#include <string.h>

#define PROBES 16

struct fake_ip {
	bool used_again;
	char name[];
};

void fake_ips_done(struct fake_ips *fake_ips)
{
	for (size_t i = 0; i < FAKE_IP_NAMES_MAX; i++) {
		free(fake_ips->slots[fake_ips->taken[i]]);
		fake_ips->slots[fake_ips->taken[i]] = NULL;
		fake_ips->taken[i] = 0;
	}
}

static uint32_t slot_of(const struct in6_addr *address)
{
	return ntohl(address->s6_addr32[3]) - SBX_FAKE_IP_NETWORK;
}

bool fake_ip_in_range(const struct in6_addr *address)
{
	return IN6_IS_ADDR_V4MAPPED(address) && slot_of(address) < FAKE_IP_SLOTS;
}

/* FNV-1a */
static uint64_t hash_name(const char *name)
{
	uint64_t hash = 0xcbf29ce484222325;

	for (; *name; name++)
		hash = (hash ^ (uint8_t)*name) * 0x100000001b3;
	return hash;
}

/* Returns the slot that holds NAME, else a free one, else 0. Forgetting leaves gaps to look past.
 */
static uint32_t find_slot(const struct fake_ips *fake_ips, const char *name)
{
	const uint64_t hash = hash_name(name);
	uint32_t vacant = 0;

	for (uint64_t probe = 0; probe < PROBES; probe++) {
		const uint32_t slot = (hash + probe * (hash >> 32 | 1)) % FAKE_IP_SLOTS;

		/* Some clients take an address that ends in 0 or 255 for a network's. */
		if (slot % 256 == 0 || slot % 256 == 255)
			continue;
		if (!fake_ips->slots[slot])
			vacant = vacant ?: slot;
		else if (!strcmp(fake_ips->slots[slot]->name, name))
			return slot;
	}
	return vacant;
}

/* Frees a place in the ring. A name that was used since the last round gets another. */
static uint32_t *make_room(struct fake_ips *fake_ips)
{
	for (;;) {
		uint32_t *place = &fake_ips->taken[fake_ips->hand++ % FAKE_IP_NAMES_MAX];
		struct fake_ip **old = &fake_ips->slots[*place];

		if (!*old || !(*old)->used_again) {
			free(*old);
			*old = NULL;
			return place;
		}
		(*old)->used_again = false;
	}
}

bool fake_ip_assign(struct fake_ips *fake_ips, const char *name, struct in6_addr *address)
{
	const uint32_t slot = find_slot(fake_ips, name), v4 = htonl(SBX_FAKE_IP_NETWORK + slot);
	const size_t size = strlen(name) + 1;
	struct fake_ip *fake_ip = fake_ips->slots[slot];

	if (fake_ip) {
		fake_ip->used_again = true;
	} else {
		fake_ip = slot ? calloc(1, sizeof(*fake_ip) + size) : NULL;
		if (!fake_ip)
			return false;
		memcpy(fake_ip->name, name, size);
		*make_room(fake_ips) = slot;
		fake_ips->slots[slot] = fake_ip;
	}
	*address = address_from_v4(&v4);
	return true;
}

const char *fake_ip_name(struct fake_ips *fake_ips, const struct in6_addr *address)
{
	struct fake_ip *fake_ip =
		fake_ip_in_range(address) ? fake_ips->slots[slot_of(address)] : NULL;

	if (!fake_ip)
		return NULL;
	fake_ip->used_again = true;
	return fake_ip->name;
}
