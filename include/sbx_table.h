/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * A compiled policy, as the client builds it, the agent checks it and the BPF programs read it.
 * It is one array of 32-bit words in host order: a header, cells, verdicts, network rules and
 * the rules' texts, in that order. Offsets count words from the start of the header.
 */
#ifndef SBX_TABLE_H
#define SBX_TABLE_H

#ifndef __bpf__
#include <linux/types.h>
#endif

#define SBX_TABLE_VERSION 1
#define SBX_TABLE_WORDS_MAX (2U << 20)

/* What a path may be used for. The rights are those that are granted and not denied. */
#define SBX_RIGHT_READ (1U << 0)
#define SBX_RIGHT_WRITE (1U << 1)
#define SBX_RIGHT_EXEC (1U << 2)      /* execve; the hook asks for READ as well */
#define SBX_RIGHT_MAP (1U << 3)	      /* map as code; lost to exec.deny and fs.deny_read */
#define SBX_RIGHT_SYMLINK (1U << 4)   /* make or remove a symlink under this very name */
#define SBX_RIGHT_UNIX (1U << 5)      /* connect to a socket made outside the sandbox */
#define SBX_RIGHT_DEV_READ (1U << 6)  /* granted by a rule that names something below /dev */
#define SBX_RIGHT_DEV_WRITE (1U << 7) /* likewise */
/*
 * Put a file other than a folder under this name, or write to it. Needs no grant: only a denial has
 * an effect, and is blamed on WRITE's rule.
 */
#define SBX_RIGHT_FILL (1U << 8)
/*
 * Put a symlink under this name, except one to SBX_TRIAL_LINK, which git makes to probe a file
 * system and which cannot lead out of its folder. Needs no grant, and a denial names no rule.
 */
#define SBX_RIGHT_POINT (1U << 9)
#define SBX_TRIAL_LINK "testing"
/* Write to a file that has other hard links. Needs no grant, and a denial names no rule. */
#define SBX_RIGHT_SHARE (1U << 10)
/* Make, remove or replace what has this very name. Needs no grant, and is blamed as FILL is. */
#define SBX_RIGHT_NAME (1U << 11)
#define SBX_ONLY_DENIED (SBX_RIGHT_FILL | SBX_RIGHT_POINT | SBX_RIGHT_SHARE | SBX_RIGHT_NAME)
#define SBX_BLAMED_AS_WRITE (SBX_RIGHT_FILL | SBX_RIGHT_NAME)
/* The rights that a file takes along to a new name. The others belong to the name itself. */
#define SBX_MOVING_RIGHTS (0xffffU & ~(SBX_RIGHT_SYMLINK | SBX_RIGHT_POINT | SBX_RIGHT_NAME))
/* The lowest bits are those that a rule can be blamed for. Others go with READ's rule. */
#define SBX_BLAMED_RIGHTS 5

#define SBX_TABLE_AUDIT (1U << 0)      /* report what the rules would deny, and allow it */
#define SBX_TABLE_HOST_NET (1U << 1)   /* net.mode is "host" */
#define SBX_TABLE_EXEC_ALLOW (1U << 2) /* there is an exec.allow list, if only an empty one */
#define SBX_TABLE_EXEC_DENY (1U << 3)  /* there is an exec.deny rule */
#define SBX_TABLE_PROXY (1U << 4)      /* the private network has a proxy and a resolver */
#define SBX_TABLE_NO_SOCKETS (1U << 5) /* net.own_sockets is false */
#define SBX_TABLE_NOT_DIRECT (1U << 6) /* net.direct is false */
#define SBX_TABLE_FLAGS 0x7fU

struct sbx_table_header {
	__u32 version;
	__u32 flags;
	__u32 words;	 /* the size of the whole table */
	__u32 start;	 /* the state before a path's first byte, its leading slash */
	__u32 last_sink; /* no byte leads away from the states up to this one, so a walk may stop */
	__u32 verdicts;
	__u32 verdict_count;
	__u32 net_rules;
	__u32 net_rule_count;
	__u32 texts; /* NUL-terminated texts of rules 1, 2, ..., padded with NULs to a word */
	__u32 text_count;
};
_Static_assert(sizeof(struct sbx_table_header) == 44, "shared with BPF");
#define SBX_TABLE_HEADER_WORDS 11

/*
 * The states of the automaton are interleaved in the cells. A state is an offset S, and a cell
 * holds a label in its low byte and a value above it:
 *
 *   word[S + byte]  where its label equals the byte: the next state
 *   word[S]         label 0: the next state for every other byte
 *   word[S - 1]     label 0: the index of the state's verdict
 *
 * No path holds a zero byte, so a cell with label 0 is never taken for a transition. The value of
 * every cell is below `verdicts` - 255, so that no walk leaves the cells, whatever they hold.
 */
#define SBX_CELL(value, label) ((__u32)(value) << 8 | (label))
#define SBX_CELL_VALUE(cell) ((cell) >> 8)
#define SBX_CELL_LABEL(cell) ((__u8)(cell))

/* Marks a rule with exceptions: it is to blame only if the whole path ends in this state. */
#define SBX_BLAME_AT_END 0x8000U

struct sbx_verdict {
	__u16 granted;
	__u16 denied;
	/* Equal for two states exactly if all paths below them get equal rights and denials. */
	__u32 subtree;
	/*
	 * For each blamed right, the rule that takes it away here, or 0. A rule without exceptions
	 * is named only where it matches, not below, so that subtrees share their states.
	 */
	__u16 blame[SBX_BLAMED_RIGHTS];
	/*
	 * Bit N: blame[N] holds however the current name goes on, as after the "a" of "a*", and
	 * later states do not repeat it. With SBX_BLAME_AT_END, only if this name is the last.
	 */
	__u16 blame_early;
};
_Static_assert(sizeof(struct sbx_verdict) == 20, "shared with BPF");
#define SBX_VERDICT_WORDS 5

enum sbx_net_kind {
	SBX_NET_ALLOW,
	SBX_NET_DENY,
	SBX_NET_LISTEN, /* matches by port alone */
};

/* Addresses are IPv6 in network order, with IPv4 as ::ffff:a.b.c.d. Ports are in host order. */
struct sbx_net_rule {
	__u32 address[4];
	__u32 mask[4];
	__u16 port_min;
	__u16 port_max;
	__u16 kind;
	__u16 rule;
};
_Static_assert(sizeof(struct sbx_net_rule) == 40, "shared with BPF");
#define SBX_NET_RULE_WORDS 10
#define SBX_NET_RULES_MAX 20000

#endif
