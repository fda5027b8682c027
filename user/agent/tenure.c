// SPDX-License-Identifier: MIT
#include "agent/tenure.h"

#include <sys/param.h>

#include "agent/peer.h"
#include "base/install.h"
#include "base/path.h"
#include "base/system.h"
#include "base/user_agent.h"

#define TICK_MAX_MS 1000

/* All zero for a file that is absent. */
static struct stat look_at(const char *path)
{
	struct stat st;

	return path && !stat(path, &st) ? st : (struct stat){ 0 };
}

static bool has_changed(const char *path, const struct stat *then)
{
	struct stat now = look_at(path);

	return now.st_ino != then->st_ino || now.st_mtim.tv_sec != then->st_mtim.tv_sec ||
	       now.st_mtim.tv_nsec != then->st_mtim.tv_nsec;
}

static bool is_outdated(const struct agent *agent)
{
	return has_changed(agent->tenure.program, &agent->tenure.program_then) ||
	       has_changed(agent->config.path ?: DEFAULT_CONFIG, &agent->tenure.config_then);
}

/*
 * A logout removes the socket's folder. Those who are connected are still served then, until the
 * folder is back, because the next agent will be waiting for the sandboxes.
 */
static bool is_displaced(const struct agent *agent)
{
	auto_free char *folder = NULL;

	if (listener_is_in_place(&agent->listener))
		return false;
	folder = path_parent(agent->listener.path);
	return !agent->peers || look_at(folder).st_ino;
}

/* A client sends nothing before it is greeted, so one that connects just now loses no request. */
static void on_tick(int fd, short what, void *context)
{
	struct agent *agent = context;
	uint64_t now_us = clock_now_us();

	if (agent->pool.stopping)
		return;
	if (agent->peers || agent->leases)
		agent->tenure.busy_us = now_us;
	if ((now_us - agent->tenure.busy_us) / 1000 > agent->config.pool.idle_ms ||
	    is_displaced(agent))
		agent->stop(agent);
}

int tenure_begin(struct agent *agent, struct sbx_error *err)
{
	struct timeval tick = clock_interval(MIN(agent->config.pool.idle_ms / 2 + 1, TICK_MAX_MS));
	struct tenure *tenure = &agent->tenure;

	tenure->busy_us = clock_now_us();
	tenure->traits = user_agent_traits(agent->config.path);
	tenure->program = install_find(INSTALL_AGENT);
	tenure->program_then = look_at(tenure->program);
	tenure->config_then = look_at(agent->config.path ?: DEFAULT_CONFIG);
	tenure->tick = event_new(agent->loop, -1, EV_PERSIST, on_tick, agent);
	if (!tenure->traits || !tenure->tick || evtimer_add(tenure->tick, &tick))
		return error_memory(err);
	return 0;
}

void tenure_done(struct tenure *tenure)
{
	if (tenure->tick)
		event_free(tenure->tick);
	json_object_put(tenure->traits);
	free(tenure->program);
}

void tenure_describe(const struct agent *agent, struct json_object *hello)
{
	if (!agent->per_user)
		return;
	field_set_number(hello, "pid", getpid());
	field_set(hello, "traits", json_object_get(agent->tenure.traits));
	field_set_flag(hello, "activated", agent->listener.inherited);
	field_set_flag(hello, "outdated", is_outdated(agent));
}

/*
 * After an upgrade the next agent takes the sandboxes over. One with other settings might not, and
 * systemd would start the same again.
 */
int tenure_serve_retire(void *owner, struct message *request, struct sbx_error *err)
{
	struct peer *peer = owner;
	struct agent *agent = peer->agent;
	bool in_use = agent->leases || agent->peers->next || agent->listener.inherited;

	if (!agent->per_user)
		return error_set(err, SBX_ERR_FORBIDDEN, "only a user's own agent retires");
	if (in_use && !is_outdated(agent))
		return error_set(err, SBX_ERR_CONFLICT, "the agent is in use");
	agent->stop(agent);
	channel_send(peer->channel, message_reply(request->json, "done"));
	return 0;
}
