// SPDX-License-Identifier: MIT
#include "proxy/parse/standin.h"

#include <stdlib.h>
#include <string.h>

#define PROBES 16

struct standin {
	bool used_again;
	char name[];
};

void standins_done(struct standins *standins)
{
	for (size_t i = 0; i < STANDIN_NAMES_MAX; i++) {
		free(standins->slots[standins->taken[i]]);
		standins->slots[standins->taken[i]] = NULL;
		standins->taken[i] = 0;
	}
}

static uint32_t slot_of(const struct in6_addr *address)
{
	return ntohl(address->s6_addr32[3]) - SBX_STANDIN_NETWORK;
}

bool standin_in_range(const struct in6_addr *address)
{
	return IN6_IS_ADDR_V4MAPPED(address) && slot_of(address) < STANDIN_SLOTS;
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
static uint32_t find_slot(const struct standins *standins, const char *name)
{
	const uint64_t hash = hash_name(name);
	uint32_t vacant = 0;

	for (uint64_t probe = 0; probe < PROBES; probe++) {
		const uint32_t slot = (hash + probe * (hash >> 32 | 1)) % STANDIN_SLOTS;

		/* Some clients take an address that ends in 0 or 255 for a network's. */
		if (slot % 256 == 0 || slot % 256 == 255 ||
		    slot == SBX_PROXY_ADDRESS - SBX_STANDIN_NETWORK)
			continue;
		if (!standins->slots[slot])
			vacant = vacant ?: slot;
		else if (!strcmp(standins->slots[slot]->name, name))
			return slot;
	}
	return vacant;
}

/* Frees a place in the ring. A name that was used since the last round gets another. */
static uint32_t *make_room(struct standins *standins)
{
	for (;;) {
		uint32_t *place = &standins->taken[standins->hand++ % STANDIN_NAMES_MAX];
		struct standin **old = &standins->slots[*place];

		if (!*old || !(*old)->used_again) {
			free(*old);
			*old = NULL;
			return place;
		}
		(*old)->used_again = false;
	}
}

bool standin_assign(struct standins *standins, const char *name, struct in6_addr *address)
{
	const uint32_t slot = find_slot(standins, name), v4 = htonl(SBX_STANDIN_NETWORK + slot);
	const size_t size = strlen(name) + 1;
	struct standin *standin = standins->slots[slot];

	if (standin) {
		standin->used_again = true;
	} else {
		standin = slot ? calloc(1, sizeof(*standin) + size) : NULL;
		if (!standin)
			return false;
		memcpy(standin->name, name, size);
		*make_room(standins) = slot;
		standins->slots[slot] = standin;
	}
	*address = address_from_v4(&v4);
	return true;
}

const char *standin_name(struct standins *standins, const struct in6_addr *address)
{
	struct standin *standin =
		standin_in_range(address) ? standins->slots[slot_of(address)] : NULL;

	if (!standin)
		return NULL;
	standin->used_again = true;
	return standin->name;
}
