// SPDX-License-Identifier: MIT
#include "workspace/waiting.h"

#include <sys/file.h>
#include <sys/param.h>

#include "base/buffer.h"
#include "base/system.h"

#define SILENT_US 1000000
#define PAUSE_MAX_US 4000

struct waiting waiting = { 60000 };

static void tell_wait(const char *what)
{
	auto_buffer struct buffer text = { 0 };

	buffer_printf(&text, "waiting up to %u s for another process, which has %s locked",
		      waiting.limit_ms / 1000, what);
	if (!text.failed)
		waiting.note(waiting.context, text.data);
}

int waiting_lock(int fd, const char *what, struct sbx_error *err)
{
	uint64_t start_us = clock_now_us();
	bool told = !waiting.note;
	int ret;

	for (unsigned int pause_us = 100; flock(fd, LOCK_EX | LOCK_NB) < 0;
	     pause_us = MIN(2 * pause_us, PAUSE_MAX_US)) {
		uint64_t waited_us = clock_now_us() - start_us;

		if (errno != EWOULDBLOCK)
			return error_system(err, errno, "cannot lock %s", what);
		if (waited_us / 1000 > waiting.limit_ms) {
			ret = error_set(err, SBX_ERR_TIMEOUT,
					"another process has kept %s locked for %u s", what,
					waiting.limit_ms / 1000);
			error_hint(err, "`lslocks` names it; let it go on, or end it");
			return ret;
		}
		if (!told && waited_us > SILENT_US) {
			tell_wait(what);
			told = true;
		}
		usleep(pause_us);
	}
	return 0;
}
