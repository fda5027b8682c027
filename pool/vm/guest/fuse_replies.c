// SPDX-License-Identifier: MIT
#include <fcntl.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include "pool/vm/guest/fuse.h"

/* Only for so long can a name that changed its type on the host give the old type's errors. */
#define NAME_SECONDS 1
#define MOUNT_POINT_SECONDS INT32_MAX
#define DEVICES_MAX 256
/* The number then still fits a double, which is what JavaScript has for it. */
#define DEVICE_SHIFT 44

/* The guest has one device for all of the host's, whose inode numbers must not collide. */
static uint64_t inode_number(dev_t device, uint64_t inode)
{
	static dev_t devices[DEVICES_MAX];
	uint64_t i = 0;

	while (i < DEVICES_MAX - 1 && devices[i] && devices[i] != device)
		i++;
	devices[i] = device;
	return inode ^ i << DEVICE_SHIFT;
}

static struct fuse_attr attributes_of(const struct stat *st)
{
	return (struct fuse_attr){
		.ino = inode_number(st->st_dev, st->st_ino),
		.size = st->st_size,
		.blocks = st->st_blocks,
		.atime = st->st_atim.tv_sec,
		.mtime = st->st_mtim.tv_sec,
		.ctime = st->st_ctim.tv_sec,
		.atimensec = st->st_atim.tv_nsec,
		.mtimensec = st->st_mtim.tv_nsec,
		.ctimensec = st->st_ctim.tv_nsec,
		.mode = st->st_mode,
		.nlink = st->st_nlink,
		.uid = st->st_uid,
		.gid = st->st_gid,
		.rdev = major(st->st_rdev) << 8 | (minor(st->st_rdev) & 0xff),
		.blksize = st->st_blksize,
	};
}

static int error_of(const struct vm_reply *reply)
{
	return reply->result < 0 ? reply->result : 0;
}

/* ESTALE has the kernel walk the path again, and then give the right error. */
static int error_of_node(const struct vm_reply *reply)
{
	int error = error_of(reply);

	return error == -ENOENT || error == -ENOTDIR || error == -ELOOP ? -ESTALE : error;
}

static void answer(const struct request *request, int error, const void *out, size_t size)
{
	fuse_reply(request->unique, error, out, size, NULL, 0);
}

static struct fuse_entry_out entry_of(const struct node *node, uint64_t seconds)
{
	return (struct fuse_entry_out){ node_id(node), .entry_valid = seconds,
					.attr = attributes_of(&node->st) };
}

void fuse_reply_mount_point(uint64_t unique, struct node *parent, const char *name)
{
	const struct stat st = { .st_mode = S_IFDIR | 0755, .st_nlink = 2 };
	struct fuse_entry_out out = entry_of(node_look_up(parent, name, &st), MOUNT_POINT_SECONDS);

	fuse_reply(unique, 0, &out, sizeof(out), NULL, 0);
}

void finish_plain(struct request *request, const struct vm_reply *reply, size_t data_size)
{
	answer(request, error_of(reply), NULL, 0);
}

void finish_access(struct request *request, const struct vm_reply *reply, size_t data_size)
{
	answer(request, error_of_node(reply), NULL, 0);
}

void finish_entry(struct request *request, const struct vm_reply *reply, size_t data_size)
{
	struct fuse_entry_out out = { 0 };

	if (!reply->result)
		out = entry_of(node_look_up(request->node, request->name, &reply->st),
			       NAME_SECONDS);
	else if (reply->result == -ENOENT)
		node_detach(node_find(request->node, request->name));
	/* The folder has been replaced by a symlink. */
	answer(request, reply->result == -ENOTDIR ? -ESTALE : reply->result, &out, sizeof(out));
}

void finish_attributes(struct request *request, const struct vm_reply *reply, size_t data_size)
{
	struct fuse_attr_out out = { .attr = attributes_of(&reply->st) };
	struct node *node = request->node;
	int error = error_of_node(reply);

	/* A change can give a file of an overlay another inode. */
	if (!error && request->call.op == VM_CHANGE) {
		node->st.st_ino = reply->st.st_ino;
		node->st.st_dev = reply->st.st_dev;
	}
	if (!error && !request->call.handle && !node_update(node, &reply->st))
		error = -ESTALE;
	/* This may be fstat(), which cannot look again. From now on, the open file answers. */
	if (error == -ESTALE && request->call.op == VM_STAT && S_ISREG(node->st.st_mode) &&
	    node->files) {
		out.attr = attributes_of(&node->st);
		node_detach(node);
		error = 0;
	}
	answer(request, error, &out, sizeof(out));
}

void finish_data(struct request *request, const struct vm_reply *reply, size_t data_size)
{
	answer(request, error_of(reply), reply + 1, data_size);
}

void finish_link_text(struct request *request, const struct vm_reply *reply, size_t data_size)
{
	answer(request, reply->result == -EINVAL ? -ESTALE : error_of_node(reply), reply + 1,
	       data_size);
}

void finish_write(struct request *request, const struct vm_reply *reply, size_t data_size)
{
	const struct fuse_write_out out = { reply->result };

	answer(request, error_of(reply), &out, sizeof(out));
}

