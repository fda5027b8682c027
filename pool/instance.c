// SPDX-License-Identifier: MIT
#include "pool/instance.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/system.h"
#include "pool/sidecar.h"

/* A cgroup can stay busy for a moment after its last process was reaped. */
#define REMOVE_RETRY_MS 2
/* How long a released worker gets to reset unasked. Waking it to ask would slow each job. */
#define OWN_RESET_MS 20

static void set_deadline(struct instance *instance, uint64_t ms)
{
	struct timeval interval = clock_interval(ms);

	evtimer_add(instance->deadline, &interval);
}

static void fail(struct instance *instance, enum sbx_code code, const char *why)
{
	struct sbx_error err;

	error_set(&err, code, "%s", why);
	instance->context->handlers->failed(instance, &err);
}

static const struct backend *backend_of(const struct instance *instance)
{
	return instance->context->env->backend;
}

static int accept_report(struct instance *instance, struct message *message, struct sbx_error *err)
{
	struct enforcer *enforcer = instance->context->enforcer;
	struct sandbox_report report;
	int ret = backend_of(instance)->read_report(message, &report, err);

	if (ret) {
		backend_of(instance)->explain(instance->context->env, err);
		return ret;
	}
	instance->watch_fd = report.watch_fd;
	instance->confined = true;
	channel_guard(instance->control, instance->guard);
	ret = enforcer->ops->bind(enforcer, &instance->confinement, report.devices, err);
	/* The worker needs a while yet, and no longer takes the kernel's lock on mounts. */
	backend_of(instance)->prepare(instance->context->env);
	return ret;
}

static void become_idle(struct instance *instance)
{
	evtimer_del(instance->deadline);
	instance->state = INSTANCE_IDLE;
	instance->reset_ms = 0;
	instance->vacant = false;
	instance->context->handlers->idle(instance);
}

/* A worker resets as soon as its clients have left, which may be before the release gets here. */
static int note_ready(struct instance *instance, struct message *message, struct sbx_error *err)
{
	int ret = message_expect(message, "ready", err);

	if (ret || field_number(message->json, "clients") != instance->clients)
		return ret;
	instance->heard_us = clock_now_us();
	instance->spent |= field_flag(message->json, "spent");
	if (instance->state == INSTANCE_LEASED)
		instance->vacant = true;
	else if (instance->state != INSTANCE_IDLE)
		become_idle(instance);
	return 0;
}

/* Only the first proxy must start. If a later one fails, the worker asks again. */
static int renew_proxy(struct instance *instance, struct sbx_error *err)
{
	int ret = instance->control ? sidecar_start_proxy(instance, err) : 0;

	return instance->state == INSTANCE_LEASED ? 0 : ret;
}

/* A reply without a socket tells the proxy that none will come. */
static void give_tls(struct instance *instance)
{
	auto_close int fd = instance->control ? sidecar_start_tls(instance, NULL) : -1;

	if (instance->control)
		channel_send_fd(instance->control, message_new("tls"), fd < 0 ? -1 : fd);
}

static void give_vm(struct instance *instance)
{
	auto_close int fd = instance->control ? sidecar_start_vm(instance, NULL) : -1;

	if (instance->control)
		channel_send_fd(instance->control, message_new("vm"), fd < 0 ? -1 : fd);
}

static void on_message(void *owner, struct message *message)
{
	struct instance *instance = owner;
	struct sbx_error err;
	int ret = 0;

	if (!instance->confined)
		ret = accept_report(instance, message, &err);
	else if (message_is(message, "ready") || message_is(message, "error"))
		ret = note_ready(instance, message, &err);
	else if (message_is(message, "need_proxy"))
		ret = renew_proxy(instance, &err);
	else if (message_is(message, "need_tls"))
		give_tls(instance);
	else if (message_is(message, "need_vm"))
		give_vm(instance);
	else
		instance->context->handlers->event(instance, message);
	if (ret)
		instance->context->handlers->failed(instance, &err);
}

