// SPDX-License-Identifier: MIT
#include "pool/worker/kit.h"

#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "enforcer/floor.h"
#include "pool/worker/tools.h"
#include "protocol/tools.h"

struct kit {
	int folder_fd; /* the baseline's */
	char names[KIT_FILES_MAX + 1][KIT_NAME_SIZE];
	size_t count;
	struct gate *gate;
};

void kit_free(struct kit *kit)
{
	if (!kit)
		return;
	gate_free(kit->gate);
	for (size_t i = 0; i < kit->count; i++)
		unlinkat(kit->folder_fd, kit->names[i], 0);
	free(kit);
}

int kit_enter(const struct kit *kit)
{
	return kit && kit->gate ? gate_listen(kit->gate) : 0;
}

void kit_start(struct kit *kit, uint64_t leaf_id)
{
	if (kit->gate)
		gate_open(kit->gate, leaf_id);
}

static int check_name(const char *name, struct sbx_error *err)
{
	if (!strncmp(name, KIT_PREFIX, strlen(KIT_PREFIX)) && strlen(name) < KIT_NAME_SIZE &&
	    !strchr(name, '/'))
		return 0;
	return error_set(err, SBX_ERR_PROTOCOL, "\"%.64s\" cannot name a part of a kit", name);
}

static void note_made(struct kit *kit, const char *name)
{
	snprintf(kit->names[kit->count++], KIT_NAME_SIZE, "%s", name);
}

static int add_file(struct kit *kit, const char *name, int source_fd, struct sbx_error *err)
{
	auto_buffer struct buffer content = { 0 };
	auto_close int fd = -1;
	int ret = check_name(name, err) ?: bulk_read(source_fd, KIT_FILE_MAX, &content, err);

	if (ret)
		return ret;
	/* O_EXCL follows no symlink that another command has put there. */
	fd = openat(kit->folder_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0400);
	if (fd >= 0)
		note_made(kit, name);
	ret = fd < 0 ? -errno : file_write_fd(fd, content.data, content.size);
	return ret ? error_system(err, ret, "cannot put the snippet into " KIT_FOLDER) : 0;
}

static int add_gate(struct kit *kit, struct worker *worker, const char *name, int *client_fd,
		    struct sbx_error *err)
{
	int ret = check_name(name, err) ?: gate_new(worker, name, client_fd, &kit->gate, err);

	if (!ret)
		note_made(kit, name);
	return ret;
}

int kit_serve(void *owner, struct message *request, struct sbx_error *err)
{
	auto_free const char **files = field_texts(request->json, "files");
	const char *socket_name = field_text(request->json, "socket");
	struct session *session = owner;
	const struct scratch *folder = &session->worker->baseline.folders[SBX_FS_SHM];
	auto_kit struct kit *kit = calloc(1, sizeof(*kit));
	size_t count = 0;
	int ret = 0;

	kit_free(take_ptr(&session->kit));
	if (!kit)
		return error_memory(err);
	while (files && files[count])
		count++;
	if (!files || count > KIT_FILES_MAX || request->fd_count != count + !!socket_name)
		return error_set(err, SBX_ERR_PROTOCOL,
				 "\"equip\" needs a descriptor for each name");
	if (!folder->fixture_count)
		return error_set(err, SBX_ERR_UNENFORCEABLE,
				 "snippets and tools need a private " KIT_FOLDER
				 ", which this policy hides or replaces");
	kit->folder_fd = folder->fd;
	for (size_t i = 0; !ret && i < count; i++)
		ret = add_file(kit, files[i], request->fds[i], err);
	if (!ret && socket_name)
		ret = add_gate(kit, session->worker, socket_name, &request->fds[count], err);
	if (ret)
		return ret;
	session->kit = take_ptr(&kit);
	channel_send(session->channel, message_reply(request->json, "done"));
	return 0;
}
