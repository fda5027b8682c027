// SPDX-License-Identifier: MIT
#include "enforcer/bpf/programs.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <string.h>

#include <sbx.skel.h>

#include "enforcer/bpf/pins.h"

DEFINE_CLEANUP(struct btf *, btf__free)

/* Hooks that older kernels lack, where another hook sees the same call or there is no such call. */
static const char *const optional_hooks[] = {
	"file_truncate",
	"inode_set_acl",
	"inode_remove_acl",
	"inode_file_setattr",
};

static int print_if_debugging(enum libbpf_print_level level, const char *format, va_list args)
	printf_like(2, 0);
static int print_if_debugging(enum libbpf_print_level level, const char *format, va_list args)
{
	return level == LIBBPF_WARN && getenv("SBX_DEBUG") ? vfprintf(stderr, format, args) : 0;
}

static int refused(int errnum, struct sbx_error *err)
{
	int ret = error_set(err, SBX_ERR_UNENFORCEABLE,
			    "the kernel refuses to load BPF-LSM programs (%s)",
			    strerrorname_np(abs(errnum)) ?: "?");

	if (abs(errnum) == EPERM)
		error_hint(err, "use a host or a virtual machine whose root may load them");
	else
		error_hint(err, "SBX_DEBUG=1 sbxd shows the kernel's reason");
	return ret;
}

/* Asks with a program that names no hook and so can never load, before any real work is done. */
static int check_permission(struct sbx_error *err)
{
	const struct bpf_insn leave = { .code = BPF_JMP | BPF_EXIT };
	LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = BPF_LSM_MAC);
	auto_close int fd = bpf_prog_load(BPF_PROG_TYPE_LSM, NULL, "GPL", &leave, 1, &options);

	return fd == -EPERM || fd == -ENOSYS ? refused(fd, err) : 0;
}

/* The number of arguments that a hook has in this kernel, or -1 if there is no such hook. */
static int hook_arguments(const struct btf *btf, const char *hook)
{
	char name[64];
	int id;

	snprintf(name, sizeof(name), "bpf_lsm_%s", hook);
	id = btf__find_by_name_kind(btf, name, BTF_KIND_FUNC);
	return id < 0 ? -1 : btf_vlen(btf__type_by_id(btf, btf__type_by_id(btf, id)->type));
}

static int choose_programs(struct sbx_bpf *skeleton, struct sbx_error *err)
{
	auto_cleanup(btf__free_ptr) struct btf *btf = btf__load_vmlinux_btf();
	struct bpf_program *program;
	int setattr_arguments;
	bool can_cast;

	if (!btf)
		return error_system(err, errno, "cannot read the kernel's BTF");
	setattr_arguments = hook_arguments(btf, "inode_setattr");
	if (setattr_arguments < 0 || hook_arguments(btf, "path_rename") < 0)
		return error_set(err, SBX_ERR_UNENFORCEABLE,
				 "the kernel lacks CONFIG_BPF_LSM or CONFIG_SECURITY_PATH");
	bpf_program__set_autoload(skeleton->progs.sbx_inode_setattr_2, setattr_arguments == 2);
	bpf_program__set_autoload(skeleton->progs.sbx_inode_setattr_3, setattr_arguments != 2);
	can_cast = btf__find_by_name_kind(btf, "bpf_rdonly_cast", BTF_KIND_FUNC) > 0;
	skeleton->rodata->kernel_can_cast = can_cast;
	bpf_program__set_autoload(skeleton->progs.sbx_file_open, can_cast);
	bpf_program__set_autoload(skeleton->progs.sbx_file_open_copy, !can_cast);
	bpf_object__for_each_program(program, skeleton->obj) {
		const char *hook = bpf_program__section_name(program) + strlen("lsm/");

		for (size_t i = 0; i < ARRAY_SIZE(optional_hooks); i++)
			if (!strcmp(hook, optional_hooks[i]) && hook_arguments(btf, hook) < 0)
				bpf_program__set_autoload(program, false);
	}
	return 0;
}

/* The skeleton attaches only the programs that need no target. Their links are pinned alike. */
static int attach_to_cgroup(const struct bpf_object_skeleton *skeleton, int cgroup_fd)
{
	for (int i = 0; i < skeleton->prog_cnt; i++) {
		const struct bpf_prog_skeleton *entry = &skeleton->progs[i];

		if (strncmp(bpf_program__section_name(*entry->prog), "cgroup", 6) != 0)
			continue;
		*entry->link = bpf_program__attach_cgroup(*entry->prog, cgroup_fd);
		if (!*entry->link)
			return -errno;
	}
	return 0;
}

int programs_start(struct programs *programs, const struct enforcer_home *home,
		   struct sbx_error *err)
{
	struct sbx_bpf *skeleton;
	int ret;

	libbpf_set_print(print_if_debugging);
	ret = check_permission(err);
	if (ret)
		return ret;
	skeleton = programs->skeleton = sbx_bpf__open();
	if (!skeleton)
		return error_system(err, errno, "cannot open the BPF programs");
	skeleton->rodata->agent_cgroup = home->id;
	skeleton->rodata->agent_level = home->level;
	ret = choose_programs(skeleton, err) ?: pins_reuse_maps(skeleton->obj, home, err);
	if (ret)
		return ret;
	ret = sbx_bpf__load(skeleton);
	if (ret)
		return refused(ret, err);
	ret = sbx_bpf__attach(skeleton) ?: attach_to_cgroup(skeleton->skeleton, home->fd);
	if (ret == -E2BIG)
		return error_set(err, SBX_ERR_LIMIT, "too many agents have BPF programs attached");
	if (ret)
		return error_system(err, ret, "cannot attach the BPF programs");
	programs->tables_fd = bpf_map__fd(skeleton->maps.tables);
	programs->bindings_fd = bpf_map__fd(skeleton->maps.bindings);
	programs->events_fd = bpf_map__fd(skeleton->maps.events);
	programs->losses_fd = bpf_map__fd(skeleton->maps.losses);
	programs->declared_fd = bpf_map__fd(skeleton->maps.declared);
	programs->rebind_fd = bpf_program__fd(skeleton->progs.sbx_rebind);
	programs->loss_generation = &skeleton->bss->loss_generation;
	return 0;
}

void programs_done(struct programs *programs)
{
	sbx_bpf__destroy(take_ptr(&programs->skeleton));
}

int programs_pin(const struct programs *programs, const struct enforcer_home *home,
		 struct sbx_error *err)
{
	return pins_replace(programs->skeleton->skeleton, home, err);
}
