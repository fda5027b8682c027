// SPDX-License-Identifier: MIT
#include "pool/state_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <sbx_bpf.h>

#include "base/file.h"
#include "protocol/message.h"

#define TERMS_SIZE 160
#define ADOPT_SOCKET_SUFFIX ".sock"
#define DRAFT_SUFFIX ".new"
#define FILE_NAME_SIZE (INSTANCE_NAME_SIZE + 8)
#define ENTRY_MAX (2 * SPEC_SIZE_MAX)
#define STAT_MAX 4096
#define START_TIME_FIELD 22

/* Going through /proc/self/fd keeps the address short, wherever the folder is. */
static int open_adopt_socket(int state_fd, const char *name, bool make)
{
	auto_close int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	struct sockaddr_un address = { AF_UNIX };
	const struct sockaddr *generic = (const struct sockaddr *)&address;

	snprintf(address.sun_path, sizeof(address.sun_path),
		 "/proc/self/fd/%d/%s" ADOPT_SOCKET_SUFFIX, state_fd, name);
	/* It fails without privileges, where there are no BPF programs to see it. */
	if (make && fd >= 0)
		setsockopt(fd, SOL_SOCKET, SO_MARK, &(int){ SBX_AGENT_MARK }, sizeof(int));
	if (fd < 0 || (make ? bind(fd, generic, sizeof(address)) || listen(fd, SOMAXCONN)
			    : connect(fd, generic, sizeof(address))))
		return -errno;
	return take_fd(&fd);
}

int state_file_listen(int state_fd, const char *name)
{
	return open_adopt_socket(state_fd, name, true);
}

int state_file_connect(int state_fd, const char *name)
{
	return open_adopt_socket(state_fd, name, false);
}

int state_file_set_terms(int state_file_fd, const struct lease_terms *terms)
{
	char line[TERMS_SIZE];
	int size = snprintf(
		line, sizeof(line),
		"{\"sandbox\":\"%s\",\"created\":%s,\"loaded\":%s,%s\"began_us\":%" PRIu64
		",\"lifetime_ms\":%" PRIu64 "}",
		terms->sandbox, terms->created ? "true" : "false", terms->loaded ? "true" : "false",
		terms->roots ? "\"roots\":true," : "", terms->began_us, terms->lifetime_ms);
	ssize_t written;

	memset(line + size, ' ', sizeof(line) - size);
	line[sizeof(line) - 1] = '\n';
	written = pwrite(state_file_fd, line, sizeof(line), 0);
	return written == sizeof(line) ? 0 : written < 0 ? -errno : -ENOSPC;
}

static void encode(struct buffer *out, const struct state_file *entry)
{
	auto_json struct json_object *json = json_object_new_object();
	struct json_object *groups = json_object_new_array();

	for (size_t i = 0; groups && i < entry->identity.group_count; i++)
		json_object_array_add(groups, json_object_new_uint64(entry->identity.groups[i]));
	field_set_number(json, "pid", entry->pid);
	field_set_number(json, "started_us", entry->started_us);
	field_set_text(json, "enforcer", entry->enforcer);
	field_set_text(json, "policy", entry->policy);
	field_set_text(json, "workspace", entry->workspace);
	field_set_number(json, "uid", entry->identity.uid);
	field_set_number(json, "gid", entry->identity.gid);
	field_set(json, "groups", groups);
	field_set_text(json, "name", entry->terms.name);
	buffer_printf(out, "%*s%s\n", TERMS_SIZE, "", json_text(json) ?: "");
	spec_encode_without_table(out, entry->spec, entry->spec);
}

