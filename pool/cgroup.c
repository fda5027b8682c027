// SPDX-License-Identifier: MIT
#include "pool/cgroup.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <poll.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/file.h"
#include "base/path.h"

#define CONTROL_FILE_MAX 65536
/* Others may pass through but not open, so they cannot take the locks. */
#define FOLDER_MODE 0711
#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_CLOEXEC | O_NOFOLLOW)
/* Running commands, and ended ones whose children live on. */
#define CMD_CGROUPS_MAX "1024"
#define PIDS_DEFAULT 16384
/* What a worker and its proxy may use on top of a limit. */
#define WORKER_MEMORY (512U << 20)
#define WORKER_CPU_MILLIS 500
#define CPU_PERIOD_US 100000

static const struct {
	const char *enable;
	unsigned int bit;
} controllers[] = {
	{ "+memory", HOST_LIMIT_MEMORY },
	{ "+pids", HOST_LIMIT_PIDS },
	{ "+cpu", HOST_LIMIT_CPU },
};

/* Returns those of WANTED that the folder's children now have. */
static unsigned int enable_controllers(int fd, unsigned int wanted)
{
	unsigned int enabled = 0;

	for (size_t i = 0; i < ARRAY_SIZE(controllers); i++)
		if (wanted & controllers[i].bit &&
		    !file_write_control(fd, "cgroup.subtree_control", controllers[i].enable))
			enabled |= controllers[i].bit;
	return enabled;
}

/* Leaves no folder after a failure. */
static int make_child(int parent_fd, const char *name, mode_t mode, uint64_t *id)
{
	auto_close int fd = -1;
	struct stat st;
	int ret;

	if (mkdirat(parent_fd, name, mode) < 0)
		return -errno;
	fd = openat(parent_fd, name, FOLDER_FLAGS);
	if (fd >= 0 && !fstat(fd, &st)) {
		*id = st.st_ino;
		return take_fd(&fd);
	}
	ret = -errno;
	unlinkat(parent_fd, name, AT_REMOVEDIR);
	return ret;
}

/* Removes only folders, which on cgroupfs succeeds only for cgroups without processes. */
static int remove_tree(int parent_fd, const char *name)
{
	auto_closedir DIR *dir = NULL;
	const struct dirent *entry;

	if (!unlinkat(parent_fd, name, AT_REMOVEDIR) || errno == ENOENT)
		return 0;
	dir = file_list(parent_fd, name);
	while (dir && (entry = file_list_next(dir)))
		if (entry->d_type == DT_DIR)
			remove_tree(dirfd(dir), entry->d_name);
	return unlinkat(parent_fd, name, AT_REMOVEDIR) < 0 ? -errno : 0;
}

static bool is_empty(int fd)
{
	auto_buffer struct buffer events = { 0 };

	return !file_read(fd, "cgroup.events", CONTROL_FILE_MAX, &events) &&
	       strstr(events.data, "populated 0");
}

/* Removes the empty trees of dead agents. Skips OWN, which this agent is about to use. */
static void sweep(int parent_fd, const char *own)
{
	auto_closedir DIR *dir = file_list(parent_fd, ".");
	const struct dirent *entry;

	while (dir && (entry = file_list_next(dir))) {
		auto_close int fd = entry->d_type == DT_DIR && strcmp(entry->d_name, own) != 0
					    ? openat(parent_fd, entry->d_name, FOLDER_FLAGS)
					    : -1;

		if (fd >= 0 && !flock(fd, LOCK_EX | LOCK_NB) && is_empty(fd))
			remove_tree(parent_fd, entry->d_name);
	}
}

static bool is_delegated(const char *path)
{
	char procs[PATH_MAX + 16];

	snprintf(procs, sizeof(procs), "%s/cgroup.procs", path);
	return !access(path, W_OK) && !access(procs, W_OK);
}

/*
 * Root works at the top. A user needs a cgroup of their own that this process lies in, and the
 * parent is the better one: a cgroup with processes cannot hand controllers down.
 */
static int find_base(char path[PATH_MAX], unsigned int *level, struct sbx_error *err)
{
	auto_buffer struct buffer own = { 0 };
	int ret = host_find_cgroup2(path, err);
	size_t top = strlen(path);
	char *line, *slash;

	*level = 0;
	if (ret || !geteuid())
		return ret;
	buffer_add_text(&own, "\n");
	ret = file_read(AT_FDCWD, "/proc/self/cgroup", CONTROL_FILE_MAX, &own);
	line = ret ? NULL : strstr(own.data, "\n0::/");
	if (line) {
		snprintf(path + top, PATH_MAX - top, "%.*s", (int)strcspn(line + 4, "\n"),
			 line + 4);
		slash = strrchr(path, '/');
		*slash = '\0';
		if (is_delegated(path))
			return 0;
		*slash = '/';
	}
	if (line && is_delegated(path))
		return 0;
	return error_set(err, SBX_ERR_UNENFORCEABLE, "no cgroup is delegated to this user");
}

