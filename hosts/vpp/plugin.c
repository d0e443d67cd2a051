/* How the plugin comes to life in VPP, and the process node that keeps house for it. */
#include "cli/words.h"
#include "hosts/vpp/host.h"

#include <vlib/threads.h>
#include <vlib/unix/plugin.h>
#include <vpp/app/version.h>

static const double ROUND_SECONDS = 0.02;

static bool is_attached;

static void obey_environment(void *unused)
{
	struct perfmon_error err;

	(void)unused;
	if (perfmon_cli_obey_environment(&err))
		clib_warning("perfmon: %s", err.text);
}

static uword keep_house(vlib_main_t *vm, vlib_node_runtime_t *node, vlib_frame_t *frame)
{
	(void)node, (void)frame;
	if (!is_attached)
		return 0;
	perfmon_vpp_run(obey_environment, NULL);
	for (;;) {
		bool measuring = perfmon_vpp_follow_nodes(vm);

		perfmon_vpp_publish_counters(vm);

		if (perfmon_vpp_tell_clients() || measuring)
			vlib_process_wait_for_event_or_clock(vm, ROUND_SECONDS);
		else
			vlib_process_wait_for_event(vm);
		vlib_process_get_events(vm, NULL);
	}
	return 0;
}

/* clang-format off */
VLIB_REGISTER_NODE(housekeeper, static) = {
	.name = "perfmon-process",
	.type = VLIB_NODE_TYPE_PROCESS,
	.function = keep_house,
	.process_log2_n_stack_bytes = 18,
};
/* clang-format on */

static clib_error_t *perfmon_attach(vlib_main_t *vm)
{
	struct perfmon_error err;

	perfmon_engine_prepare();
	int rc = perfmon_vpp_init_calls(housekeeper.index) ? 0 : perfmon_fail_memory(&err);

	if (!rc)
		rc = perfmon_engine_start(&perfmon_vpp_host, &err);
	/* An error from here would stop VPP. */
	if (rc) {
		clib_warning("perfmon: %s", err.text);
		return NULL;
	}
	is_attached = true;
	perfmon_thread_register();
	perfmon_commands_init();
	perfmon_vpp_register_messages();
	clib_error_t *error = perfmon_vpp_register_commands(vm);

	if (error)
		clib_error_report(error);
	return NULL;
}

static clib_error_t *perfmon_register_worker(vlib_main_t *vm)
{
	(void)vm;
	perfmon_thread_register();
	return NULL;
}

static clib_error_t *perfmon_detach(vlib_main_t *vm)
{
	(void)vm;
	perfmon_engine_shut_down();
	return NULL;
}

VLIB_INIT_FUNCTION(perfmon_attach);
VLIB_WORKER_INIT_FUNCTION(perfmon_register_worker);
VLIB_MAIN_LOOP_EXIT_FUNCTION(perfmon_detach);

/* clang-format off */
VLIB_PLUGIN_REGISTER() = {
	.version = PERFMON_VERSION,
	.version_required = VPP_BUILD_VER,
	.description = "Per-node performance counters",
};
/* clang-format on */