void instance_catch_up(struct instance *instance)
{
	if (instance->control && instance->state == INSTANCE_LEASED)
		channel_catch_up(instance->control);
}

void instance_hang_up(struct instance *instance)
{
	if (instance->control)
		channel_finish(take_ptr(&instance->control));
}

static void on_closed(void *owner)
{
	fail(owner, SBX_ERR_UNAVAILABLE, "the sandbox's worker has ended");
}

/* PID 1 exits last, so its namespace is empty by then. A tracer can delay reaping it. */
static void clear_away(struct instance *instance)
{
	siginfo_t info = { 0 };

	if ((!waitid(P_PIDFD, instance->pidfd, &info, WEXITED | WNOHANG) && !info.si_pid) ||
	    instance->sidecars ||
	    cgroup_box_remove(&instance->context->env->cgroups, &instance->box) == -EBUSY)
		set_deadline(instance, REMOVE_RETRY_MS);
	else
		instance->context->handlers->gone(instance);
}

/* The worker has not reset by itself, so somebody still holds a connection to it. */
static void demand_reset(struct instance *instance)
{
	channel_send(instance->control, message_new("reset"));
	set_deadline(instance, instance->reset_ms);
	instance->reset_ms = 0;
}

static void on_deadline(int fd, short what, void *context)
{
	struct instance *instance = context;

	if (instance->state == INSTANCE_DYING)
		clear_away(instance);
	else if (instance->vacant)
		become_idle(instance);
	else if (instance->reset_ms)
		demand_reset(instance);
	else
		fail(instance, SBX_ERR_TIMEOUT, "the sandbox's worker did not get ready in time");
}

static void on_exited(int fd, short what, void *instance)
{
	clear_away(instance);
}

/* Takes CONTROL_FD, which may be -1. */
static bool watch(struct instance *instance, int control_fd)
{
	static const struct channel_handlers handlers = { on_message, on_closed };
	struct event_base *loop = instance->context->loop;

	instance->exited = event_new(loop, instance->pidfd, EV_READ, on_exited, instance);
	if (control_fd >= 0 &&
	    !(instance->control = channel_new(loop, control_fd, &handlers, instance)))
		close(control_fd);
	return instance->control && instance->exited;
}

static int write_entry(struct instance *instance)
{
	const struct instance_config *config = instance->config;
	const struct pool_env *env = instance->context->env;
	const struct state_file entry = {
		instance->name,	      instance->terms,	  instance->pid,
		instance->started_us, env->host.enforcer, config->policy,
		config->workspace,    config->identity,	  (struct spec *)instance->spec
	};

	return state_file_write(env->state_fd, &entry);
}

/* Without a state file, as on a full disk, a worker still serves runs. */
static int launch(struct instance *instance, struct sandbox_process *process, struct sbx_error *err)
{
	const struct identity *identity = &instance->config->identity;
	struct enforcer *enforcer = instance->context->enforcer;
	int state_fd = instance->context->env->state_fd;
	auto_close int adopt_socket =
		state_fd < 0 ? -ENOENT : state_file_listen(state_fd, instance->name);
	int ret = cgroup_box_assign(&process->box, instance->spec->header, identity->uid, err);

	instance->confinement.worker_id = process->box.worker_id;
	instance->confinement.jobs_id = process->box.jobs_id;
	ret = ret ?: enforcer->ops->prepare(enforcer, &instance->confinement, instance->spec, err);
	ret = ret
		      ?: backend_of(instance)->start(process, identity, instance->spec,
						     adopt_socket, err);
	if (ret)
		return ret;
	instance->pid = process->pid;
	instance->pidfd = process->pidfd;
	instance->started_us = clock_now_us();
	instance->state_file_fd = adopt_socket < 0 ? adopt_socket : write_entry(instance);
	if (!watch(instance, take_fd(&process->control_fd))) {
		instance->pidfd = -1;
		return error_memory(err);
	}
	close_fd(&process->box.jobs_fd);
	instance->box = process->box;
	return 0;
}

