/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The parts of the floor that the BPF programs and the supervisor both judge by. */
#ifndef SBX_FLOOR_H
#define SBX_FLOOR_H

#ifndef __bpf__
#include <linux/types.h>
#include <stdbool.h>
#endif

/* How many descriptors are searched for one that holds a file: further than shells move theirs. */
#define SBX_HELD_FDS 1024

static inline bool sbx_is_ordinary_device(__u32 major, __u32 minor)
{
	/* null, zero, full, random and urandom; tty and ptmx */
	if (major == 1)
		return minor == 3 || minor == 5 || (minor >= 7 && minor <= 9);
	return major == 5 && (minor == 0 || minor == 2);
}

/* File systems through which a write would steer the kernel. */
static inline bool sbx_is_kernel_fs(__u32 magic)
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
