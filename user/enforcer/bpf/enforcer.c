// SPDX-License-Identifier: MIT
#include <bpf/bpf.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>

#include "base/system.h"
#include "enforcer/bpf/reports.h"
#include "policy/table.h"

#define PROOF_CGROUP "proof"

struct bpf_enforcer {
	struct enforcer base;
	struct programs programs;
	struct arena arena;
	struct reports *reports;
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

/* Where bpf is not an active module, programs attach and never run. Only a denial tells. */
static int prove(const struct enforcer_home *home, struct sbx_error *err)
{
	auto_close int fd = -1;
	int inside, outside;

	if (mkdirat(home->fd, PROOF_CGROUP, 0700) < 0)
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
	error_prefix(err,
		     "the programs attached but denied nothing: either this is a container with "
		     "its own cgroup namespace, or");
	return -EOPNOTSUPP;
}

static void bpf_close(struct enforcer *enforcer)
{
	reports_free(self(enforcer)->reports);
	arena_done(&self(enforcer)->arena);
	programs_done(&self(enforcer)->programs);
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
	return bpf->reports ? 0 : error_system(err, errno, "cannot read the ring of denials");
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
		/* There is no sandbox yet, and the next enforcer will use the same cgroup. */
		programs_unpin(home);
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

	/* The kernel's own encoding. No file system has the number 0. */
	for (int fs = 0; fs < SBX_FS_COUNT; fs++)
		binding.devices[fs] = major(devices[fs]) << 20 | minor(devices[fs]);
	return add_binding(enforcer, confinement->jobs_id, &binding, err);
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
	.forget = bpf_forget,
	.drain = bpf_drain,
};
