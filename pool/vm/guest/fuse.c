// SPDX-License-Identifier: MIT
#include "pool/vm/guest/fuse.h"

#include <fcntl.h>
#include <string.h>
#include <sys/uio.h>
#include <utlist.h>

#include "pool/vm/guest/commands.h"

#define REQUESTS_AT_ONCE 64
#define BACKGROUND_MAX 16
/* For a file that a clone could not open again. The host answers ESTALE. */
#define LOST_HANDLE UINT32_MAX

/* One request from the kernel, on its way to becoming a call. */
struct input {
	const struct fuse_in_header *header;
	struct node *node;
	const void *body;
	struct request request;
	const char *name;   /* in the node, which the first path then ends in */
	const char *target; /* the second path, unless that is request.other_node's */
	const void *data;
	size_t data_size;
};

static int fuse_fd = -1;
static size_t waiting;

void fuse_init(int fd)
{
	fuse_fd = fd;
}

bool fuse_is_idle(void)
{
	return !waiting;
}

void fuse_reply(uint64_t unique, int error, const void *head, size_t head_size, const void *data,
		size_t size)
{
	struct fuse_out_header header = { sizeof(header), error, unique };
	const struct iovec parts[] = { { &header, sizeof(header) },
				       { (void *)head, head_size },
				       { (void *)data, size } };

	header.len += error ? 0 : head_size + size;
	/* ENOENT: the process that asked was killed. */
	if (unique && writev(fuse_fd, parts, error ? 1 : ARRAY_SIZE(parts)) < 0 && errno != ENOENT)
		must(-1, "cannot answer a file call");
}

static struct request *keep_request(const struct input *in)
{
	const char *name = in->name ?: "", *other = in->request.other_name ?: "";
	struct request *request =
		must_have(malloc(sizeof(*request) + strlen(name) + strlen(other) + 2));
	char *second;

	*request = in->request;
	request->node = in->node;
	request->name = (const char *)(request + 1);
	second = stpcpy((char *)(request + 1), name) + 1;
	request->other_name = memcpy(second, other, strlen(other) + 1);
	return request;
}

static int send_call(struct input *in)
{
	struct {
		struct vm_call call;
		char paths[2 * PATH_MAX];
	} out;
	const struct request *request = &in->request;
	int first = 1, second;

	out.call = request->call;
	out.paths[0] = '\0';
	if (!request->call.handle)
		first = node_path(in->node, in->name, out.paths);
	if (first < 0)
		return first;
	if (request->other_node)
		second = node_path(request->other_node, request->other_name, out.paths + first);
	else
		second = snprintf(out.paths + first, PATH_MAX, "%s", in->target ?: "") + 1;
	if (second < 0)
		return second;
	port_send_with(&agent.port, VM_CALL, (uintptr_t)keep_request(in), &out,
		       sizeof(out.call) + first + second, in->data, in->data_size);
	waiting++;
	return 0;
}

static int ask(struct input *in, enum vm_op op, finish_fn *finish)
{
	in->request.call.op = op;
	in->request.finish = finish;
	if (in->header && (op >= VM_FIRST_JUDGED || op == VM_WRITE))
		commands_identify((pid_t)in->header->pid, op != VM_WRITE, &in->request.call.caller);
	return send_call(in);
}

static struct open_file *file_of(uint64_t fh)
{
	return (struct open_file *)(uintptr_t)fh;
}

static int ask_of_file(struct input *in, uint64_t fh, enum vm_op op, finish_fn *finish)
{
	in->request.call.handle = file_of(fh)->handle;
	return ask(in, op, finish);
}

/* fstat() brings no handle, and an open file may have lost its name. */
static int ask_of_node(struct input *in, uint64_t fh, enum vm_op op, finish_fn *finish)
{
	char path[PATH_MAX];

	if (!fh && in->node->files && node_path(in->node, NULL, path) < 0)
		fh = (uintptr_t)in->node->files;
	return fh ? ask_of_file(in, fh, op, finish) : ask(in, op, finish);
}

void fuse_close_handle(uint32_t handle)
{
	ask(&(struct input){ .request.call.handle = handle }, VM_CLOSE, finish_plain);
}

