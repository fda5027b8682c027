// SPDX-License-Identifier: MIT
#include <bpf/bpf.h>
#include <bpf/libbpf_common.h>
#include <fcntl.h>
#include <linux/membarrier.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>

#include "base/system.h"
#include "enforcer/bpf/reports.h"
#include "rules/table.h"

#define PROOF_CGROUP "proof"

struct bpf_enforcer {
	struct enforcer base;
	struct programs programs;
	struct arena arena;
	struct reports *reports;
	struct buffer adopted; /* the keys of the bindings to keep, until the first prune */
	struct buffer retired; /* tables that a check may still be reading */
	bool pruned;
};

static struct bpf_enforcer *self(struct enforcer *enforcer)
{
	return (struct bpf_enforcer *)enforcer;
}

/* Returns the errno of an open() by a child in CGROUP_FD, or -errno if there was no child. */
static int try_open_in(int cgroup_fd)
{
	pid_t pid = fork_into(0, cgroup_fd, NULL, NULL);
	int status;

	if (!pid)
		_exit(open("/", O_RDONLY | O_CLOEXEC) < 0 ? errno : 0);
	if (pid < 0)
		return pid;
	return waitpid(pid, &status, 0) == pid && WIFEXITED(status) ? WEXITSTATUS(status) : -ECHILD;
}

/* Where bpf is not an active module, programs attach and never run. So test for a real denial. */
static int prove(const struct enforcer_home *home, struct sbx_error *err)
{
	auto_close int fd = -1;
	int inside, outside;

	if (mkdirat(home->fd, PROOF_CGROUP, 0700) < 0 && errno != EEXIST)
		return error_system(err, errno, "cannot make a cgroup in %s", home->path);
	fd = openat(home->fd, PROOF_CGROUP, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	inside = fd < 0 ? -errno : try_open_in(fd);
	outside = try_open_in(-1);
	unlinkat(home->fd, PROOF_CGROUP, AT_REMOVEDIR);
	if (inside == EACCES && !outside)
		return 0;
	if (inside || outside)
		return error_system(err, outside ?: inside, "cannot try out the BPF programs");
	host_lsm_error("bpf", err);
	error_prefix(err, "the programs attached but denied nothing");
	return -EOPNOTSUPP;
}

static void bpf_close(struct enforcer *enforcer)
{
	reports_free(self(enforcer)->reports);
	arena_done(&self(enforcer)->arena);
	programs_done(&self(enforcer)->programs);
	buffer_done(&self(enforcer)->adopted);
	buffer_done(&self(enforcer)->retired);
	free(enforcer);
}

static int start(struct bpf_enforcer *bpf, const struct enforcer_home *home, struct sbx_error *err)
{
	int ret = programs_start(&bpf->programs, home, err) ?: prove(home, err);

	ret = ret ?: arena_init(&bpf->arena, bpf->programs.tables_fd, err);
	if (ret)
		return ret;
	bpf->reports = reports_new(&bpf->programs, &bpf->arena);
	bpf->base.denials_fd = bpf->programs.events_fd;
	if (!bpf->reports)
		return error_system(err, errno, "cannot read the ring of denials");
	return programs_pin(&bpf->programs, home, err);
}

static int bpf_open(const struct enforcer_home *home, struct enforcer **out, struct sbx_error *err)
{
	struct bpf_enforcer *bpf;
	int ret = host_check_bpf(err);

	if (ret)
		return ret;
	if (geteuid() || home->fd < 0) {
		ret = error_set(err, SBX_ERR_UNENFORCEABLE, "BPF-LSM needs %s",
				geteuid() ? "an agent that runs as root"
					  : "a writable cgroup v2 tree");
		error_hint(err, "%s",
			   geteuid() ? "start sbxd as root and join the group sbx"
				     : "mount -t cgroup2 none /sys/fs/cgroup");
		return ret;
	}
	bpf = calloc(1, sizeof(*bpf));
	if (!bpf)
		return error_memory(err);
	bpf->base.ops = &enforcer_bpf;
	ret = start(bpf, home, err);
	if (ret) {
		bpf_close(&bpf->base);
		return ret;
	}
	*out = &bpf->base;
	return 0;
}

static int bpf_accept(const struct spec *spec, struct sbx_error *err)
{
	int ret = table_validate(spec->table, spec->header->table_size, err);
	const struct sbx_table_header *table = (const struct sbx_table_header *)spec->table;

	if (spec->header->flags & SPEC_SUPERVISED && !(spec->header->flags & SPEC_REVIEWS_ONLY))
		return error_set(err, SBX_ERR_PROTOCOL, "the spec was made for another enforcer");
	if (!ret && !(table->flags & SBX_TABLE_HOST_NET) != !(spec->header->flags & SPEC_HOST_NET))
		return error_set(err, SBX_ERR_PROTOCOL,
				 "the spec and its table name different networks");
	return ret;
}

static int add_binding(struct enforcer *enforcer, uint64_t cgroup,
		       const struct sbx_binding *binding, struct sbx_error *err)
{
	int ret = bpf_map_update_elem(self(enforcer)->programs.bindings_fd, &cgroup, binding,
				      BPF_NOEXIST);

	if (ret == -E2BIG)
		return error_set(err, SBX_ERR_LIMIT, "the agent has room for %d sandboxes",
				 SBX_BINDINGS_MAX / 2);
	return ret ? error_system(err, ret, "cannot register the sandbox") : 0;
}

static int bpf_prepare(struct enforcer *enforcer, struct confinement *confinement,
		       const struct spec *spec, struct sbx_error *err)
{
	const struct sbx_binding binding = { .flags = SBX_BINDING_WORKER };

	return arena_get(&self(enforcer)->arena, spec->table, &confinement->table, err)
		       ?: add_binding(enforcer, confinement->worker_id, &binding, err);
}

static int bpf_bind(struct enforcer *enforcer, struct confinement *confinement,
		    const dev_t devices[SBX_FS_COUNT], struct sbx_error *err)
{
	struct sbx_binding binding = {
		.table = confinement->table->offset,
		.flags = ((const struct sbx_table_header *)confinement->table->data)->flags &
			 SBX_TABLE_FLAGS,
	};

	/* The kernel's own dev_t encoding. No file system has the number 0. */
	for (int fs = 0; fs < SBX_FS_COUNT; fs++)
		binding.devices[fs] = major(devices[fs]) << 20 | minor(devices[fs]);
	return add_binding(enforcer, confinement->jobs_id, &binding, err);
}

static int bpf_adopt(struct enforcer *enforcer, struct confinement *confinement,
		     struct sbx_error *err)
{
	struct bpf_enforcer *bpf = self(enforcer);
	struct sbx_binding binding;
	int ret = bpf_map_lookup_elem(bpf->programs.bindings_fd, &confinement->jobs_id, &binding);

	if (ret)
		return error_system(err, ret, "cannot find the sandbox's table");
	ret = arena_adopt(&bpf->arena, binding.table, &confinement->table, err);
	if (ret)
		return ret;
	confinement->table_bytes = confinement->table->words * sizeof(uint32_t);
	buffer_add(&bpf->adopted, &confinement->jobs_id, sizeof(uint64_t));
	buffer_add(&bpf->adopted, &confinement->worker_id, sizeof(uint64_t));
	return 0;
}

static int bpf_rebind(struct enforcer *enforcer, struct confinement *confinement,
		      const struct spec *spec, struct sbx_error *err)
{
	struct bpf_enforcer *bpf = self(enforcer);
	struct sbx_rebinding request = {
		confinement->jobs_id,
		.flags = ((const struct sbx_table_header *)spec->table)->flags & SBX_TABLE_FLAGS
	};
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &request, .ctx_size_in = sizeof(request));
	long barriers = syscall(SYS_membarrier, MEMBARRIER_CMD_QUERY, 0, 0);
	struct loaded_table *table;
	int ret;

	if (barriers < 0 || !(barriers & MEMBARRIER_CMD_GLOBAL))
		return error_set(err, SBX_ERR_UNENFORCEABLE,
				 "this kernel has no membarrier() to wait for running checks with");
	ret = buffer_reserve(&bpf->retired, sizeof(void *))
		      ? arena_get(&bpf->arena, spec->table, &table, err)
		      : error_memory(err);
	if (ret)
		return ret;
	request.table = table->offset;
	ret = bpf_prog_test_run_opts(bpf->programs.rebind_fd, &run) ?: run.retval ? -ENOENT : 0;
	if (ret) {
		arena_put(&bpf->arena, table);
		return error_system(err, ret, "cannot change the sandbox's table");
	}
	buffer_add(&bpf->retired, &confinement->table, sizeof(void *));
	confinement->table = table;
	confinement->table_bytes = spec->header->table_size;
	return 0;
}

