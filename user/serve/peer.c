// SPDX-License-Identifier: MIT
#include "serve/peer.h"

#include <inttypes.h>
#include <string.h>
#include <sys/eventfd.h>
#include <utlist.h>

#include "serve/call.h"
#include "serve/scratch.h"

int peer_client(struct peer *peer, bool shared, struct sbx_client **client, struct sbx_error *err)
{
	HOLD(&peer->connecting);
	struct sbx_connect_opts opts = peer->agent;
	int ret;

	opts.flags = shared ? SBX_CONNECT_START : 0;
	ret = peer->clients[shared] ? 0 : sbx_connect(&opts, &peer->clients[shared], err);
	if (!ret)
		*client = peer->clients[shared];
	return ret;
}

struct sbx_client *peer_client_of(struct peer *peer, const char *id)
{
	HOLD(&peer->lock);
	const struct handle *handle;

	DL_FOREACH(peer->handles, handle)
		if (!strcmp(sbx_sandbox_id(handle->sandbox), id))
			return handle->client;
	return NULL;
}

void peer_done(struct peer *peer)
{
	struct handle *handle;

	while (peer->handles && !handle_withdraw(peer, peer->handles->number, &handle, NULL))
		handle_end(handle, ENDING_CLOSE, NULL, NULL);
	sbx_disconnect(peer->clients[false]);
	sbx_disconnect(peer->clients[true]);
}

static void setup_put(struct setup *setup)
{
	if (--setup->users)
		return;
	sbx_policy_close(setup->policy);
	sbx_tools_free(setup->tools);
	free(setup);
}

int handle_new(struct peer *peer, struct setup *setup, struct handle **out, struct sbx_error *err)
{
	HOLD(&peer->lock);
	auto_free struct handle *handle = calloc(1, sizeof(*handle));

	if (peer->handle_count >= PEER_HANDLES_MAX)
		return error_set(err, SBX_ERR_LIMIT, "%d sandboxes are open already: close one",
				 PEER_HANDLES_MAX);
	if (handle)
		handle->setup = setup ?: calloc(1, sizeof(*setup));
	if (!handle || !handle->setup)
		return error_memory(err);
	if (!setup)
		handle->setup->peer = peer;
	handle->setup->users++;
	peer->handle_count++;
	*out = take_ptr(&handle);
	return 0;
}

uint64_t handle_list(struct handle *handle)
{
	struct peer *peer = handle->setup->peer;
	HOLD(&peer->lock);

	handle->number = ++peer->last_handle;
	DL_APPEND(peer->handles, handle);
	return handle->number;
}

/* Needs the lock. */
static int look_up(struct peer *peer, uint64_t number, struct handle **out, struct sbx_error *err)
{
	DL_SEARCH_SCALAR(peer->handles, *out, number, number);
	if (*out)
		return 0;
	if (number && number <= peer->last_handle)
		return error_set(err, SBX_ERR_UNAVAILABLE, "the sandbox is closed");
	return error_set(err, SBX_ERR_NOT_FOUND, "there is no handle %" PRIu64, number);
}

int handle_find(struct peer *peer, uint64_t number, struct handle **out, struct sbx_error *err)
{
	HOLD(&peer->lock);
	int ret = look_up(peer, number, out, err);

	if (!ret)
		(*out)->users++;
	return ret;
}

void handle_put(struct peer *peer, struct handle **handle)
{
	HOLD(&peer->lock);

	if (*handle)
		take_ptr(handle)->users--;
	pthread_cond_broadcast(&peer->handle_put);
}

int handle_withdraw(struct peer *peer, uint64_t number, struct handle **out, struct sbx_error *err)
{
	HOLD(&peer->lock);
	int ret = look_up(peer, number, out, err);
	struct call *call;

	if (ret)
		return ret;
	DL_DELETE(peer->handles, *out);
	DL_FOREACH(peer->calls, call) {
		if (call->handle != *out)
			continue;
		call->was_closed = true;
		eventfd_write(call->cancel_fd, 1);
	}
	while ((*out)->users)
		pthread_cond_wait(&peer->handle_put, &peer->lock);
	return 0;
}

static int end_sandbox(const struct handle *handle, enum ending ending, char **report,
		       struct sbx_error *err)
{
	const char *id = sbx_sandbox_id(handle->sandbox);
	int ret;

	/* A direct one that is leased ends with its release, which keeps its worker warm. */
	if (handle->lasts ? ending == ENDING_CLOSE : !handle->is_copy)
		return 0;
	if (ending == ENDING_DISCARD || scratch_holds(sbx_sandbox_workspace(handle->sandbox))) {
		ret = sbx_workspace_discard(handle->client, id, err);
		if (ret != -ENOENT)
			return ret;
	}
	ret = sbx_workspace_release(handle->client, id, report, err);
	/* Someone else has ended it. */
	return ret == -ENOENT ? 0 : ret;
}

int handle_end(struct handle *handle, enum ending ending, char **report, struct sbx_error *err)
{
	struct peer *peer = handle->setup->peer;
	bool is_scratch = handle->sandbox && scratch_holds(sbx_sandbox_workspace(handle->sandbox));
	int ret = handle->sandbox ? end_sandbox(handle, ending, report, err) : 0;

	sbx_release(handle->sandbox);
	sbx_policy_close(handle->own_policy);
	setup_put(handle->setup);
	free(handle);
	if (is_scratch)
		scratch_sweep();
	pthread_mutex_lock(&peer->lock);
	peer->handle_count--;
	pthread_mutex_unlock(&peer->lock);
	return ret;
}

void handle_drop(struct handle *handle)
{
	handle_end(handle, ENDING_DISCARD, NULL, NULL);
}
