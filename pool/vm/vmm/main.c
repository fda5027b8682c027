// SPDX-License-Identifier: MIT
/*
 * sbx-vm holds one QEMU. The agent starts it like the proxy, to clone a VM for a sandbox. A client
 * starts it to boot a template. docs/vm.md has the messages.
 */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>

#include "base/file.h"
#include "base/path.h"
#include "pool/vm/protocol.h"
#include "pool/vm/vmm/confine.h"
#include "pool/vm/vmm/initramfs.h"
#include "pool/vm/vmm/memory.h"
#include "pool/vm/vmm/qemu.h"
#include "protocol/proxy_start.h"
#include "protocol/wire.h"

#define BOOT_MS 600000

static struct wire control = { PROXY_FD_CONTROL };

static int open_file(int folder_fd, enum machine_file file, int flags, struct sbx_error *err)
{
	int fd = openat(folder_fd, machine_files[file], flags | O_CLOEXEC, 0400);

	return fd < 0 ? error_system(err, errno, "cannot open the machine's %s",
				     machine_files[file])
		      : fd;
}

static int open_folder(const char *path, struct json_object **record, struct sbx_error *err)
{
	auto_close int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (fd < 0)
		return error_system(err, errno, "cannot open the saved machine %s", path);
	return machine_read_record(fd, record, err) ?: take_fd(&fd);
}

/* No command has run in this guest, so what it says can be believed. */
static int await_boot(struct qemu *qemu, struct sbx_error *err)
{
	struct pollfd fds[] = { { qemu->port_fd, POLLIN }, { control.fd, POLLIN } };
	struct {
		struct vm_frame frame;
		char text[VM_ERROR_SIZE + 1];
	} first = { 0 };

	if (poll(fds, ARRAY_SIZE(fds), BOOT_MS) <= 0 || !fds[0].revents)
		return error_set(err, SBX_ERR_TIMEOUT, "the virtual machine does not boot");
	if (read(qemu->port_fd, &first, sizeof(first) - 1) <= 0)
		return qemu_end(qemu, err);
	if (first.frame.kind != VM_PAUSED)
		return error_set(err, SBX_ERR_UNENFORCEABLE, "the guest's kernel does not do: %s",
				 first.text);
	return 0;
}

static int boot_into(struct qemu_order *order, int devices_fd, struct sbx_error *err)
{
	struct qemu qemu;
	int ret;

	if (ftruncate(order->memory_fd, (off_t)(order->shape.memory_mib << 20)) < 0)
		return error_system(err, errno, "cannot make the template's memory");
	ret = qemu_start(order, &qemu, err);
	if (ret)
		return ret;
	ret = await_boot(&qemu, err) ?: qemu_stop_and_save(&qemu, devices_fd, err);
	qemu_end(&qemu, NULL);
	if (!ret && (fsync(order->memory_fd) < 0 || fsync(devices_fd) < 0))
		return error_system(err, errno, "cannot write the template to disk");
	return ret;
}

static int serve_boot(const struct message *request, struct sbx_error *err)
{
	const char *kernel = field_text(request->json, "kernel");
	auto_free char *image = path_join(kernel, "image");
	auto_json struct json_object *record = NULL;
	auto_close int folder_fd = open_folder(field_text(request->json, "folder"), &record, err);
	struct qemu_order order = { machine_shape_of(record), .kernel = image };
	int devices_fd;

	if (folder_fd < 0 || !image)
		return image ? folder_fd : error_memory(err);
	order.input_fd = initramfs_make(field_text(request->json, "agent"), kernel, err);
	if (order.input_fd < 0)
		return order.input_fd;
	order.memory_fd = open_file(folder_fd, MACHINE_MEMORY, O_RDWR | O_CREAT | O_EXCL, err);
	if (order.memory_fd < 0)
		return order.memory_fd;
	devices_fd = open_file(folder_fd, MACHINE_DEVICES, O_WRONLY | O_CREAT | O_EXCL, err);
	if (devices_fd < 0)
		return devices_fd;
	return boot_into(&order, devices_fd, err)
		       ?: wire_send(control.fd, message_new("done"), NULL, 0, err);
}

struct clone {
	struct json_object *record; /* of this host, in the template's shape */
	bool restored;
	struct qemu qemu;
	struct memory memory;
};