void finish_statfs(struct request *request, const struct vm_reply *reply, size_t data_size)
{
	const struct statfs *fs = (const void *)(reply + 1);
	struct fuse_statfs_out out = { 0 };

	if (!reply->result)
		out.st = (struct fuse_kstatfs){ fs->f_blocks,  fs->f_bfree, fs->f_bavail,
						fs->f_files,   fs->f_ffree, fs->f_bsize,
						fs->f_namelen, fs->f_frsize };
	answer(request, error_of_node(reply), &out, sizeof(out));
}

/* What does not fit is asked for again, from the offset of the last entry that did. */
void finish_list(struct request *request, const struct vm_reply *reply, size_t data_size)
{
	auto_buffer struct buffer out = { 0 };
	const struct dirent64 *entry;

	for (size_t at = 0; at < data_size; at += entry->d_reclen) {
		struct fuse_dirent head;

		entry = (const void *)((const char *)(reply + 1) + at);
		head = (struct fuse_dirent){ inode_number(request->node->st.st_dev, entry->d_ino),
					     entry->d_off, strlen(entry->d_name), entry->d_type };
		if (out.size + FUSE_DIRENT_SIZE(&head) > request->call.size)
			break;
		buffer_add(&out, &head, FUSE_NAME_OFFSET);
		buffer_add(&out, entry->d_name, head.namelen);
		buffer_add(&out, &(uint64_t){ 0 }, FUSE_DIRENT_ALIGN(out.size) - out.size);
	}
	answer(request, out.failed ? -ENOMEM : error_of(reply), out.data, out.size);
}

static bool is_cached(const struct node *node)
{
	const struct stat *now = &node->st, *then = &node->cached;

	return now->st_ino == then->st_ino && now->st_size == then->st_size &&
	       now->st_ctim.tv_sec == then->st_ctim.tv_sec &&
	       now->st_ctim.tv_nsec == then->st_ctim.tv_nsec;
}

static struct fuse_open_out open_node(struct node *node, uint32_t flags,
				      const struct vm_reply *reply)
{
	struct fuse_open_out out = { (uintptr_t)open_file_new(node, flags, reply->result) };

	/* Only the host knows where an appended write lands. */
	if ((flags & O_ACCMODE) == O_WRONLY)
		out.open_flags |= FOPEN_DIRECT_IO;
	if (S_ISREG(node->st.st_mode) && is_cached(node))
		out.open_flags |= FOPEN_KEEP_CACHE;
	node->cached = reply->settled ? node->st : (struct stat){ 0 };
	return out;
}

void finish_open(struct request *request, const struct vm_reply *reply, size_t data_size)
{
	struct fuse_open_out out = { 0 };
	int error = error_of_node(reply);

	if (!error && !node_update(request->node, &reply->st)) {
		fuse_close_handle(reply->result);
		error = -ESTALE;
	}
	if (!error)
		out = open_node(request->node, request->call.flags, reply);
	answer(request, error, &out, sizeof(out));
}

void finish_create(struct request *request, const struct vm_reply *reply, size_t data_size)
{
	struct fuse_entry_out entry = { 0 };
	struct fuse_open_out out = { 0 };

	if (reply->result >= 0) {
		struct node *node = node_look_up(request->node, request->name, &reply->st);

		entry = entry_of(node, NAME_SECONDS);
		out = open_node(node, request->call.flags, reply);
	}
	fuse_reply(request->unique, error_of(reply), &entry, sizeof(entry), &out, sizeof(out));
}

void finish_survey(struct request *request, const struct vm_reply *reply, size_t data_size)
{
	request->file->paused = reply->st;
}

/* A program must not go on with half of its pages from a newer version of its file. */
static bool has_changed(const struct open_file *file, const struct stat *now)
{
	const struct stat *then = &file->paused;

	return (file->flags & O_ACCMODE) == O_RDONLY && S_ISREG(then->st_mode) &&
	       (now->st_size != then->st_size || now->st_mtim.tv_sec != then->st_mtim.tv_sec ||
		now->st_mtim.tv_nsec != then->st_mtim.tv_nsec);
}

void finish_reopen(struct request *request, const struct vm_reply *reply, size_t data_size)
{
	if (reply->result >= 0 && has_changed(request->file, &reply->st))
		fuse_close_handle(reply->result);
	else if (reply->result >= 0)
		request->file->handle = reply->result;
}

void finish_remove(struct request *request, const struct vm_reply *reply, size_t data_size)
{
	if (!reply->result)
		node_detach(node_find(request->node, request->name));
	answer(request, reply->result, NULL, 0);
}

void finish_rename(struct request *request, const struct vm_reply *reply, size_t data_size)
{
	struct node *moved = node_find(request->other_node, request->other_name);
	struct node *replaced = node_find(request->node, request->name);

	if (!reply->result) {
		node_detach(moved);
		node_detach(replaced);
		node_attach(moved, request->node, request->name);
		if (request->call.flags & RENAME_EXCHANGE)
			node_attach(replaced, request->other_node, request->other_name);
	}
	answer(request, reply->result, NULL, 0);
}
