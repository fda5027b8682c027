// SPDX-License-Identifier: MIT
#include "pool/worker/module.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <utlist.h>

#include "base/wasm.h"
#include "pool/worker/exec_files.h"
#include "pool/worker/freeze.h"
#include "pool/worker/module_order.h"

#define EXIT_OWN_FAILURE 125
/* A module that could not be compiled is tried again after this long. */
#define RETRY_SECONDS 86400

struct module_process {
	struct worker *worker;
	struct module *module; /* NULL while it is the spare */
	struct channel *channel;
	pid_t pid;		      /* 0 until it has said hello */
	struct cmd_cgroup cmd_cgroup; /* the spare's, if its number is not 0 */
};

struct module {
	struct command *command;
	struct module_order order;
	struct event *exec_watch; /* while the command may still turn out to be a program */
	struct module_process *process;
	bool is_certain;
	int cache_fd;
	int signal;		    /* for the process, once it is there */
	struct json_object *opened; /* the process's messages */
	struct json_object *ended;
	bool has_code;
	bool is_hopeless; /* compiling it has failed lately */
};

static void process_free(struct module_process *process)
{
	if (!process)
		return;
	if (process->cmd_cgroup.number)
		cmd_cgroup_put(&process->worker->cgroups, &process->cmd_cgroup);
	channel_free(process->channel);
	free(process);
}

/* Ends a command that has no process. One that is on its way finds its socket closed, and exits. */
static void give_up(struct module *module, int status, const char *error)
{
	struct command *command = module->command;

	process_free(take_ptr(&module->process));
	module_order_done(&module->order);
	snprintf(command->notes.error, sizeof(command->notes.error), "%s", error);
	command_end(command, status);
}

static void fail(struct module *module, const char *error)
{
	give_up(module, W_EXITCODE(EXIT_OWN_FAILURE, 0), error);
}

static void send_order(struct module *module)
{
	struct module_process *process = module->process;
	struct command *command = module->command;
	struct worker *worker = command->worker;
	struct sbx_error err;
	int ret = cmd_cgroup_mark_other(&worker->cgroups, &command->cmd_cgroup, process->pid,
					worker->key);

	if (ret)
		error_system(&err, ret, "cannot mark the module's process");
	if (ret || module_order_send(&module->order, worker, process->channel, &err)) {
		fail(module, err.message);
		return;
	}
	command->pid = process->pid;
	freeze_newcomer(worker, command->pid);
	if (module->signal)
		kill(command->pid, module->signal);
}

/* Returns the file, or -1. An empty one records a failure. */
static int find_code(struct module *module, const char *key)
{
	auto_close int fd = openat(module->cache_fd, key, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0)
		return -1;
	module->has_code = st.st_size;
	module->is_hopeless = !st.st_size && time(NULL) - st.st_mtime < RETRY_SECONDS;
	return module->has_code ? take_fd(&fd) : -1;
}

static void make_spare(struct worker *worker);

static void take_opened(struct module *module, struct json_object *json)
{
	const char *key = field_text(json, "key") ?: "";

	module->opened = json_object_get(json);
	if (module->cache_fd >= 0) {
		auto_close int fd = wasm_is_key(key) ? find_code(module, key) : -1;

		channel_send_fds(module->process->channel, message_new("code"), &fd, fd >= 0);
		close_fd(&module->cache_fd);
	}
	/* Only now, since the module had to wait for the worker until here. */
	if (module->command->worker->runtime.pid)
		make_spare(module->command->worker);
}

/* Freeing the runtime's memory takes longer than a small module, so the result does not wait. */
static void take_ended(struct module *module, struct json_object *json)
{
	struct command *command = module->command;
	uint64_t cpu_us = field_number(json, "cpu_us");

	module->ended = json_object_get(json);
	if (command->ended_us)
		return;
	kill(command->pid, SIGKILL);
	command->usage.ru_utime =
		(struct timeval){ (time_t)(cpu_us / 1000000), (suseconds_t)(cpu_us % 1000000) };
	command->usage.ru_maxrss = (long)field_number(json, "resident_kib");
	command_end(command, W_EXITCODE((int)(field_number(json, "status") & 0xff), 0));
}

static void on_message(void *owner, struct message *message)
{
	struct module_process *process = owner;
	struct module *module = process->module;

	if (!process->pid && message_is(message, "hello")) {
		process->pid = (pid_t)field_number(message->json, "pid");
		if (module)
			send_order(module);
	} else if (module && !process->pid) {
		fail(module, field_text(message->json, "message") ?: "");
	} else if (module && !module->opened && message_is(message, "opened")) {
		take_opened(module, message->json);
	} else if (module && !module->ended && message_is(message, "ended")) {
		take_ended(module, message->json);
	}
}