static int take_base(const char *given, char path[PATH_MAX], unsigned int *level,
		     struct sbx_error *err)
{
	char top[PATH_MAX] = "";
	int ret = host_find_cgroup2(top, err);

	if (ret)
		return ret;
	if (!realpath(given, path))
		return error_system(err, errno, "cannot find the cgroup %s", given);
	if (!path_is_within(path, top))
		return error_set(err, SBX_ERR_INVALID, "the cgroup %s is not below %s", given, top);
	for (const char *at = path + strlen(top); *at; at++)
		*level += *at == '/';
	return 0;
}

/*
 * Only the root cgroup, which has no type, can both hold processes and hand controllers down. Any
 * other accepts +pids and +cpu all the same, turns threaded, and then none below it takes a
 * process.
 */
static int check_base(struct cgroup_tree *tree, int fd, const char *base, struct sbx_error *err)
{
	char type[32];
	auto_close int processes = -1;
	int ret;

	if (file_read_into(fd, "cgroup.type", type, sizeof(type)) < 0)
		return 0;
	if (strcmp(type, "domain\n") != 0) {
		ret = error_set(err, SBX_ERR_UNENFORCEABLE, "the cgroup %s is threaded", base);
		error_hint(err, "write \"-pids -cpu\" to the cgroup.subtree_control files in it");
		return ret;
	}
	processes = openat(fd, "cgroup.procs", O_RDONLY | O_CLOEXEC);
	if (read(processes, type, 1) > 0) {
		error_set(&tree->no_controllers, SBX_ERR_UNENFORCEABLE,
			  "the cgroup %s holds processes, so it cannot hand controllers down",
			  base);
		error_hint(&tree->no_controllers,
			   "move them into a cgroup below it before sbx starts; in a systemd unit, "
			   "set DelegateSubgroup=");
	}
	return 0;
}

static int open_parent(struct cgroup_tree *tree, const char *base, struct sbx_error *err)
{
	auto_close int base_fd = open(base, FOLDER_FLAGS);
	struct statfs fs;
	int ret;

	if (base_fd < 0 || fstatfs(base_fd, &fs) < 0)
		return error_system(err, errno, "cannot open %s", base);
	if (fs.f_type != CGROUP2_SUPER_MAGIC)
		return error_set(err, SBX_ERR_UNENFORCEABLE, "%s is not on cgroup v2", base);
	ret = check_base(tree, base_fd, base, err);
	if (ret)
		return ret;
	if (mkdirat(base_fd, "sbx", FOLDER_MODE) < 0 && errno != EEXIST)
		return error_system(err, errno, "cannot make a cgroup in %s", base);
	tree->parent_fd = openat(base_fd, "sbx", FOLDER_FLAGS);
	if (tree->parent_fd < 0)
		return error_system(err, errno, "cannot open %s/sbx", base);
	if (!tree->no_controllers.code)
		tree->controllers =
			enable_controllers(tree->parent_fd, enable_controllers(base_fd, ~0U));
	return 0;
}

void cgroup_random_name(char *name, size_t size, const char *prefix)
{
	uint64_t number = 0;

	/* A failure leaves a name that may exist, and then mkdir fails. */
	if (getrandom(&number, sizeof(number), 0) < 0)
		number = 0;
	snprintf(name, size, "%s%016" PRIx64, prefix, number);
}

/* A child of an agent that was just killed can hold its lock for a moment. */
static int claim_tree(struct cgroup_tree *tree)
{
	auto_close int fd = -1;
	struct stat st;

	if (mkdirat(tree->parent_fd, tree->name, FOLDER_MODE) < 0 && errno != EEXIST)
		return -errno;
	fd = openat(tree->parent_fd, tree->name, FOLDER_FLAGS);
	if (fd < 0 || fstat(fd, &st) < 0 || flock(fd, LOCK_EX) < 0)
		return -errno;
	tree->id = st.st_ino;
	tree->fd = take_fd(&fd);
	return 0;
}

int cgroup_tree_open(struct cgroup_tree *tree, const char *given, const char *name,
		     struct sbx_error *err)
{
	char base[PATH_MAX] = "";
	int ret;

	*tree = (struct cgroup_tree){ .parent_fd = -1, .fd = -1 };
	ret = given ? take_base(given, base, &tree->level, err)
		    : find_base(base, &tree->level, err);
	ret = ret ?: open_parent(tree, base, err);
	if (ret)
		return ret;
	tree->level += 2;
	if (name)
		snprintf(tree->name, sizeof(tree->name), "%s", name);
	else
		cgroup_random_name(tree->name, sizeof(tree->name), "agent-");
	if (snprintf(tree->path, PATH_MAX, "%s/sbx/%s", base, tree->name) >= PATH_MAX)
		return error_system(err, ENAMETOOLONG, "cannot make a cgroup in %s", base);

