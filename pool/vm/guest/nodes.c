// SPDX-License-Identifier: MIT
#include "pool/vm/guest/nodes.h"

#include <linux/fuse.h>
#include <string.h>
#include <utlist.h>

#define KEY_MAX (sizeof(struct node *) + PATH_MAX)

struct open_file *all_open_files;
static struct node root = { .references = 1, .st.st_mode = S_IFDIR };
static struct node *table;
static uint64_t clone_number;

struct node *node_of(uint64_t id)
{
	return id == FUSE_ROOT_ID ? &root : (struct node *)(uintptr_t)id;
}

uint64_t node_id(const struct node *node)
{
	return node == &root ? FUSE_ROOT_ID : (uintptr_t)node;
}

static int add_name(char path[PATH_MAX], int size, const char *name)
{
	size_t length = strlen(name);

	if (size < 0 || size + length + 2 > PATH_MAX)
		return size < 0 ? size : -ENAMETOOLONG;
	path[size] = '/';
	memcpy(path + size + 1, name, length + 1);
	return size + 1 + (int)length;
}

static int add_node(char path[PATH_MAX], const struct node *node)
{
	if (!node->parent)
		return node == &root ? 0 : -ENOENT;
	return add_name(path, add_node(path, node->parent), node->key + sizeof(struct node *));
}

int node_path(const struct node *node, const char *name, char path[PATH_MAX])
{
	int size = add_node(path, node);

	if (name || !size)
		size = add_name(path, size, name ?: "");
	return size < 0 ? size : size + 1;
}

static size_t make_key(char key[KEY_MAX], const struct node *parent, const char *name)
{
	memcpy(key, &parent, sizeof(struct node *));
	return stpcpy(key + sizeof(struct node *), name) + 1 - key;
}

struct node *node_find(struct node *parent, const char *name)
{
	char key[KEY_MAX];
	size_t size = make_key(key, parent, name);
	struct node *node;

	HASH_FIND(hh, table, key, size, node);
	return node;
}

void node_detach(struct node *node)
{
	if (!node || !node->parent || !table)
		return;
	HASH_DELETE(hh, table, node);
	free(take_ptr(&node->key));
	node_put(take_ptr(&node->parent), 1);
}

void node_attach(struct node *node, struct node *parent, const char *name)
{
	char key[KEY_MAX];
	size_t size = make_key(key, parent, name);

	if (!node)
		return;
	node->parent = parent;
	parent->references++;
	node->key = memcpy(must_have(malloc(size)), key, size);
	HASH_ADD_KEYPTR(hh, table, node->key, size, node);
}

/* A folder is whatever has its name, since the kernel would drop the mounts on a replaced one. */
bool node_update(struct node *node, const struct stat *st)
{
	if ((node->st.st_mode ^ st->st_mode) & S_IFMT)
		return false;
	if (S_ISREG(st->st_mode) && node->clone == clone_number &&
	    (node->st.st_ino != st->st_ino || node->st.st_dev != st->st_dev))
		return false;
	node->st = *st;
	node->clone = clone_number;
	return true;
}

struct node *node_look_up(struct node *parent, const char *name, const struct stat *st)
{
	struct node *node = node_find(parent, name);

	if (!node || !node_update(node, st)) {
		node_detach(node);
		node = must_have(malloc(sizeof(*node)));
		*node = (struct node){ .st = *st, .clone = clone_number };
		node_attach(node, parent, name);
	}
	node->references++;
	return node;
}

void node_put(struct node *node, uint64_t count)
{
	if (node == &root)
		return;
	node->references -= count;
	if (node->references)
		return;
	node_detach(node);
	free(node);
}

void nodes_note_clone(void)
{
	clone_number++;
}

struct open_file *open_file_new(struct node *node, uint32_t flags, uint32_t handle)
{
	struct open_file *file = must_have(malloc(sizeof(*file)));

	*file = (struct open_file){ node, flags, handle };
	node->references++;
	DL_APPEND(node->files, file);
	DL_APPEND2(all_open_files, file, all_prev, all_next);
	return file;
}

void open_file_free(struct open_file *file)
{
	DL_DELETE(file->node->files, file);
	DL_DELETE2(all_open_files, file, all_prev, all_next);
	node_put(file->node, 1);
	free(file);
}
