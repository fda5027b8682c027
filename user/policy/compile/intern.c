// SPDX-License-Identifier: MIT
#include "policy/compile/intern.h"

#include <string.h>

#define SLOTS_MIN 16

struct intern_slot {
	uint32_t hash;
	uint32_t taken; /* the sequence's number plus one */
};

static uint32_t hash_words(const uint32_t *words, size_t count)
{
	uint64_t hash = count;

	for (size_t i = 0; i < count; i++)
		hash = ((hash << 23 | hash >> 41) ^ words[i]) * 0x9e3779b97f4a7c15ULL;
	return hash >> 32;
}

static bool grow(struct intern *intern)
{
	uint32_t count = intern->slot_count ? intern->slot_count * 4 : SLOTS_MIN;
	struct intern_slot *slots = calloc(count, sizeof(*slots));

	if (!slots)
		return false;
	for (uint32_t i = 0; i < intern->slot_count; i++) {
		uint32_t at = intern->slots[i].hash;

		if (!intern->slots[i].taken)
			continue;
		while (slots[at & (count - 1)].taken)
			at++;
		slots[at & (count - 1)] = intern->slots[i];
	}
	free(intern->slots);
	intern->slots = slots;
	intern->slot_count = count;
	return true;
}

const uint32_t *intern_get(const struct intern *intern, uint32_t number, size_t *count)
{
	const uint32_t *ends = (const uint32_t *)intern->ends.data;
	uint32_t start = number ? ends[number - 1] : 0;

	*count = ends[number] - start;
	return (const uint32_t *)intern->words.data + start;
}

uint32_t intern_add(struct intern *intern, const uint32_t *words, size_t count)
{
	uint32_t hash = hash_words(words, count), end;
	struct intern_slot *slot;

	if (intern->failed || (intern->count >= intern->slot_count / 2 && !grow(intern))) {
		intern->failed = true;
		return 0;
	}
	for (uint32_t at = hash; (slot = &intern->slots[at & (intern->slot_count - 1)])->taken;
	     at++) {
		const uint32_t *known;
		size_t known_count;

		if (slot->hash != hash)
			continue;
		known = intern_get(intern, slot->taken - 1, &known_count);
		if (known_count == count && !memcmp(known, words, count * sizeof(*words)))
			return slot->taken - 1;
	}
	buffer_add(&intern->words, words, count * sizeof(*words));
	end = intern->words.size / sizeof(*words);
	buffer_add(&intern->ends, &end, sizeof(end));
	intern->failed = intern->words.failed || intern->ends.failed;
	if (intern->failed)
		return 0;
	*slot = (struct intern_slot){ hash, ++intern->count };
	return intern->count - 1;
}

void intern_clear(struct intern *intern)
{
	buffer_resize(&intern->words, 0);
	buffer_resize(&intern->ends, 0);
	intern->count = 0;
	if (!intern->slots)
		return;
	intern->slot_count = SLOTS_MIN;
	memset(intern->slots, 0, SLOTS_MIN * sizeof(*intern->slots));
}

void intern_done(struct intern *intern)
{
	buffer_done(&intern->words);
	buffer_done(&intern->ends);
	free(intern->slots);
}
