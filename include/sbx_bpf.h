/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What the agent and the BPF programs share, apart from the tables. */
#ifndef SBX_BPF_H
#define SBX_BPF_H

#ifndef __bpf__
#include <linux/types.h>
#endif

/* Part of the pinned maps' names. Raise it with any change to a struct here or to a map. */
#ifndef SBX_BPF_LAYOUT
#define SBX_BPF_LAYOUT 1
#endif

#define SBX_ARENA_WORDS (8U << 20) /* a power of two */
/* A table starts no later than this, so that no state of any table lies outside the arena. */
#define SBX_TABLE_OFFSET_MAX ((6U << 20) - 256)
#define SBX_BINDINGS_MAX 8192
#define SBX_LOSSES_MAX 4096
#define SBX_RING_BYTES (4U << 20)
#define SBX_PATH_MAX 4096

/* SO_MARK of every root agent's control socket. Setting a mark takes a capability. */
#define SBX_AGENT_MARK 0x73627864U

/* The file systems that are made for one sandbox. */
enum sbx_private_fs {
	SBX_FS_TMP,
	SBX_FS_VAR_TMP,
	SBX_FS_SHM,
	SBX_FS_MQUEUE,
	SBX_FS_PTS,
	SBX_FS_PROC,
	SBX_FS_COUNT,
};

/*
 * Marks the worker's own cgroup, which runs only sbx's code and is not checked. The bit lies above
 * SBX_TABLE_FLAGS.
 */
#define SBX_BINDING_WORKER (1U << 31)

/* Keyed by the ID of a cgroup two levels below the agent's: SANDBOX/worker or SANDBOX/jobs. */
struct sbx_binding {
	__u32 table; /* where the table starts in the arena */
	__u32 flags; /* the table's, or SBX_BINDING_WORKER */
	__u32 devices[SBX_FS_COUNT];
	/* The rest is written by the programs. */
	__u64 lost; /* reports that found no room in the ring, nor in the map of losses */
	__u64 window;
	__u64 window_events;
};
_Static_assert(sizeof(struct sbx_binding) == 56, "shared with BPF");

/* The input of the program that changes the first two fields of a binding. */
struct sbx_rebinding {
	__u64 sandbox;
	__u32 table;
	__u32 flags;
};

/* The key of a count of lost reports. */
struct sbx_origin {
	__u64 sandbox;
	__u64 cmd_cgroup;
};

enum sbx_op {
	SBX_OP_READ,
	SBX_OP_WRITE,
	SBX_OP_EXEC,
	SBX_OP_CONNECT,
	SBX_OP_LISTEN,
	SBX_OP_OTHER,
};

enum sbx_reason {
	SBX_REASON_NONE,
	/* The policy's rules, which audit mode reports and does not enforce. */
	SBX_REASON_PATH_RULE,
	SBX_REASON_PATH_NO_GRANT,
	SBX_REASON_MOVE,
	SBX_REASON_MEMFD,
	SBX_REASON_NET_RULE, /* with SBX_RIGHT_UNIX, that is net.own_sockets */
	SBX_REASON_NET_NO_GRANT,
	SBX_REASON_LAST_AUDITABLE = SBX_REASON_NET_NO_GRANT,
	/* The floor. */
	SBX_REASON_BLOCK_DEVICE,
	SBX_REASON_DEVICE,
	SBX_REASON_KERNEL_FS,
	SBX_REASON_FOREIGN_PROC,
	SBX_REASON_PIPE,
	SBX_REASON_SOCKET_KIND,
	SBX_REASON_AGENT_SOCKET,
	SBX_REASON_SIGNAL,
	SBX_REASON_TRACE,
	/* A path that could not be judged. */
	SBX_REASON_UNREACHABLE,
	SBX_REASON_TOO_LONG,
	SBX_REASON_UNSTABLE,
	SBX_REASON_COUNT,
};

/* Ends each record in the ring. A path, if there is one, is the path_size bytes before it. */
struct sbx_report {
	struct sbx_origin origin;
	__u64 boot_ns;
	__u32 table;
	__u32 pid;
	/* An address, a socket's family, type and protocol, or another process's ID. */
	__u32 object[4];
	char comm[16];
	__u16 path_size;
	__u16 port;
	__u16 rights; /* those that were missing */
	__u16 rule;   /* for SBX_REASON_NET_RULE */
	__u16 op;
	__u16 reason;
	__u16 allowed;
	__u16 unused;
};
_Static_assert(sizeof(struct sbx_report) == 80, "shared with BPF");

#endif