static int serve_init(struct input *in)
{
	const struct fuse_init_in *init = in->body;
	const struct fuse_init_out out = {
		.major = FUSE_KERNEL_VERSION,
		.minor = FUSE_KERNEL_MINOR_VERSION,
		.max_readahead = init->max_readahead,
		.flags = FUSE_ASYNC_READ | FUSE_ATOMIC_O_TRUNC | FUSE_BIG_WRITES |
			 FUSE_PARALLEL_DIROPS | FUSE_HANDLE_KILLPRIV,
		.max_background = BACKGROUND_MAX,
		.congestion_threshold = BACKGROUND_MAX,
		.max_write = VM_DATA_MAX,
		.time_gran = 1,
	};

	fuse_reply(in->header->unique, 0, &out, sizeof(out), NULL, 0);
	return 0;
}

static bool is_mount_point(struct node *parent, const char *name)
{
	struct node *root = node_of(FUSE_ROOT_ID);

	if (parent == root)
		return !strcmp(name, "proc") || !strcmp(name, "sys") || !strcmp(name, "dev");
	return !strcmp(name, "shm") && parent == node_find(root, "dev");
}

static int serve_lookup(struct input *in)
{
	in->name = in->body;
	if (!is_mount_point(in->node, in->name))
		return ask(in, VM_STAT, finish_entry);
	fuse_reply_mount_point(in->header->unique, in->node, in->name);
	return 0;
}

static int serve_forget(struct input *in)
{
	node_put(in->node, ((const struct fuse_forget_in *)in->body)->nlookup);
	return 0;
}

static int serve_batch_forget(struct input *in)
{
	const struct fuse_batch_forget_in *batch = in->body;
	const struct fuse_forget_one *items = (const void *)(batch + 1);

	for (uint32_t i = 0; i < batch->count; i++)
		node_put(node_of(items[i].nodeid), items[i].nlookup);
	return 0;
}

static int serve_getattr(struct input *in)
{
	const struct fuse_getattr_in *get = in->body;
	int ret = ask_of_node(in, get->getattr_flags & FUSE_GETATTR_FH ? get->fh : 0, VM_STAT,
			      finish_attributes);

	return ret == -ENOENT ? -ESTALE : ret;
}

static struct timespec time_to_set(bool given, bool now, uint64_t seconds, uint32_t nanoseconds)
{
	if (given && !now)
		return (struct timespec){ (time_t)seconds, nanoseconds };
	return (struct timespec){ 0, now ? UTIME_NOW : UTIME_OMIT };
}

static int serve_setattr(struct input *in)
{
	const struct fuse_setattr_in *set = in->body;
	const uint32_t valid = set->valid;
	struct vm_call *call = &in->request.call;

	call->flags = (valid & FATTR_MODE ? VM_CHANGE_MODE : 0) |
		      (valid & (FATTR_UID | FATTR_GID) ? VM_CHANGE_OWNER : 0) |
		      (valid & FATTR_SIZE ? VM_CHANGE_SIZE : 0);
	/* Truncating sets the time too, and needs no right to do so. */
	if (valid & (FATTR_ATIME | FATTR_MTIME) && !(valid & FATTR_SIZE))
		call->flags |= VM_CHANGE_TIMES;
	call->mode = set->mode;
	call->uid = valid & FATTR_UID ? set->uid : UINT32_MAX;
	call->gid = valid & FATTR_GID ? set->gid : UINT32_MAX;
	call->size = set->size;
	call->times[0] = time_to_set(valid & FATTR_ATIME, valid & FATTR_ATIME_NOW, set->atime,
				     set->atimensec);
	call->times[1] = time_to_set(valid & FATTR_MTIME, valid & FATTR_MTIME_NOW, set->mtime,
				     set->mtimensec);
	return ask_of_node(in, valid & FATTR_FH ? set->fh : 0, VM_CHANGE, finish_attributes);
}

static int serve_readlink(struct input *in)
{
	in->request.call.size = PATH_MAX - 1;
	return ask(in, VM_READLINK, finish_link_text) ? -ESTALE : 0;
}

