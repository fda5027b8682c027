// SPDX-License-Identifier: MIT
/* The kernel for virtual machines, and the booted guests that each VM is a clone of. */
#include <fcntl.h>
#include <inttypes.h>
#include <nettle/base16.h>
#include <nettle/sha2.h>
#include <sched.h>
#include <spawn.h>
#include <string.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/install.h"
#include "base/path.h"
#include "lib/machine.h"
#include "policy/implied/storage.h"
#include "protocol/machine.h"
#include "protocol/proxy_start.h"
#include "workspace/tree.h"
#include "workspace/waiting.h"

#define KERNEL_FOLDER "kernel-vm" /* as scripts/kernel names it */
#define TEMPLATE_PREFIX "template-"
#define TEMPLATE_NAME_SIZE (sizeof(TEMPLATE_PREFIX) + 2UL * KEY_BYTES)
#define PARTIAL "partial"
#define KEY_BYTES 8
#define TEMPLATES_MAX 8

#define MEMORY_DEFAULT_MIB 4096
#define MEMORY_MAX_MIB 65536
#define MEMORY_STEP_MIB 256
#define KERNEL_MIB 128 /* and a 32nd, for its record of each page */
#define CPUS_MAX 8

struct parts {
	char *folder;
	char *kernel;
	char *agent;
	char *program;
};

static void parts_done(struct parts *parts)
{
	free(parts->folder);
	free(parts->kernel);
	free(parts->agent);
	free(parts->program);
}
#define auto_parts auto_cleanup(parts_done)

/* In the store, which every policy denies: a template is what all later VMs run. */
static int find_folder(char **folder, struct sbx_error *err)
{
	const char *chosen = secure_getenv("SBX_VM_DIR");
	auto_free char *store = NULL;
	int ret = chosen && *chosen ? 0 : storage_make(&store, err);

	if (ret)
		return ret;
	*folder = store ? path_join(store, STORAGE_MACHINES) : path_absolute(chosen);
	return *folder ? 0 : error_memory(err);
}

static int find_parts(struct parts *parts, struct sbx_error *err)
{
	const char *qemu;
	int ret = machine_find_qemu(&qemu, err) ?: find_folder(&parts->folder, err);

	if (ret)
		return ret;
	parts->agent = install_find(INSTALL_GUEST);
	parts->program = install_find(INSTALL_VM);
	if (!parts->agent || !parts->program)
		return error_set(err, SBX_ERR_INTERNAL,
				 "this installation lacks " INSTALL_VM " or " INSTALL_GUEST);
	parts->kernel = path_join(parts->folder, KERNEL_FOLDER);
	if (!parts->kernel || !access(parts->kernel, F_OK))
		return parts->kernel ? 0 : error_memory(err);
	ret = error_set(err, SBX_ERR_UNENFORCEABLE,
			"a virtual machine needs a kernel, and there is none in %s", parts->folder);
	error_hint(err, "`sbxctl vm kernel` downloads one");
	return ret;
}

int template_check_parts(struct sbx_error *err)
{
	auto_parts struct parts parts = { 0 };

	return find_parts(&parts, err);
}

static int choose_shape(const struct plan *plan, struct machine_shape *shape, struct sbx_error *err)
{
	const struct spec_limits *limits = &plan->header.limits;
	uint64_t mib = limits->memory ? howmany(limits->memory, 1U << 20) : MEMORY_DEFAULT_MIB;
	uint64_t cpus = limits->cpu_millis ? howmany(limits->cpu_millis, 1000) : CPUS_MAX;
	int ret = machine_check_kvm(err);

	if (ret && !(plan->flags & SBX_POLICY_EMULATE))
		return ret;
	mib = MIN(mib, MEMORY_MAX_MIB);
	cpus = MIN(MIN(cpus, CPUS_MAX), (uint64_t)sysconf(_SC_NPROCESSORS_ONLN));
	/* With several emulated CPUs, QEMU 7.2 sometimes crashes a kernel that patches itself. */
	*shape =
		(struct machine_shape){ !ret, roundup(mib + mib / 32 + KERNEL_MIB, MEMORY_STEP_MIB),
					ret ? 1 : cpus };
	return 0;
}

