// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Running programs and mapping code. */
#include "check.h"

static __always_inline int judge_exec(struct check *check, const struct file *file)
{
	/* Without exec rules all that is readable may run, and the file has just been opened. */
	if (!(check->binding.flags & (SBX_TABLE_EXEC_ALLOW | SBX_TABLE_EXEC_DENY)))
		return 0;
	check_object(check, SBX_OP_EXEC, &file->f_path);
	return path_judge(check, SBX_RIGHT_EXEC, USE_METADATA);
}

/* Runs for a script and again for its interpreter, but not for a program's dynamic loader. */
SEC("lsm/bprm_check_security")
int BPF_PROG(sbx_bprm_check, struct linux_binprm *binprm, int ret)
{
	return checked(ret, judge_exec(check, peek(binprm, file)));
}

/* A mapping on overlayfs holds the layer's file. Newer kernels keep the visible path beside it. */
static __always_inline void prefer_visible_path(struct check *check, const struct file *file)
{
	struct backing_file___sbx *backing = as(backing_file___sbx, file);
	struct mount *mount = as(mount, check->object.mount);

	if (bpf_core_field_exists(backing->user_path) &&
	    (__u64)peek(mount, mnt_ns) == MOUNT_NS_PRIVATE &&
	    !(peek(mount, mnt.mnt_flags) & MOUNT_INTERNAL))
		check_object(check, SBX_OP_EXEC, &backing->user_path);
}

/* With MAP_EXECUTABLE, which the kernel ignores, sbx-wasm asks whether a module may run. */
static __always_inline int judge_mapping(struct check *check, const struct file *file, __u64 flags)
{
	bool runs = flags & MAP_EXECUTABLE;

	if (!(check->binding.flags & (SBX_TABLE_EXEC_DENY | (runs ? SBX_TABLE_EXEC_ALLOW : 0))))
		return 0;
	check_object(check, SBX_OP_EXEC, &file->f_path);
	prefer_visible_path(check, file);
	return path_judge(check, runs ? SBX_RIGHT_EXEC : SBX_RIGHT_MAP, USE_CONTENT);
}

/*
 * FILE is an address as an integer, or 0. Some verifiers assume that a hook's pointer argument is
 * non-null, and drop the test for NULL.
 */
static __always_inline int check_mapping(int ret, __u64 file, __u64 flags)
{
	return file ? checked(ret, judge_mapping(check, as(file, file), flags)) : hook_result(ret);
}

SEC("lsm/mmap_file")
int BPF_PROG(sbx_mmap_file, struct file *file, unsigned long asked, unsigned long prot,
	     unsigned long flags, int ret)
{
	if (!(prot & PROT_EXEC) || task_is_outside())
		return hook_result(ret);
	return check_mapping(ret, address_of(file), flags);
}

SEC("lsm/file_mprotect")
int BPF_PROG(sbx_file_mprotect, struct vm_area_struct *area, unsigned long asked,
	     unsigned long prot, int ret)
{
	if (!(prot & PROT_EXEC) || task_is_outside())
		return hook_result(ret);
	return check_mapping(ret, (__u64)peek(area, vm_file), 0);
}