static int ask_to_make(struct input *in, const char *name, uint32_t mode)
{
	in->name = name;
	in->request.call.mode = mode;
	return ask(in, VM_MAKE, finish_entry);
}

static int serve_symlink(struct input *in)
{
	in->target = strchr(in->body, '\0') + 1;
	return ask_to_make(in, in->body, S_IFLNK);
}

static int serve_mknod(struct input *in)
{
	const struct fuse_mknod_in *make = in->body;

	return ask_to_make(in, (const char *)(make + 1), make->mode);
}

static int serve_mkdir(struct input *in)
{
	const struct fuse_mkdir_in *make = in->body;

	return ask_to_make(in, (const char *)(make + 1), make->mode | S_IFDIR);
}

static int serve_remove(struct input *in)
{
	in->name = in->body;
	in->request.call.flags = in->header->opcode == FUSE_RMDIR ? AT_REMOVEDIR : 0;
	return ask(in, VM_REMOVE, finish_remove);
}

static int serve_rename(struct input *in)
{
	const struct fuse_rename2_in *rename = in->body;
	const char *old_name = (const char *)in->body + sizeof(struct fuse_rename_in);

	if (in->header->opcode == FUSE_RENAME2) {
		old_name = (const char *)(rename + 1);
		in->request.call.flags = rename->flags;
	}
	if (in->request.call.flags & RENAME_WHITEOUT)
		return -EINVAL;
	in->request.other_node = in->node;
	in->request.other_name = old_name;
	in->node = node_of(rename->newdir);
	in->name = strchr(old_name, '\0') + 1;
	return ask(in, VM_RENAME, finish_rename);
}

static int serve_link(struct input *in)
{
	const struct fuse_link_in *link = in->body;

	in->name = (const char *)(link + 1);
	in->request.other_node = node_of(link->oldnodeid);
	return ask(in, VM_LINK, finish_entry);
}

static int serve_open(struct input *in)
{
	uint32_t flags = ((const struct fuse_open_in *)in->body)->flags;
	int ret;

	/* The kernel has dropped O_CREAT, by which the supervisor knows a file's rewriting. */
	in->request.call.flags = flags | (flags & O_TRUNC ? O_CREAT : 0) |
				 (in->header->opcode == FUSE_OPENDIR ? O_DIRECTORY : 0);
	in->request.call.mode = in->node->st.st_mode;
	ret = ask(in, VM_OPEN, finish_open);
	return ret == -ENOENT ? -ESTALE : ret;
}

static int serve_create(struct input *in)
{
	const struct fuse_create_in *create = in->body;

	in->name = (const char *)(create + 1);
	in->request.call.flags = create->flags | O_CREAT;
	in->request.call.mode = create->mode;
	return ask(in, VM_OPEN, finish_create);
}

static int serve_read(struct input *in)
{
	const struct fuse_read_in *read = in->body;

	in->request.call.offset = read->offset;
	in->request.call.size = read->size;
	if (in->header->opcode == FUSE_READDIR)
		return ask_of_file(in, read->fh, VM_LIST, finish_list);
	return ask_of_file(in, read->fh, VM_READ, finish_data);
}

static int serve_write(struct input *in)
{
	const struct fuse_write_in *write = in->body;

	in->request.call.offset = write->offset;
	in->data = write + 1;
	in->data_size = write->size;
	return ask_of_file(in, write->fh, VM_WRITE, finish_write);
}

static int serve_statfs(struct input *in)
{
	/* The kernel may have asked about a file that has no name left. */
	if (!ask(in, VM_STATFS, finish_statfs))
		return 0;
	in->node = node_of(FUSE_ROOT_ID);
	return ask(in, VM_STATFS, finish_statfs);
}

static int serve_release(struct input *in)
{
	struct open_file *file = file_of(((const struct fuse_release_in *)in->body)->fh);

	fuse_close_handle(file->handle);
	open_file_free(file);
	fuse_reply(in->header->unique, 0, NULL, 0, NULL, 0);
	return 0;
}

static int serve_sync(struct input *in)
{
	const struct fuse_fsync_in *sync = in->body;

	in->request.call.flags = sync->fsync_flags & FUSE_FSYNC_FDATASYNC;
	return ask_of_file(in, sync->fh, VM_SYNC, finish_plain);
}