/* Returns the folder to start from: the layer's, if that has one, or else the template. */
static int choose_source(const struct message *request, struct clone *clone, struct sbx_error *err)
{
	const char *layer = field_text(request->json, "layer");
	auto_free char *saved = layer ? path_join(layer, MACHINE_FOLDER) : NULL;
	auto_json struct json_object *record = NULL;
	auto_close int fd = open_folder(field_text(request->json, "template"), &record, err);
	const struct machine_shape shape = machine_shape_of(record);
	int ret = fd < 0 ? fd : machine_describe(&shape, &clone->record, err);

	clone->restored = !ret && saved && !access(saved, F_OK);
	if (clone->restored) {
		close_fd(&fd);
		json_object_put(take_ptr(&record));
		fd = open_folder(saved, &record, err);
		ret = fd < 0 ? fd : 0;
	}
	return ret ?: machine_check_fit(record, clone->record, err) ?: take_fd(&fd);
}

static int start_clone(const struct message *request, struct clone *clone, struct sbx_error *err)
{
	auto_close int folder_fd = choose_source(request, clone, err);
	struct qemu_order order = { machine_shape_of(clone->record) };
	auto_close int devices_fd = -1;
	struct stat st;
	int ret;

	if (folder_fd < 0)
		return folder_fd;
	order.memory_fd = open_file(folder_fd, MACHINE_MEMORY, O_RDONLY, err);
	if (order.memory_fd < 0)
		return order.memory_fd;
	if (fstat(order.memory_fd, &st) < 0 || (uint64_t)st.st_size != order.shape.memory_mib << 20)
		return error_set(err, SBX_ERR_IO, "the saved machine's memory is cut short");
	order.input_fd = devices_fd = open_file(folder_fd, MACHINE_DEVICES, O_RDONLY, err);
	ret = devices_fd < 0 ? devices_fd : qemu_start(&order, &clone->qemu, err);
	if (ret)
		return ret;
	memory_open(&clone->memory, clone->qemu.pid, order.memory_fd);
	return confine_self(clone->qemu.pid, err);
}

/* The descriptors are the new machine's files. */
static int save(struct clone *clone, const struct message *request, struct sbx_error *err)
{
	const char *record = json_text(clone->record) ?: "";
	int ret;

	if (!message_is(request, "save") || request->fd_count != MACHINE_FILES)
		return error_set(err, SBX_ERR_PROTOCOL, "sbx-vm expected \"save\", with its files");
	ret = file_write_fd(request->fds[MACHINE_RECORD], record, strlen(record));
	if (ret)
		return error_system(err, ret, "cannot save the virtual machine");
	ret = qemu_stop_and_save(&clone->qemu, request->fds[MACHINE_DEVICES], err)
		      ?: memory_save(&clone->memory, request->fds[MACHINE_MEMORY], err);
	return qemu_continue(&clone->qemu, ret ? NULL : err) ?: ret;
}

static int serve_clone(const struct message *request, struct sbx_error *err)
{
	static struct clone clone;
	struct json_object *reply;
	int ret = start_clone(request, &clone, err);

	if (ret)
		return ret;
	reply = message_new("cloned");
	field_set_flag(reply, "restored", clone.restored);
	ret = wire_send(control.fd, reply, &clone.qemu.port_fd, 1, err);
	close_fd(&clone.qemu.port_fd);
	while (!ret) {
		struct pollfd fds[] = { { control.fd, POLLIN }, { clone.qemu.log_fd } };
		auto_message struct message next = { 0 };

		if (poll(fds, ARRAY_SIZE(fds), -1) < 0)
			continue;
		if (fds[1].revents || wire_receive(&control, -1, &next, err))
			break;
		reply = save(&clone, &next, err) ? message_error(NULL, err) : message_new("done");
		ret = wire_send(control.fd, reply, NULL, 0, err);
	}
	return qemu_end(&clone.qemu, err);
}

/* Only a client may have it boot: a worker could name any file to be put into the guest. */
static int serve(bool boots, struct sbx_error *err)
{
	auto_message struct message request = { 0 };
	int ret = wire_receive(&control, -1, &request, err);

	if (ret)
		return ret;
	if (boots)
		return message_check(&request, "folder:s! kernel:s! agent:s!", err)
			       ?: serve_boot(&request, err);
	ret = message_expect(&request, "clone", err);
	ret = ret ?: message_check(&request, "template:s! layer:s", err);
	return ret ?: serve_clone(&request, err);
}

int main(int argc, char **argv)
{
	struct sbx_error err;

	if (!wire_accepts(control.fd)) {
		fputs("sbx-vm: only sbx starts this program\n", stderr);
		return 2;
	}
	prctl(PR_SET_NAME, "sbx-vm");
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	if (!serve(argc == 2 && !strcmp(argv[1], "boot"), &err))
		return 0;
	wire_refuse(control.fd, &err);
	return 1;
}
