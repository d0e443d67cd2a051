/* How the plugin comes to life in a DPDK program, loaded early or attached late, and how it leaves.
 */
#include "base/system.h"
#include "cli/words.h"
#include "hosts/dpdk/attach.h"
#include "hosts/dpdk/graph/graph.h"
#include "hosts/dpdk/host.h"

#include <dlfcn.h>
#include <perfmon/dpdk.h>

enum {
	ATTEMPTS_BEFORE_LOGGING = 16
};

struct perfmon_error perfmon_dpdk_attach_result;

static bool loaded, started, cleaned_up;
static int start_result;

static int complain(const struct perfmon_error *err)
{
	if (rte_log)
		rte_log(RTE_LOG_ERR, RTE_LOGTYPE_USER1, "perfmon: %s\n", err->text);
	return err->code;
}

static int detach(const struct perfmon_request *request, struct perfmon_table *table,
		  struct perfmon_error *err)
{
	(void)table;
	if (request->if_idle && perfmon_readers_active())
		return perfmon_fail(err, -EBUSY,
				    "somebody else is measuring, so perfmon stays attached");
	int rc = perfmon_engine_stop(err);
	if (!rc)
		perfmon_server_stop();
	return rc;
}

static int serve(struct perfmon_error *err)
{
	static const struct perfmon_option detach_options[] = {
		{ "if-idle", PERFMON_VALUE_NONE, offsetof(struct perfmon_request, if_idle), NULL,
		  "only if nobody is measuring", NULL },
		{ 0 },
	};
	static const struct perfmon_command own_commands[] = {
		{ "show runtime", "rte_graph's own statistics, in VPP's columns", NULL,
		  perfmon_show_runtime },
		{ "clear runtime", "Start those from zero", NULL, perfmon_clear_runtime },
		{ "perfmon detach", "Stop everything, and close the sockets", detach_options,
		  detach },
		{ 0 },
	};

	perfmon_commands_init();
	perfmon_cli_extend(own_commands);
	return perfmon_server_start(&perfmon_cli_protocol, perfmon_cli_run, err);
}

/* EAL may still be starting, so a failure is logged only once it has lasted. */
static bool start_monitor(void)
{
	static unsigned attempts;
	struct perfmon_error err;

	perfmon_engine_lock();
	bool is_wanted = !perfmon_engine_ready(&err) &&
			 !perfmon_monitor_running(perfmon_shared_reader()->monitor);

	perfmon_engine_unlock();
	int rc = is_wanted ? perfmon_cli_obey_environment(&err) : 0;

	if (rc == -EINVAL || (rc && ++attempts == ATTEMPTS_BEFORE_LOGGING))
		complain(&err);
	return !rc || rc == -EINVAL;
}

static int start(bool is_late, struct perfmon_error *err)
{

	int rc = perfmon_engine_start(perfmon_dpdk_host(is_late), err);

	if (rc)
		return rc;
	perfmon_dpdk_telemetry_register();
	rc = serve(err);
	if (perfmon_getenv("PERFMON_MONITOR"))
		perfmon_engine_do_first(start_monitor);
	return rc;
}

static void resume_in_daemon(void)
{
	struct perfmon_error err;

	if (!cleaned_up && start(false, &err))
		complain(&err);
}

static void on_eal_ready(void)
{
	struct perfmon_error err;

	if (__atomic_exchange_n(&started, true, __ATOMIC_ACQ_REL) ||
	    rte_eal_process_type() != RTE_PROC_PRIMARY)
		return;
	if (start(false, &err))
		start_result = complain(&err);
	perfmon_dpdk_follow_daemon(resume_in_daemon);
}

static void on_eal_cleanup(void)
{
	cleaned_up = true;
	perfmon_engine_shut_down();
	perfmon_server_withdraw();
}

/* The sockets need nothing of DPDK, and give the reason to whoever asks. */
static void refuse(const struct perfmon_error *reason)
{
	struct perfmon_error err;

	perfmon_engine_refuse(reason);
	perfmon_environment_copy();
	start_result = complain(reason);
	started = true;
	if (serve(&err))
		complain(&err);
}

/* `perfmonctl attach` loads us from a descriptor, and says itself when to start. */
static bool is_being_attached(void)
{
	static const char descriptors[] = "/proc/self/fd/";
	Dl_info self;

	return dladdr(&loaded, &self) && !strncmp(self.dli_fname, descriptors, strlen(descriptors));
}

__attribute__((constructor)) static void load(void)
{
	struct perfmon_error err;

	if (loaded || !rte_version || !rte_memseg_list_walk_thread_unsafe || is_being_attached())
		return;
	loaded = true;
	perfmon_eal.release = perfmon_eal_named_release();
	perfmon_eal.layout = perfmon_layout_of(perfmon_eal.release, &err);

	perfmon_engine_prepare();
	if (perfmon_eal.layout)
		perfmon_dpdk_watch_eal(on_eal_ready, on_eal_cleanup);
	else
		refuse(&err);
}

int perfmon_dpdk_init(void)
{
	load();
	if (!loaded)
		return -ENODEV;
	if (!started && (int)per_lcore__lcore_id >= 0)
		on_eal_ready();
	return start_result;
}

static int attach(const struct perfmon_attach_request *request, struct perfmon_error *err)
{
	if (perfmon_services_run())
		return perfmon_fail(err, -EAGAIN,
				    "perfmon's threads are running there, but its socket "
				    "does not answer; try again, or look in the program's log");
	int rc = perfmon_eal_use((struct perfmon_eal_config *)request->config, err);

	if (rc)
		return rc;
	perfmon_environment_override(request->environment);
	PERFMON_RELEASE(started, true);
	perfmon_engine_prepare();
	rc = start(true, err);
	if (!rc)
		return 0;
	perfmon_engine_lock();
	perfmon_engine_stop(NULL);
	perfmon_engine_unlock();
	return rc;
}

void perfmon_dpdk_attach(const struct perfmon_attach_request *request)
{
	perfmon_dpdk_attach_result.code = attach(request, &perfmon_dpdk_attach_result);
}
