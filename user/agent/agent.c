// SPDX-License-Identifier: MIT
/* Starting and stopping the agent's parts, in order. */
#include "agent/agent.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/capability.h>

#include "agent/conn_quota.h"
#include "agent/events.h"
#include "agent/lease.h"
#include "agent/notify.h"
#include "agent/server.h"
#include "agent/takeover.h"
#include "base/path.h"
#include "base/system.h"
#include "pool/privdrop.h"
#include "pool/process/backend.h"

static void on_denials(int fd, short what, void *agent)
{
	leases_collect_denials(agent, false);
}

static void on_signal(int number, short what, void *agent)
{
	agent_stop(agent);
}

static void on_pool_stopped(void *owner)
{
	struct agent *agent = owner;

	event_base_loopbreak(agent->loop);
}

/* In a container, a user may have no home. Their agent's state then lies beside its socket. */
static int open_store(struct agent *agent, struct sbx_error *err)
{
	const char *given = agent->config.state_dir;
	bool optional = agent->private || (agent->per_user && !given);
	int ret = store_open(&agent->store, given, !optional, err);
	auto_free char *folder = NULL;
	auto_free char *beside = NULL;

	agent->store.writable = !agent->private;
	if (ret || agent->private || agent->store.path)
		return ret;
	folder = path_parent(agent->listener.path);
	beside = folder ? path_join(folder, "state") : NULL;
	return beside ? store_open(&agent->store, beside, true, err) : error_memory(err);
}

/* The socket is bound first, so that clients wait for the start instead of finding no agent. */
static int open_env(struct agent *agent, struct sbx_error *err)
{
	const struct config *config = &agent->config;
	struct pool_env *env = &agent->env;
	char tree[CGROUP_NAME_SIZE];
	int ret = 0;

	pool_env_init(env, &backend_process);
	agent->listener.fd = agent->listener.spare_fd = agent->listener.lock_fd = -1;
	agent->pool.mounts_fd = -1;
	agent->listener.per_user = agent->per_user;
	if (!agent->private)
		ret = listener_bind(&agent->listener, config->socket, config->group, err);
	ret = ret ?: open_store(agent, err);
	ret = ret ?: pool_env_open(env, err);
	if (!ret && !agent->private)
		ret = takeover_open(agent, tree, err);
	if (ret)
		return ret;
	env->state_path = agent->store.path;
	env->socket_path = agent->listener.path;
	env->proxy_env = config->proxy_env;
	/* Only the bpf enforcer cannot do without cgroups, and it says so. */
	ret = cgroup_tree_open(&env->cgroups, agent->private ? NULL : config->cgroup,
			       agent->private ? NULL : tree, &agent->no_cgroups);
	if (ret && config->cgroup && !agent->private) {
		*err = agent->no_cgroups;
		return ret;
	}
	if (!geteuid())
		enforcer_sweep();
	return 0;
}

static int open_history(struct agent *agent, struct sbx_error *err)
{
	auto_close int state_fd =
		agent->store.path ? open(agent->store.path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)
				  : -1;

	if (state_fd < 0 && !agent->private)
		return error_system(err, errno, "cannot open %s", agent->store.path);
	return history_open(&agent->history, state_fd, agent->loop,
			    jsonc_get(agent->config.json, "audit"), err);
}

static int open_enforcer(struct agent *agent, struct sbx_error *err)
{
	struct pool_env *env = &agent->env;
	const struct cgroup_tree *tree = &env->cgroups;
	const struct enforcer_home home = { tree->fd, tree->name,  tree->path,
					    tree->id, tree->level, cgroup_tree_is_populated(tree) };
	int ret = takeover_choose_enforcer(agent, err);

	ret = ret
		      ?: enforcer_open(agent->config.enforcer, &home, &agent->enforcer,
				       &agent->passed_over, err);

	if (ret)
		return ret;
	snprintf(env->host.enforcer, sizeof(env->host.enforcer), "%s", agent->enforcer->ops->name);
	env->host.landlock_abi = agent->enforcer->landlock_abi;
	env->host.supervises = !host_check_supervisor(env->user_namespace, &agent->no_supervisor);
	env->host.limits = tree->controllers;
	/* RLIMIT_NPROC counts within a user namespace, but never for root. */
	if (env->user_namespace && geteuid())
		env->host.limits |= HOST_LIMIT_PIDS;
	return 0;
}

