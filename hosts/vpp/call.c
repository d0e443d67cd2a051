#include "hosts/vpp/host.h"

enum {
	STACK_BYTES = 1 << 20
};

static char *stack;
static uint32_t housekeeper_index;

struct call {
	void (*command)(void *argument);
	void *argument;
};

bool perfmon_vpp_init_calls(uint32_t housekeeper)
{
	housekeeper_index = housekeeper;
	stack = clib_mem_vm_map_stack(STACK_BYTES, CLIB_MEM_PAGE_SZ_DEFAULT, "perfmon stack");
	return stack != CLIB_MEM_VM_MAP_FAILED;
}

static uword call_on_stack(uword address)
{
	const struct call *call = uword_to_pointer(address, struct call *);

	call->command(call->argument);
	perfmon_vpp_follow_nodes(vlib_get_main());
	return 0;
}

void perfmon_vpp_run(void (*command)(void *argument), void *argument)
{
	struct call call = { command, argument };

	clib_calljmp(call_on_stack, pointer_to_uword(&call), stack + STACK_BYTES);
	vlib_process_signal_event(vlib_get_main(), housekeeper_index, 0, 0);
}
