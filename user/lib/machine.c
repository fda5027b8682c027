// SPDX-License-Identifier: MIT
#include "lib/machine.h"

#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/path.h"
#include "base/system.h"
#include "protocol/machine.h"
#include "workspace/tree.h"

static bool has_vm(const struct profile *profile)
{
	return field_text(profile->json, "template");
}

void paused_done(struct paused *paused)
{
	wire_done(&paused->monitor);
}

static int make_folder(int parent_fd)
{
	if (parent_fd < 0)
		return parent_fd;
	return mkdirat(parent_fd, MACHINE_FOLDER, 0700) < 0 ? -errno
							    : open_exact(parent_fd, MACHINE_FOLDER);
}

/* FILES are the descriptors to send, after one that is set here: a socket for the answer. */
static int call_monitor(struct sbx_sandbox *sandbox, const char *kind, struct message *files,
			struct wire *monitor, struct sbx_error *err)
{
	auto_connection struct connection *conn = NULL;
	auto_message struct message passed_on = { 0 };
	auto_message struct message reply = { 0 };
	int ends[2], ret;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return error_system(err, errno, "cannot reach the virtual machine");
	monitor->fd = ends[0];
	files->fds[0] = ends[1];
	ret = link_take(&sandbox->worker, &conn, err);
	ret = ret ?: connection_send(conn, message_new(kind), files->fds, files->fd_count, err);
	message_done(files);
	ret = ret ?: connection_receive(conn, -1, &passed_on, err);
	ret = ret ?: message_expect(&passed_on, "done", err);
	ret = ret ?: wire_receive(monitor, -1, &reply, err);
	return ret ?: message_expect(&reply, "done", err);
}

int machine_save(struct sbx_sandbox *sandbox, int entry_fd, struct paused *paused,
		 struct sbx_error *err)
{
	auto_message struct message files = { .fds = { -1 }, .fd_count = 1 };
	auto_close int folder_fd = -1;

	if (!has_vm(sandbox->profile))
		return 0;
	folder_fd = make_folder(entry_fd);
	if (folder_fd < 0)
		return error_system(err, folder_fd, "cannot save the virtual machine");
	for (int i = 0; i < MACHINE_FILES; i++) {
		int fd = openat(folder_fd, machine_files[i],
				O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0400);

		if (fd < 0)
			return error_system(err, errno, "cannot save the virtual machine");
		files.fds[files.fd_count++] = fd;
	}
	return call_monitor(sandbox, "vm_save", &files, &paused->monitor, err);
}

/* The files never change, so links will do, and all clones of one share its pages. */
int machine_share(int entry_fd, int to_entry_fd, const char *name, struct sbx_error *err)
{
	auto_close int from_fd = open_exact(entry_fd, MACHINE_FOLDER);
	auto_close int layer_fd = -1;
	auto_close int to_fd = -1;
	int ret;

	if (from_fd == -ENOENT)
		return 0;
	layer_fd = open_exact(to_entry_fd, name);
	to_fd = make_folder(layer_fd);
	ret = to_fd < 0 ? to_fd : 0;
	for (int i = 0; !ret && i < MACHINE_FILES; i++)
		if (linkat(from_fd, machine_files[i], to_fd, machine_files[i], 0) < 0)
			ret = -errno;
	return ret ? error_system(err, ret, "cannot link the saved virtual machine") : 0;
}

static int read_record(const char *folder, struct json_object **record, struct sbx_error *err)
{
	auto_close int fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);

	return fd < 0 ? error_system(err, errno, "cannot open %s", folder)
		      : machine_read_record(fd, record, err);
}

int machine_check(const char *folder, const struct profile *profile, struct sbx_error *err)
{
	auto_free char *path = path_join(folder, MACHINE_FOLDER);
	auto_json struct json_object *saved = NULL;
	auto_json struct json_object *wanted = NULL;
	int ret;

	if (!path || access(path, F_OK) < 0)
		return path ? 0 : error_memory(err);
	if (!has_vm(profile))
		return error_set(err, SBX_ERR_INVALID,
				 "the snapshot holds a virtual machine, and this policy has none");
	ret = read_record(path, &saved, err)
		      ?: read_record(field_text(profile->json, "template"), &wanted, err);
	ret = ret ?: machine_check_fit(saved, wanted, err);
	if (ret == -EINVAL)
		error_hint(err, "to start from its files alone, remove the folder \"" MACHINE_FOLDER
				"\" from the snapshot in the store");
	return ret;
}

int machine_resume(struct sbx_sandbox *sandbox, struct sbx_error *err)
{
	auto_message struct message none = { .fds = { -1 }, .fd_count = 1 };
	auto_cleanup(wire_done) struct wire monitor = { -1 };

	return has_vm(sandbox->profile) ? call_monitor(sandbox, "vm_resume", &none, &monitor, err)
					: 0;
}
