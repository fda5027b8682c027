// SPDX-License-Identifier: MIT
#include "lib/code.h"

#include <inttypes.h>
#include <string.h>
#include <sys/random.h>

#include "base/system.h"
#include "lib/tools_desk.h"

#define EMBED(name, file)                                                 \
	__asm__(".pushsection .rodata\n" #name ": .incbin \"" file "\"\n" \
		".byte 0\n.popsection");                                  \
	extern const char(name)[] __attribute__((visibility("hidden")))

EMBED(python_launcher, "user/tools/launcher.py");
EMBED(node_launcher, "user/tools/launcher.cjs");

/* A launcher gives the snippet the `sbx` helper, and the current folder to import from. */
static const struct language {
	const char *names[3];
	const char *program;
	const char *ending;
	const char *launcher;
} languages[] = {
	{ { "sh" }, "/bin/sh", "sh" },
	{ { "bash" }, "bash", "bash" },
	{ { "python", "python3", "py" }, "python3", "py", python_launcher },
	{ { "node", "javascript", "js" }, "node", "cjs", node_launcher },
};

/* An "equip" request in the making. */
struct parcel {
	struct kit *kit;
	uint64_t stem;
	int fds[KIT_FILES_MAX + 1];
	size_t count;
};

static void parcel_done(struct parcel *parcel)
{
	for (size_t i = 0; i < parcel->count; i++)
		close_fd(&parcel->fds[i]);
}

void kit_done(struct kit *kit)
{
	free((void *)kit->argv);
	free((void *)kit->env);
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

int code_check_language(const char *language, struct sbx_error *err)
{
	return find_language(language, err) ? 0 : -EINVAL;
}

/* Takes FD, which may be an error, and returns its path in the sandbox. */
static const char *pack(struct parcel *parcel, int fd, const char *role, const char *ending)
{
	char *path = parcel->kit->paths[parcel->count];

	parcel->fds[parcel->count++] = fd;
	snprintf(path, KIT_PATH_SIZE, KIT_FOLDER "/" KIT_PREFIX "%016" PRIx64 "-%s.%s",
		 parcel->stem, role, ending);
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

static int pack_code(struct parcel *parcel, const struct sbx_exec_opts *opts, struct sbx_error *err)
{
	const struct language *language = find_language(opts->language, err);
	const char *words[4] = { NULL };
	size_t count = 0, size;

	if (!language)
		return -EINVAL;
	if (!opts->code || opts->shell)
		return error_set(err, SBX_ERR_INVALID, "a snippet needs `code`, and no `shell`");
	size = opts->code_size ?: strlen(opts->code);
	if (size > KIT_FILE_MAX)
		return error_set(err, SBX_ERR_LIMIT, "a snippet may have %u MiB",
				 KIT_FILE_MAX >> 20);
	words[count++] = language->program;
	if (language->launcher)
		words[count++] =
			pack(parcel, memfd_from(language->launcher, strlen(language->launcher)),
			     "launcher", language->ending);
	words[count] = pack(parcel, memfd_from(opts->code, size), "snippet", language->ending);
	for (size_t i = 0; i < parcel->count; i++)
		if (parcel->fds[i] < 0)
			return error_system(err, parcel->fds[i], "cannot send the snippet");
	parcel->kit->argv = concatenate(words, opts->argv);
	return parcel->kit->argv ? 0 : error_memory(err);
}

static int pack_tools(struct parcel *parcel, struct sbx_sandbox *sandbox,
		      const struct sbx_exec_opts *opts, struct sbx_error *err)
{
	int fd = desk_open(opts->tools, sandbox, err);
	struct kit *kit = parcel->kit;

	if (fd < 0)
		return fd;
	snprintf(kit->variable, sizeof(kit->variable), TOOLS_VARIABLE "=%s",
		 pack(parcel, fd, "tools", "sock"));
	kit->env = concatenate((const char *const[]){ kit->variable, NULL }, opts->env);
	return kit->env ? 0 : error_memory(err);
}

static int send_parcel(const struct parcel *parcel, struct line *line, struct sbx_error *err)
{
	const char *names[KIT_FILES_MAX + 2] = { NULL };
	struct json_object *request = message_new("equip");
	auto_message struct message reply = { 0 };
	int ret;

	for (size_t i = 0; i < parcel->count; i++)
		names[i] = parcel->kit->paths[i] + strlen(KIT_FOLDER "/");
	if (parcel->kit->env)
		field_set_text(request, "socket", take_ptr(&names[parcel->count - 1]));
	field_set_texts(request, "files", names);
	ret = line_send(line, request, parcel->fds, parcel->count, err);
	ret = ret ?: line_receive(line, -1, &reply, err);
	return ret ?: message_expect(&reply, "done", err);
}

int kit_send(struct kit *kit, struct sbx_sandbox *sandbox, struct line *line,
	     const struct sbx_exec_opts *opts, struct sbx_error *err)
{
	auto_cleanup(parcel_done) struct parcel parcel = { kit };
	bool has_tools = opts->tools || sandbox->profile->tools;
	int ret;

	if (!opts->language && opts->code)
		return error_set(err, SBX_ERR_INVALID, "`code` needs its `language`");
	if (!opts->language && !has_tools)
		return 0;
	/* Another command of the sandbox must not be able to take the names first. */
	if (getrandom(&parcel.stem, sizeof(parcel.stem), 0) < 0)
		return error_system(err, errno, "cannot name the command's files");
	ret = opts->language ? pack_code(&parcel, opts, err) : 0;
	if (!ret && has_tools)
		ret = pack_tools(&parcel, sandbox, opts, err);
	ret = ret ?: send_parcel(&parcel, line, err);
	kit->sent = !ret;
	return ret;
}
