#include "hosts/dpdk/hook/hook.h"
#include "hosts/dpdk/hook/thunks.h"

#include <stdlib.h>

enum {
	HOOKS_TO_A_BLOCK = 64
};

_Static_assert(PERFMON_THUNKS == PERFMON_DUMMY_HOOKS + PERFMON_MAX_NODE_INSTANCES,
	       "as in thunks.S");

extern char perfmon_dpdk_thunks[] __attribute__((visibility("hidden")));
struct perfmon_hook *perfmon_dpdk_hooks[PERFMON_THUNKS] __attribute__((visibility("hidden")));

static struct perfmon_hook *free_hooks;
static uint32_t used_thunks = PERFMON_DUMMY_HOOKS;

void perfmon_hook_bind(struct perfmon_hook *hook)
{
	perfmon_dpdk_hooks[hook->thunk] = hook;
}

static int add_free_hooks(struct perfmon_error *err)
{
	if (used_thunks == PERFMON_THUNKS)
		return perfmon_fail(err, -E2BIG,
				    "the graphs have more than %d nodes together, the limit",
				    PERFMON_MAX_NODE_INSTANCES);
	struct perfmon_hook *block =
		aligned_alloc(PERFMON_CACHE_LINE, HOOKS_TO_A_BLOCK * sizeof(*block));

	if (!block)
		return perfmon_fail_memory(err);
	for (uint32_t i = HOOKS_TO_A_BLOCK; i--;) {
		block[i] = (struct perfmon_hook){ .thunk = used_thunks + i };
		perfmon_hook_bind(&block[i]);
		perfmon_hook_free(&block[i]);
	}
	used_thunks += HOOKS_TO_A_BLOCK;
	return 0;
}

struct perfmon_hook *perfmon_hook_alloc(struct perfmon_error *err)
{
	if (!free_hooks && add_free_hooks(err))
		return NULL;
	struct perfmon_hook *hook = free_hooks;

	free_hooks = hook->next;
	/* Take the thunk's page fault here, so that no worker does. */
	(void)*(const volatile char *)perfmon_hook_function(hook);
	return hook;
}

void perfmon_hook_free(struct perfmon_hook *hook)
{
	hook->next = free_hooks;
	free_hooks = hook;
}

void *perfmon_hook_function(const struct perfmon_hook *hook)
{
	return perfmon_dpdk_thunks + (size_t)hook->thunk * PERFMON_THUNK_BYTES;
}

void perfmon_hook_set_entry(struct perfmon_hook *hook, void *entry)
{
	/* No store without a change: the line is hot in a worker's cache. */
	if (hook->entry != entry)
		PERFMON_RELEASE(hook->entry, entry);
}

bool perfmon_swap_function(void **pointer, void *from, void *to)
{
	return __atomic_compare_exchange_n(pointer, &from, to, false, __ATOMIC_RELEASE,
					   __ATOMIC_RELAXED);
}