static void hash_file(struct sha256_ctx *hash, const char *folder, const char *name)
{
	auto_free char *path = path_join(folder, name);
	struct stat st = { 0 };

	stat(path ?: "", &st);
	sha256_update(hash, sizeof(st.st_size), (const uint8_t *)&st.st_size);
	sha256_update(hash, sizeof(st.st_mtim), (const uint8_t *)&st.st_mtim);
}

static void name_template(const struct parts *parts, const char *record,
			  char name[TEMPLATE_NAME_SIZE])
{
	struct sha256_ctx hash;
	uint8_t key[KEY_BYTES];

	sha256_init(&hash);
	sha256_update(&hash, strlen(record), (const uint8_t *)record);
	hash_file(&hash, parts->kernel, "image");
	hash_file(&hash, parts->kernel, "modules");
	hash_file(&hash, "/", parts->agent);
	sha256_digest(&hash, sizeof(key), key);
	base16_encode_update(stpcpy(name, TEMPLATE_PREFIX), sizeof(key), key);
	name[TEMPLATE_NAME_SIZE - 1] = '\0';
}

/* The program gets stderr, and FD under that NUMBER. */
static int spawn(char *const *argv, char *const *env, int fd, int number, pid_t *pid,
		 struct sbx_error *err)
{
	posix_spawn_file_actions_t actions;
	int errnum = posix_spawn_file_actions_init(&actions);

	if (errnum)
		return error_memory(err);
	errnum = posix_spawn_file_actions_adddup2(&actions, fd, number);
	errnum = errnum ?: posix_spawn_file_actions_addclosefrom_np(&actions, PROXY_FD_CONTROL + 1);
	errnum = errnum ?: posix_spawn(pid, argv[0], &actions, NULL, argv, env);
	posix_spawn_file_actions_destroy(&actions);
	return errnum ? error_system(err, errnum, "cannot run %s", argv[0]) : 0;
}

static int boot(const struct parts *parts, const char *folder, struct sbx_error *err)
{
	auto_cleanup(wire_done) struct wire control = { -1 };
	auto_message struct message reply = { 0 };
	struct json_object *request;
	int ends[2], ret;
	pid_t pid = 0;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return error_system(err, errno, "cannot start sbx-vm");
	control.fd = ends[0];
	ret = spawn((char *[]){ parts->program, "boot", NULL }, (char *[]){ NULL }, ends[1],
		    PROXY_FD_CONTROL, &pid, err);
	close(ends[1]);
	if (ret)
		return ret;
	request = message_new("boot");
	field_set_text(request, "folder", folder);
	field_set_text(request, "kernel", parts->kernel);
	field_set_text(request, "agent", parts->agent);
	ret = wire_send(control.fd, request, NULL, 0, err)
		      ?: wire_receive(&control, -1, &reply, err);
	wire_done(&control);
	TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
	return ret ?: message_expect(&reply, "done", err);
}

/* Removes the one that was used longest ago, if there are too many. Its clones go on. */
static void make_room(int folder_fd)
{
	auto_closedir DIR *dir = file_list(folder_fd, ".");
	char oldest[NAME_MAX + 1] = "";
	const struct dirent *entry;
	time_t oldest_time = 0;
	unsigned int count = 0;
	struct stat st;

	while (dir && (entry = file_list_next(dir))) {
		if (strncmp(entry->d_name, TEMPLATE_PREFIX, strlen(TEMPLATE_PREFIX)) != 0 ||
		    fstatat(folder_fd, entry->d_name, &st, 0) < 0)
			continue;
		if (count++ && st.st_mtime >= oldest_time)
			continue;
		oldest_time = st.st_mtime;
		snprintf(oldest, sizeof(oldest), "%s", entry->d_name);
	}
	if (count >= TEMPLATES_MAX && !renameat(folder_fd, oldest, folder_fd, PARTIAL))
		tree_remove(folder_fd, PARTIAL, NULL);
}

