// SPDX-License-Identifier: MIT
/* diff(1) finds the hunks. It gets two anonymous copies and no environment. */
#include "workspace/overlay/patch.h"

#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/system.h"
#include "base/text.h"
#include "workspace/overlay/changes_scan.h"

#define GIT_MODE_LINK 0120000
#define GIT_MODE_FILE 0100644
#define GIT_MODE_PROGRAM 0100755

struct patch {
	struct dir_cursor base;
	struct dir_cursor upper;
	bool for_terminal;
	struct buffer *out;
};

/* A file or link, before or after. */
struct side {
	unsigned int mode; /* as git has it; 0 for anything else */
	struct buffer text;
	const char *note; /* why it is not shown */
};

static void side_done(struct side *side)
{
	buffer_done(&side->text);
}

static bool is_plain(unsigned char c)
{
	return c >= ' ' && c < 0x7f && c != '"' && c != '\\';
}

static void add_name(struct buffer *out, const char *prefix, const char *path)
{
	bool quoted = false;

	for (const char *at = path; *at; at++)
		quoted |= !is_plain(*at) || *at == ' ';
	buffer_printf(out, "%s%s", quoted ? "\"" : "", prefix);
	for (const char *at = path; *at; at++) {
		if (is_plain(*at))
			buffer_add(out, at, 1);
		else
			buffer_printf(out, "\\%03o", (unsigned char)*at);
	}
	buffer_add_text(out, quoted ? "\"" : "");
}

static void add_note(struct buffer *out, const struct change *change, const char *what)
{
	buffer_printf(out, "# %s ", what);
	add_name(out, "", change->path);
	if (change->kind == CHANGE_MODE)
		buffer_printf(out, ": mode %04o to %04o\n", change->before.mode & ALLPERMS,
			      change->after.mode & ALLPERMS);
	else
		buffer_printf(out, ": %s\n",
			      change->kind == CHANGE_TYPE ? "type changed"
							  : change_kind_name(change->kind));
}

static unsigned int git_mode(mode_t mode)
{
	if (S_ISREG(mode))
		return mode & S_IXUSR ? GIT_MODE_PROGRAM : GIT_MODE_FILE;
	return S_ISLNK(mode) ? GIT_MODE_LINK : 0;
}

static int read_side(struct patch *patch, struct dir_cursor *cursor, const char *path,
		     struct side *side)
{
	auto_close int fd = -1;
	char target[PATH_MAX];
	const char *name;
	struct statx st;
	int ret = side->mode ? dir_cursor_seek(cursor, path, &name) : 0;

	if (ret < 0 || !side->mode)
		return ret;
	if (side->mode == GIT_MODE_LINK) {
		ret = entry_read_link(ret, name, target);
		buffer_add_text(&side->text, ret ? "" : target);
		return side->text.failed ? -ENOMEM : ret;
	}
	fd = cursor == &patch->base ? entry_open_as_is(ret, name, &st) : entry_open(ret, name, &st);
	if (fd < 0)
		ret = fd;
	else if (st.stx_size > PATCH_FILE_MAX)
		ret = -EFBIG;
	else
		ret = file_read_fd(fd, PATCH_FILE_MAX, &side->text);
	if (ret == -EFBIG || ret == -EACCES)
		side->note = ret == -EFBIG ? "Large file" : "Unreadable file";
	else if (side->text.size && memchr(side->text.data, '\0', side->text.size))
		side->note = "Binary file";
	return side->note ? 0 : ret;
}

