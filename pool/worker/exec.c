// SPDX-License-Identifier: MIT
#include "pool/worker/exec.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "pool/worker/exec_files.h"

#define BULK_MAX (32U << 20)
#define NULL_DEVICE makedev(1, 3)

/* Another kind of file could take its time over the ioctl(). */
static bool is_terminal(int fd)
{
	struct stat st;

	return !fstat(fd, &st) && S_ISCHR(st.st_mode) && isatty(fd);
}

/*
 * A folder would give access to the host's mounts, and a host terminal to the caller's shell.
 * Returns the descriptor to use, or an error that calls it by its ROLE.
 */
static int screen(int fd, const char *role, int null_fd, struct sbx_error *err)
{
	struct stat st, own;

	if (fstat(fd, &st) < 0 || S_ISDIR(st.st_mode))
		return error_set(err, SBX_ERR_INVALID, "a folder cannot be a command's %s", role);
	if (S_ISCHR(st.st_mode) && st.st_rdev == NULL_DEVICE)
		return null_fd;
	if (is_terminal(fd) && (stat("/dev/pts", &own) < 0 || own.st_dev != st.st_dev))
		return error_set(err, SBX_ERR_INVALID,
				 "only a terminal of the sandbox can be a command's %s", role);
	return fd;
}

/* What a client left in the session, and then did not ask for, goes to no command. */
static int assign_passed(struct launch *launch, const struct message *request,
			 const struct passed *passed, int null_fd, struct sbx_error *err)
{
	uint64_t count = field_number(request->json, "passed");

	if (count && count != passed->count)
		return error_set(err, SBX_ERR_PROTOCOL, "\"passed\" is not the number passed");
	for (size_t i = 0; i < count; i++) {
		char role[32];

		snprintf(role, sizeof(role), "descriptor %d", passed->numbers[i]);
		launch->passed.numbers[i] = passed->numbers[i];
		launch->passed.fds[i] = screen(passed->fds[i], role, null_fd, err);
		if (launch->passed.fds[i] < 0)
			return launch->passed.fds[i];
	}
	launch->passed.count = count;
	return 0;
}

static int assign_stdio(struct launch *launch, const struct message *request, size_t available,
			int null_fd, struct sbx_error *err)
{
	const char *plan = field_text(request->json, "stdio") ?: "nnn";
	size_t used = 0;

	if (strlen(plan) != 3 || strspn(plan, "fnc") != 3)
		return error_set(err, SBX_ERR_PROTOCOL, "\"stdio\" must be three of f, n and c");
	for (int i = 0; i < 3; i++) {
		launch->stdio[i] = plan[i] == 'n' ? null_fd : -1;
		if (plan[i] != 'f')
			continue;
		if (used == available)
			return error_set(err, SBX_ERR_PROTOCOL, "\"stdio\" lacks a descriptor");
		launch->stdio[i] = screen(request->fds[used++], "stdio", null_fd, err);
		if (launch->stdio[i] < 0)
			return launch->stdio[i];
		if (launch->terminal < 0 && is_terminal(launch->stdio[i]))
			launch->terminal = i;
	}
	return 0;
}

/* Arguments that do not fit a frame come as JSON in the last descriptor. */
static int read_bulk(const struct message *request, struct json_object **out, struct sbx_error *err)
{
	auto_buffer struct buffer text = { 0 };
	int ret = bulk_read(request->fd_count ? request->fds[request->fd_count - 1] : -1, BULK_MAX,
			    &text, err);

	return ret ?: json_parse(text.data ?: "", text.size, JSON_TOKENER_DEFAULT_DEPTH, out, err);
}

int exec_start(struct session *session, const struct message *request, const int output[2],
	       struct command **out, struct sbx_error *err)
{
	auto_exec_files struct exec_files *exec_files = take_ptr(&session->exec_files);
	auto_cleanup(passed_done) struct passed passed = session->passed;
	auto_close int module_cache_fd = take_fd(&session->module_cache_fd);
	struct worker *worker = session->worker;
	auto_json struct json_object *bulk = NULL;
	auto_free const char **argv = NULL;
	auto_free const char **given = NULL;
	auto_free const char **env = NULL;
	bool has_bulk = field_flag(request->json, "bulk");
	struct launch launch = { .terminal = -1,
				 .cwd = field_text(request->json, "cwd"),
				 .policy_hash = field_text(request->json, "policy_hash"),
				 .umask = 022 };
	struct json_object *source;
	int ret = has_bulk ? read_bulk(request, &bulk, err) : 0;

	session->passed.count = 0;
	ret = ret ?: assign_passed(&launch, request, &passed, worker->null_fd, err);
	if (!ret)
		ret = assign_stdio(&launch, request, request->fd_count - has_bulk, worker->null_fd,
				   err);
	if (ret)
		return ret;
	source = has_bulk ? bulk : request->json;
	launch.argv = argv = field_texts(source, "argv");
	given = field_texts(source, "env");
	launch.env = env = secrets_environment(&worker->secrets, given);
	if (!env)
		return error_memory(err);
	if (!argv || !argv[0] || (!given && field_get(source, "env", json_type_array)))
		return error_set(err, SBX_ERR_PROTOCOL,
				 "\"argv\" and \"env\" must be lists of strings");
	if (field_get(request->json, "umask", json_type_int))
		launch.umask = field_number(request->json, "umask") & 0777;
	if (output) {
		launch.stdio[1] = output[0];
		launch.stdio[2] = output[1];
		launch.terminal = -1;
	}
	launch.exec_files = field_flag(request->json, "kit") ? exec_files : NULL;
	launch.module_cache = module_cache_fd < 0 ? NULL : &module_cache_fd;
	ret = command_start(worker, &launch, field_number(request->json, "timeout_ms"), out, err);
	if (!ret && launch.exec_files) {
		exec_files_start(exec_files, (*out)->cmd_cgroup.id);
		(*out)->exec_files = take_ptr(&exec_files);
	}
	return ret;
}