static int fill_partial(const struct parts *parts, int folder_fd, const char *record,
			struct sbx_error *err)
{
	auto_free char *path = path_join(parts->folder, PARTIAL);
	auto_close int fd = -1;
	int ret;

	if (!path)
		return error_memory(err);
	if (!mkdirat(folder_fd, PARTIAL, 0700))
		fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	ret = fd < 0 ? -errno
		     : file_replace(fd, machine_files[MACHINE_RECORD], record, strlen(record),
				    0400);
	return ret ? error_system(err, ret, "cannot make a template in %s", parts->folder)
		   : boot(parts, path, err);
}

static int make_template(const struct parts *parts, const char *name, const char *record,
			 struct sbx_error *err)
{
	auto_close int fd = open(parts->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	int ret = fd < 0 ? error_system(err, errno, "cannot open %s", parts->folder)
			 : waiting_lock(fd, "the virtual machines' templates", err);

	if (ret || !faccessat(fd, name, F_OK, 0))
		return ret;
	if (waiting.note && isatty(STDERR_FILENO))
		waiting.note(waiting.context,
			     "booting a virtual machine, which later runs will clone");
	ret = tree_remove(fd, PARTIAL, err);
	if (ret)
		return ret;
	make_room(fd);
	ret = fill_partial(parts, fd, record, err);
	if (!ret && renameat(fd, PARTIAL, fd, name) < 0)
		ret = error_system(err, errno, "cannot keep the template in %s", parts->folder);
	if (ret)
		tree_remove(fd, PARTIAL, NULL);
	return ret;
}

int template_prepare(struct plan *plan, struct sbx_error *err)
{
	auto_json struct json_object *record = NULL;
	auto_parts struct parts parts = { 0 };
	char name[TEMPLATE_NAME_SIZE];
	struct machine_shape shape;
	int ret;

	if (!(plan->header.flags & SPEC_VM))
		return 0;
	ret = choose_shape(plan, &shape, err) ?: find_parts(&parts, err);
	ret = ret ?: machine_describe(&shape, &record, err);
	if (ret || !json_text(record))
		return ret ?: error_memory(err);
	name_template(&parts, json_text(record), name);
	plan->template = path_join(parts.folder, name);
	if (!plan->template)
		return error_memory(err);
	/* Its time says when it was last used. */
	if (!utimensat(AT_FDCWD, plan->template, NULL, 0) || !access(plan->template, F_OK))
		return 0;
	return make_template(&parts, name, json_text(record), err);
}

int sbx_vm_fetch_kernel(char **path, struct sbx_error *err)
{
	auto_free char *script = install_find(INSTALL_KERNEL);
	auto_close int null_fd = open("/dev/null", O_WRONLY | O_CLOEXEC);
	auto_parts struct parts parts = { 0 };
	int ret = find_folder(&parts.folder, err);
	pid_t pid = 0;

	if (ret || !script)
		return ret
			       ?: error_set(err, SBX_ERR_INTERNAL,
					    "this installation lacks " INSTALL_KERNEL);
	ret = spawn((char *[]){ script, "vm", parts.folder, NULL }, environ, null_fd, STDOUT_FILENO,
		    &pid, err);
	if (ret)
		return ret;
	TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
	parts.kernel = path_join(parts.folder, KERNEL_FOLDER);
	if (!parts.kernel || access(parts.kernel, F_OK) < 0)
		return error_set(err, SBX_ERR_UNAVAILABLE, "the kernel could not be downloaded");
	if (path)
		*path = take_ptr(&parts.kernel);
	return 0;
}
