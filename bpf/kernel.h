/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What the programs need of the kernel beyond vmlinux.h, which has types but no macros. */
#ifndef SBX_BPF_KERNEL_H
#define SBX_BPF_KERNEL_H

#include <vmlinux.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#define EPERM 1
#define EACCES 13
#define EXDEV 18
#define EINVAL 22
#define MAX_ERRNO 4095

#define S_IFMT 0170000
#define S_IFLNK 0120000
#define S_IFREG 0100000
#define S_IFBLK 0060000
#define S_IFDIR 0040000
#define S_IFCHR 0020000

#define O_ACCMODE 03
#define O_TRUNC 01000
#define OPEN_FOR_EXEC 040 /* __FMODE_EXEC, in f_flags */
#define FMODE_READ 1
#define FMODE_WRITE 2
#define PROT_EXEC 4
#define MAP_EXECUTABLE 0x1000
#define RENAME_EXCHANGE 2

#define MOUNT_READONLY 0x40
#define MOUNT_INTERNAL 0x4000
#define MOUNT_NS_PRIVATE ((__u64)-EINVAL) /* MNT_NS_INTERNAL */
#define SB_KERNMOUNT (1U << 22)
#define PROC_SUPER_MAGIC 0x9fa0
#define MINOR_BITS 20

#define AF_UNSPEC 0
#define AF_UNIX 1
#define AF_INET 2
#define AF_INET6 10
#define AF_NETLINK 16
#define MAPPED_PREFIX bpf_htonl(0xffff)
#define LOOPBACK_V4 bpf_htonl(0x7f000001)

/* Since 6.7. The suffix lets this compile against any kernel's vmlinux.h. */
struct backing_file___sbx {
	struct path user_path;
} __attribute__((preserve_access_index));

#define READ_ONCE(field) (*(const volatile typeof(field) *)&(field))
#define field_offset(type, field) bpf_core_field_offset(((type *)0)->field)

/* Kernel addresses are kept as numbers where they have to outlive a helper call or a loop. */
#define as(type, address) ((struct type *)(address))

/*
 * Reads a field with a probe read, so the result is a plain number to the verifier. Only hot paths
 * dereference a hook's pointers directly: for each such load on each code path, the verifier
 * searches all of the kernel's types by name, which takes millions of instructions. BPF_CORE_READ()
 * alone would try to relocate sbx's own structs in its first argument.
 */
#define peek(pointer, ...)                                   \
	({                                                   \
		const typeof(*(pointer)) *from_ = (pointer); \
		BPF_CORE_READ(from_, __VA_ARGS__);           \
	})

static __always_inline __u64 address_of(const void *pointer)
{
	__u64 address = (__u64)pointer;

	/* The copy makes the verifier forget the type, which allows a container_of(). */
	bpf_probe_read_kernel(&address, sizeof(address), &address);
	return address;
}

/* MNT comes from peek(). */
static __always_inline __u64 mount_of(const struct vfsmount *mnt)
{
	return (__u64)mnt - field_offset(struct mount, mnt);
}

/* True while overlayfs works on its layers with the credentials of whoever mounted it. */
static __always_inline bool credentials_overridden(void)
{
	struct task_struct *task = bpf_get_current_task_btf();

	return peek(task, cred) != peek(task, real_cred);
}

#endif
