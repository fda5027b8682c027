// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * Matches a typical path in place. One pass climbs from the file to the root and records each step.
 * A second goes back down, matches the names and checks that no step has changed, which proves that
 * the whole path existed at one moment.
 *
 * The verifier follows a loop once for each way through it, but a global function only once. So
 * whatever branches much is a global function here.
 */
#include "fastpath.h"

#define NAMES_MAX 20
#define MOUNTS_MAX 5 /* the stack holds no more of either */
#define NAME_ROOM 96 /* with its NUL */
/* Later names must be short, so that names of up to NAME_MAX never exceed PATH_MAX. */
#define FREE_NAMES ((SBX_PATH_MAX - 1 - NAMES_MAX * NAME_ROOM) / (256 - NAME_ROOM))
#define NAME_GOES_ON ((int)SBX_TABLE_WORDS_MAX) /* a bit above every state */

/* Since 6.2. The verifier turns it into a move, and guards the loads that follow. */
extern void *bpf_rdonly_cast(const void *address, __u32 type) __ksym __weak;

#define guarded(type, address) \
	as(type, bpf_rdonly_cast((void *)(address), bpf_core_type_id_kernel(struct type)))
/* Loads 64 bits, by casting to a struct that starts with such a field. A fault reads as 0. */
#define guarded_word(address) ((__u64)READ_ONCE(guarded(__kernel_timespec, address)->tv_sec))

/*
 * A guarded load is several times cheaper than a probe read, but only the second works on every
 * kernel. CAST chooses, and is a constant: each function is compiled both ways.
 */
#define view(cast, type, address) ((cast) ? guarded(type, address) : as(type, address))
#define load(cast, pointer, field) ((cast) ? READ_ONCE((pointer)->field) : peek(pointer, field))
#define load_word(cast, address) ((cast) ? guarded_word(address) : probe_word(address))
#define either_way(function, ...) \
	(kernel_can_cast ? function(true, __VA_ARGS__) : function(false, __VA_ARGS__))

/* Set by the agent before loading: whether the kernel has bpf_rdonly_cast(). */
const volatile bool kernel_can_cast = false;

struct crossings {
	struct place at;
	__u64 mount_root;
	__u64 count;
	struct place to[MOUNTS_MAX];
};

static __always_inline __u64 probe_word(__u64 address)
{
	__u64 word;

	/* A failure leaves zeros. */
	bpf_probe_read_kernel(&word, sizeof(word), (void *)address);
	return word;
}

/* Returns the state after LEAD and WORD's bytes up to a NUL. If it has none, adds NAME_GOES_ON. */
__noinline int fastpath_match_word(const struct table_room *room, __u32 from, __u64 lead,
				   __u64 word)
{
	const __u32 *table = (const __u32 *)room;
	const __u8 *bytes = (const __u8 *)&word;
	const __u32 *state;

	if (!table)
		return -1;
	/* One load for each byte is cheaper than the shifts that the compiler would make of it. */
	asm volatile("" : "+m"(word));
	state = match_step(table, match_state(table, from), (__u8)lead);
#pragma unroll
	for (int i = 0; i < sizeof(word); i++) {
		__u64 byte = bytes[i];

		if (!byte)
			return (int)(state - table);
		state = match_step(table, state, byte);
	}
	return (int)(state - table) | NAME_GOES_ON;
}

static __always_inline int match_rest(bool cast, const struct table_room *table, int state,
				      __u64 name, __u32 size)
{
#pragma nounroll
	for (__u32 done = sizeof(__u64); done < NAME_ROOM; done += sizeof(__u64)) {
		__u64 word;

		/* The compiler would drop the bound that the verifier needs. */
		barrier_var(size);
		if (done >= size)
			break;
		word = load_word(cast, name + done);
		/* A word of zeros is one that could not be read. */
		if (!word || state < 0)
			return -1;
		state = fastpath_match_word(table, state, word, word >> 8);
	}
	return state;
}

/* Returns the state after the bytes of NAME that follow its first word, or -1. */
__noinline int fastpath_match_rest(const struct table_room *table, int state, __u64 name,
				   __u32 size)
{
	if (!table || size < sizeof(__u64) || size >= NAME_ROOM)
		return -1;
	return either_way(match_rest, table, state, name, size);
}

/* Returns the state after a slash and the dentry's name, or -1. */
static __always_inline int match_name(bool cast, const struct table_room *table, int state,
				      const struct dentry *dentry)
{
	__u64 name = load_word(cast, (__u64)dentry + field_offset(struct dentry, d_name.name));
	__u64 word = load_word(cast, name);

	if (!word)
		return -1;
	state = fastpath_match_word(table, state, '/', word);
	if (state < NAME_GOES_ON)
		return state;
	return fastpath_match_rest(table, state - NAME_GOES_ON, name,
				   load(cast, dentry, d_name.len));
}

