/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Running a table, whose format is in sbx_table.h. States here are offsets into the arena. */
#ifndef SBX_BPF_MATCH_H
#define SBX_BPF_MATCH_H

#include "check.h"

#define ALL_RIGHTS 0xffffU

static __always_inline __u64 match_start(const struct arena *arena, __u64 table)
{
	return table + table_field(arena, table, start);
}

static __always_inline __u64 match_step(const struct arena *arena, __u64 table, __u64 state,
					__u8 byte)
{
	__u32 cell = arena_word(arena, state + byte);

	if (SBX_CELL_LABEL(cell) != byte)
		cell = arena_word(arena, state);
	return table + SBX_CELL_VALUE(cell);
}

/* Where the state's struct sbx_verdict lies in the arena, or 0 if the table has none for it. */
static __always_inline __u64 match_verdict(const struct arena *arena, __u64 table, __u64 state)
{
	__u64 index = SBX_CELL_VALUE(arena_word(arena, state - 1));

	if (index >= table_field(arena, table, verdict_count))
		return 0;
	return table + table_field(arena, table, verdicts) + index * SBX_VERDICT_WORDS;
}

/* `granted` and `denied` are the halves of a verdict's first word. */
#define verdict_granted(word) ((word)&0xffff)
#define verdict_denied(word) ((word) >> 16)

/* What the floor grants on a file system, whatever the table says. Its denials still count. */
static __always_inline __u32 floor_grant(const struct sbx_binding *binding, __u32 device)
{
	for (int fs = 0; fs < SBX_FS_COUNT; fs++)
		if (binding->devices[fs] == device)
			return SBX_RIGHT_READ | SBX_RIGHT_WRITE;
	return 0;
}

/* File systems through which a write would steer the kernel. */
static __always_inline bool floor_is_kernel_fs(__u32 magic)
{
	switch (magic) {
	case 0x0027e0eb: /* cgroup */
	case 0x63677270: /* cgroup2 */
	case 0xcafe4a11: /* bpf */
	case 0x62656572: /* sysfs */
	case 0x73636673: /* securityfs */
	case 0x64626720: /* debugfs */
	case 0x74726163: /* tracefs */
	case 0x62656570: /* configfs */
	case 0xde5e81e4: /* efivarfs */
	case 0x6165676c: /* pstore */
	case 0x42494e4d: /* binfmt_misc */
	case 0x65735543: /* fusectl */
	case 0xf97cff8c: /* selinuxfs */
	case 0x43415d53: /* smackfs */
	case 0x07655821: /* resctrl */
	case 0x6e667364: /* nfsd */
		return true;
	default:
		return false;
	}
}

#endif