	/* No other agent may sweep between the mkdir and the lock. */
	flock(tree->parent_fd, LOCK_EX);
	sweep(tree->parent_fd, tree->name);
	ret = claim_tree(tree);
	flock(tree->parent_fd, LOCK_UN);
	tree->controllers = ret < 0 ? 0 : enable_controllers(tree->fd, tree->controllers);
	return ret < 0 ? error_system(err, ret, "cannot make the cgroup %s", tree->path) : 0;
}

bool cgroup_tree_is_populated(const struct cgroup_tree *tree)
{
	return tree->fd >= 0 && !is_empty(tree->fd);
}

static bool purge(int tree_fd, const char *name, int timeout_ms)
{
	auto_close int fd = openat(tree_fd, name, FOLDER_FLAGS);
	auto_close int events = openat(fd, "cgroup.events", O_RDONLY | O_CLOEXEC);
	char text[256];

	file_write_control(fd, "cgroup.kill", "1");
	/* Reading the file rearms the poll. */
	while (pread(events, text, sizeof(text), 0) > 0 && !is_empty(fd) &&
	       TEMP_FAILURE_RETRY(poll(&(struct pollfd){ events, POLLPRI }, 1, timeout_ms)) > 0)
		;
	return !remove_tree(tree_fd, name);
}

bool cgroup_tree_purge(const struct cgroup_tree *tree,
		       bool (*spare)(void *context, const char *name), void *context,
		       int timeout_ms)
{
	auto_closedir DIR *dir = tree->fd < 0 ? NULL : file_list(tree->fd, ".");
	const struct dirent *entry;
	bool all = true;

	while (dir && (entry = file_list_next(dir)))
		if (entry->d_type == DT_DIR && !(spare && spare(context, entry->d_name)))
			all &= purge(tree->fd, entry->d_name, timeout_ms);
	return all;
}

void cgroup_tree_close(struct cgroup_tree *tree)
{
	if (tree->fd >= 0 && is_empty(tree->fd))
		remove_tree(tree->parent_fd, tree->name);
	close_fd(&tree->fd);
	close_fd(&tree->parent_fd);
}

static int set_number(int fd, const char *file, uint64_t number, const char *suffix)
{
	char text[48];

	snprintf(text, sizeof(text), "%" PRIu64 "%s", number, suffix);
	return file_write_control(fd, file, text);
}

/* A command that runs away leaves the host a tenth of its memory. */
static uint64_t memory_ceiling(void)
{
	return (uint64_t)sysconf(_SC_PHYS_PAGES) / 10 * 9 * sysconf(_SC_PAGESIZE);
}

static int set_limits(int fd, const struct spec_limits *limits, unsigned int available)
{
	int ret = 0;

	if (limits->memory) {
		ret = set_number(fd, "memory.max", limits->memory, "");
		/* Absent where the kernel does not account swap. */
		file_write_control(fd, "memory.swap.max", "0");
	} else if (available & HOST_LIMIT_MEMORY) {
		ret = set_number(fd, "memory.max", memory_ceiling(), "");
	}
	/* Without the controller, the worker keeps this limit with an rlimit. */
	if (!ret && available & HOST_LIMIT_PIDS)
		ret = set_number(fd, "pids.max", limits->pids ?: PIDS_DEFAULT, "");
	if (!ret && limits->cpu_millis)
		ret = set_number(fd, "cpu.max", limits->cpu_millis * (CPU_PERIOD_US / 1000),
				 " 100000");
	return ret;
}

static int fill_box(int fd, unsigned int wanted, struct cgroup_box *box)
{
	box->controllers = enable_controllers(fd, wanted);
	box->worker_fd = make_child(fd, "worker", FOLDER_MODE, &box->worker_id);
	box->jobs_fd = make_child(fd, "jobs", 0755, &box->jobs_id);
	if (box->worker_fd < 0 || box->jobs_fd < 0)
		return box->worker_fd < 0 ? box->worker_fd : box->jobs_fd;
	/* Each command's cgroup then has its own memory peak and its own count of OOM kills. */
	enable_controllers(box->jobs_fd, box->controllers & HOST_LIMIT_MEMORY);
	return file_write_control(box->jobs_fd, "cgroup.max.depth", "1")
		       ?: file_write_control(box->jobs_fd, "cgroup.max.descendants",
					     CMD_CGROUPS_MAX);
}

int cgroup_box_make(const struct cgroup_tree *tree, const char *name, bool limit_cpu,
		    struct cgroup_box *box, struct sbx_error *err)
{
	auto_close int fd = -1;
	uint64_t id;
	int ret;

