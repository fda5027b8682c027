/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * One run of a hook for a sandboxed task. Its state lives in a map rather than on the stack: a
 * path does not fit there, and loops over map memory cost the verifier a single pass.
 */
#ifndef SBX_BPF_CHECK_H
#define SBX_BPF_CHECK_H

#include "kernel.h"

#include <sbx_bpf.h>
#include <sbx_table.h>

struct place {
	__u64 mount;
	__u64 dentry;
};

struct walk {
	struct place at;
	struct place root;
	__u64 mount_root;
	__u64 sum;
	__u64 first_sum;
	__u32 verifying;
	__u32 torn;
	__u32 start; /* the path is path[start] to its end */
	__u32 failure;
};

struct alias_search {
	__u64 at;
	__u64 root;
	__u64 sb;
	__u64 best;
	__u32 best_rank;
	__u32 climbing;
	__u32 wanted;
	__u32 finished;
};

struct check {
	__u32 busy;
	__u32 cursor;
	__u32 state;
	__u32 subtree;
	__u32 granted;
	__u32 denied;
	struct sbx_binding binding;
	struct place object;
	struct walk walk;
	struct alias_search alias;
	/* The path ends where the event begins, so that both go into the ring as one record. */
	char path[SBX_PATH_MAX];
	struct sbx_report event;
	char slack[256]; /* the verifier adds the largest offset to the largest name */
};

struct arena {
	__u32 words[SBX_ARENA_WORDS];
};

struct arena_map {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct arena));
};

struct bindings_map {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, SBX_BINDINGS_MAX);
	__type(key, __u64);
	__type(value, struct sbx_binding);
};

extern struct arena_map tables SEC(".maps");
extern struct bindings_map bindings SEC(".maps");

/* Set by the agent before loading: the cgroup that all its sandboxes lie below. */
extern const volatile __u64 agent_cgroup;
extern const volatile __u32 agent_level;
#define BINDING_LEVEL (agent_level + 2)

/* Global functions, which the verifier checks once however often they are called. */
int path_resolve(struct check *check);
int path_judge(struct check *check, __u32 wanted, __u32 how);
int alias_choose(struct check *check, __u32 wanted);
int audit_denial(struct check *check, __u32 reason, __u32 rights);
int audit_loss(__u64 sandbox);

/* For path_judge(): what is done to the object. */
#define USE_NAME 0     /* its name is made or removed */
#define USE_CONTENT 1  /* it is opened, run or touched */
#define USE_METADATA 2 /* its owner, mode, times or attributes change */

static __always_inline bool task_is_outside(void)
{
	return bpf_get_current_ancestor_cgroup_id((int)agent_level) != agent_cgroup;
}

static __always_inline __u64 current_sandbox(void)
{
	return bpf_get_current_ancestor_cgroup_id((int)BINDING_LEVEL);
}

static __always_inline const struct arena *arena_get(void)
{
	__u32 zero = 0;

	return bpf_map_lookup_elem(&tables, &zero);
}

static __always_inline __u32 arena_word(const struct arena *arena, __u64 index)
{
	return arena->words[index & (SBX_ARENA_WORDS - 1)];
}

#define table_field(arena, table, field) \
	arena_word(arena, (table) + __builtin_offsetof(struct sbx_table_header, field) / 4)

/* Newer verifiers want proof that a hook returns 0 or an error. */
static __always_inline int hook_result(long ret)
{
	asm volatile("" : "+r"(ret));
	if (ret > 0)
		return -EACCES;
	asm volatile("" : "+r"(ret));
	return ret < -MAX_ERRNO ? -EACCES : (int)ret;
}

#define CHECK_SLOTS 8

struct slots_map {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, CHECK_SLOTS);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct check));
};

struct task_checks_map {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct check);
};

extern struct slots_map slots SEC(".maps");
extern struct task_checks_map task_checks SEC(".maps");
int check_claim_slot(void);

/*
 * Returns the state for a task that has to be checked, to be passed to check_end(). Otherwise
 * returns NULL with the hook's return value in *ret. On entry, *ret holds the result of earlier
 * programs.
 */
static __always_inline struct check *check_begin(int *ret)
{
	const struct sbx_binding *binding;
	struct check *check;
	__u64 sandbox;
	__u32 slot;

	if (*ret || task_is_outside())
		return NULL;
	sandbox = current_sandbox();
	binding = bpf_map_lookup_elem(&bindings, &sandbox);
	if (binding && binding->flags & SBX_BINDING_WORKER)
		return NULL;
	/* A sandbox that outlived its binding must lose access, not gain it. */
	if (!binding) {
		*ret = -EACCES;
		return NULL;
	}
	slot = check_claim_slot();
	check = bpf_map_lookup_elem(&slots, &slot);
	if (!check)
		check = bpf_task_storage_get(&task_checks, bpf_get_current_task_btf(), NULL,
					     BPF_LOCAL_STORAGE_GET_F_CREATE);
	if (!check) {
		audit_loss(sandbox);
		*ret = -EACCES;
		return NULL;
	}
	check->binding = *binding;
	check->event = (struct sbx_report){ .origin.sandbox = sandbox, .op = SBX_OP_OTHER };
	return check;
}

static __always_inline int check_end(struct check *check, int ret)
{
	__sync_lock_test_and_set(&check->busy, 0);
	return hook_result(ret);
}

/* A hook's whole body: evaluates JUDGE, which may use `check`, for sandboxed tasks only. */
#define checked(ret, judge)                                             \
	({                                                              \
		int answer_ = (ret);                                    \
		struct check *check = check_begin(&answer_);            \
		check ? check_end(check, judge) : hook_result(answer_); \
	})

/* The object is DENTRY, on the mount of PATH. */
static __always_inline void check_name(struct check *check, __u32 op, const struct path *path,
				       const struct dentry *dentry)
{
	check->event.op = op;
	check->object.mount = mount_of(peek(path, mnt));
	check->object.dentry = (__u64)dentry;
}

static __always_inline void check_object(struct check *check, __u32 op, const struct path *path)
{
	check_name(check, op, path, peek(path, dentry));
}

/* The ID of CGROUP's ancestor at BINDING_LEVEL, which is the key of its binding, or 0. */
static __always_inline __u64 cgroup_sandbox(const struct cgroup *cgroup)
{
	__u64 slot = address_of(cgroup) + field_offset(struct cgroup, ancestors);
	struct cgroup *ancestor = NULL;

	if (peek(cgroup, level) < (int)BINDING_LEVEL)
		return 0;
	bpf_probe_read_kernel(&ancestor, sizeof(__u64),
			      (void *)(slot + BINDING_LEVEL * sizeof(__u64)));
	return peek(ancestor, kn, id);
}

#endif
