// SPDX-License-Identifier: MIT
/* The monitor's side of a guest that does not keep to the rules. */
#include <fcntl.h>
#include <sys/inotify.h>
#include <sys/socket.h>

#include "pool/vm/host/files.h"
#include "pool/vm/port.h"
#include "support/fixture.h"

#define CALLS 500
#define CALLS_AT_ONCE 4096

static char block[VM_DATA_MAX];
static size_t served;

static int reply_at_length(struct port *port, const struct vm_frame *frame, const void *payload)
{
	served++;
	port_send(port, VM_REPLY, frame->id, block, sizeof(block));
	return 0;
}

static void calls_do_not_pile_up_behind_their_replies(void **state)
{
	auto_cleanup(watches_done) struct watches watches = { 0 };
	auto_cleanup(port_done) struct port port = { -1, VM_GUEST_FRAME_MAX, reply_at_length,
						     .throttles = true };
	static const struct vm_frame calls[CALLS_AT_ONCE];
	int ends[2];

	assert_return_code(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), errno);
	port.fd = ends[0];
	for (int round = 0; served < CALLS && round < 100 * CALLS; round++) {
		assert_true(write(ends[1], calls, sizeof(calls)) > 0 || errno == EAGAIN);
		assert_true(read(ends[1], block, sizeof(block)) > 0 || errno == EAGAIN);
		port_watch(&port, &watches);
		assert_int_equal(watches_run(&watches, 0), 0);
		assert_int_equal(port.error, 0);
		assert_in_range(port.input.size, 0, 1U << 20);
	}
	assert_true(served >= CALLS);
	close(ends[1]);
}

static int open_for_guest(const char *path, uint32_t flags)
{
	const struct vm_call head = { .op = VM_OPEN, .flags = flags };
	auto_close int root_fd = open(".", O_PATH);

	return file_call_make(&(struct file_call){ &head, path, "" }, root_fd, -1, NULL).result;
}

static void a_fifo_of_the_host_is_never_opened(void **state)
{
	auto_close int opens_fd = inotify_init1(IN_NONBLOCK);
	struct inotify_event event;

	assert_return_code(mkfifo("fifo", 0600), errno);
	assert_return_code(inotify_add_watch(opens_fd, "fifo", IN_OPEN), errno);
	assert_int_equal(open_for_guest("/fifo", O_RDONLY), -ESTALE);
	assert_int_equal(open_for_guest("/fifo", O_RDONLY | O_EXCL), -ESTALE);
	assert_int_equal(open_for_guest("/fifo", O_RDONLY | O_CREAT | O_EXCL), -EEXIST);
	assert_int_equal(read(opens_fd, &event, sizeof(event)), -1);
	assert_return_code(close(open("fifo", O_RDONLY | O_NONBLOCK)), errno);
	assert_int_equal(read(opens_fd, &event, sizeof(event)), sizeof(event));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(calls_do_not_pile_up_behind_their_replies),
		fixture_test(a_fifo_of_the_host_is_never_opened),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
