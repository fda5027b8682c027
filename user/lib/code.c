// SPDX-License-Identifier: MIT
#include "lib/code.h"

#include <inttypes.h>
#include <string.h>
#include <sys/random.h>

#include "base/system.h"
#include "lib/tools/broker.h"

#define EMBED(name, file)                                                 \
	__asm__(".pushsection .rodata\n" #name ": .incbin \"" file "\"\n" \
		".byte 0\n.popsection");                                  \
	extern const char(name)[] __attribute__((visibility("hidden")))

EMBED(python_launcher, "user/lib/launchers/launcher.py");
EMBED(node_launcher, "user/lib/launchers/launcher.cjs");
EMBED(python_cells, "user/lib/launchers/cells.py");
EMBED(node_cells, "user/lib/launchers/cells.cjs");

/* A launcher gives the snippet the `sbx` helper, and the current folder to import from. */
static const struct language {
	const char *names[3];
	const char *program;
	const char *ending;
	const char *launcher;
	const char *cells;
} languages[] = {
	{ { "sh" }, "/bin/sh", "sh" },
	{ { "bash" }, "bash", "bash" },
	{ { "python", "python3", "py" }, "python3", "py", python_launcher, python_cells },
	{ { "node", "javascript", "js" }, "node", "cjs", node_launcher, node_cells },
};

/* An "equip" request being built. */
struct equip_request {
	struct sent_files *files;
	uint64_t stem;
	int fds[EXEC_FILES_MAX + 1];
	size_t count;
};

static void equip_done(struct equip_request *equip)
{
	for (size_t i = 0; i < equip->count; i++)
		close_fd(&equip->fds[i]);
}

void exec_files_done(struct sent_files *files)
{
	free((void *)files->argv);
	free((void *)files->env);
}

static const struct language *find_language(const char *name, struct sbx_error *err)
{
	for (size_t i = 0; i < ARRAY_SIZE(languages); i++)
		for (size_t j = 0; j < ARRAY_SIZE(languages[i].names); j++)
			if (languages[i].names[j] && !strcmp(languages[i].names[j], name))
				return &languages[i];
	error_set(err, SBX_ERR_INVALID,
		  "the language must be sh, bash, python or node, not \"%.64s\"", name);
	return NULL;
}

int sbx_language_check(const char *language, struct sbx_error *err)
{
	return find_language(language, err) ? 0 : -EINVAL;
}

const char *code_for_cells(const char *name, struct sbx_error *err)
{
	const struct language *language = find_language(name ?: "", err);

	if (language && !language->cells)
		error_set(err, SBX_ERR_INVALID, "only python and node keep state, not %s", name);
	return language ? language->cells : NULL;
}

/* Takes FD, which may be an error, and returns its path in the sandbox. */
static const char *pack(struct equip_request *equip, int fd, const char *role, const char *ending)
{
	char *path = equip->files->paths[equip->count];

	equip->fds[equip->count++] = fd;
	snprintf(path, EXEC_FILES_PATH_SIZE,
		 EXEC_FILES_FOLDER "/" EXEC_FILES_PREFIX "%016" PRIx64 "-%s.%s", equip->stem, role,
		 ending);
	return path;
}

/* Both are null-terminated, and REST may be NULL. The caller frees the array. */
static const char **concatenate(const char *const *first, const char *const *rest)
{
	auto_buffer struct buffer all = { 0 };

	for (; *first; first++)
		buffer_add(&all, first, sizeof(*first));
	for (; rest && *rest; rest++)
		buffer_add(&all, rest, sizeof(*rest));
	buffer_add(&all, first, sizeof(*first));
	return (const char **)buffer_take(&all);
}

static int pack_code(struct equip_request *equip, const struct sbx_exec_opts *opts,
		     struct sbx_error *err)
{
	const struct language *language = find_language(opts->language, err);
	const char *words[4] = { NULL };
	size_t count = 0, size;

	if (!language)
		return -EINVAL;
	if (!opts->code || opts->shell)
		return error_set(err, SBX_ERR_INVALID, "a snippet needs `code`, and no `shell`");
	size = opts->code_size ?: strlen(opts->code);
	if (size > SBX_SNIPPET_MAX)
		return error_set(err, SBX_ERR_LIMIT, "a snippet may have %u MiB",
				 SBX_SNIPPET_MAX >> 20);
	words[count++] = language->program;
	if (language->launcher)
		words[count++] =
			pack(equip, memfd_from(language->launcher, strlen(language->launcher)),
			     "launcher", language->ending);
	words[count] = pack(equip, memfd_from(opts->code, size), "snippet", language->ending);
	for (size_t i = 0; i < equip->count; i++)
		if (equip->fds[i] < 0)
			return error_system(err, equip->fds[i], "cannot send the snippet");
	equip->files->argv = concatenate(words, opts->argv);
	return equip->files->argv ? 0 : error_memory(err);
}

static int pack_tools(struct equip_request *equip, struct sbx_sandbox *sandbox,
		      const struct sbx_exec_opts *opts, struct sbx_error *err)
{
	int fd = tool_broker_open(opts->tools, sandbox, err);
	struct sent_files *files = equip->files;

	if (fd < 0)
		return fd;
	snprintf(files->variable, sizeof(files->variable), TOOLS_VARIABLE "=%s",
		 pack(equip, fd, "tools", "sock"));
	files->env = concatenate((const char *const[]){ files->variable, NULL }, opts->env);
	return files->env ? 0 : error_memory(err);
}

static int send_equip(const struct equip_request *equip, struct connection *conn,
		      struct sbx_error *err)
{
	const char *names[EXEC_FILES_MAX + 2] = { NULL };
	struct json_object *request = message_new("equip");
	auto_message struct message reply = { 0 };
	int ret;

	for (size_t i = 0; i < equip->count; i++)
		names[i] = equip->files->paths[i] + strlen(EXEC_FILES_FOLDER "/");
	if (equip->files->env)
		field_set_text(request, "socket", take_ptr(&names[equip->count - 1]));
	field_set_texts(request, "files", names);
	ret = connection_send(conn, request, equip->fds, equip->count, err);
	ret = ret ?: connection_receive(conn, -1, &reply, err);
	return ret ?: message_expect(&reply, "done", err);
}

int exec_files_send(struct sent_files *files, struct sbx_sandbox *sandbox, struct connection *conn,
		    const struct sbx_exec_opts *opts, struct sbx_error *err)
{
	auto_cleanup(equip_done) struct equip_request equip = { files };
	bool has_tools = opts->tools || sandbox->profile->tools;
	int ret;

	if (!opts->language && opts->code)
		return error_set(err, SBX_ERR_INVALID, "`code` needs its `language`");
	if (!opts->language && !has_tools)
		return 0;
	/* Another command of the sandbox must not be able to take the names first. */
	if (getrandom(&equip.stem, sizeof(equip.stem), 0) < 0)
		return error_system(err, errno, "cannot name the command's files");
	ret = opts->language ? pack_code(&equip, opts, err) : 0;
	if (!ret && has_tools)
		ret = pack_tools(&equip, sandbox, opts, err);
	ret = ret ?: send_equip(&equip, conn, err);
	files->sent = !ret;
	return ret;
}
