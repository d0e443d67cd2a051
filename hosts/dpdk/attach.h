/* What `perfmonctl attach` and the plugin of the same build must agree on. */
#pragma once

#include <perfmon/error.h>
#include <stdint.h>

struct perfmon_attach_request {
	uint64_t config;	/* the address of EAL's configuration */
	char environment[4096]; /* NAME=VALUE strings, ended by an empty one */
};

/* perfmonctl calls this on EAL's interrupt thread. It fails with -EAGAIN while a detach goes on. */
void perfmon_dpdk_attach(const struct perfmon_attach_request *request);
extern struct perfmon_error perfmon_dpdk_attach_result;