static struct instance *instance_new(const struct instance_context *context,
				     const struct instance_config *config, const char *name)
{
	auto_free struct instance *instance = malloc(sizeof(*instance));

	if (!instance)
		return NULL;
	*instance = (struct instance){ context,	      config,
				       &config->spec, .state_file_fd = -ENOENT,
				       .pidfd = -1,   .watch_fd = -1 };
	snprintf(instance->name, sizeof(instance->name), "%s", name);
	instance->guard = context->guard_for(context->owner, config->identity.uid);
	instance->deadline =
		instance->guard ? evtimer_new(context->loop, on_deadline, instance) : NULL;
	return instance->deadline ? take_ptr(&instance) : NULL;
}

int instance_start(const struct instance_context *context, const struct instance_config *config,
		   uint64_t timeout_ms, struct instance **out, struct sbx_error *err)
{
	struct instance *instance = NULL;
	struct sandbox_process process;
	int ret = context->env->backend->create(context->env, &config->spec, &process, err);

	if (ret)
		return ret;
	instance = instance_new(context, config, process.name);
	ret = instance ? launch(instance, &process, err) : error_memory(err);
	if (ret) {
		context->env->backend->discard(context->env, &process);
		if (instance)
			instance_free(instance);
		return ret;
	}
	set_deadline(instance, timeout_ms);
	*out = instance;
	return 0;
}

struct instance *instance_adopt(const struct instance_context *context,
				const struct instance_config *config,
				const struct state_file *entry, bool *alive)
{
	struct instance *instance = instance_new(context, config, entry->name);
	struct enforcer *enforcer = context->enforcer;
	int state_fd = context->env->state_fd;

	if (!instance)
		return NULL;
	instance->state = INSTANCE_LEASED;
	instance->confined = instance->stale = true;
	instance->terms = entry->terms;
	instance->pid = entry->pid;
	instance->started_us = entry->started_us;
	instance->state_file_fd = openat(state_fd, entry->name, O_WRONLY | O_CLOEXEC);
	instance->pidfd = state_file_find_process(state_fd, entry);
	cgroup_box_find(&context->env->cgroups, entry->name, &instance->box);
	instance->confinement.worker_id = instance->box.worker_id;
	instance->confinement.jobs_id = instance->box.jobs_id;
	*alive = !enforcer->ops->adopt(enforcer, &instance->confinement, NULL);
	*alive &=
		instance->pidfd >= 0 && watch(instance, state_file_connect(state_fd, entry->name));
	if (instance->control) {
		channel_guard(instance->control, instance->guard);
		channel_send(instance->control, message_new("adopt"));
	}
	return instance;
}

int instance_record_terms(const struct instance *instance)
{
	return instance->state_file_fd < 0
		       ? instance->state_file_fd
		       : state_file_set_terms(instance->state_file_fd, &instance->terms);
}

/* The next agent must not find the old rules, so the old file goes even if writing fails. */
static void renew_entry(struct instance *instance)
{
	if (instance->state_file_fd < 0)
		return;
	close(instance->state_file_fd);
	instance->state_file_fd = write_entry(instance);
	if (instance->state_file_fd < 0)
		state_file_remove(instance->context->env->state_fd, instance->name);
}

int instance_name_lease(struct instance *instance, const char *name)
{
	bool was_recorded = instance->state_file_fd >= 0;

	snprintf(instance->terms.name, sizeof(instance->terms.name), "%s", name);
	instance->stale = true;
	renew_entry(instance);
	return was_recorded && instance->state_file_fd < 0 ? instance->state_file_fd : 0;
}