static void on_closed(void *owner)
{
	struct module_process *process = owner;
	struct module *module = process->module;
	struct worker *worker = process->worker;
	const char *complaint;

	if (!module || module->command->pid) {
		process_free(module ? take_ptr(&module->process)
				    : take_ptr(&worker->runtime.spare));
		return;
	}
	complaint = runtime_complaint(worker);
	fail(module, complaint ?: WASM_PROGRAM " ended before it had started the module");
}

static int process_new(struct worker *worker, int cgroup_fd, struct module_process **out,
		       struct sbx_error *err)
{
	static const struct channel_handlers handlers = { on_message, on_closed };
	auto_free struct module_process *process = calloc(1, sizeof(*process));
	auto_close int fd = process ? runtime_fork(worker, cgroup_fd, err) : error_memory(err);

	if (fd < 0)
		return fd;
	process->worker = worker;
	process->channel = channel_new(worker->loop, fd, &handlers, process);
	if (!process->channel)
		return error_memory(err);
	take_fd(&fd);
	*out = take_ptr(&process);
	return 0;
}

/* A fork of the runtime takes about as long as a whole job. A failure shows when one is needed. */
static void make_spare(struct worker *worker)
{
	struct cmd_cgroups *cgroups = &worker->cgroups;
	struct cmd_cgroup cmd_cgroup = { .fd = -1 };
	uint64_t latest_id = cgroups->latest_id;

	if (worker->runtime.spare || worker->runtime.native_commands || worker->resetting ||
	    (cgroups->jobs_fd >= 0 && cmd_cgroup_take(cgroups, &cmd_cgroup)))
		return;
	cgroups->latest_id = latest_id;
	if (!process_new(worker, cmd_cgroup.fd, &worker->runtime.spare, NULL))
		worker->runtime.spare->cmd_cgroup = cmd_cgroup;
	else if (cmd_cgroup.number)
		cmd_cgroup_put(cgroups, &cmd_cgroup);
	cmd_cgroups_tidy(cgroups);
}

static void drop_spare(struct worker *worker)
{
	struct module_process *spare = take_ptr(&worker->runtime.spare);

	if (spare && spare->pid)
		kill(spare->pid, SIGKILL);
	process_free(spare);
}

/* A process cannot change its cgroup quickly, so the spare serves only a command that has none. */
static int find_process(struct module *module, struct sbx_error *err)
{
	struct command *command = module->command;
	struct worker *worker = command->worker;
	struct module_process *spare;
	int ret = 0;

	module->is_certain = true;
	/* A program could have stopped it. */
	if (worker->runtime.native_commands)
		drop_spare(worker);
	spare = worker->runtime.spare;
	if (spare && spare->cmd_cgroup.number && !command->cmd_cgroup.number) {
		command->cmd_cgroup = spare->cmd_cgroup;
		worker->cgroups.latest_id = spare->cmd_cgroup.id;
		spare->cmd_cgroup.number = 0;
	}
	if (!command->cmd_cgroup.number)
		ret = cmd_cgroup_take(&worker->cgroups, &command->cmd_cgroup);
	if (ret)
		return error_system(err, ret, "cannot start the command");
	if (spare && !spare->cmd_cgroup.number)
		module->process = take_ptr(&worker->runtime.spare);
	else
		ret = process_new(worker, command->cmd_cgroup.fd, &module->process, err);
	if (ret)
		return ret;
	module->process->module = module;
	if (module->process->pid)
		send_order(module);
	return 0;
}

static int module_new(struct command *command, const struct launch *launch)
{
	struct module *module = calloc(1, sizeof(*module));

	if (!module)
		return -ENOMEM;
	command->module = module;
	module->command = command;
	module->cache_fd = launch->module_cache ? take_fd(launch->module_cache) : -1;
	return module_order_init(&module->order, command->worker, launch);
}

void module_free(struct command *command)
{
	auto_free struct module *module = take_ptr(&command->module);

	if (!module)
		return;
	if (module->exec_watch)
		event_free(module->exec_watch);
	process_free(module->process);
	module_order_done(&module->order);
	close_fd(&module->cache_fd);
	json_object_put(module->opened);
	json_object_put(module->ended);
}

static bool runs_only_modules(const struct worker *worker)
{
	return worker->modules && worker->modules->flags & MODULES_ONLY;
}

bool module_is_named(const struct worker *worker, const struct launch *launch)
{
	/* The runtime is on the host, where no code of a VM's commands may run. */
	if (worker_has_vm(worker))
		return false;
	return !launch->body && (runs_only_modules(worker) || wasm_has_suffix(launch->argv[0]));
}