/* No worker outlives the kernel, so nothing is synced. */
int state_file_write(int state_fd, const struct state_file *entry)
{
	auto_buffer struct buffer bytes = { 0 };
	char draft[FILE_NAME_SIZE];
	auto_close int fd = -1;
	int ret;

	encode(&bytes, entry);
	if (bytes.failed)
		return -ENOMEM;
	snprintf(draft, sizeof(draft), "%s" DRAFT_SUFFIX, entry->name);
	fd = openat(state_fd, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	ret = fd < 0 ? -errno : file_write_fd(fd, bytes.data, bytes.size);
	ret = ret ?: state_file_set_terms(fd, &entry->terms);
	if (!ret && !renameat(state_fd, draft, state_fd, entry->name))
		return take_fd(&fd);
	ret = ret ?: -errno;
	unlinkat(state_fd, draft, 0);
	return ret;
}

static uint64_t start_time_us(pid_t pid)
{
	auto_buffer struct buffer stat = { 0 };
	const char *field = NULL;
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/stat", pid);
	if (!file_read(AT_FDCWD, path, STAT_MAX, &stat))
		field = strrchr(stat.data, ')');
	for (int i = 2; field && i < START_TIME_FIELD; i++)
		field = strchr(field + 1, ' ');
	return field ? strtoull(field, NULL, 10) * (1000000 / sysconf(_SC_CLK_TCK)) : UINT64_MAX;
}

/*
 * An adopt socket answers only in the boot that made it, and the start time reveals a reused PID.
 */
int state_file_find_process(int state_fd, const struct state_file *entry)
{
	auto_close int pidfd = pidfd_open(entry->pid, 0);
	auto_close int adopt_socket =
		pidfd < 0 ? -ESRCH : state_file_connect(state_fd, entry->name);

	if ((adopt_socket < 0 && adopt_socket != -EAGAIN) ||
	    start_time_us(entry->pid) > entry->started_us ||
	    TEMP_FAILURE_RETRY(poll(&(struct pollfd){ pidfd, POLLIN }, 1, 0)))
		return -ESRCH;
	return take_fd(&pidfd);
}

void state_file_remove(int state_fd, const char *name)
{
	char adopt_socket[FILE_NAME_SIZE];

	snprintf(adopt_socket, sizeof(adopt_socket), "%s" ADOPT_SOCKET_SUFFIX, name);
	unlinkat(state_fd, name, 0);
	unlinkat(state_fd, adopt_socket, 0);
}

static bool decode_identity(struct identity *identity, struct json_object *json)
{
	struct json_object *groups = field_get(json, "groups", json_type_array);

	identity->uid = field_number(json, "uid");
	identity->gid = field_number(json, "gid");
	identity->group_count = groups ? json_object_array_length(groups) : 0;
	identity->groups = calloc(identity->group_count + 1, sizeof(gid_t));
	for (size_t i = 0; identity->groups && i < identity->group_count; i++)
		identity->groups[i] = json_object_get_uint64(json_object_array_get_idx(groups, i));
	return groups && identity->groups && field_get(json, "uid", json_type_int) &&
	       field_get(json, "gid", json_type_int);
}

static void decode_terms(struct lease_terms *terms, const char *line)
{
	auto_json struct json_object *json = json_tokener_parse(line);

	*terms = (struct lease_terms){ .created = field_flag(json, "created"),
				       .loaded = field_flag(json, "loaded"),
				       .roots = field_flag(json, "roots"),
				       .began_us = field_number(json, "began_us"),
				       .lifetime_ms = field_number(json, "lifetime_ms") };
	snprintf(terms->sandbox, sizeof(terms->sandbox), "%s", field_text(json, "sandbox") ?: "");
}

static bool visit_one(int state_fd, const char *name,
		      void (*visit)(void *context, struct state_file *entry), void *context)
{
	auto_cleanup(spec_done) struct spec spec = { 0 };
	struct state_file entry = { name, .spec = &spec };
	auto_json struct json_object *json = NULL;
	char *text, *end;
	bool whole;

	if (strlen(name) >= INSTANCE_NAME_SIZE ||
	    file_read(state_fd, name, ENTRY_MAX, &spec.bytes) || spec.bytes.size < TERMS_SIZE)
		return false;
	text = spec.bytes.data;
	end = strchr(text + TERMS_SIZE, '\n');
	if (!end)
		return false;
	text[TERMS_SIZE - 1] = *end = '\0';
	decode_terms(&entry.terms, text);
	json = json_tokener_parse(text + TERMS_SIZE);
	buffer_consume(&spec.bytes, end + 1 - text);
	entry.pid = (pid_t)field_number(json, "pid");
	entry.started_us = field_number(json, "started_us");
	entry.enforcer = field_text(json, "enforcer");
	entry.policy = field_text(json, "policy");
	entry.workspace = field_text(json, "workspace");
	snprintf(entry.terms.name, sizeof(entry.terms.name), "%s", field_text(json, "name") ?: "");
	whole = decode_identity(&entry.identity, json) && entry.enforcer && entry.policy &&
		entry.workspace && !spec_parse(&spec, NULL);
	if (whole)
		visit(context, &entry);
	identity_done(&entry.identity);
	return whole;
}

static bool is_adopt_socket_of_entry(int state_fd, const char *file)
{
	auto_free char *name = strndup(file, strcspn(file, "."));

	return !name || (!strcmp(file + strlen(name), ADOPT_SOCKET_SUFFIX) &&
			 !faccessat(state_fd, name, F_OK, 0));
}

void state_file_visit(int state_fd, void (*visit)(void *context, struct state_file *entry),
		      void *context)
{
	auto_closedir DIR *dir = state_fd < 0 ? NULL : file_list(state_fd, ".");
	const struct dirent *file;

	while (dir && (file = file_list_next(dir)))
		if (strchr(file->d_name, '.') ? !is_adopt_socket_of_entry(state_fd, file->d_name)
					      : !visit_one(state_fd, file->d_name, visit, context))
			unlinkat(state_fd, file->d_name, 0);
}
