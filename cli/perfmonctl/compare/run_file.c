#include "cli/perfmonctl/compare/compare.h"

#include "base/arena.h"
#include "base/capacity.h"
#include "base/system.h"
#include "base/text.h"
#include "cli/perfmonctl/render/render.h"

#include <iconv.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

enum {
	MOST_COLUMNS = PERFMON_MAX_RUN_BUNDLES * PERFMON_MAX_BUNDLE_METRICS
};

/* In `by_name`, beside the kinds: the names of the nodes whose clones are folded. */
static const char PARENTS[] = "(parents)";

const char *json_text(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key)) ?: "";
}

double json_real_at(const json_t *object, const char *key)
{
	const json_t *value = json_object_get(object, key);

	return json_is_number(value) ? json_number_value(value) : NAN;
}

double rows_metric(const json_t *rows, const char *key)
{
	double sum = 0, weights = 0;
	json_t *row;
	size_t i;

	json_array_foreach(rows, i, row) {
		double value = json_real_at(json_object_get(row, "metrics"), key),
		       weight = fmax(1, json_real_at(row, "packets"));

		sum += isnan(value) ? 0 : weight * value;
		weights += isnan(value) ? 0 : weight;
	}
	return sum / weights;
}

double rows_total(const json_t *rows, const char *field)
{
	double sum = 0;
	json_t *row;
	size_t i;

	json_array_foreach(rows, i, row)
		sum += fmax(0, json_real_at(row, field));
	return sum;
}

/* A row of a thread or a unit has no node, and goes by the thread's name. */
static struct run_node identify(const json_t *row)
{
	return (struct run_node){
		.name = *json_text(row, "node") ? json_text(row, "node") : json_text(row, "thread"),
		.kind = *json_text(row, "kind") ? json_text(row, "kind") : "node"
	};
}

const struct run_node *run_find_node(const struct saved_run *run, const struct run_node *like)
{
	const json_t *index =
		json_object_get(json_object_get(run->by_name, like->kind), like->name);

	return index ? &run->nodes[json_integer_value(index)] : NULL;
}

const struct run_node *run_node_named(const struct saved_run *run, const char *name)
{
	const struct run_node *node = run_find_node(run, &(struct run_node){ name, "node" });
	const json_t *parents = json_object_get(run->by_name, PARENTS);

	for (const char *end = name + strlen(name); !node && parents && end > name; end--) {
		const json_t *index =
			*end == '-' ? json_object_getn(parents, name, (size_t)(end - name)) : NULL;

		node = index ? &run->nodes[json_integer_value(index)] : NULL;
	}
	return node;
}

json_t *json_member(json_t *object, const char *key, json_t *(*make)(void))
{
	if (!json_object_get(object, key))
		json_object_set_new(object, key, make());
	return json_object_get(object, key);
}

static bool is_of_wanted_thread(const struct saved_run *run, const json_t *row)
{
	return perfmon_matches(run->threads, json_text(row, "thread"));
}

static int add_row(struct saved_run *run, json_t *row, size_t position, struct perfmon_error *err)
{
	struct run_node like = identify(row);
	const json_t *metrics = json_object_get(row, "metrics");
	const char *key;
	json_t *value;

	if (!*like.name || !(json_real_at(row, "packets") >= 0) || !json_is_object(metrics))
		return perfmon_fail(err, -EINVAL,
				    "%s: row %zu lacks its node, packets or metrics; save the run "
				    "again with `perfmonctl record`",
				    run->path, position + 1);
	json_object_foreach((json_t *)metrics, key, value)
		if (!json_is_number(value) && !json_is_null(value))
			return perfmon_fail(err, -EINVAL,
					    "%s: in row %zu, %.60s is not a number; remove the "
					    "quotes around it",
					    run->path, position + 1, key);
	if (!is_of_wanted_thread(run, row))
		return 0;
	if (!run_find_node(run, &like)) {
		if (run->node_count == PERFMON_MAX_NODES)
			return perfmon_fail(err, -E2BIG, "%s has more than the limit of %d nodes",
					    run->path, PERFMON_MAX_NODES);
		struct run_node *node = PERFMON_APPEND(run->nodes, run->node_count);

		if (!node)
			return perfmon_fail_memory(err);
		*node = (struct run_node){ like.name, like.kind, .rows = json_array(),
					   .intervals = json_object() };
		json_object_set_new(json_member(run->by_name, like.kind, json_object), like.name,
				    json_integer((json_int_t)run->node_count - 1));
		if (json_real_at(row, "clones") > 0 && strrchr(like.name, ' '))
			json_object_setn_new(json_member(run->by_name, PARENTS, json_object),
					     like.name,
					     (size_t)(strrchr(like.name, ' ') - like.name),
					     json_integer((json_int_t)run->node_count - 1));
	}
	const struct run_node *node = run_find_node(run, &like);

	return !node || json_array_append(node->rows, row) ? perfmon_fail_memory(err) : 0;
}

