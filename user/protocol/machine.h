/* SPDX-License-Identifier: MIT */
/*
 * A saved VM: a template, or the memory of a snapshot. It is a folder with three files, which never
 * change once they are written. It runs only on a host like the one that saved it.
 */
#ifndef SBX_PROTOCOL_MACHINE_H
#define SBX_PROTOCOL_MACHINE_H

#include "base/field.h"

/* Of the folder, of QEMU's devices and of pool/vm/protocol.h. */
#define MACHINE_VERSION 1
#define MACHINE_FOLDER "machine" /* in a snapshot, and in the layer that starts from it */

enum machine_file {
	MACHINE_MEMORY,	 /* sparse */
	MACHINE_DEVICES, /* QEMU's state without the memory */
	MACHINE_RECORD,	 /* JSON, from machine_describe() */
	MACHINE_FILES,
};
extern const char *const machine_files[MACHINE_FILES];

struct machine_shape {
	bool kvm;
	uint64_t memory_mib;
	uint64_t cpus;
};

/* These two fail with the reason and the fix. The first gives a static path. */
int machine_find_qemu(const char **path, struct sbx_error *err);
int machine_check_kvm(struct sbx_error *err);

/* The record of such a VM on this host, which the caller puts. */
int machine_describe(const struct machine_shape *shape, struct json_object **record,
		     struct sbx_error *err);
int machine_read_record(int folder_fd, struct json_object **record, struct sbx_error *err);
struct machine_shape machine_shape_of(struct json_object *record);
/* Fails with the difference, unless a VM that was SAVED can run as WANTED. */
int machine_check_fit(struct json_object *saved, struct json_object *wanted, struct sbx_error *err);

#endif
