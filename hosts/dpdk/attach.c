/* How the plugin comes to life in a DPDK program, and what the core needs to know of that. */
#include "base/system.h"
#include "cli/words.h"
#include "hosts/dpdk/graph/graph.h"
#include "hosts/dpdk/host.h"

#include <perfmon/dpdk.h>

static bool loaded, started, cleaned_up;
static int start_result;
static unsigned main_lcore;

static int thread_id(void)
{
	return rte_lcore_id() == LCORE_ID_ANY ? -1 : (int)rte_lcore_id();
}

static unsigned name_thread(int host_id, char name[PERFMON_NAME_SIZE], bool *is_main)
{
	*is_main = (unsigned)host_id == main_lcore;
	snprintf(name, PERFMON_NAME_SIZE, *is_main ? "main" : "worker-%d", host_id);
	return (unsigned)host_id;
}

static const struct perfmon_hook_ops hooks[] = { { perfmon_graph_sync, perfmon_graph_calibrate },
						 { 0 } };
static struct perfmon_host host = { .hooks = hooks,
				    .thread_id = thread_id,
				    .name_thread = name_thread };

static int complain(const struct perfmon_error *err)
{
	if (rte_log)
		rte_log(RTE_LOG_ERR, RTE_LOGTYPE_USER1, "perfmon: %s\n", err->text);
	return err->code;
}

static int serve(struct perfmon_error *err)
{
	perfmon_commands_init();
	perfmon_cli_extend(perfmon_dpdk_runtime_commands);
	return perfmon_server_start(&perfmon_cli_protocol, perfmon_cli_run, err);
}

static int register_caller(void *unused)
{
	(void)unused;
	perfmon_thread_register();
	return 0;
}

/* So that a start can open their counters before they walk. A busy one registers at its next node.
 */
static void register_lcores(void)
{
	register_caller(NULL);
	for (unsigned lcore = rte_get_next_lcore(-1U, true, false); lcore < RTE_MAX_LCORE;
	     lcore = rte_get_next_lcore(lcore, true, false))
		if (!rte_eal_remote_launch(register_caller, NULL, lcore))
			rte_eal_wait_lcore(lcore);
}

static void resume_in_daemon(void)
{
	struct perfmon_error err;
	int rc = cleaned_up ? -ENODEV : perfmon_engine_start(&host, &err);

	if (!rc)
		rc = serve(&err);
	if (rc && !cleaned_up)
		complain(&err);
}

static void on_eal_ready(void)
{
	struct perfmon_error err;

	if (started || rte_eal_process_type() != RTE_PROC_PRIMARY)
		return;
	started = true;
	main_lcore = rte_get_main_lcore();
	host.name = rte_version();

	if (perfmon_engine_start(&host, &err)) {
		start_result = complain(&err);
		return;
	}
	register_lcores();
	perfmon_dpdk_telemetry_register();
	if (serve(&err))
		start_result = complain(&err);
	perfmon_dpdk_follow_daemon(resume_in_daemon);
}

static void on_eal_cleanup(void)
{
	cleaned_up = true;
	perfmon_engine_shut_down();
	perfmon_server_withdraw();
}

/* rte_graph_walk() is inline and struct rte_node changes, so only our own release will do. */
static bool refuse_other_release(void)
{
	struct perfmon_error refusal, err;
	char ours[16];

	snprintf(ours, sizeof(ours), " %d.%02d.", RTE_VER_YEAR, RTE_VER_MONTH);
	if (strstr(rte_version(), ours))
		return false;
	perfmon_fail(&refusal, -ENOTSUP,
		     "this plugin was built for DPDK%.6s, but the program runs %s; build perfmon "
		     "against that release",
		     ours, rte_version());
	perfmon_engine_refuse(&refusal);
	perfmon_environment_copy();
	start_result = complain(&refusal);
	started = true;
	/* The sockets need nothing of DPDK, and give the reason to whoever asks. */
	if (serve(&err))
		complain(&err);
	return true;
}

__attribute__((constructor)) static void load(void)
{
	if (loaded || !rte_version || !rte_memseg_list_walk_thread_unsafe)
		return;
	loaded = true;
	perfmon_engine_prepare();
	if (!refuse_other_release())
		perfmon_dpdk_watch_eal(on_eal_ready, on_eal_cleanup);
}

int perfmon_dpdk_init(void)
{
	load();
	if (!loaded)
		return -ENODEV;
	if (!started && rte_lcore_id() != LCORE_ID_ANY)
		on_eal_ready();
	return start_result;
}
