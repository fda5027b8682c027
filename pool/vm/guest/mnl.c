// SPDX-License-Identifier: MIT
/* The guest has no shared libraries, and libmnl comes as nothing else. This is what it uses. */
#include <libmnl/libmnl.h>
#include <string.h>

struct nlmsghdr *mnl_nlmsg_put_header(void *space)
{
	struct nlmsghdr *request = space;

	*request = (struct nlmsghdr){ NLMSG_HDRLEN };
	return request;
}

void *mnl_nlmsg_put_extra_header(struct nlmsghdr *request, size_t size)
{
	char *end = (char *)request + request->nlmsg_len;

	request->nlmsg_len += MNL_ALIGN(size);
	return memset(end, 0, MNL_ALIGN(size));
}

void mnl_attr_put(struct nlmsghdr *request, uint16_t type, size_t size, const void *data)
{
	struct nlattr *attribute = mnl_nlmsg_put_extra_header(request, sizeof(*attribute) + size);

	*attribute = (struct nlattr){ sizeof(*attribute) + size, type };
	memcpy(attribute + 1, data, size);
}

void mnl_attr_put_u32(struct nlmsghdr *request, uint16_t type, uint32_t number)
{
	mnl_attr_put(request, type, sizeof(number), &number);
}

void mnl_attr_put_strz(struct nlmsghdr *request, uint16_t type, const char *text)
{
	mnl_attr_put(request, type, strlen(text) + 1, text);
}

struct nlattr *mnl_attr_nest_start(struct nlmsghdr *request, uint16_t type)
{
	struct nlattr *nest = mnl_nlmsg_put_extra_header(request, sizeof(*nest));

	nest->nla_type = NLA_F_NESTED | type;
	return nest;
}

void mnl_attr_nest_end(struct nlmsghdr *request, struct nlattr *nest)
{
	nest->nla_len = (char *)request + request->nlmsg_len - (char *)nest;
}
