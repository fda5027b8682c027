/* SPDX-License-Identifier: MIT */
/*
 * Every target confines itself before its first input. Under Landlock it changes files only in its
 * scratch folder and in the folders on its command line. Under seccomp it dies if it signals
 * another process, or touches a namespace, a mount, BPF, a file's owner or an address.
 */
#ifndef SBX_FUZZ_FENCE_H
#define SBX_FUZZ_FENCE_H

int LLVMFuzzerInitialize(int *argc, char ***argv);

/* The path of NAME in the scratch folder, which the caller frees. */
char *scratch_path(const char *name);
/* Empties its subfolder NAME. */
void scratch_clear(const char *name);

#endif