static __always_inline int cross(bool cast, struct crossings *crossings)
{
	const struct mount *mount = view(cast, mount, crossings->at.mount);

	/* A mount may lie on the root of another. */
#pragma nounroll
	for (int i = 0; i < MOUNTS_MAX; i++) {
		const struct dentry *point = load(cast, mount, mnt_mountpoint);
		__u64 count = READ_ONCE(crossings->count);
		const struct dentry *mount_root;

		if (count >= MOUNTS_MAX)
			break;
		mount = load(cast, mount, mnt_parent);
		mount_root = load(cast, mount, mnt.mnt_root);
		crossings->to[count] = (struct place){ (__u64)mount, (__u64)point };
		crossings->count = count + 1;
		if (point != mount_root) {
			crossings->at = (struct place){ (__u64)mount, (__u64)point };
			crossings->mount_root = (__u64)mount_root;
			return 0;
		}
	}
	return -1;
}

/* Moves from the root of a mount to the next dentry that has a name. Returns 0 or -1. */
__noinline int fastpath_cross(struct crossings *crossings)
{
	return crossings ? either_way(cross, crossings) : -1;
}

static __always_inline bool mounts_are_unchanged(bool cast, const struct crossings *crossings,
						 __u64 first)
{
	const struct mount *mount = view(cast, mount, first);

#pragma nounroll
	for (int i = 0; i < MOUNTS_MAX && i < crossings->count; i++) {
		if ((__u64)load(cast, mount, mnt_mountpoint) != crossings->to[i].dentry)
			return false;
		mount = load(cast, mount, mnt_parent);
		if ((__u64)mount != crossings->to[i].mount)
			return false;
	}
	return true;
}

/*
 * A rename raises a dentry's sequence count, and nothing lowers it or reuses the dentry while a
 * program runs. So if the sum of the counts is the same in both passes, each of them is.
 */
static __always_inline int walk(bool cast, const struct table_room *table,
				const struct fastpath_object *object)
{
	__u64 mount = mount_of(as(vfsmount, object->mnt));
	const struct task_struct *task = view(cast, task_struct, bpf_get_current_task_btf());
	const struct fs_struct *fs = load(cast, task, fs);
	__u64 root = load_word(cast, (__u64)fs + field_offset(struct fs_struct, root.mnt)) -
		     field_offset(struct mount, mnt);
	const struct mount *first = view(cast, mount, mount);
	struct crossings crossings = {
		.at.mount = mount,
		.mount_root = (__u64)load(cast, first, mnt.mnt_root),
	};
	const struct dentry *names[NAMES_MAX];
	const struct dentry *dentry = view(cast, dentry, object->dentry);
	const struct sbx_table_header *header = match_header(table->words);
	__u64 count, sum = 0;
	int state, last_sink;

#pragma nounroll
	for (count = 0;; count++) {
		if ((__u64)dentry == crossings.mount_root) {
			if (crossings.at.mount == root)
				break;
			if (fastpath_cross(&crossings))
				return -1;
			dentry = view(cast, dentry, crossings.at.dentry);
		}
		if (count == NAMES_MAX)
			return -1;
		names[count] = dentry;
		/* An odd count means a rename in progress. Rounded down, it never matches again. */
		sum += load(cast, dentry, d_seq.seqcount.sequence) & ~1U;
		if (count >= FREE_NAMES && load(cast, dentry, d_name.len) >= NAME_ROOM)
			return -1;
		dentry = load(cast, dentry, d_parent);
	}
	if (!count || dentry != load(cast, fs, root.dentry))
		return -1;
	state = (int)header->start;
	last_sink = header->last_sink < STATE_MASK ? (int)header->last_sink : STATE_MASK;
#pragma nounroll
	do {
		/* The compiler would keep three counters. */
		barrier_var(count);
		dentry = names[--count];
		/* No byte leads away from a sink, nor from -1. */
		if (state > last_sink)
			state = match_name(cast, table, state, dentry);
		sum -= load(cast, dentry, d_seq.seqcount.sequence);
	} while (count);
	return !sum && mounts_are_unchanged(cast, &crossings, mount) ? state : -1;
}

/* Returns the state after the path of OBJECT, as the task sees it, or -1. */
__noinline int fastpath_walk(const struct table_room *table, const struct fastpath_object *object)
{
	return table && object ? either_way(walk, table, object) : -1;
}