	*box = (struct cgroup_box){ .worker_fd = -1, .jobs_fd = -1 };
	if (tree->fd < 0)
		return 0;
	fd = make_child(tree->fd, name, FOLDER_MODE, &id);
	if (fd >= 0)
		snprintf(box->name, sizeof(box->name), "%s", name);
	ret = fd < 0 ? fd
		     : fill_box(fd, tree->controllers & ~(limit_cpu ? 0 : HOST_LIMIT_CPU), box);
	return ret ? error_system(err, ret, "cannot make the sandbox's cgroup") : 0;
}

/*
 * The supervisor uses CPU time and kernel memory for the commands, in the worker's cgroup. A VM's
 * QEMU runs there too, and its guest has a 32nd more memory than its commands may use.
 */
static int limit_worker(int jobs_fd, const struct spec_limits *limits, bool has_vm)
{
	auto_close int fd = openat(jobs_fd, "../worker", FOLDER_FLAGS);
	struct spec_limits own = { limits->memory, .cpu_millis = limits->cpu_millis };

	if (own.memory)
		own.memory += WORKER_MEMORY + (has_vm ? own.memory / 32 + WORKER_MEMORY : 0);
	if (own.cpu_millis && !has_vm)
		own.cpu_millis += WORKER_CPU_MILLIS;
	return fd < 0 ? -errno : set_limits(fd, &own, 0);
}

int cgroup_box_assign(const struct cgroup_box *box, const struct spec_header *spec, uid_t uid,
		      struct sbx_error *err)
{
	struct spec_limits kept = spec->limits, *limits = &kept;
	int fd = box->jobs_fd, ret;

	if (spec->flags & SPEC_MEMORY_EACH)
		kept.memory = 0;
	/* The guest holds it, and the monitor must not count. */
	if (spec->flags & SPEC_VM)
		kept.pids = 0;
	if (fd < 0 && (limits->memory || limits->cpu_millis))
		return error_set(err, SBX_ERR_UNENFORCEABLE, "these limits need a cgroup");
	if (fd < 0)
		return 0;
	/* Starting a process in a cgroup needs write access to it and the common ancestor. */
	if (fchownat(fd, "../cgroup.procs", uid, -1, 0) < 0 || fchown(fd, uid, -1) < 0 ||
	    fchownat(fd, "cgroup.freeze", uid, -1, 0) < 0)
		ret = -errno;
	else
		ret = set_limits(fd, limits, box->controllers);
	if (!ret && spec->flags & (SPEC_SUPERVISED | SPEC_VM) &&
	    (limits->memory || limits->cpu_millis))
		ret = limit_worker(fd, limits, spec->flags & SPEC_VM);
	return ret ? error_system(err, ret, "cannot set up the sandbox's cgroup and limits") : 0;
}

void cgroup_box_find(const struct cgroup_tree *tree, const char *name, struct cgroup_box *box)
{
	auto_close int fd = tree->fd < 0 ? -1 : openat(tree->fd, name, FOLDER_FLAGS);
	struct stat worker, jobs;

	*box = (struct cgroup_box){ .worker_fd = -1, .jobs_fd = -1 };
	if (fd < 0 || fstatat(fd, "worker", &worker, 0) < 0 || fstatat(fd, "jobs", &jobs, 0) < 0)
		return;
	snprintf(box->name, sizeof(box->name), "%s", name);
	box->worker_id = worker.st_ino;
	box->jobs_id = jobs.st_ino;
}

int cgroup_box_open_worker(const struct cgroup_tree *tree, const struct cgroup_box *box)
{
	char path[sizeof(box->name) + 16];
	int fd;

	if (tree->fd < 0)
		return -ENOENT;
	snprintf(path, sizeof(path), "%s/worker", box->name);
	fd = openat(tree->fd, path, FOLDER_FLAGS);
	return fd < 0 ? -errno : fd;
}

void cgroup_box_kill(const struct cgroup_tree *tree, const struct cgroup_box *box)
{
	char path[sizeof(box->name) + 16];

	snprintf(path, sizeof(path), "%s/cgroup.kill", box->name);
	if (box->name[0])
		file_write_control(tree->fd, path, "1");
}

int cgroup_box_remove(const struct cgroup_tree *tree, struct cgroup_box *box)
{
	int ret;

	/* First, since listing the folders takes descriptors, which may have run out. */
	close_fd(&box->worker_fd);
	close_fd(&box->jobs_fd);
	ret = box->name[0] ? remove_tree(tree->fd, box->name) : 0;
	if (!ret)
		box->name[0] = '\0';
	return ret;
}

void cgroup_box_purge(const struct cgroup_tree *tree, struct cgroup_box *box, int timeout_ms)
{
	if (cgroup_box_remove(tree, box))
		purge(tree->fd, box->name, timeout_ms);
}
