// SPDX-License-Identifier: MIT
#include "pool/member.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/system.h"
#include "pool/reserve.h"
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
	channel_guard(member->control, member->guard);
	ret = enforcer->ops->bind(enforcer, &member->confinement, devices, err);
	/* The worker needs a while yet, and no longer takes the kernel's lock on mounts. */
	reserve_refill(member->context->site);
	return ret;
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
	int ret = member->control ? sidecar_start_proxy(member, err) : 0;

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

void member_hang_up(struct member *member)
{
	if (member->control)
		channel_finish(take_ptr(&member->control));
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

/* Takes CONTROL_FD, which may be -1. */
static bool watch(struct member *member, int control_fd)
{
	static const struct channel_handlers handlers = { on_message, on_closed };
	struct event_base *loop = member->context->loop;

	member->exited = event_new(loop, member->pidfd, EV_READ, on_exited, member);
	if (control_fd >= 0 &&
	    !(member->control = channel_new(loop, control_fd, &handlers, member)))
		close(control_fd);
	return member->control && member->exited;
}

static int write_entry(struct member *member)
{
	const struct pedigree *pedigree = member->pedigree;
	const struct site *site = member->context->site;
	const struct roster_entry entry = {
		member->name,	     member->tenancy,	  member->pid,
		member->started_us,  site->host.enforcer, pedigree->policy,
		pedigree->workspace, pedigree->identity,  (struct spec *)member->spec
	};

	return roster_write(site->roster_fd, &entry);
}

/* Without an entry, as on a full disk, a worker still serves runs. */
static int launch(struct member *member, struct blank *blank, struct sbx_error *err)
{
	const struct identity *identity = &member->pedigree->identity;
	struct enforcer *enforcer = member->context->enforcer;
	int roster_fd = member->context->site->roster_fd;
	auto_close int door = roster_fd < 0 ? -ENOENT : roster_make_door(roster_fd, member->name);
	int ret = cgroup_box_assign(&blank->box, member->spec->header, identity->uid, err);

	member->confinement.worker_id = blank->box.worker_id;
	member->confinement.jobs_id = blank->box.jobs_id;
	ret = ret ?: enforcer->ops->prepare(enforcer, &member->confinement, member->spec, err);
	ret = ret ?: spawn_order(blank, identity, member->spec, door, err);
	if (ret)
		return ret;
	member->pid = blank->pid;
	member->pidfd = blank->pidfd;
	member->started_us = clock_now_us();
	member->entry_fd = door < 0 ? door : write_entry(member);
	if (!watch(member, take_fd(&blank->control_fd))) {
		member->pidfd = -1;
		return error_memory(err);
	}
	close_fd(&blank->box.jobs_fd);
	member->box = blank->box;
	return 0;
}

static struct member *member_new(const struct member_context *context,
				 const struct pedigree *pedigree, const char *name)
{
	auto_free struct member *member = malloc(sizeof(*member));

	if (!member)
		return NULL;
	*member =
		(struct member){ context,     pedigree,	      &pedigree->spec, .entry_fd = -ENOENT,
				 .pidfd = -1, .mounts_fd = -1 };
	snprintf(member->name, sizeof(member->name), "%s", name);
	member->guard = context->guard_for(context->owner, pedigree->identity.uid);
	member->deadline = member->guard ? evtimer_new(context->loop, on_deadline, member) : NULL;
	return member->deadline ? take_ptr(&member) : NULL;
}

int member_start(const struct member_context *context, const struct pedigree *pedigree,
		 uint64_t timeout_ms, struct member **out, struct sbx_error *err)
{
	struct member *member = NULL;
	struct blank blank;
	int ret = reserve_take(context->site, &pedigree->spec, &blank, err);

	if (ret)
		return ret;
	member = member_new(context, pedigree, blank.name);
	ret = member ? launch(member, &blank, err) : error_memory(err);
	if (ret) {
		spawn_discard(context->site, &blank);
		if (member)
			member_free(member);
		return ret;
	}
	set_deadline(member, timeout_ms);
	*out = member;
	return 0;
}

struct member *member_adopt(const struct member_context *context, const struct pedigree *pedigree,
			    const struct roster_entry *entry, bool *alive)
{
	struct member *member = member_new(context, pedigree, entry->name);
	struct enforcer *enforcer = context->enforcer;
	int roster_fd = context->site->roster_fd;

	if (!member)
		return NULL;
	member->state = MEMBER_LEASED;
	member->mounted = member->stale = true;
	member->tenancy = entry->tenancy;
	member->pid = entry->pid;
	member->started_us = entry->started_us;
	member->entry_fd = openat(roster_fd, entry->name, O_WRONLY | O_CLOEXEC);
	member->pidfd = roster_find_process(roster_fd, entry);
	cgroup_box_find(&context->site->cgroups, entry->name, &member->box);
	member->confinement.worker_id = member->box.worker_id;
	member->confinement.jobs_id = member->box.jobs_id;
	*alive = !enforcer->ops->adopt(enforcer, &member->confinement, NULL);
	*alive &= member->pidfd >= 0 && watch(member, roster_knock(roster_fd, entry->name));
	if (member->control) {
		channel_guard(member->control, member->guard);
		channel_send(member->control, message_new("adopt"));
	}
	return member;
}

int member_record_tenancy(const struct member *member)
{
	return member->entry_fd < 0 ? member->entry_fd
				    : roster_set_tenancy(member->entry_fd, &member->tenancy);
}

/* The next agent must not find the old rules, so their entry goes even if the new one fails. */
static void renew_entry(struct member *member)
{
	if (member->entry_fd < 0)
		return;
	close(member->entry_fd);
	member->entry_fd = write_entry(member);
	if (member->entry_fd < 0)
		roster_remove(member->context->site->roster_fd, member->name);
}

int member_revise(struct member *member, const struct spec *spec, struct sbx_error *err)
{
	auto_cleanup(spec_done) struct spec revised = { 0 };
	struct enforcer *enforcer = member->context->enforcer;
	bool supervised = member->spec->header->flags & SPEC_SUPERVISED && spec->header->table_size;
	auto_close int rules_fd = spec_pack_network(spec);
	auto_close int table_fd = supervised ? spec_pack_table(spec) : -1;
	int ret;

	if (rules_fd < 0 || (supervised && table_fd < 0))
		return error_system(err, rules_fd < 0 ? rules_fd : table_fd,
				    "cannot pass the rules");
	if (channel_is_busy(member->control))
		return error_system(err, EAGAIN, "cannot reach the worker");
	spec_encode_without_table(&revised.bytes, member->spec, spec);
	ret = revised.bytes.failed ? error_memory(err) : spec_parse(&revised, err);
	ret = ret ?: enforcer->ops->rebind(enforcer, &member->confinement, spec, err);
	if (ret)
		return ret;
	if (supervised)
		channel_send_fd(member->control, message_new("table"), table_fd);
	if (revised.header->flags & SPEC_PROXY)
		channel_send_fd(member->control, message_new("rules"), rules_fd);
	spec_done(&member->revised);
	member->revised = revised;
	revised = (struct spec){ 0 };
	member->spec = &member->revised;
	member->stale = true;
	renew_entry(member);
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

void member_connect(struct member *member, int end)
{
	struct json_object *request = message_new("connect");

	member->clients++;
	member->vacant = false;
	if (member->tenancy.created) {
		field_set_flag(request, "keep", true);
		field_set_number(request, "lifetime_ms", member->tenancy.lifetime_ms);
	}
	channel_send_fd(member->control, request, end);
}

bool mounts_changed(int mountinfo_fd)
{
	struct pollfd watch = { .fd = mountinfo_fd, .events = POLLPRI };

	return mountinfo_fd < 0 || TEMP_FAILURE_RETRY(poll(&watch, 1, 0)) != 0;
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
	if (!member->exited || event_add(member->exited, NULL))
		set_deadline(member, REMOVE_RETRY_MS);
}

void member_free(struct member *member)
{
	struct enforcer *enforcer = member->context->enforcer;

	enforcer->ops->forget(enforcer, &member->confinement);
	if (member->context->site->roster_fd >= 0)
		roster_remove(member->context->site->roster_fd, member->name);
	if (!member->mounted)
		reserve_refill(member->context->site);
	member_leave(member);
}

void member_leave(struct member *member)
{
	sidecars_free(member);
	spec_done(&member->revised);
	close_fd(&member->entry_fd);
	channel_free(member->control);
	if (member->exited)
		event_free(member->exited);
	event_free(member->deadline);
	close_fd(&member->pidfd);
	close_fd(&member->mounts_fd);
	free(member);
}