static int spawn_diff(const int fds[4], pid_t *pid)
{
	static char *const arguments[] = { "diff", "-a", "-u", "-", "/proc/self/fd/3", NULL };
	static char *const environment[] = { NULL };
	posix_spawn_file_actions_t actions;
	int ret = posix_spawn_file_actions_init(&actions);

	if (ret)
		return -ret;
	for (int i = 0; !ret && i < 4; i++)
		ret = posix_spawn_file_actions_adddup2(&actions, fds[i], i);
	if (!ret)
		ret = posix_spawn_file_actions_addclosefrom_np(&actions, 4);
	if (!ret)
		ret = posix_spawn(pid, "/usr/bin/diff", &actions, NULL, arguments, environment);
	if (ret == ENOENT)
		ret = posix_spawn(pid, "/bin/diff", &actions, NULL, arguments, environment);
	posix_spawn_file_actions_destroy(&actions);
	return -ret;
}

/* Returns a memfd above the descriptor numbers that diff is given. */
static int anonymous_copy(const struct buffer *text)
{
	auto_close int fd = memfd_from(text->data, text->size);
	int moved;

	if (fd < 0)
		return fd;
	moved = fcntl(fd, F_DUPFD_CLOEXEC, 4);
	return moved < 0 ? -errno : moved;
}

static int run_diff(const struct side *old, const struct side *new, struct buffer *output)
{
	auto_close int left = anonymous_copy(&old->text);
	auto_close int right = left < 0 ? left : anonymous_copy(&new->text);
	auto_close int result = right < 0 ? right : anonymous_copy(output);
	int status = W_EXITCODE(1, 0);
	pid_t pid = 0;
	int ret = result < 0 ? result : spawn_diff((int[]){ left, result, result, right }, &pid);

	if (ret)
		return ret;
	/* If the host program reaps all its children, waitpid() gives no status. */
	TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
	if (status != W_EXITCODE(1, 0) || lseek(result, 0, SEEK_SET) < 0)
		return -EIO;
	return file_read_fd(result, PATCH_SIZE_MAX, output);
}

static void add_hunk_of_all(struct buffer *out, char sign, const struct buffer *text)
{
	const char *end = text->data + text->size;
	size_t lines = end[-1] != '\n';

	for (const char *at = text->data; at < end; at++)
		lines += *at == '\n';
	buffer_printf(out, sign == '+' ? "@@ -0,0 +1,%zu @@\n" : "@@ -1,%zu +0,0 @@\n", lines);
	for (const char *line = text->data, *next; line < end; line = next + 1) {
		next = strchrnul(line, '\n');
		buffer_add(out, &sign, 1);
		buffer_add(out, line, next - line);
		buffer_add_text(out, *next ? "\n" : "\n\\ No newline at end of file\n");
	}
}

static int find_hunks(const struct side *old, const struct side *new, struct buffer *hunks)
{
	const char *first;
	int ret;

	if (old->text.size == new->text.size &&
	    (!old->text.size || !strcmp(old->text.data, new->text.data)))
		return 0;
	if (!old->text.size || !new->text.size) {
		add_hunk_of_all(hunks, new->text.size ? '+' : '-',
				new->text.size ? &new->text : &old->text);
		return hunks->failed ? -ENOMEM : 0;
	}
	ret = run_diff(old, new, hunks);
	first = ret ? NULL : strstr(hunks->data, "\n@@ ");
	if (!first)
		return ret ?: -EIO;
	buffer_consume(hunks, first + 1 - hunks->data);
	return 0;
}

static void add_escaped(struct buffer *out, const char *text)
{
	while (*text) {
		size_t size = strcspn(text, "\t\n");

		text_escape(out, text, size);
		text += size;
		if (*text)
			buffer_add(out, text++, 1);
	}
}

