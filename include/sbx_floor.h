/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The floor: what holds for every sandbox, whatever its policy. All enforcers take it from here. */
#ifndef SBX_FLOOR_H
#define SBX_FLOOR_H

#ifndef __bpf__
#include <linux/types.h>
#include <stdbool.h>
#endif

/* How many descriptors to search for an already open file. Shells move theirs to below this. */
#define SBX_HELD_FDS 1024

/* The devices that every sandbox has: path, major and minor. */
#define SBX_ORDINARY_DEVICES(X) \
	X("/dev/null", 1, 3)    \
	X("/dev/zero", 1, 5)    \
	X("/dev/full", 1, 7)    \
	X("/dev/random", 1, 8)  \
	X("/dev/urandom", 1, 9) \
	X("/dev/tty", 5, 0)     \
	X("/dev/ptmx", 5, 2)

/* File systems through which a write would control the kernel: name and magic number. */
#define SBX_KERNEL_FILE_SYSTEMS(X)   \
	X("cgroup", 0x0027e0eb)      \
	X("cgroup2", 0x63677270)     \
	X("bpf", 0xcafe4a11)         \
	X("sysfs", 0x62656572)       \
	X("securityfs", 0x73636673)  \
	X("debugfs", 0x64626720)     \
	X("tracefs", 0x74726163)     \
	X("configfs", 0x62656570)    \
	X("efivarfs", 0xde5e81e4)    \
	X("pstore", 0x6165676c)      \
	X("binfmt_misc", 0x42494e4d) \
	X("fusectl", 0x65735543)     \
	X("selinuxfs", 0xf97cff8c)   \
	X("smackfs", 0x43415d53)     \
	X("resctrl", 0x07655821)     \
	X("nfsd", 0x6e667364)

#define SBX_OR_DEVICE(path, its_major, its_minor) || (major == (its_major) && minor == (its_minor))
#define SBX_OR_MAGIC(name, its_magic) || magic == (its_magic)

static inline bool sbx_is_ordinary_device(__u32 major, __u32 minor)
{
	return false SBX_ORDINARY_DEVICES(SBX_OR_DEVICE);
}

static inline bool sbx_is_kernel_fs(__u32 magic)
{
	return false SBX_KERNEL_FILE_SYSTEMS(SBX_OR_MAGIC);
}

#endif
