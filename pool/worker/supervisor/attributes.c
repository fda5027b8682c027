// SPDX-License-Identifier: MIT
/* A file's extended attributes and flags. */
#include <fcntl.h>
#include <linux/fs.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/xattr.h>

#include "pool/worker/supervisor/handlers.h"

#define FILE_ATTR_MAX 4096

static int read_name(struct call *call, char name[XATTR_NAME_MAX + 1])
{
	int ret = caller_read_text(&call->caller, call_rest(call, 0), name, XATTR_NAME_MAX + 1);

	return ret == -ENAMETOOLONG || (!ret && !*name) ? -ERANGE : ret;
}

long serve_setxattr(struct call *call)
{
	PLACE(place);
	char name[XATTR_NAME_MAX + 1], value[XATTR_SIZE_MAX], path[FD_NAME_SIZE];
	uint64_t size = call_rest(call, 2);
	int ret = size > sizeof(value) ? -E2BIG : read_name(call, name);

	ret = ret ?: caller_read(&call->caller, call_rest(call, 1), value, size);
	ret = ret ?: find_changed_file(call, &place, USE_METADATA);
	return ret
		       ?: result_of(setxattr(fd_path(path, place.fd), name, value, size,
					     (int)call_rest(call, 3)));
}

long serve_removexattr(struct call *call)
{
	PLACE(place);
	char name[XATTR_NAME_MAX + 1], path[FD_NAME_SIZE];
	int ret = read_name(call, name) ?: find_changed_file(call, &place, USE_METADATA);

	return ret ?: result_of(removexattr(fd_path(path, place.fd), name));
}

/* User attributes are content. The others are labels and ACLs, which `ls -l` shows like stat. */
long serve_getxattr(struct call *call)
{
	PLACE(place);
	char name[XATTR_NAME_MAX + 1], value[XATTR_SIZE_MAX], path[FD_NAME_SIZE];
	uint64_t room = call_rest(call, 2) < sizeof(value) ? call_rest(call, 2) : sizeof(value);
	long ret = read_name(call, name) ?: find_file(call, &place, call_flags(call), SBX_OP_READ);

	if (!ret && !strncmp(name, "user.", strlen("user.")))
		ret = judge(call, &place, SBX_OP_READ, SBX_RIGHT_READ, USE_CONTENT);
	ret = ret ?: result_of(getxattr(fd_path(path, place.fd), name, value, room));
	if (ret <= 0 || !room)
		return ret;
	if (!call_is_pending(call))
		return -ESRCH;
	return caller_write(&call->caller, call_rest(call, 1), value, ret) ?: ret;
}

long serve_file_setattr(struct call *call)
{
	PLACE(place);
	char attributes[FILE_ATTR_MAX], name[FD_NAME_SIZE];
	uint64_t size = call_rest(call, 1);
	int ret;

	if (syscall(call->shape->number, -1, "", NULL, 0, 0) < 0 && errno == ENOSYS)
		return -ENOSYS;
	ret = size > sizeof(attributes)
		      ? -E2BIG
		      : caller_read(&call->caller, call_rest(call, 0), attributes, size);
	ret = ret ?: find_changed_file(call, &place, USE_METADATA);
	return ret
		       ?: result_of(syscall(call->shape->number, call->fds_fd,
					    fd_name(name, place.fd), attributes, size, 0));
}

/* How much the kernel reads for a request that holds no pointer and no descriptor, or 0. */
static size_t plain_size(unsigned int request)
{
	switch (request) {
	case FS_IOC_SETFLAGS:
	case FS_IOC_SETVERSION:
		return sizeof(int);
	case FS_IOC_FSSETXATTR:
		return sizeof(struct fsxattr);
	default:
		return 0;
	}
}

/*
 * File systems change flags, versions and more through descriptors that are open for reading. The
 * kernel cannot be left to continue any of these calls: another thread could swap the descriptor.
 */
long serve_ioctl(struct call *call)
{
	PLACE(place);
	unsigned int request = call_rest(call, 0);
	struct fsxattr value;
	int ret = find_file(call, &place, 0, SBX_OP_WRITE);

	if (ret || (place_type(&place) != S_IFREG && place_type(&place) != S_IFDIR))
		return ret ?: -ENOTTY;
	if (!plain_size(request))
		return -ENOTTY;
	ret = caller_read(&call->caller, call_rest(call, 1), &value, plain_size(request));
	ret = ret ?: judge(call, &place, SBX_OP_WRITE, SBX_RIGHT_WRITE, USE_CONTENT);
	return ret ?: result_of(ioctl(place.fd, request, &value));
}
