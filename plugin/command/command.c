#include "bundle/registry.h"
#include "command/handlers.h"

#define FIELD(name) offsetof(struct perfmon_request, name)

static int start(const struct perfmon_request *request, struct perfmon_table *table,
		 struct perfmon_error *err)
{
	int rc = perfmon_engine_ready(err);

	if (!rc)
		rc = perfmon_reader_start(request->reader, &request->run, err);
	if (!rc)
		perfmon_describe_run(table, request->reader->run);
	if (!rc && request->reader->run->plan.descends)
		perfmon_table_note(table,
				   "The descent takes a few seconds of traffic and then stops. "
				   "`show perfmon findings` gives a line for each node.");
	/* The run has started, whether or not there is memory to say how. */
	table->arena.failed = false;
	return rc;
}

static int stop(const struct perfmon_request *request, struct perfmon_table *table,
		struct perfmon_error *err)
{
	(void)table;
	return perfmon_reader_stop(request->reader, err);
}

static int reset(const struct perfmon_request *request, struct perfmon_table *table,
		 struct perfmon_error *err)
{
	(void)table, (void)err;
	perfmon_reader_reset(request->reader);
	return 0;
}

static int start_profile(const struct perfmon_request *request, struct perfmon_table *table,
			 struct perfmon_error *err)
{
	int rc = perfmon_engine_ready(err);

	(void)table;
	if (rc)
		return rc;
	return perfmon_reader_start_profile(request->reader, &request->profile, err);
}

static int stop_profile(const struct perfmon_request *request, struct perfmon_table *table,
			struct perfmon_error *err)
{
	(void)table;
	return perfmon_reader_stop_profile(request->reader, err);
}

static int start_monitor(const struct perfmon_request *request, struct perfmon_table *table,
			 struct perfmon_error *err)
{
	int rc = perfmon_engine_ready(err);

	(void)table;
	if (rc)
		return rc;
	return perfmon_reader_start_monitor(request->reader, &request->monitor, err);
}

static int stop_monitor(const struct perfmon_request *request, struct perfmon_table *table,
			struct perfmon_error *err)
{
	(void)table;
	return perfmon_reader_stop_monitor(request->reader, err);
}

static int load_bundle(const struct perfmon_request *request, struct perfmon_table *table,
		       struct perfmon_error *err)
{
	struct perfmon_bundle *bundle =
		perfmon_registry_load(request->file && *request->file ? request->file : "bundle",
				      request->text, request->text_length, err);

	if (!bundle)
		return err->code;
	perfmon_table_set(table, "name", perfmon_text_cell(table, bundle->name));
	return 0;
}

static int show_status(const struct perfmon_request *request, struct perfmon_table *table,
		       struct perfmon_error *err)
{
	(void)err;
	table->layout = PERFMON_LAYOUT_DETAIL;
	perfmon_describe_run(table, request->reader->run);
	perfmon_table_set(table, "profiling",
			  perfmon_flag(perfmon_profile_running(request->reader->profile)));
	perfmon_table_set(table, "monitoring",
			  perfmon_flag(perfmon_monitor_running(request->reader->monitor)));
	for (size_t i = 0; i < table->property_count; i++)
		perfmon_table_add_field(table, table->properties[i].key, table->properties[i].key);
	struct perfmon_cell *row = perfmon_table_add_row(table);

	for (size_t i = 0; row && i < table->column_count; i++)
		row[i] = table->properties[i].value;
	if (perfmon_engine_refusal()->code)
		perfmon_table_note(table, "Nothing can be measured: %s.",
				   perfmon_engine_refusal()->text);
	return 0;
}

static int show_graph(const struct perfmon_request *request, struct perfmon_table *table,
		      struct perfmon_error *err)
{
	(void)request, (void)err;
	perfmon_table_add_field(table, "source", "From");
	perfmon_table_add_field(table, "target", "To");
	for (size_t i = PERFMON_FIRST_NODE; i < perfmon_node_count(); i++) {
		const struct perfmon_node *node = perfmon_node(i);

		for (size_t edge = 0; edge < node->edge_count; edge++)
			PERFMON_ADD_ROW(
				table, perfmon_text_cell(table, node->name),
				perfmon_text_cell(table, perfmon_node(node->edges[edge])->name));
	}
	if (!table->row_count)
		perfmon_table_note(table,
				   "No edge is known yet; graphs are read when a run starts.");
	return 0;
}