static int add_file(struct patch *patch, const char *path, const struct side *old,
		    const struct side *new)
{
	auto_buffer struct buffer hunks = { 0 };
	struct buffer *out = patch->out;
	int ret = find_hunks(old, new, &hunks);

	if (ret || (!hunks.size && old->mode == new->mode))
		return ret;
	buffer_add_text(out, "diff --git ");
	add_name(out, "a/", path);
	buffer_add_text(out, " ");
	add_name(out, "b/", path);
	if (!old->mode || !new->mode)
		buffer_printf(out, "\n%s file mode %o", new->mode ? "new" : "deleted",
			      old->mode | new->mode);
	else if (old->mode != new->mode)
		buffer_printf(out, "\nold mode %o\nnew mode %o", old->mode, new->mode);
	if (hunks.size) {
		buffer_add_text(out, "\n--- ");
		add_name(out, old->mode ? "a/" : "", old->mode ? path : "/dev/null");
		buffer_add_text(out, "\n+++ ");
		add_name(out, new->mode ? "b/" : "", new->mode ? path : "/dev/null");
	}
	buffer_add_text(out, "\n");
	if (hunks.size)
		(patch->for_terminal ? add_escaped : buffer_add_text)(out, hunks.data);
	return 0;
}

/* git refuses a whole patch for one such path. */
static bool is_gits_own(const char *path)
{
	for (const char *name = path; name; name = strchr(name, '/')) {
		name += *name == '/';
		if (!strncasecmp(name, ".git", 4) && (!name[4] || name[4] == '/'))
			return true;
	}
	return false;
}

static int add_content(struct patch *patch, const struct change *change, struct side *old,
		       struct side *new)
{
	static const struct side none;
	int ret = read_side(patch, &patch->base, change->path, old)
			  ?: read_side(patch, &patch->upper, change->path, new);

	if (ret)
		return ret;
	if (old->note || new->note) {
		add_note(patch->out, change, new->note ?: old->note);
		return 0;
	}
	if (change->kind != CHANGE_TYPE)
		return add_file(patch, change->path, old, new);
	return add_file(patch, change->path, old, &none)
		       ?: add_file(patch, change->path, &none, new);
}

static int add_change(struct patch *patch, const struct change *change, const struct change *next)
{
	auto_cleanup(side_done) struct side old = { git_mode(change->before.mode) };
	auto_cleanup(side_done) struct side new = { git_mode(change->after.mode) };
	mode_t mode = change->after.mode ?: change->before.mode;
	size_t size = strlen(change->path);
	bool holds = next && !strncmp(next->path, change->path, size) && next->path[size] == '/';

	if (is_gits_own(change->path)) {
		add_note(patch->out, change, "Repository entry");
		return 0;
	}
	if (!git_mode(mode) && (!holds || change->kind == CHANGE_MODE))
		add_note(patch->out, change, S_ISDIR(mode) ? "Folder" : "Special file");
	if (change->kind != CHANGE_MODE)
		return add_content(patch, change, &old, &new);
	if (S_ISREG(mode) && (old.mode == new.mode || mode != new.mode))
		add_note(patch->out, change, "File");
	return add_file(patch, change->path, &old, &new);
}

int patch_make(const struct overlay_folders *folders, const struct changes *changes,
	       bool for_terminal, struct buffer *out, struct sbx_error *err)
{
	auto_close int upper_fd = changes_open_upper(folders->layer_fd, err);
	struct patch patch = { { folders->base_fd }, { upper_fd }, for_terminal, out };
	int ret = upper_fd < 0 ? upper_fd : 0;

	for (size_t i = 0; !ret && i < changes->count; i++) {
		const struct change *change = &changes->items[i];

		ret = add_change(&patch, change, i + 1 < changes->count ? change + 1 : NULL);
		if (ret || out->failed)
			ret = error_system(err, ret ?: ENOMEM, "cannot make the patch for %s",
					   change->path);
		else if (out->size > PATCH_SIZE_MAX)
			ret = error_set(err, SBX_ERR_LIMIT, "the patch is larger than %d MiB",
					PATCH_SIZE_MAX >> 20);
	}
	if (ret == -ENOENT)
		error_hint(err, "a patch needs /usr/bin/diff, from diffutils");
	dir_cursor_done(&patch.base);
	dir_cursor_done(&patch.upper);
	return ret;
}
