// SPDX-License-Identifier: MIT
#include "pool/member.h"

#include <poll.h>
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

static void set_deadline(struct member *member, uint64_t ms)
{
	struct timeval interval = clock_interval(ms);

	evtimer_add(member->deadline, &interval);
}

static void fail(struct member *member, enum sbx_code code, const char *why)
{
	struct sbx_error err;

	error_set(&err, code, "%s", why);
	member->context->handlers->failed(member, &err);
}

static int accept_mounts(struct member *member, struct message *message, struct sbx_error *err)
{
	struct json_object *list = field_get(message->json, "devices", json_type_array);
	struct enforcer *enforcer = member->context->enforcer;
	dev_t devices[SBX_FS_COUNT];
	int ret = message_expect(message, "mounted", err);

	if (ret)
		return ret;
	for (size_t fs = 0; fs < SBX_FS_COUNT; fs++)
		devices[fs] =
			list ? json_object_get_uint64(json_object_array_get_idx(list, fs)) : 0;
	if (!message->fd_count)
		return error_set(err, SBX_ERR_INTERNAL, "cannot watch the sandbox's mounts");
	member->mounts_fd = take_fd(&message->fds[0]);
	member->mounted = true;
	return enforcer->ops->bind(enforcer, &member->confinement, devices, err);
}

static void become_idle(struct member *member)
{
	evtimer_del(member->deadline);
	member->state = MEMBER_IDLE;
	member->reset_ms = 0;
	member->vacant = false;
	member->context->handlers->idle(member);
}

/* A worker resets as soon as its clients have left, which may be before the release gets here. */
static int note_ready(struct member *member, struct message *message, struct sbx_error *err)
{
	int ret = message_expect(message, "ready", err);

	if (ret || field_number(message->json, "clients") != member->clients)
		return ret;
	member->heard_us = clock_now_us();
	member->spent |= field_flag(message->json, "spent");
	if (member->state == MEMBER_LEASED)
		member->vacant = true;
	else if (member->state != MEMBER_IDLE)
		become_idle(member);
	return 0;
}

/* Only the first one must start. Later, the worker asks until one does. */
static int renew_proxy(struct member *member, struct sbx_error *err)
{
	int ret = sidecar_start_proxy(member, err);

	return member->state == MEMBER_LEASED ? 0 : ret;
}

static void on_message(void *owner, struct message *message)
{
	struct member *member = owner;
	struct sbx_error err;
	int ret = 0;

	if (!member->mounted)
		ret = accept_mounts(member, message, &err);
	else if (message_is(message, "ready") || message_is(message, "error"))
		ret = note_ready(member, message, &err);
	else if (message_is(message, "need_proxy"))
		ret = renew_proxy(member, &err);
	else
		member->context->handlers->news(member, message);
	if (ret)
		member->context->handlers->failed(member, &err);
}

void member_catch_up(struct member *member)
{
	if (member->control && member->state == MEMBER_LEASED)
		channel_catch_up(member->control);
}

static void on_closed(void *owner)
{
	fail(owner, SBX_ERR_UNAVAILABLE, "the sandbox's worker has ended");
}

/* PID 1 exits last, so the whole namespace is empty then. A tracer can keep it from being reaped.
 */
static void clear_away(struct member *member)
{
	siginfo_t info = { 0 };

	if ((!waitid(P_PIDFD, member->pidfd, &info, WEXITED | WNOHANG) && !info.si_pid) ||
	    member->sidecars ||
	    cgroup_box_remove(&member->context->site->cgroups, &member->box) == -EBUSY)
		set_deadline(member, REMOVE_RETRY_MS);
	else
		member->context->handlers->gone(member);
}

/* Somebody still holds a connection to it. */
static void demand_reset(struct member *member)
{
	channel_send(member->control, message_new("reset"));
	set_deadline(member, member->reset_ms);
	member->reset_ms = 0;
}

static void on_deadline(int fd, short what, void *context)
{
	struct member *member = context;

	if (member->state == MEMBER_DYING)
		clear_away(member);
	else if (member->vacant)
		become_idle(member);
	else if (member->reset_ms)
		demand_reset(member);
	else
		fail(member, SBX_ERR_TIMEOUT, "the sandbox's worker did not get ready in time");
}

static void on_exited(int fd, short what, void *member)
{
	clear_away(member);
}