/* docs/operating.md says what each is for. */
static int drop_privileges(const struct agent *agent, struct sbx_error *err)
{
	static const cap_value_t needed[] = { CAP_SYS_ADMIN, CAP_NET_ADMIN, CAP_NET_BIND_SERVICE,
					      CAP_SETUID,    CAP_SETGID,    CAP_SETPCAP,
					      CAP_SETFCAP,   CAP_CHOWN,	    CAP_DAC_OVERRIDE,
					      CAP_KILL,	     CAP_SYS_PTRACE };
	cap_value_t kept[ARRAY_SIZE(needed)];
	int count = 0, ret;

	if (agent->env.user_namespace)
		return 0;
	for (size_t i = 0; i < ARRAY_SIZE(needed); i++)
		if (cap_get_bound(needed[i]) > 0)
			kept[count++] = needed[i];
	ret = privdrop_bounding_set(kept, count) ?: privdrop_capabilities(kept, count);
	if (!ret)
		return 0;
	ret = error_system(err, ret, "cannot drop the agent's spare capabilities");
	agent->env.backend->explain(&agent->env, err);
	return ret;
}

static struct wire_guard *guard_for(void *agent, uid_t uid)
{
	return conn_quota_guard(&((struct agent *)agent)->conn_quotas, uid);
}

static int open_pool(struct agent *agent, struct sbx_error *err)
{
	static const struct pool_handlers handlers = { lease_vacated, on_pool_stopped,
						       events_receive };
	const struct instance_context context = { agent->loop, &agent->env, agent->enforcer,
						  guard_for, agent };

	if (agent->private)
		agent->config.pool.min_warm = 0;
	agent->env.keeps_spare = true;
	return pool_init(&agent->pool, &context, &agent->config.pool, &handlers, agent, err);
}

static int watch_events(struct agent *agent, struct sbx_error *err)
{
	agent->events[0] = evsignal_new(agent->loop, SIGTERM, on_signal, agent);
	agent->events[1] = evsignal_new(agent->loop, SIGINT, on_signal, agent);
	agent->events[2] = event_new(agent->loop, agent->enforcer->denials_fd,
				     agent->enforcer->denials_fd < 0 ? 0 : EV_READ | EV_PERSIST,
				     on_denials, agent);
	for (size_t i = 0; i < ARRAY_SIZE(agent->events); i++)
		if (!agent->events[i] || event_add(agent->events[i], NULL))
			return error_memory(err);
	return 0;
}

static int accept_peer(void *agent, int fd, struct sbx_error *err)
{
	return peer_accept(agent, fd, err);
}

int agent_tear_down(struct agent *agent, struct sbx_error *err)
{
	return open_env(agent, err) ?: takeover_tear_down(agent, err);
}

int agent_start(struct agent *agent, int client_fd, struct sbx_error *err)
{
	int ret;

	agent->private = client_fd >= 0 && !agent->per_user;
	agent->stop = agent_stop;
	ret = open_env(agent, err);
	agent->env.loop = agent->loop = event_base_new();
	if (!ret && !agent->loop)
		return error_memory(err);
	ret = ret ?: open_history(agent, err);
	ret = ret ?: open_enforcer(agent, err);
	ret = ret ?: drop_privileges(agent, err);
	ret = ret ?: open_pool(agent, err);
	ret = ret ?: watch_events(agent, err);
	if (!ret && agent->per_user)
		ret = tenure_begin(agent, err);
	if (ret)
		return ret;
	agent->started_us = clock_wall_us();
	takeover_adopt(agent);
	agent->env.backend->prepare(&agent->env);
	/* That one is made while the client resolves its policy. Most such clients need no other.
	 */
	agent->env.keeps_spare = !agent->private;
	ret = client_fd < 0 ? 0 : peer_adopt_first(agent, client_fd, err);
	if (ret || agent->private)
		return ret;
	return listener_serve(&agent->listener, agent->loop, accept_peer, agent, err);
}

void agent_stop(struct agent *agent)
{
	if (agent->pool.stopping)
		return;
	if (!agent->private)
		notify("STOPPING=1");
	conn_quota_watch();
	listener_close(&agent->listener);
	pool_stop(&agent->pool);
	lease_end_unrecorded(agent);
}

void agent_done(struct agent *agent)
{
	lease_leave_all(agent);
	while (agent->peers)
		peer_free(agent->peers);
	for (size_t i = 0; i < ARRAY_SIZE(agent->events); i++)
		if (agent->events[i])
			event_free(agent->events[i]);
	tenure_done(&agent->tenure);
	pool_done(&agent->pool);
	conn_quotas_done(&agent->conn_quotas);
	history_done(&agent->history);
	if (agent->enforcer)
		agent->enforcer->ops->close(agent->enforcer);
	pool_env_close(&agent->env);
	if (!geteuid())
		enforcer_sweep();
	listener_close(&agent->listener);
	store_done(&agent->store);
	config_done(&agent->config);
	if (agent->loop)
		event_base_free(agent->loop);
}
