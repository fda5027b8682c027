/* SPDX-License-Identifier: MIT */
/* Calls on files. Each acts on the call's path. */
#ifndef SELFTESTS_FILE_CALLS_H
#define SELFTESTS_FILE_CALLS_H

#include <fcntl.h>

#include "call.h"

/* The number holds open()'s flags. call_reopen() goes through O_PATH and /proc/self/fd. */
call_fn call_open, call_openat2, call_reopen;
/* Keeps an O_PATH descriptor, under this name. */
call_fn call_hold;
#define HELD "/proc/self/fd/100"

call_fn call_stat, call_readlink, call_inotify, call_getxattr;
/* The number is the file's type. */
call_fn call_mknod;
call_fn call_mkdir, call_rmdir, call_unlink, call_truncate;
/* To `other`. */
call_fn call_symlink;
/* From the path to `other`, and back. The number holds renameat2()'s flags. */
call_fn call_link, call_link_here, call_rename, call_rename_here;
/* Gives the path to a file from O_TMPFILE, which is made in the folder `other`. */
call_fn call_link_tmpfile;

/* With the number BY_FD these use a descriptor that is open for reading. */
#define BY_FD 1
call_fn call_chmod, call_chown, call_set_times, call_touch;
call_fn call_setxattr, call_removexattr, call_set_acl, call_remove_acl;
call_fn call_get_flags, call_set_flags, call_set_fsxattr, call_file_setattr;

/* Runs the path, with `other` as its argument if there is one. */
call_fn call_exec;

#endif
