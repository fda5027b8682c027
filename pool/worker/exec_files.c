// SPDX-License-Identifier: MIT
#include "pool/worker/exec_files.h"

#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "pool/worker/tools.h"
#include "protocol/tools.h"
#include "rules/floor.h"

struct exec_files {
	int folder_fd; /* the baseline's */
	char names[EXEC_FILES_MAX + 1][EXEC_FILES_NAME_SIZE];
	size_t count;
	struct gate *gate;
};

void exec_files_free(struct exec_files *exec_files)
{
	if (!exec_files)
		return;
	gate_free(exec_files->gate);
	for (size_t i = 0; i < exec_files->count; i++)
		unlinkat(exec_files->folder_fd, exec_files->names[i], 0);
	free(exec_files);
}

int exec_files_enter(const struct exec_files *exec_files)
{
	return exec_files && exec_files->gate ? gate_listen(exec_files->gate) : 0;
}

void exec_files_start(struct exec_files *exec_files, uint64_t cmd_cgroup_id)
{
	if (exec_files->gate)
		gate_open(exec_files->gate, cmd_cgroup_id);
}

static int check_name(const char *name, struct sbx_error *err)
{
	if (!strncmp(name, EXEC_FILES_PREFIX, strlen(EXEC_FILES_PREFIX)) &&
	    strlen(name) < EXEC_FILES_NAME_SIZE && !strchr(name, '/'))
		return 0;
	return error_set(err, SBX_ERR_PROTOCOL, "\"%.64s\" cannot name a command's file", name);
}

static void note_made(struct exec_files *exec_files, const char *name)
{
	snprintf(exec_files->names[exec_files->count++], EXEC_FILES_NAME_SIZE, "%s", name);
}

static int check_folder(const struct worker *worker, struct sbx_error *err)
{
	if (worker->baseline.folders[SBX_FS_SHM].fixture_count)
		return 0;
	return error_set(err, SBX_ERR_UNENFORCEABLE,
			 "snippets, tools and secrets need a private " EXEC_FILES_FOLDER
			 ", which this policy hides or replaces");
}

int exec_files_put(const struct worker *worker, const char *name, int source_fd,
		   struct sbx_error *err)
{
	const int folder_fd = worker->baseline.folders[SBX_FS_SHM].fd;
	auto_buffer struct buffer content = { 0 };
	auto_close int fd = -1;
	int ret = check_folder(worker, err) ?: check_name(name, err);

	ret = ret ?: bulk_read(source_fd, SBX_SNIPPET_MAX, &content, err);
	if (ret)
		return ret;
	/* O_EXCL follows no symlink that another command has put there. */
	fd = openat(folder_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0400);
	ret = fd < 0 ? -errno : file_write_fd(fd, content.data, content.size);
	if (ret && fd >= 0)
		unlinkat(folder_fd, name, 0);
	return ret ? error_system(err, ret, "cannot put %s into " EXEC_FILES_FOLDER, name) : 0;
}

static int add_gate(struct exec_files *exec_files, struct worker *worker, const char *name,
		    int *client_fd, struct sbx_error *err)
{
	int ret =
		check_name(name, err) ?: gate_new(worker, name, client_fd, &exec_files->gate, err);

	if (!ret)
		note_made(exec_files, name);
	return ret;
}

int exec_files_serve(void *owner, struct message *request, struct sbx_error *err)
{
	auto_free const char **files = field_texts(request->json, "files");
	const char *socket_name = field_text(request->json, "socket");
	struct session *session = owner;
	const struct scratch *folder = &session->worker->baseline.folders[SBX_FS_SHM];
	auto_exec_files struct exec_files *exec_files = calloc(1, sizeof(*exec_files));
	size_t count = 0;
	int ret;

	exec_files_free(take_ptr(&session->exec_files));
	if (!exec_files)
		return error_memory(err);
	while (files && files[count])
		count++;
	if (!files || count > EXEC_FILES_MAX || request->fd_count != count + !!socket_name)
		return error_set(err, SBX_ERR_PROTOCOL,
				 "\"equip\" needs a descriptor for each name");
	ret = check_folder(session->worker, err);
	exec_files->folder_fd = folder->fd;
	for (size_t i = 0; !ret && i < count; i++) {
		ret = exec_files_put(session->worker, files[i], request->fds[i], err);
		if (!ret)
			note_made(exec_files, files[i]);
	}
	if (!ret && socket_name)
		ret = add_gate(exec_files, session->worker, socket_name, &request->fds[count], err);
	if (ret)
		return ret;
	session->exec_files = take_ptr(&exec_files);
	channel_send(session->channel, message_reply(request->json, "done"));
	return 0;
}
