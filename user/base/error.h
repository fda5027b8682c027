/* SPDX-License-Identifier: MIT */
/*
 * Errors for people. A function that takes a struct sbx_error fills it exactly when it returns a
 * negative value. Messages may hold raw text from users and sandboxes: escape them when printing.
 */
#ifndef SBX_BASE_ERROR_H
#define SBX_BASE_ERROR_H

#include <errno.h>

#include <sbx.h>

#define printf_like(string, first) __attribute__((format(printf, string, first)))

/* All take a null ERR. Returns the -errno that stands for CODE. */
int error_set(struct sbx_error *err, enum sbx_code code, const char *format, ...) printf_like(3, 4);
/* Appends the text of ERRNUM (of either sign), and returns it as a negative value. */
int error_system(struct sbx_error *err, int errnum, const char *format, ...) printf_like(3, 4);
int error_memory(struct sbx_error *err);

/* Lets the compiler and the analyser see that none of the three returns success. */
static inline int error_failure(int ret)
{
	return ret < 0 ? ret : -EIO;
}
#define error_set(...) error_failure(error_set(__VA_ARGS__))
#define error_system(...) error_failure(error_system(__VA_ARGS__))
#define error_memory(err) error_failure(error_memory(err))

/* Adds how to fix the error that is already set. */
void error_hint(struct sbx_error *err, const char *format, ...) printf_like(2, 3);
/* Puts "CONTEXT: " before the message. */
void error_prefix(struct sbx_error *err, const char *format, ...) printf_like(2, 3);

/* The code's name on the wire, and back. An unknown name is SBX_ERR_INTERNAL. */
const char *error_code_name(enum sbx_code code);
enum sbx_code error_code_parse(const char *name);

#endif
