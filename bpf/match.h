/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Runs a table's automaton; sbx_table.h has the format. A state here is a pointer to its cell. */
#ifndef SBX_BPF_MATCH_H
#define SBX_BPF_MATCH_H

#include "check.h"

#include <sbx_floor.h>

#define ALL_RIGHTS 0xffffU
#define STATE_MASK (SBX_TABLE_WORDS_MAX - 1)

/* Returns NULL if there is no arena. The verifier sees room for the largest table behind it. */
static __always_inline const __u32 *match_table(__u32 offset)
{
	const __u32 *table = (const __u32 *)arena_get();
	__u64 index = offset;

	if (!table)
		return NULL;
	/* The compiler would test one copy of the index, and add another. */
	asm volatile("if %[index] <= %[most] goto +2\n"
		     "%[table] = 0\n"
		     "goto +2\n"
		     "%[index] <<= 2\n"
		     "%[table] += %[index]\n"
		     : [table] "+r"(table), [index] "+r"(index)
		     : [most] "i"(SBX_TABLE_OFFSET_MAX));
	return table;
}

static __always_inline const struct sbx_table_header *match_header(const __u32 *table)
{
	return (const struct sbx_table_header *)table;
}

static __always_inline const __u32 *match_state(const __u32 *table, __u64 offset)
{
	return table + (offset & STATE_MASK);
}

/* In assembly: it runs for every byte of every path, and compiled C is twice as long. */
static __always_inline const __u32 *match_step(const __u32 *table, const __u32 *state, __u64 byte)
{
	__u64 cell, label;

	asm volatile("%[cell] = %[byte]\n"
		     "%[cell] <<= 2\n"
		     "%[cell] += %[state]\n"
		     "%[label] = *(u8 *)(%[cell] + 0)\n"
		     "if %[label] != %[byte] goto +1\n"
		     "%[state] = %[cell]\n"
		     "%[state] = *(u32 *)(%[state] + 0)\n"
		     "%[state] >>= 6\n"
		     "%[state] &= %[mask]\n"
		     "%[state] += %[table]\n"
		     : [state] "+&r"(state), [cell] "=&r"(cell), [label] "=&r"(label)
		     : [byte] "r"(byte), [table] "r"(table), [mask] "i"(STATE_MASK * 4));
	return state;
}

/* Returns NULL if the table has no verdict for the state at that offset. */
static __always_inline const struct sbx_verdict *match_verdict(const __u32 *table, __u64 offset)
{
	__u64 index = SBX_CELL_VALUE(*match_state(table, offset - 1));

	if (index >= match_header(table)->verdict_count)
		return NULL;
	return (const struct sbx_verdict *)match_state(table, match_header(table)->verdicts +
								      index * SBX_VERDICT_WORDS);
}

/* What the floor grants on a file system, whatever the table says. Its denials still count. */
static __always_inline __u32 floor_grant(const struct sbx_binding *binding, __u32 device)
{
	for (int fs = 0; fs < SBX_FS_COUNT; fs++)
		if (binding->devices[fs] == device)
			return SBX_RIGHT_READ | SBX_RIGHT_WRITE;
	return 0;
}

#endif
