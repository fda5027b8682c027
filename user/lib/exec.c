// SPDX-License-Identifier: MIT
#include "lib/exec.h"

#include <fcntl.h>
#include <string.h>

#include "base/path.h"
#include "base/system.h"
#include "lib/code.h"
#include "lib/module_line.h"
#include "lib/modules.h"

/* Escaping turns one byte into at most six, so this much always fits a frame. */
#define INLINE_BYTES_MAX (FRAME_MAX / 8)

static size_t total_size(const char *const *texts)
{
	size_t size = 0;

	for (; *texts; texts++)
		size += strlen(*texts) + 1;
	return size;
}

/* Sets *BULK_FD if the strings go beside the request instead of in it. */
static int add_strings(struct json_object *request, const struct sbx_sandbox *sandbox,
		       const struct sbx_exec_opts *opts, int *bulk_fd, struct sbx_error *err)
{
	const char *const *argv =
		opts->argv ?: (const char *const[]){ "/bin/sh", "-c", opts->shell, NULL };
	auto_json struct json_object *bulk = NULL;
	auto_free char **env = NULL;
	const char *text;
	int ret;

	if (!opts->argv == !opts->shell || !argv[0])
		return error_set(err, SBX_ERR_INVALID, "a command needs either `argv` or `shell`");
	ret = profile_environment(sandbox->profile, opts->env, &env, err);
	if (ret)
		return ret;
	if (total_size(argv) + total_size((const char *const *)env) > INLINE_BYTES_MAX)
		bulk = json_object_new_object();
	field_set_texts(bulk ?: request, "argv", argv);
	field_set_texts(bulk ?: request, "env", (const char *const *)env);
	if (!bulk)
		return 0;
	field_set_flag(request, "bulk", true);
	text = json_text(bulk);
	*bulk_fd = text ? memfd_from(text, strlen(text)) : -ENOMEM;
	return *bulk_fd < 0 ? error_system(err, *bulk_fd, "cannot send the arguments") : 0;
}

static int send_request(struct sbx_sandbox *sandbox, struct connection *conn,
			struct json_object *request, const struct sbx_exec_opts *opts,
			const int stdio[3], struct sbx_error *err)
{
	const char *workspace = sandbox->profile->workspace;
	auto_free char *cwd = opts->cwd ? path_join(workspace, opts->cwd) : strdup(workspace);
	auto_close int bulk_fd = -1;
	int ret = cwd ? add_strings(request, sandbox, opts, &bulk_fd, err) : error_memory(err);
	int fds[MESSAGE_FDS_MAX];
	char plan[4] = "";
	size_t count = 0;

	if (ret)
		return ret;
	for (int i = 0; i < 3; i++) {
		if (stdio[i] >= 0) {
			plan[i] = 'f';
			fds[count++] = stdio[i];
		} else {
			plan[i] = stdio[i] == SBX_STDIO_CLOSED ? 'c' : 'n';
		}
	}
	if (bulk_fd >= 0)
		fds[count++] = bulk_fd;
	field_set_text(request, "cwd", cwd);
	field_set_text(request, "policy_hash", sandbox->profile->policy_hash);
	field_set_text(request, "stdio", plan);
	field_set_number(request, "umask", sandbox->client->umask);
	if (opts->timeout_ms)
		field_set_number(request, "timeout_ms", opts->timeout_ms);
	if (opts->flags & SBX_EXEC_LAST)
		field_set_flag(request, "last", true);
	return connection_send(conn, json_object_get(request), fds, count, err);
}

/* A frame has room for little more than stdio, so each goes ahead in one of its own. */
static int pass_descriptors(struct connection *conn, const struct sbx_exec_opts *opts,
			    struct sbx_error *err)
{
	int ret = 0;

	for (size_t i = 0; i < opts->fd_count; i++)
		if (!opts->fds || fcntl(opts->fds[i], F_GETFD) < 0)
			return error_set(err, SBX_ERR_INVALID, "`fds` has one that is not open");
	for (size_t i = 0; !ret && i < opts->fd_count; i++) {
		struct json_object *request = message_new("pass");

		field_set_number(request, "number", opts->fds[i]);
		field_set_flag(request, "first", !i);
		ret = connection_call(conn, request, opts->fds[i], "done", NULL, err);
	}
	return ret;
}

int exec_send(struct sbx_sandbox *sandbox, struct connection *conn, const char *kind,
	      const struct sbx_exec_opts *opts, const int stdio[3], struct sbx_error *err)
{
	auto_json struct json_object *request = message_new(kind);
	auto_cleanup(exec_files_done) struct sent_files files = { 0 };
	bool modules_only = !strcmp(sandbox->profile->isolation, isolation_names[ISOLATION_WASM]);
	auto_free const char **words = NULL;
	struct sbx_exec_opts whole = *opts;
	int ret = 0;

	if (opts->shell && !opts->argv)
		ret = module_line_split(opts->shell, modules_only, &words, err);
	ret = ret ?: exec_files_send(&files, sandbox, conn, opts, err);
	ret = ret ?: pass_descriptors(conn, opts, err);
	if (ret)
		return ret;
	if (opts->fd_count)
		field_set_number(request, "passed", opts->fd_count);
	whole.argv = files.argv ?: opts->argv;
	whole.env = files.env ?: opts->env;
	if (words && !whole.argv) {
		whole.argv = words;
		whole.shell = NULL;
	}
	if (whole.argv && *whole.argv)
		modules_offer_cache(sandbox, conn, *whole.argv);
	if (files.sent)
		field_set_flag(request, "kit", true);
	return send_request(sandbox, conn, request, &whole, stdio, err);
}
