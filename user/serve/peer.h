/* SPDX-License-Identifier: MIT */
/* What the server holds for its client: connections to agents, sandboxes, and calls under way. */
#ifndef SBX_SERVE_PEER_H
#define SBX_SERVE_PEER_H

#include "base/lock.h"
#include "rpc/rpc.h"

#define PEER_CALLS_MAX 256
#define PEER_HANDLES_MAX 256

/* What a sandbox was opened with. Its forks share it. */
struct setup {
	struct peer *peer;
	struct sbx_policy *policy; /* NULL for an attached sandbox */
	struct sbx_tools *tools;   /* or NULL */
	uint64_t owner;		   /* the client's number for its tools and its answers */
	_Atomic unsigned int users;
};

struct handle {
	uint64_t number;
	struct sbx_sandbox *sandbox;
	struct sbx_client *client;
	struct setup *setup;
	struct sbx_policy *own_policy; /* for a fork whose setup has none */
	bool lasts;
	bool is_copy; /* leased, with an overlay or a worktree */
	unsigned int users;
	struct handle *prev, *next;
};

struct peer {
	struct rpc_server *rpc;
	struct sbx_connect_opts agent;
	/* From "hello". */
	_Atomic bool raw;
	_Atomic uint64_t window;

	pthread_mutex_t connecting;
	struct sbx_client *clients[2]; /* any agent, and one that outlasts this process */

	pthread_mutex_t lock; /* for the rest, and for what the calls share with other threads */
	pthread_cond_t handle_put;
	struct call *calls;
	struct handle *handles;
	uint64_t last_handle;
	unsigned int handle_count; /* with those that are opening */
};

/* Connects at the first use. With SHARED, to an agent that outlasts this process. */
int peer_client(struct peer *peer, bool shared, struct sbx_client **client, struct sbx_error *err);
/* The client of the open sandbox with that ID, or NULL. */
struct sbx_client *peer_client_of(struct peer *peer, const char *id);
/* Closes every handle. No call may be under way. */
void peer_done(struct peer *peer);

enum ending {
	ENDING_CLOSE, /* a sandbox that lasts goes on */
	ENDING_DESTROY,
	ENDING_DISCARD,
};

/* Takes a place among the handles. It shares SETUP, or for NULL gets an empty one. */
int handle_new(struct peer *peer, struct setup *setup, struct handle **out, struct sbx_error *err);
/* Lets calls find it, and returns its number. */
uint64_t handle_list(struct handle *handle);
/* Needs a handle_put(), which clears the pointer and takes NULL in it. */
int handle_find(struct peer *peer, uint64_t number, struct handle **out, struct sbx_error *err);
void handle_put(struct peer *peer, struct handle **handle);
/* Cancels the calls that use the handle with that number, waits for them, and unlists it. */
int handle_withdraw(struct peer *peer, uint64_t number, struct handle **out, struct sbx_error *err);
/* Frees a handle that is not listed. REPORT, which may be NULL, may get one on its workspace. */
int handle_end(struct handle *handle, enum ending ending, char **report, struct sbx_error *err);
/* For one that the client has never seen. */
void handle_drop(struct handle *handle);
DEFINE_CLEANUP(struct handle *, handle_drop)
#define auto_handle auto_cleanup(handle_drop_ptr)

#endif