static void list_bundles(perfmon_word_fn *found, void *context)
{
	for (size_t i = 0; i < perfmon_registry_count(); i++)
		found(context, perfmon_registry_at(i)->name);
	found(context, PERFMON_AUTO);
}

static void list_types(perfmon_word_fn *found, void *context)
{
	for (const char *const *name = perfmon_type_names; *name; name++)
		found(context, *name);
}

static void list_nodes(perfmon_word_fn *found, void *context)
{
	for (size_t i = PERFMON_FIRST_NODE; i < perfmon_node_count(); i++)
		if (perfmon_node(i)->exists)
			found(context, perfmon_node(i)->name);
}

static void list_threads(perfmon_word_fn *found, void *context)
{
	const struct perfmon_run *run = perfmon_shared_reader()->run;

	for (size_t i = 0; run && i < run->result.view_count; i++)
		found(context, run->result.views[i].id.name);
	for (size_t record = 0;
	     (run || perfmon_shared_reader()->monitor) && record < PERFMON_MAX_THREADS; record++)
		if (perfmon_thread_name(record))
			found(context, perfmon_thread_name(record)->name);
}

static void list_metrics(perfmon_word_fn *found, void *context)
{
	const struct perfmon_run *run = perfmon_shared_reader()->run;
	const struct perfmon_plan *plan = run ? run->plan.cores : NULL;

	for (size_t i = 0; plan && i < plan->bundle_count; i++)
		for (size_t metric = 0; metric < plan->bundles[i].compiled->bundle->metric_count;
		     metric++)
			found(context, plan->bundles[i].compiled->bundle->metrics[metric].key);
}

static const struct perfmon_option start_options[] = {
	{ "bundle", PERFMON_VALUE_TEXT, FIELD(run.bundles), "NAME[,NAME...]",
	  "what to measure; auto finds each node's bottleneck", list_bundles },
	{ "events", PERFMON_VALUE_TEXT, FIELD(run.events), "EVENT[,EVENT...]",
	  "count these, with no bundle file", NULL },
	{ "type", PERFMON_VALUE_TEXT, FIELD(run.type), "node|thread|system",
	  "a row for each node, thread, or CPU or uncore unit", list_types },
	{ "every", PERFMON_VALUE_COUNT, FIELD(run.every), "N",
	  "measure one walk in N, chosen at random", NULL },
	{ "budget", PERFMON_VALUE_REAL, FIELD(run.budget), "PERCENT",
	  "spend at most this much of a worker's time", NULL },
	{ "interval", PERFMON_VALUE_REAL, FIELD(run.interval), "SECONDS",
	  "keep a history of intervals this long", NULL },
	{ "duration", PERFMON_VALUE_REAL, FIELD(run.duration), "SECONDS", "stop after this long",
	  NULL },
	{ 0 },
};

static const struct perfmon_option profile_start_options[] = {
	{ "event", PERFMON_VALUE_TEXT, FIELD(profile.event), "NAME",
	  "sample on this; by default cycles, or with no PMU cpu-clock", NULL },
	{ "frequency", PERFMON_VALUE_COUNT, FIELD(profile.frequency), "HZ",
	  "samples a second on each thread; by default 997", NULL },
	{ "pages", PERFMON_VALUE_COUNT, FIELD(profile.ring_pages), "N",
	  "the size of each thread's ring; by default 128", NULL },
	{ "stack", PERFMON_VALUE_COUNT, FIELD(profile.stack_bytes), "BYTES",
	  "how much of the stack a sample has; by default 8192", NULL },
	{ 0 },
};

/* History takes all of these, and statistics all but the first. */
static const struct perfmon_option history_options[] = {
	{ "last", PERFMON_VALUE_COUNT, FIELD(last), "N", "only the latest N intervals", NULL },
	{ "raw", PERFMON_VALUE_NONE, FIELD(raw), NULL, "event counts in place of metrics", NULL },
	{ "verbose", PERFMON_VALUE_NONE, FIELD(verbose), NULL,
	  "add coverage, errors, hidden metrics, empty polls and the time outside nodes", NULL },
	{ "sum", PERFMON_VALUE_NONE, FIELD(sum), NULL, "add up across workers", NULL },
	{ "fold", PERFMON_VALUE_NONE, FIELD(fold), NULL,
	  "add up the clones of a node, as perfmonctl's text does", NULL },
	{ "unfold", PERFMON_VALUE_NONE, FIELD(unfold), NULL, "a row for each clone", NULL },
	{ "sort", PERFMON_VALUE_TEXT, FIELD(sort), "COLUMN",
	  "the largest first, by a column's key or header", list_metrics },
	{ "node", PERFMON_VALUE_TEXT, FIELD(node), "PATTERN", "only these nodes and regions",
	  list_nodes },
	{ "thread", PERFMON_VALUE_TEXT, FIELD(thread), "PATTERN",
	  "only these threads, by name or index", list_threads },
	{ 0 },
};