int module_start(struct command *command, const struct launch *launch, struct sbx_error *err)
{
	int ret = module_new(command, launch) ?: exec_files_enter(launch->exec_files);

	if (ret)
		return error_system(err, ret, "cannot start the module");
	return find_process(command->module, err);
}

/* The pipe ends with the exec. From then on, copies of the stdio would keep its pipes open. */
static void on_notes(int fd, short what, void *context)
{
	struct command *command = context;

	if (!command_read_notes(command))
		return;
	event_del(command->module->exec_watch);
	if (!command->notes.is_module)
		module_free(command);
}

void module_hold(struct command *command, const struct launch *launch)
{
	struct module *module;
	int ret;

	if (launch->body || worker_has_vm(command->worker))
		return;
	command->worker->runtime.native_commands++;
	if (command->notes_fd < 0 && !command->notes.is_module)
		return;
	ret = module_new(command, launch);
	module = command->module;
	if (!ret && command->notes_fd >= 0) {
		module->exec_watch = event_new(command->worker->loop, command->notes_fd,
					       EV_READ | EV_PERSIST, on_notes, command);
		ret = !module->exec_watch || event_add(module->exec_watch, NULL);
	}
	/* If it is a module after all, the error of its exec stands. */
	if (ret)
		module_free(command);
}

bool module_takes_over(struct command *command)
{
	struct module *module = command->module;
	struct sbx_error err;

	if (!module || module->is_certain || command->give_up_us)
		return false;
	command_read_notes(command);
	if (!command->notes.is_module)
		return false;
	if (module->exec_watch)
		event_free(take_ptr(&module->exec_watch));
	close_fd(&command->notes_fd);
	command->notes = (struct launch_notes){ 0 };
	command->pid = 0;
	command->worker->runtime.native_commands--;
	if (find_process(module, &err))
		fail(module, err.message);
	return true;
}

void module_signal(struct command *command, int number)
{
	if (number == SIGKILL)
		give_up(command->module, SIGKILL, "");
	else
		command->module->signal = number;
}

static void add_limit(struct json_object *result, const char *limit)
{
	struct json_object *list = field_get(result, "limits_hit", json_type_array);

	if (list && (!strcmp(limit, "fuel") || !strcmp(limit, "memory")) &&
	    !strstr(json_text(list) ?: "", limit))
		json_object_array_add(list, json_object_new_string(limit));
}

static void copy_field(struct json_object *to, const char *name, struct json_object *from,
		       const char *key, enum json_type type)
{
	if (field_get(from, key, type))
		field_set(to, name, json_object_get(field_get(from, key, type)));
}

void module_describe(struct command *command, struct json_object *result)
{
	struct module *module = command->module;
	bool compiled;

	if (!module || !module->is_certain)
		return;
	if (module->process)
		channel_catch_up(module->process->channel);
	compiled = module->has_code && (!module->ended || field_flag(module->ended, "compiled"));
	field_set_text(result, "isolation", "wasm");
	field_set_flag(result, "compiled", compiled);
	copy_field(result, "fuel_used", module->ended, "fuel_used", json_type_int);
	copy_field(result, "error", module->ended, "error", json_type_string);
	add_limit(result, field_text(module->ended, "limit") ?: "");
	/* WasmEdge turns every other fault of compiled code into a trap. */
	if (compiled && !module->ended && field_number(result, "signal") == SIGSEGV)
		field_set_text(result, "error", "trap: the module's call stack has overflowed");
	if (compiled || module->is_hopeless)
		return;
	copy_field(result, "module", module->opened, "path", json_type_string);
	copy_field(result, "module_key", module->opened, "key", json_type_string);
	field_set_flag(result, "metered",
		       command->worker->modules && command->worker->modules->device);
}

/* Has no reply, so that the command need not wait for one. */
int module_serve_cache(void *owner, struct message *request, struct sbx_error *err)
{
	struct session *session = owner;

	close_fd(&session->module_cache_fd);
	if (request->fd_count == 1)
		session->module_cache_fd = take_fd(&request->fds[0]);
	return 0;
}

void modules_prepare(struct worker *worker)
{
	if (runs_only_modules(worker))
		make_spare(worker);
}

void modules_note_child(struct worker *worker, pid_t pid)
{
	const struct module_process *spare = worker->runtime.spare;

	if (pid == worker->runtime.pid || (spare && pid == spare->pid))
		modules_stop(worker);
}

/* A module's process can start no other: see pool/wasm/filter.h. */
bool modules_are_idle(const struct worker *worker)
{
	const struct command *command;

	if (!worker->runtime.pid || worker->runtime.native_commands)
		return false;
	DL_FOREACH(worker->commands, command)
		if (!command->ended_us)
			return false;
	return true;
}

void modules_stop(struct worker *worker)
{
	drop_spare(worker);
	runtime_stop(worker);
}