static void add_history(struct saved_run *run)
{
	json_t *row;
	size_t i;

	json_array_foreach(json_object_get(run->json, "history"), i, row) {
		struct run_node like = identify(row);
		const struct run_node *node = strcmp(like.kind, "node")
						      ? run_find_node(run, &like)
						      : run_node_named(run, like.name);
		char number[32];

		snprintf(number, sizeof(number), "%g", json_real_at(row, "interval"));
		if (node && is_of_wanted_thread(run, row))
			json_array_append(json_member(node->intervals, number, json_array), row);
	}
}

/* A graph's sources are fed by no edge. A run with neither edges nor queues has its busiest node.
 */
static void find_sources(struct saved_run *run)
{
	const json_t *edges = json_object_get(run->json, "edges");
	struct run_node *busiest = NULL;
	json_t *fed = json_object();

	for (size_t i = 0; i < json_array_size(edges); i++) {
		const struct run_node *target =
			run_node_named(run, json_text(json_array_get(edges, i), "target"));

		if (target)
			json_object_set_new(fed, target->name, json_true());
	}
	for (size_t i = 0; i < run->node_count; i++) {
		struct run_node *node = &run->nodes[i];
		bool is_of_loop =
			perfmon_matches("app-*-*,ethdev_tx-*-*,app x*,ethdev_tx x*", node->name);

		if (strcmp(node->kind, "node") != 0)
			node->is_source = strcmp(node->kind, "region") != 0;
		else if (json_array_size(edges))
			node->is_source = !is_of_loop && !json_object_get(fed, node->name);
		else
			node->is_source = perfmon_matches("ethdev_rx[- ]*", node->name);
		run->packets += node->is_source ? rows_total(node->rows, "packets") : 0;
		if (!busiest ||
		    rows_total(node->rows, "packets") > rows_total(busiest->rows, "packets"))
			busiest = node;
	}
	if (busiest && run->packets == 0) {
		busiest->is_source = true;
		run->packets = rows_total(busiest->rows, "packets");
	}
	json_decref(fed);
}

/* A file with only the fields that are promised does not say which metrics are costs. */
static json_t *guess_columns(const json_t *run)
{
	json_t *columns = json_array(), *value;
	const char *key;

	json_object_foreach(
		json_object_get(json_array_get(json_object_get(run, "rows"), 0), "metrics"), key,
		value)
		json_array_append_new(
			columns,
			json_pack("{s:s, s:s, s:b}", "key", key, "bundle", json_text(run, "bundle"),
				  "cost", strstr(key, "_per_packet") && !strstr(key, "hits")));
	return columns;
}

static const char *own_key(const json_t *column)
{
	const char *key = json_text(column, "key");

	return strchr(key, '.') ? strchr(key, '.') + 1 : key;
}

json_t *run_find_column(const struct saved_run *run, const json_t *like)
{
	json_t *column;
	size_t i;

	json_array_foreach(run->columns, i, column)
		if (!strcmp(own_key(column), own_key(like)) &&
		    !strcmp(json_text(column, "bundle"), json_text(like, "bundle")))
			return column;
	return NULL;
}

static int check_heading(const struct saved_run *run, struct perfmon_error *err)
{
	double schema = json_real_at(run->json, "schema");

	if (schema > RUN_SCHEMA)
		return perfmon_fail(err, -ENOTSUP,
				    "%s has schema %g, from a newer perfmon; this release reads "
				    "schema %d, so upgrade it",
				    run->path, schema, RUN_SCHEMA);
	if (schema != RUN_SCHEMA || !json_is_array(json_object_get(run->json, "rows")) ||
	    !*json_text(run->json, "bundle") ||
	    !json_is_boolean(json_object_get(run->json, "simulated")))
		return perfmon_fail(err, -EINVAL,
				    "%s is not a saved run: it needs schema, bundle, simulated and "
				    "rows; make one with `perfmonctl record`",
				    run->path);
	return 0;
}