static const struct perfmon_option profile_options[] = {
	{ "node", PERFMON_VALUE_TEXT, FIELD(node), "NAME",
	  "the functions and lines of this node or region", list_nodes },
	{ "functions", PERFMON_VALUE_NONE, FIELD(functions), NULL, "a row for each function",
	  NULL },
	{ "fold", PERFMON_VALUE_NONE, FIELD(fold), NULL,
	  "add up the clones of a node, as perfmonctl's text does", NULL },
	{ "unfold", PERFMON_VALUE_NONE, FIELD(unfold), NULL, "keep each clone apart", NULL },
	{ "stacks", PERFMON_VALUE_NONE, FIELD(stacks), NULL,
	  "the raw samples, which perfmonctl unwinds", NULL },
	{ 0 },
};

static const struct perfmon_option monitor_options[] = {
	{ "stall", PERFMON_VALUE_REAL, FIELD(monitor.stall_microseconds), "MICROSECONDS",
	  "log delays from this long on; by default 100", NULL },
	{ "interval", PERFMON_VALUE_REAL, FIELD(monitor.interval), "SECONDS",
	  "of the history of load and drops; by default 1", NULL },
	{ "no-ports", PERFMON_VALUE_NONE, FIELD(monitor.leaves_ports_alone), NULL,
	  "never ask a port's driver for its counts", NULL },
	{ 0 },
};

/* Load takes all of these, and drops all but the first. */
static const struct perfmon_option load_options[] = {
	{ "thread", PERFMON_VALUE_TEXT, FIELD(thread), "PATTERN",
	  "only these threads, by name or index", list_threads },
	{ "history", PERFMON_VALUE_NONE, FIELD(history), NULL,
	  "each interval, in place of the last few seconds", NULL },
	{ "last", PERFMON_VALUE_COUNT, FIELD(last), "N", "only the latest N intervals", NULL },
	{ 0 },
};

static const struct perfmon_option stall_options[] = {
	{ "sum", PERFMON_VALUE_NONE, FIELD(sum), NULL, "group them by thread, node and cause",
	  NULL },
	{ "last", PERFMON_VALUE_COUNT, FIELD(last), "N", "only the latest N stalls", NULL },
	{ "node", PERFMON_VALUE_TEXT, FIELD(node), "PATTERN", "only these nodes", list_nodes },
	{ "thread", PERFMON_VALUE_TEXT, FIELD(thread), "PATTERN",
	  "only these threads, by name or index", list_threads },
	{ 0 },
};

static const struct perfmon_option bundle_options[] = {
	{ NULL, PERFMON_VALUE_TEXT, FIELD(names), "NAME...", "only these, in detail",
	  list_bundles },
	{ "verbose", PERFMON_VALUE_NONE, FIELD(verbose), NULL, "all in detail", NULL },
	{ 0 },
};

static const struct perfmon_option source_options[] = {
	{ NULL, PERFMON_VALUE_TEXT, FIELD(names), "NAME...", "only these, in detail", NULL },
	{ "verbose", PERFMON_VALUE_NONE, FIELD(verbose), NULL, "with their events", NULL },
	{ 0 },
};

static const struct perfmon_option event_options[] = {
	{ NULL, PERFMON_VALUE_TEXT, FIELD(names), "PATTERN",
	  "only names that contain or match this", NULL },
	{ 0 },
};