int instance_revise(struct instance *instance, const struct spec *spec, struct sbx_error *err)
{
	auto_cleanup(spec_done) struct spec revised = { 0 };
	struct enforcer *enforcer = instance->context->enforcer;
	bool supervised =
		instance->spec->header->flags & SPEC_SUPERVISED && spec->header->table_size;
	auto_close int rules_fd = spec_pack_network(spec);
	auto_close int table_fd = supervised ? spec_pack_table(spec) : -1;
	int ret;

	if (rules_fd < 0 || (supervised && table_fd < 0))
		return error_system(err, rules_fd < 0 ? rules_fd : table_fd,
				    "cannot pass the rules");
	if (channel_is_busy(instance->control))
		return error_system(err, EAGAIN, "cannot reach the worker");
	spec_encode_without_table(&revised.bytes, instance->spec, spec);
	ret = revised.bytes.failed ? error_memory(err) : spec_parse(&revised, err);
	ret = ret ?: enforcer->ops->rebind(enforcer, &instance->confinement, spec, err);
	if (ret)
		return ret;
	if (supervised)
		channel_send_fd(instance->control, message_new("table"), table_fd);
	if (revised.header->flags & SPEC_PROXY)
		channel_send_fd(instance->control, message_new("rules"), rules_fd);
	spec_done(&instance->revised);
	instance->revised = revised;
	revised = (struct spec){ 0 };
	instance->spec = &instance->revised;
	instance->stale = true;
	renew_entry(instance);
	return 0;
}

void instance_ping(struct instance *instance, uint64_t timeout_ms)
{
	instance->state = INSTANCE_CHECKING;
	channel_send(instance->control, message_new("ping"));
	set_deadline(instance, timeout_ms);
}

void instance_reset(struct instance *instance, uint64_t timeout_ms)
{
	instance->state = INSTANCE_CHECKING;
	instance->reset_ms = timeout_ms;
	if (instance->vacant)
		event_active(instance->deadline, EV_TIMEOUT, 0);
	else
		set_deadline(instance, OWN_RESET_MS);
}

int instance_open_connection(const struct instance *instance, int ends[2])
{
	if (!instance->control || channel_is_busy(instance->control))
		return -EAGAIN;
	return socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0 ? -errno : 0;
}

void instance_connect(struct instance *instance, int end)
{
	struct json_object *request = message_new("connect");

	instance->clients++;
	instance->vacant = false;
	if (instance->terms.created) {
		field_set_flag(request, "keep", true);
		field_set_number(request, "lifetime_ms", instance->terms.lifetime_ms);
	}
	channel_send_fd(instance->control, request, end);
}

bool instance_has_changed(const struct instance *instance)
{
	return backend_of(instance)->has_changed(instance->watch_fd);
}

void instance_kill(struct instance *instance)
{
	if (instance->state == INSTANCE_DYING)
		return;
	instance->state = INSTANCE_DYING;
	evtimer_del(instance->deadline);
	channel_free(take_ptr(&instance->control));
	close_fd(&instance->watch_fd);
	pidfd_send_signal(instance->pidfd, SIGKILL, NULL, 0);
	sidecars_kill(instance);
	/* Its owner could have moved other processes in, which would keep the cgroups busy. */
	cgroup_box_kill(&instance->context->env->cgroups, &instance->box);
	if (!instance->exited || event_add(instance->exited, NULL))
		set_deadline(instance, REMOVE_RETRY_MS);
}

void instance_free(struct instance *instance)
{
	struct enforcer *enforcer = instance->context->enforcer;

	enforcer->ops->forget(enforcer, &instance->confinement);
	if (instance->context->env->state_fd >= 0)
		state_file_remove(instance->context->env->state_fd, instance->name);
	if (!instance->confined)
		backend_of(instance)->prepare(instance->context->env);
	instance_leave(instance);
}

void instance_leave(struct instance *instance)
{
	sidecars_free(instance);
	spec_done(&instance->revised);
	close_fd(&instance->state_file_fd);
	channel_free(instance->control);
	if (instance->exited)
		event_free(instance->exited);
	event_free(instance->deadline);
	close_fd(&instance->pidfd);
	close_fd(&instance->watch_fd);
	free(instance);
}
