// SPDX-License-Identifier: MIT
#include "policy/resolve/prefixes.h"

#include <string.h>

struct entry {
	size_t key; /* its offset in `keys` */
	size_t number;
};

void prefixes_add(struct prefixes *prefixes, const char *key, size_t number)
{
	buffer_add(&prefixes->entries, &(struct entry){ prefixes->keys.size, number },
		   sizeof(struct entry));
	buffer_add_string(&prefixes->keys, key);
}

static int compare_keys(const void *a, const void *b, void *keys)
{
	return strcmp((char *)keys + ((const struct entry *)a)->key,
		      (char *)keys + ((const struct entry *)b)->key);
}

int prefixes_sort(struct prefixes *prefixes)
{
	if (prefixes->keys.failed || prefixes->entries.failed)
		return -ENOMEM;
	if (prefixes->entries.size)
		qsort_r(prefixes->entries.data, prefixes->entries.size / sizeof(struct entry),
			sizeof(struct entry), compare_keys, prefixes->keys.data);
	return 0;
}

/* Of entries that agree before the byte AT, the first whose byte there is at least BYTE. */
static const struct entry *first_from(const struct prefixes *prefixes, const struct entry *low,
				      const struct entry *high, size_t at, unsigned int byte)
{
	while (low < high) {
		const struct entry *middle = low + (high - low) / 2;

		if ((unsigned char)prefixes->keys.data[middle->key + at] < byte)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

void prefixes_find(struct prefixes *prefixes, const char *key)
{
	const struct entry *low = (const struct entry *)prefixes->entries.data;
	const struct entry *high = low ? low + prefixes->entries.size / sizeof(*low) : NULL;

	for (size_t at = 0; low != high; at++) {
		const unsigned char byte = key[at];

		for (; low < high && (!byte || !prefixes->keys.data[low->key + at]); low++)
			buffer_add(&prefixes->found, &low->number, sizeof(low->number));
		low = first_from(prefixes, low, high, at, byte);
		high = first_from(prefixes, low, high, at, byte + 1);
	}
}

static int compare_numbers(const void *a, const void *b)
{
	return (*(const size_t *)a > *(const size_t *)b) -
	       (*(const size_t *)a < *(const size_t *)b);
}

ssize_t prefixes_take(struct prefixes *prefixes, const size_t **numbers)
{
	size_t *found = (size_t *)prefixes->found.data;
	size_t count = prefixes->found.size / sizeof(*found), kept = 0;

	if (prefixes->found.failed)
		return -ENOMEM;
	if (count)
		qsort(found, count, sizeof(*found), compare_numbers);
	for (size_t i = 0; i < count; i++)
		if (!kept || found[i] != found[kept - 1])
			found[kept++] = found[i];
	prefixes->found.size = 0;
	*numbers = found;
	return (ssize_t)kept;
}

void prefixes_done(struct prefixes *prefixes)
{
	buffer_done(&prefixes->keys);
	buffer_done(&prefixes->entries);
	buffer_done(&prefixes->found);
}