/* PowerShell's > writes UTF-16. */
static void to_utf8(const char *text, size_t length, struct perfmon_buffer *out)
{
	iconv_t converter = iconv_open("UTF-8", "UTF-16");
	size_t room = 2 * length;
	char *to = perfmon_buffer_extend(out, room);

	if (to && (intptr_t)converter != -1)
		iconv(converter, (char **)&text, &length, &to, &room);
	out->length -= to ? room : 0;
	if ((intptr_t)converter != -1)
		iconv_close(converter);
}

static int parse_json(struct saved_run *run, const char *text, size_t length,
		      struct perfmon_error *err)
{
	struct perfmon_buffer converted = { 0 };
	json_error_t problem;

	if (length > 1 && (!memcmp(text, "\xff\xfe", 2) || !memcmp(text, "\xfe\xff", 2))) {
		to_utf8(text, length, &converted);
		text = perfmon_buffer_text(&converted);
		length = converted.length;
	}
	size_t mark = length > 2 && !memcmp(text, "\xef\xbb\xbf", 3) ? 3 : 0;

	run->json = json_loadb(text + mark, length - mark,
			       JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, &problem);
	perfmon_buffer_free(&converted);
	if (run->json)
		return 0;
	if (json_error_code(&problem) == json_error_premature_end_of_input)
		return perfmon_fail(err, -EINVAL,
				    "%s is empty or truncated at line %d; save the run again",
				    run->path, problem.line);
	return perfmon_fail(err, -EINVAL, "%s:%d: not a saved run, since it is not JSON: %s",
			    run->path, problem.line, problem.text);
}

static int add_rows(struct saved_run *run, const json_t *rows, struct perfmon_error *err)
{
	int rc = 0;

	for (size_t i = 0; i < json_array_size(rows) && !rc; i++)
		rc = add_row(run, json_array_get(rows, i), i, err);
	if (rc)
		return rc;
	add_history(run);
	find_sources(run);
	return 0;
}

static bool has_thread(const json_t *rows, const char *pattern)
{
	for (size_t i = 0; i < json_array_size(rows); i++)
		if (perfmon_matches(pattern, json_text(json_array_get(rows, i), "thread")))
			return true;
	return false;
}

/* A misspelt thread in a list must not go unjudged for ever. */
static int check_threads(const struct saved_run *run, struct perfmon_error *err)
{
	char pattern[PERFMON_PATTERN_SIZE];

	for (const char *list = run->threads; perfmon_take_pattern(&list, pattern);)
		if (!has_thread(json_object_get(run->json, "rows"), pattern))
			return perfmon_fail(err, -EINVAL,
					    "%s has no thread '%.60s'; give a name from its rows, "
					    "such as worker-1",
					    run->path, pattern);
	return 0;
}

int run_with_rows(struct saved_run *view, const struct saved_run *run, const json_t *rows,
		  struct perfmon_error *err)
{
	*view = (struct saved_run){ run->path, run->threads, json_incref(run->json),
				    json_incref(run->columns), json_object() };
	return add_rows(view, rows, err);
}

int run_file_parse(struct saved_run *run, const char *path, const char *threads, const char *text,
		   size_t length, struct perfmon_error *err)
{
	*run = (struct saved_run){ .path = path, .threads = threads, .by_name = json_object() };
	int rc = parse_json(run, text, length, err);

	if (!rc)
		rc = check_heading(run, err);
	if (!rc)
		rc = add_rows(run, json_object_get(run->json, "rows"), err);
	if (!rc)
		rc = check_threads(run, err);
	if (rc)
		return rc;
	run->columns = json_is_array(json_object_get(run->json, "columns"))
			       ? json_incref(json_object_get(run->json, "columns"))
			       : guess_columns(run->json);
	if (json_array_size(run->columns) > MOST_COLUMNS)
		return perfmon_fail(err, -E2BIG, "%s has more than the limit of %d metrics", path,
				    MOST_COLUMNS);
	return 0;
}

int run_file_read(struct saved_run *run, const char *path, const char *threads,
		  struct perfmon_error *err)
{
	struct perfmon_buffer text = { 0 };

	*run = (struct saved_run){ 0 };
	int rc = perfmon_read_file(path, PERFMON_MAX_RUN_FILE_BYTES, &text, err);

	if (!rc)
		rc = run_file_parse(run, path, threads, perfmon_buffer_text(&text), text.length,
				    err);

	perfmon_buffer_free(&text);
	return rc;
}

void run_file_free(struct saved_run *run)
{
	for (size_t i = 0; i < run->node_count; i++) {
		json_decref(run->nodes[i].rows);
		json_decref(run->nodes[i].intervals);
	}
	free(run->nodes);
	json_decref(run->by_name);
	json_decref(run->columns);
	json_decref(run->json);
}