static int serve_access(struct input *in)
{
	in->request.call.mode = ((const struct fuse_access_in *)in->body)->mask;
	return ask(in, VM_ACCESS, finish_access);
}

static int serve_allocate(struct input *in)
{
	const struct fuse_fallocate_in *allocate = in->body;

	in->request.call.mode = allocate->mode;
	in->request.call.offset = allocate->offset;
	in->request.call.size = allocate->length;
	return ask_of_file(in, allocate->fh, VM_ALLOCATE, finish_plain);
}

/* After ENOSYS the kernel does without, or does the work itself, as for locks. */
static void serve_one(const struct fuse_in_header *header)
{
	static int (*const handlers[])(struct input * in) = {
		[FUSE_INIT] = serve_init,	  [FUSE_LOOKUP] = serve_lookup,
		[FUSE_FORGET] = serve_forget,	  [FUSE_BATCH_FORGET] = serve_batch_forget,
		[FUSE_GETATTR] = serve_getattr,	  [FUSE_SETATTR] = serve_setattr,
		[FUSE_READLINK] = serve_readlink, [FUSE_SYMLINK] = serve_symlink,
		[FUSE_MKNOD] = serve_mknod,	  [FUSE_MKDIR] = serve_mkdir,
		[FUSE_UNLINK] = serve_remove,	  [FUSE_RMDIR] = serve_remove,
		[FUSE_RENAME] = serve_rename,	  [FUSE_RENAME2] = serve_rename,
		[FUSE_LINK] = serve_link,	  [FUSE_OPEN] = serve_open,
		[FUSE_OPENDIR] = serve_open,	  [FUSE_CREATE] = serve_create,
		[FUSE_READ] = serve_read,	  [FUSE_READDIR] = serve_read,
		[FUSE_WRITE] = serve_write,	  [FUSE_STATFS] = serve_statfs,
		[FUSE_RELEASE] = serve_release,	  [FUSE_RELEASEDIR] = serve_release,
		[FUSE_FSYNC] = serve_sync,	  [FUSE_FSYNCDIR] = serve_sync,
		[FUSE_ACCESS] = serve_access,	  [FUSE_FALLOCATE] = serve_allocate,
	};
	struct input in = { header, node_of(header->nodeid), header + 1, { header->unique } };
	int ret = -ENOSYS;

	if (header->opcode < ARRAY_SIZE(handlers) && handlers[header->opcode])
		ret = handlers[header->opcode](&in);
	if (ret)
		fuse_reply(header->unique, ret, NULL, 0, NULL, 0);
}

void fuse_serve(void)
{
	static union {
		struct fuse_in_header header;
		char bytes[VM_DATA_MAX + FUSE_MIN_READ_BUFFER];
	} request;

	for (int i = 0; i < REQUESTS_AT_ONCE && read(fuse_fd, &request, sizeof(request)) > 0; i++)
		serve_one(&request.header);
}

static void on_request(void *unused, short events)
{
	fuse_serve();
}

void fuse_watch(struct watches *watches)
{
	watches_add(watches, fuse_fd, POLLIN, on_request, NULL);
}

void fuse_receive(const struct vm_frame *frame, const void *payload)
{
	auto_free struct request *request = (struct request *)(uintptr_t)frame->id;

	waiting--;
	request->finish(request, payload, frame->size - sizeof(struct vm_reply));
}

void fuse_survey_all(void)
{
	struct open_file *file;

	DL_FOREACH2(all_open_files, file, all_next)
		ask_of_file(&(struct input){ .request.file = file }, (uintptr_t)file, VM_STAT,
			    finish_survey);
}

void fuse_reopen_all(void)
{
	struct open_file *file;

	nodes_note_clone();
	DL_FOREACH2(all_open_files, file, all_next) {
		struct input in = { .node = file->node, .request.file = file };

		in.request.call.flags = file->flags & (O_ACCMODE | O_APPEND | O_DIRECTORY);
		file->handle = LOST_HANDLE;
		ask(&in, VM_OPEN, finish_reopen);
	}
}
