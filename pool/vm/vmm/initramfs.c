// SPDX-License-Identifier: MIT
#include "pool/vm/vmm/initramfs.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/path.h"
#include "base/system.h"

#define FILE_MAX (64U << 20)

static void pad(struct buffer *archive)
{
	buffer_add(archive, "\0\0\0", -archive->size & 3);
}

/* In cpio's "newc" format. */
static void add_entry(struct buffer *archive, const char *name, mode_t mode,
		      const struct buffer *content)
{
	buffer_printf(archive, "070701%08x%08x%016x%08x%08x%08zx%032x%08zx%08x", 0, mode, 0, 1, 0,
		      content->size, 0, strlen(name) + 1, 0);
	buffer_add_string(archive, name);
	pad(archive);
	buffer_add(archive, content->data, content->size);
	pad(archive);
}

static int add_file(struct buffer *archive, const char *name, int dir_fd, const char *path,
		    struct sbx_error *err)
{
	auto_buffer struct buffer content = { 0 };
	int ret = file_read(dir_fd, path, FILE_MAX, &content);

	if (ret)
		return error_system(err, ret, "cannot read %s", path);
	add_entry(archive, name, S_IFREG | 0755, &content);
	return 0;
}

int initramfs_make(const char *agent, const char *kernel, struct sbx_error *err)
{
	auto_free char *folder = path_join(kernel, "modules");
	auto_closedir DIR *modules = folder ? file_list(AT_FDCWD, folder) : NULL;
	auto_buffer struct buffer archive = { 0 };
	const struct buffer none = { 0 };
	const struct dirent *entry;
	int ret = add_file(&archive, "init", AT_FDCWD, agent, err);

	add_entry(&archive, "modules", S_IFDIR | 0755, &none);
	while (!ret && modules && (entry = file_list_next(modules))) {
		char name[PATH_MAX];

		snprintf(name, sizeof(name), "modules/%s", entry->d_name);
		ret = add_file(&archive, name, dirfd(modules), entry->d_name, err);
	}
	if (ret)
		return ret;
	add_entry(&archive, "TRAILER!!!", 0, &none);
	ret = archive.failed ? -ENOMEM : memfd_from(archive.data, archive.size);
	return ret < 0 ? error_system(err, ret, "cannot make the guest's initramfs") : ret;
}
