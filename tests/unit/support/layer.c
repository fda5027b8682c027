// SPDX-License-Identifier: MIT
#include "layer.h"

#include <fcntl.h>
#include <fts.h>
#include <limits.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

#include "base/file.h"
#include "workspace/inventory.h"
#include "workspace/tree.h"

static void set_privileged(bool privileged)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct data[2];

	assert_return_code(syscall(SYS_capget, &header, data), errno);
	for (size_t i = 0; i < ARRAY_SIZE(data); i++)
		data[i].effective = privileged ? data[i].permitted : 0;
	assert_return_code(syscall(SYS_capset, &header, data), errno);
}

int layer_enter_namespace(void **state)
{
	char uids[32], gids[32];

	snprintf(uids, sizeof(uids), "1000 %u 1", geteuid());
	snprintf(gids, sizeof(gids), "1000 %u 1", getegid());
	/* cmocka runs no test after this has failed, so none mounts on the host. */
	if (unshare(CLONE_NEWUSER | CLONE_NEWNS) ||
	    file_write_control(AT_FDCWD, "/proc/self/setgroups", "deny") ||
	    file_write_control(AT_FDCWD, "/proc/self/uid_map", uids) ||
	    file_write_control(AT_FDCWD, "/proc/self/gid_map", gids) ||
	    mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL))
		return -1;
	umask(022);
	set_privileged(false);
	return 0;
}

static void mount_on(const char *path, const char *type, const char *options)
{
	assert_int_equal(file_make_dirs(path, 0755), 0);
	set_privileged(true);
	assert_return_code(mount("test", path, type, 0, options), errno);
	set_privileged(false);
}

void mount_tmpfs(const char *path, const char *options)
{
	mount_on(path, "tmpfs", options);
}

void unmount(const char *path)
{
	set_privileged(true);
	umount2(path, MNT_DETACH);
	set_privileged(false);
}

/* Memory spares the waits for a disk, but holds no user attributes before Linux 6.6. */
int layer_setup(void **state)
{
	struct fixture *f;

	if (fixture_setup(state))
		return -1;
	f = *state;
	mount_tmpfs(f->root, "mode=700");
	if (setxattr(f->root, "user.test", "", 0, 0))
		unmount(f->root);
	if (chdir(f->root) || file_make_dirs("home", 0700) || file_make_dirs("w", 0755))
		return -1;
	return try_json(f, "{'fs': {'write': ['$WORKSPACE']}}");
}

int layer_teardown(void **state)
{
	struct fixture *f = *state;
	auto_close int fd = -1;

	unmount("view");
	unmount("w");
	unmount(f->root);
	fd = open(f->root, O_PATH | O_CLOEXEC);
	return tree_empty(fd, NULL) ?: fixture_teardown(state);
}

void remove_tree(const char *name)
{
	auto_close int fd = open(".", O_PATH | O_CLOEXEC);

	assert_int_equal(tree_remove(fd, name, NULL), 0);
}

void copy_tree(const char *from, const char *to)
{
	auto_close int from_fd = open(from, O_PATH | O_CLOEXEC);
	auto_close int to_fd = file_make_dirs(to, 0700) ?: open(to, O_PATH | O_CLOEXEC);
	struct sbx_error err;

	assert_string_equal(tree_copy(from_fd, to_fd, UINT64_MAX, NULL, &err) ? err.message : "",
			    "");
}

static int compare_entries(const FTSENT **left, const FTSENT **right)
{
	return strcmp((*left)->fts_name, (*right)->fts_name);
}

static void describe_entry(struct buffer *out, const FTSENT *entry, const char *name)
{
	auto_buffer struct buffer content = { 0 };
	char target[PATH_MAX] = "";
	uint32_t sum = 0;

	assert_int_equal(entry->fts_errno, 0);
	if (entry->fts_info == FTS_F)
		assert_int_equal(file_read(AT_FDCWD, entry->fts_path, 1 << 24, &content), 0);
	if (entry->fts_info == FTS_SL)
		assert_return_code(readlink(entry->fts_path, target, sizeof(target) - 1), errno);
	for (size_t i = 0; i < content.size; i++)
		sum = sum * 31 + (uint8_t)content.data[i];
	buffer_printf(out, ".%s %o %zu %x %s\n", name, entry->fts_statp->st_mode, content.size, sum,
		      target);
}

char *describe_tree(const char *path)
{
	auto_buffer struct buffer out = { 0 };
	FTS *walk;

	set_privileged(true);
	walk = fts_open((char *[]){ (char *)path, NULL }, FTS_PHYSICAL | FTS_NOCHDIR,
			compare_entries);
	for (const FTSENT *entry; (entry = fts_read(walk));)
		if (entry->fts_info != FTS_DP)
			describe_entry(&out, entry, entry->fts_path + strlen(path));
	fts_close(walk);
	set_privileged(false);
	return buffer_take(&out);
}

void assert_same_trees(const char *left, const char *right)
{
	auto_free char *left_text = describe_tree(left);
	auto_free char *right_text = describe_tree(right);

	assert_string_equal(left_text, right_text);
}

struct overlay_folders layer_open(const char *name)
{
	return (struct overlay_folders){ open("w", O_PATH | O_CLOEXEC),
					 open(name, O_PATH | O_CLOEXEC) };
}

void layer_close(struct overlay_folders *folders)
{
	close_fd(&folders->base_fd);
	close_fd(&folders->layer_fd);
}

void layer_mount(const char *name, const char *view)
{
	char options[128];

	snprintf(options, sizeof(options), "%s/work", name);
	assert_int_equal(file_make_dirs(options, 0700), 0);
	snprintf(options, sizeof(options), "lowerdir=w,upperdir=%s/upper,workdir=%s/work,userxattr",
		 name, name);
	mount_on(view, "overlay", options);
}

void layer_start(const char *name, const char *view)
{
	int made = mkdir(name, 0700);
	auto_layer struct overlay_folders folders = layer_open(name);
	struct stat st;

	assert_return_code(made | fstat(folders.base_fd, &st), errno);
	assert_return_code(mkdirat(folders.layer_fd, "upper", 0700), errno);
	assert_return_code(fchmodat(folders.layer_fd, "upper", st.st_mode, 0), errno);
	assert_int_equal(changes_begin(&folders, NULL), 0);
	assert_int_equal(inventory_finish(inventory_begin(&folders), NULL), 0);
	if (view)
		layer_mount(name, view);
}

int try_apply(struct fixture *f, const char *name)
{
	auto_layer struct overlay_folders folders = layer_open(name);
	auto_changes struct changes changes = { 0 };

	return apply_changes(&folders, f->policy, false, &changes, &f->err);
}

void assert_changes(const char *name, const char *expected)
{
	auto_layer struct overlay_folders folders = layer_open(name);
	auto_changes struct changes changes = { 0 };
	auto_buffer struct buffer text = { 0 };
	struct sbx_error err;

	assert_string_equal(changes_list(&folders, &changes, &err) ? err.message : "", "");
	for (size_t i = 0; i < changes.count; i++) {
		const struct change *change = &changes.items[i];

		buffer_printf(&text, "%s %s", change_kind_name(change->kind), change->path);
		if (change->conflict)
			buffer_printf(&text, " (%s)", change->conflict);
		buffer_add_text(&text, "; ");
	}
	assert_string_equal(text.data ?: "", expected);
}
