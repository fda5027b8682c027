/* SPDX-License-Identifier: MIT */
/*
 * What the monitor and the guest's agent say to each other over the VM's one serial port. The
 * monitor trusts none of it. A snapshot holds a running agent, so any change here needs a new
 * MACHINE_VERSION.
 */
#ifndef SBX_POOL_VM_PROTOCOL_H
#define SBX_POOL_VM_PROTOCOL_H

#include <limits.h>
#include <netinet/in.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <termios.h>

#define VM_DATA_MAX (128U << 10)
#define VM_GUEST_FRAME_MAX (VM_DATA_MAX + 4 * PATH_MAX)
#define VM_HOST_FRAME_MAX (40U << 20) /* for a command's arguments */
#define VM_STREAMS_MAX 2048
#define VM_STREAM_WINDOW (128U << 10) /* what a stream's receiver has to buffer at most */
#define VM_QUERIES_MAX 256
#define VM_QUERY_MAX 4096
#define VM_NAME_SIZE 16
#define VM_ERROR_SIZE 400
/* A command's ID is a multiple of this, and its descriptors' streams have the IDs that follow. */
#define VM_COMMAND_STEP 128
#define VM_GUEST_STREAM (1ULL << 63) /* in the ID of each stream that the guest opens */

enum vm_kind {
	/* From either side. The ID is a stream's. */
	VM_DATA,
	VM_END,	   /* no more data follows */
	VM_CREDIT, /* a uint64_t: that many bytes were passed on */
	VM_RESET,

	/* From the host. */
	VM_START,  /* to a VM that was just cloned: struct vm_start, groups and a spec */
	VM_PAUSE,  /* from now on the host sends only replies, until VM_RESUME */
	VM_RESUME, /* struct timespec */
	VM_EXEC,   /* struct vm_exec, its descriptors, then the folder, arguments and variables */
	VM_SIGNAL, /* struct vm_signal */
	VM_REPLY,  /* struct vm_reply, and data */
	VM_ANSWER, /* to a query; empty if it was refused */
	VM_ACCEPT, /* a stream for a `listen` port: a uint64_t, the port */

	/* From the guest. */
	VM_READY,   /* after VM_START */
	VM_PAUSED,  /* also after the boot. Nothing is under way, and nothing more is sent */
	VM_FAILED,  /* why the agent gives up, as text */
	VM_CALL,    /* struct vm_call, two paths with their NULs, and data */
	VM_EXIT,    /* struct vm_exit */
	VM_STOPPED, /* the command */
	VM_CONNECT, /* a new stream: struct vm_dial */
	VM_QUERY,   /* struct vm_dial, and a DNS query */
	VM_MODES,   /* of a terminal's stream: a uint64_t with its VM_MODE_FLAGS */
};

/* Clients go by these, to tell whether a program wants each key. */
#define VM_MODE_FLAGS (ICANON | ECHO)

/* SIZE bytes follow, and then padding to a multiple of 8. */
struct vm_frame {
	uint32_t size;
	uint32_t kind;
	uint64_t id;
};

struct vm_start {
	struct timespec now;
	uint8_t entropy[64];
	char host_name[72];
	uint64_t open_files[2]; /* the soft limit and the hard one */
	uint32_t uid;
	uint32_t gid;
	uint64_t group_count; /* each is a uint64_t */
};

enum vm_descriptor_type {
	VM_FD_NULL,
	VM_FD_INPUT,
	VM_FD_OUTPUT,
	VM_FD_SOCKET,
	VM_FD_TERMINAL,
};

struct vm_descriptor {
	int32_t number;
	uint16_t type;
	uint16_t first; /* the index of the first one that leads to the same file */
};

struct vm_exec {
	struct timespec now;
	struct termios terminal;
	struct winsize window;
	uint32_t umask;
	uint32_t descriptor_count;
	uint32_t argument_count;
	uint32_t variable_count;
	uint32_t has_tools;
};

struct vm_signal {
	uint32_t number; /* SIGKILL ends the whole tree, and 0 only resizes the terminal */
	uint32_t group;
	struct winsize window;
};

struct vm_exit {
	uint64_t cpu_us;
	uint64_t memory_peak;
	uint32_t status; /* as from wait() */
	uint16_t out_of_memory;
	uint16_t out_of_processes;
	char error[VM_ERROR_SIZE];
};

/* For whom the guest asks. This only decides whose result a denial goes to. */
struct vm_caller {
	uint64_t command; /* 0 if it is unknown */
	char name[VM_NAME_SIZE];
};

struct vm_dial {
	struct vm_caller caller;
	struct in6_addr address;
	uint32_t port;
	uint32_t to_tools; /* the command's host tools, in place of an address */
};

/* The policy has a say in the calls from VM_FIRST_JUDGED on. */
enum vm_op {
	VM_STAT, /* by handle, if there is one */
	VM_STATFS,
	VM_ACCESS,
	VM_READLINK,
	VM_READ,
	VM_WRITE,
	VM_LIST,
	VM_SYNC,
	VM_ALLOCATE,
	VM_CLOSE,
	VM_OPEN,
	VM_MAKE, /* by the type in `mode`. A symlink's target is the second path */
	VM_LINK,
	VM_REMOVE,
	VM_RENAME,
	VM_CHANGE, /* by handle, if there is one. `flags` are VM_CHANGE_* */
	VM_OPS,
	VM_FIRST_JUDGED = VM_OPEN,
};

#define VM_CHANGE_MODE (1U << 0)
#define VM_CHANGE_OWNER (1U << 1)
#define VM_CHANGE_SIZE (1U << 2)
#define VM_CHANGE_TIMES (1U << 3)
#define VM_OPEN_TO_RUN 0x20 /* the kernel's own flag for execve() */

/* Paths are absolute, and pass through no symlink. */
struct vm_call {
	struct vm_caller caller;
	uint32_t op;
	uint32_t flags;
	uint32_t mode;
	uint32_t uid;
	uint32_t gid;
	uint32_t handle; /* 0 for none */
	uint64_t offset;
	uint64_t size;
	struct timespec times[2];
};

struct vm_reply {
	int32_t result;	  /* -errno, a handle, or a count of bytes */
	uint32_t settled; /* the file is old enough that its next change will show in `st` */
	struct stat st;
};

#endif
