/* SPDX-License-Identifier: MIT */
/* A temporary folder with a home and a workspace in it, and a policy resolved for them. */
#ifndef SBX_TESTS_FIXTURE_H
#define SBX_TESTS_FIXTURE_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "policy/policy.h"

#define R SBX_RIGHT_READ
#define W SBX_RIGHT_WRITE
#define FILL SBX_RIGHT_FILL
#define X SBX_RIGHT_EXEC

/* The folder is the current directory. It holds "home", which is $HOME, and the workspace "w". */
struct fixture {
	char *root;
	char *checkout;
	char *presets;
	const char *workspace;
	struct policy *policy;
	struct buffer table;
	struct sbx_error err;
};

int fixture_setup(void **state);
int fixture_teardown(void **state);
#define fixture_test(name) cmocka_unit_test_setup_teardown(name, fixture_setup, fixture_teardown)

/* Both make the folders on the way. */
void put_file(const char *path, const char *text);
void put_link(const char *path, const char *target);
/* Writes JSON with ' for ", which is easier to read in C. */
void put_json(const char *path, const char *json);
/* Runs a shell command, which must succeed. */
void shell(const char *command);

/* Resolves and compiles a policy in place of the last one. */
int try_use(struct fixture *f, const char *reference);
int try_json(struct fixture *f, const char *json);
#define use(f, reference) assert_string_equal(try_use(f, reference) ? (f)->err.message : "", "")
#define use_json(f, json) assert_string_equal(try_json(f, json) ? (f)->err.message : "", "")

/* A relative PATH starts at the fixture's folder. The table and the plain matcher must agree. */
unsigned int rights_of(struct fixture *f, const char *path);
const char *blame_of(struct fixture *f, const char *path, unsigned int right);
uint32_t subtree_of(struct fixture *f, const char *path);

#define assert_allowed(f, path, rights) assert_int_equal(rights_of(f, path) & (rights), rights)
#define assert_denied(f, path, rights) assert_int_equal(rights_of(f, path) & (rights), 0)
/* No command can write it itself, but for making a folder. */
#define assert_guarded(f, path) assert_int_not_equal(rights_of(f, path) & (W | FILL), W | FILL)
#define assert_contains(text, part) assert_string_equal(strstr(text, part) ? (part) : (text), part)
#define assert_fails(f, call, expected, part)              \
	do {                                               \
		assert_true((call) < 0);                   \
		assert_contains((f)->err.message, part);   \
		assert_int_equal((f)->err.code, expected); \
	} while (0)
#define assert_invalid(f, json, part) assert_fails(f, try_json(f, json), SBX_ERR_INVALID, part)

#endif
