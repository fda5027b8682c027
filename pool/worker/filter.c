// SPDX-License-Identifier: MIT
#include "pool/worker/filter.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/random.h>
#include <sys/syscall.h>

#include "base/cleanup.h"

#include <filters.h>

int filter_install(unsigned int variant, uint64_t key[2], struct sbx_error *err)
{
	struct sock_fprog program = filters[variant];
	auto_free struct sock_filter *code = calloc(program.len, sizeof(*code));

	if (!code || getrandom(key, 2 * sizeof(*key), 0) != 2 * sizeof(*key))
		return error_system(err, errno, "cannot make the seccomp filter");
	for (size_t i = 0; i < program.len; i++) {
		uint32_t word = program.filter[i].k - FILTER_KEY_PLACEHOLDER;

		code[i] = program.filter[i];
		if (word < 4)
			code[i].k = (uint32_t)(key[word / 2] >> (word % 2 * 32));
	}
	program.filter = code;
	if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW, &program))
		return error_system(err, errno, "cannot install the seccomp filter");
	return 0;
}