static int launch(struct member *member, const struct identity *identity, const struct spec *spec,
		  struct sbx_error *err)
{
	static const struct channel_handlers handlers = { on_message, on_closed };
	const struct member_context *context = member->context;
	struct spawned spawned;
	int ret = cgroup_box_make(&context->site->cgroups, &spec->header->limits, identity->uid,
				  &member->box, err);

	if (ret)
		return ret;
	member->confinement.worker_id = member->box.worker_id;
	member->confinement.jobs_id = member->box.jobs_id;
	ret = context->enforcer->ops->prepare(context->enforcer, &member->confinement, spec, err)
		      ?: spawn_worker(context->site, identity, spec, &member->box, -1, &spawned,
				      err);
	if (ret)
		return ret;
	close_fd(&member->box.worker_fd);
	close_fd(&member->box.jobs_fd);
	member->pid = spawned.pid;
	member->pidfd = spawned.pidfd;
	member->control = channel_new(context->loop, spawned.control_fd, &handlers, member);
	member->exited = event_new(context->loop, member->pidfd, EV_READ, on_exited, member);
	member->deadline = evtimer_new(context->loop, on_deadline, member);
	if (member->control && member->exited && member->deadline)
		return 0;
	if (!member->control)
		close(spawned.control_fd);
	pidfd_send_signal(member->pidfd, SIGKILL, NULL, 0);
	waitpid(member->pid, NULL, 0);
	return error_memory(err);
}

int member_start(const struct member_context *context, const struct identity *identity,
		 const struct spec *spec, uint64_t timeout_ms, struct member **out,
		 struct sbx_error *err)
{
	struct member *member = calloc(1, sizeof(*member));
	int ret;

	if (!member)
		return error_memory(err);
	member->context = context;
	member->identity = identity;
	member->spec = spec;
	member->pidfd = -1;
	member->mounts_fd = -1;
	ret = launch(member, identity, spec, err);
	if (ret) {
		cgroup_box_remove(&context->site->cgroups, &member->box);
		member_free(member);
		return ret;
	}
	set_deadline(member, timeout_ms);
	*out = member;
	return 0;
}

void member_ping(struct member *member, uint64_t timeout_ms)
{
	member->state = MEMBER_CHECKING;
	channel_send(member->control, message_new("ping"));
	set_deadline(member, timeout_ms);
}

void member_reset(struct member *member, uint64_t timeout_ms)
{
	member->state = MEMBER_CHECKING;
	member->reset_ms = timeout_ms;
	if (member->vacant)
		event_active(member->deadline, EV_TIMEOUT, 0);
	else
		set_deadline(member, OWN_RESET_MS);
}

int member_open_line(const struct member *member, int ends[2])
{
	if (!member->control || channel_is_busy(member->control))
		return -EAGAIN;
	return socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0 ? -errno : 0;
}

void member_connect(struct member *member, int end, bool keep)
{
	struct json_object *request = message_new("connect");

	member->clients++;
	member->vacant = false;
	if (keep)
		field_set_flag(request, "keep", true);
	channel_send_fd(member->control, request, end);
}

bool mounts_changed(int mountinfo_fd)
{
	struct pollfd watch = { .fd = mountinfo_fd, .events = POLLPRI };

	return mountinfo_fd < 0 || poll(&watch, 1, 0) != 0;
}

bool member_mounts_changed(const struct member *member)
{
	return mounts_changed(member->mounts_fd);
}

void member_kill(struct member *member)
{
	if (member->state == MEMBER_DYING)
		return;
	member->state = MEMBER_DYING;
	evtimer_del(member->deadline);
	channel_free(take_ptr(&member->control));
	close_fd(&member->mounts_fd);
	pidfd_send_signal(member->pidfd, SIGKILL, NULL, 0);
	sidecars_kill(member);
	/* Its owner could have moved other processes in, which would keep the cgroups busy. */
	cgroup_box_kill(&member->context->site->cgroups, &member->box);
	event_add(member->exited, NULL);
}

void member_free(struct member *member)
{
	struct enforcer *enforcer = member->context->enforcer;

	enforcer->ops->forget(enforcer, &member->confinement);
	sidecars_free(member);
	channel_free(member->control);
	if (member->exited)
		event_free(member->exited);
	if (member->deadline)
		event_free(member->deadline);
	close_fd(&member->pidfd);
	close_fd(&member->mounts_fd);
	free(member);
}