const struct perfmon_command perfmon_commands[PERFMON_COMMANDS] = {
	[PERFMON_START] = { "perfmon start", "Start measuring, in place of a run that has stopped",
			    start_options, start },
	[PERFMON_STOP] = { "perfmon stop", "Stop measuring and keep the data", NULL, stop },
	[PERFMON_RESET] = { "perfmon reset", "Stop the run and the profile, and discard their data",
			    NULL, reset },
	[PERFMON_PROFILE_START] = { "perfmon profile start",
				    "Start sampling addresses and call chains",
				    profile_start_options, start_profile },
	[PERFMON_PROFILE_STOP] = { "perfmon profile stop", "Stop sampling and keep the profile",
				   NULL, stop_profile },
	[PERFMON_SHOW_STATISTICS] = { "show perfmon statistics", "The figures of the run so far",
				      history_options + 1, perfmon_show_statistics },
	[PERFMON_SHOW_HISTORY] = { "show perfmon history", "The figures of each interval",
				   history_options, perfmon_show_history },
	[PERFMON_SHOW_FINDINGS] = { "show perfmon findings",
				    "What matters most in the run and the monitor, in words", NULL,
				    perfmon_show_findings },
	[PERFMON_SHOW_PROFILE] = { "show perfmon profile", "Where the samples fell",
				   profile_options, perfmon_show_profile },
	[PERFMON_SHOW_HEALTH] = { "show perfmon health",
				  "What was measured, what was not, and what it cost", NULL,
				  perfmon_show_health },
	[PERFMON_SHOW_STATUS] = { "show perfmon status", "The run's settings and state", NULL,
				  show_status },
	[PERFMON_SHOW_BUNDLE] = { "show perfmon bundle", "The bundles, and why any cannot run here",
				  bundle_options, perfmon_show_bundle },
	[PERFMON_SHOW_ACTIVE_BUNDLE] = { "show perfmon active-bundle",
					 "The bundles of the run, with their events", NULL,
					 perfmon_show_active_bundle },
	[PERFMON_SHOW_SOURCE] = { "show perfmon source", "Where events come from", source_options,
				  perfmon_show_source },
	[PERFMON_SHOW_EVENTS] = { "show perfmon events", "The events that this CPU has",
				  event_options, perfmon_show_events },
	[PERFMON_SHOW_GRAPH] = { "show perfmon graph", "The edges between nodes", NULL,
				 show_graph },
	[PERFMON_MONITOR_START] = { "perfmon monitor start",
				    "Start watching load, stalls and drops, beside any run",
				    monitor_options, start_monitor },
	[PERFMON_MONITOR_STOP] = { "perfmon monitor stop", "Stop watching and keep the data", NULL,
				   stop_monitor },
	[PERFMON_SHOW_LOAD] = { "show perfmon load",
				"How busy each worker is, and how much more it could take",
				load_options, perfmon_show_load },
	[PERFMON_SHOW_STALLS] = { "show perfmon stalls", "When workers were held up, where and why",
				  stall_options, perfmon_show_stalls },
	[PERFMON_SHOW_DROPS] = { "show perfmon drops",
				 "What the ports have lost, and what explains it", load_options + 1,
				 perfmon_show_drops },
	[PERFMON_SHOW_COUNTERS] = { "show perfmon counters",
				    "The monitor's totals since its start, as they are exported",
				    NULL, perfmon_show_counters },
	[PERFMON_SHOW_PLACEMENT] = { "show perfmon placement",
				     "What is wrong with where the workers run", NULL,
				     perfmon_show_placement },
	[PERFMON_LOAD_BUNDLE] = { NULL, "Add or replace a bundle", NULL, load_bundle },
};

int perfmon_execute(const struct perfmon_command *command, const struct perfmon_request *request,
		    struct perfmon_table *table, struct perfmon_error *err)
{
	struct perfmon_request completed = *request;

	completed.reader = request->reader ?: perfmon_shared_reader();
	*table = (struct perfmon_table){ 0 };
	perfmon_engine_lock();
	perfmon_engine_before_command();
	int rc = perfmon_registry_init(err);

	perfmon_trials_begin();
	if (!rc)
		rc = command->handler(&completed, table, err);
	perfmon_trials_end();
	perfmon_engine_after_command();
	perfmon_engine_unlock();
	if (!rc && perfmon_table_failed(table))
		rc = perfmon_fail_memory(err);
	return rc;
}

void perfmon_commands_init(void)
{
	perfmon_engine_lock();
	perfmon_registry_init(&(struct perfmon_error){ 0 });
	perfmon_engine_unlock();
}

const struct perfmon_option *perfmon_option_named(const struct perfmon_option *options,
						  const char *word)
{
	for (; options && options->help; options++)
		if (word && options->word ? !strcasecmp(options->word, word)
					  : word == options->word)
			return options;
	return NULL;
}
