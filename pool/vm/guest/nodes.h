/* SPDX-License-Identifier: MIT */
/* The names that the guest's kernel knows, from which the host's paths are made. */
#ifndef SBX_POOL_VM_GUEST_NODES_H
#define SBX_POOL_VM_GUEST_NODES_H

#include <uthash.h>

#include "pool/vm/guest/agent.h"

struct node {
	struct node *parent; /* NULL for the root, and once the name is gone */
	char *key;	     /* the parent's address, and the name */
	uint64_t references; /* the kernel's look-ups, its children and its open files */
	struct stat st;	     /* as last seen */
	uint64_t clone;	     /* in which it was last seen. Each has other inode numbers */
	struct stat cached;  /* the file as the page cache has it */
	struct open_file *files;
	UT_hash_handle hh;
};

struct open_file {
	struct node *node;
	uint32_t flags;
	uint32_t handle;    /* the host's */
	struct stat paused; /* the file when the guest was last paused */
	struct open_file *prev, *next;
	struct open_file *all_prev, *all_next;
};

extern struct open_file *all_open_files;

struct node *node_of(uint64_t id);
uint64_t node_id(const struct node *node);
/* Writes the path of NODE, or of NAME in it. Returns its size with the NUL, or -errno. */
int node_path(const struct node *node, const char *name, char path[PATH_MAX]);
struct node *node_find(struct node *parent, const char *name);
/* Returns a new reference to the node of that name, which is made unless one fits ST. */
struct node *node_look_up(struct node *parent, const char *name, const struct stat *st);
/* Whether ST is of the node's file. If so, the node keeps it. */
bool node_update(struct node *node, const struct stat *st);
void node_put(struct node *node, uint64_t count);
/* Both accept NULL. */
void node_detach(struct node *node);
void node_attach(struct node *node, struct node *parent, const char *name);
/* Call it when the host's files are copies of those that the nodes have seen. */
void nodes_note_clone(void);

struct open_file *open_file_new(struct node *node, uint32_t flags, uint32_t handle);
void open_file_free(struct open_file *file);

#endif