/* Hooks run under RCU, and this barrier is a grace period. */
static void bpf_settle(struct enforcer *enforcer)
{
	if (self(enforcer)->retired.size)
		syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL, 0, 0);
}

static bool was_adopted(const struct bpf_enforcer *bpf, uint64_t cgroup)
{
	for (size_t i = 0; i < bpf->adopted.size / sizeof(cgroup); i++)
		if (((const uint64_t *)bpf->adopted.data)[i] == cgroup)
			return true;
	return false;
}

/* A process that is left without its binding is denied everything. */
static void drop_strays(struct bpf_enforcer *bpf)
{
	uint64_t cgroup, next;
	bool more = !bpf_map_get_next_key(bpf->programs.bindings_fd, NULL, &next);

	while (more) {
		cgroup = next;
		more = !bpf_map_get_next_key(bpf->programs.bindings_fd, &cgroup, &next);
		if (was_adopted(bpf, cgroup))
			continue;
		bpf_map_delete_elem(bpf->programs.bindings_fd, &cgroup);
		reports_forget(bpf->reports, cgroup);
	}
	buffer_done(&bpf->adopted);
}

static void bpf_prune(struct enforcer *enforcer)
{
	struct bpf_enforcer *bpf = self(enforcer);

	if (!bpf->pruned)
		drop_strays(bpf);
	bpf->pruned = true;
	for (size_t i = 0; i < bpf->retired.size / sizeof(void *); i++)
		arena_put(&bpf->arena, ((struct loaded_table **)bpf->retired.data)[i]);
	buffer_done(&bpf->retired);
}

static void bpf_forget(struct enforcer *enforcer, struct confinement *confinement)
{
	struct bpf_enforcer *bpf = self(enforcer);

	bpf_map_delete_elem(bpf->programs.bindings_fd, &confinement->jobs_id);
	bpf_map_delete_elem(bpf->programs.bindings_fd, &confinement->worker_id);
	reports_forget(bpf->reports, confinement->jobs_id);
	arena_put(&bpf->arena, take_ptr(&confinement->table));
}

static bool bpf_drain(struct enforcer *enforcer, const struct denial_sink *sink, bool all)
{
	return reports_drain(self(enforcer)->reports, sink, all);
}

const struct enforcer_ops enforcer_bpf = {
	.name = "bpf",
	.open = bpf_open,
	.close = bpf_close,
	.accept = bpf_accept,
	.prepare = bpf_prepare,
	.bind = bpf_bind,
	.adopt = bpf_adopt,
	.rebind = bpf_rebind,
	.settle = bpf_settle,
	.prune = bpf_prune,
	.forget = bpf_forget,
	.drain = bpf_drain,
};
