#include "base/text.h"
#include "command/handlers.h"
#include "pmu/simulator.h"
#include "profile/hotspots.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

struct listing {
	struct perfmon_table *table;
	const struct perfmon_profile *profile;
	double scale; /* from the sampled event's count to its cost */
	uint64_t *packets;
	bool *has_handled_packets; /* for each thread */
	const char **folded_names; /* of each node, or NULL */
	bool *stacks_listed;	   /* NULL if their words are not wanted */
	bool *modules_used;
};

static bool counts_time(const struct perfmon_event *event)
{
	return event->class == PERFMON_EVENT_TIMER ||
	       perfmon_matches("cycles*,cpu-cycles*", event->name);
}

static void add_columns(struct perfmon_table *table, const struct perfmon_profile *profile)
{
	static const char *const keys[PERFMON_STACKS_FIRST_COST] = {
		"thread",	   "node",  "within", "samples", "count", "code",
		"program_counter", "stack", "words"
	};

	for (size_t i = 0; i < PERFMON_STACKS_FIRST_COST; i++)
		perfmon_table_add_field(table, keys[i], keys[i]);
	if (profile->is_simulated)
		for (size_t i = 0; i < PERFMON_COUNT_OF(perfmon_simulated_events); i++)
			perfmon_table_add_field(table, perfmon_simulated_events[i].key,
						perfmon_simulated_events[i].header);
	else if (counts_time(profile->events))
		perfmon_table_add_field(table, "clocks_per_packet", "Clocks/Packet");
	else
		perfmon_table_add_field(table, "events_per_packet", "Events/Packet");
}

/* A row that is no node's is divided by all the packets that came in, or else by those sent. */
static void count_packets(struct listing *listing)
{
	uint64_t *packets = listing->packets, received = 0, sent = 0;

	perfmon_profile_packets(listing->profile, packets, listing->has_handled_packets);
	for (size_t node = PERFMON_FIRST_NODE; node < perfmon_node_count(); node++) {
		received += perfmon_node(node)->source ? packets[node] : 0;
		sent += perfmon_node(node)->is_tx_queue ? packets[node] : 0;
	}
	for (size_t node = 0; node < PERFMON_FIRST_NODE; node++)
		packets[node] = received ?: sent;
}

static bool fold_family(void *context, const uint16_t *clones, size_t count)
{
	struct listing *listing = context;
	const char *name =
		perfmon_folded_name(&listing->table->arena, perfmon_node(clones[0]), count);
	uint64_t packets = 0;

	for (size_t i = 0; i < count; i++)
		packets += listing->packets[clones[i]];
	for (size_t i = 0; i < count; i++) {
		listing->packets[clones[i]] = packets;
		listing->folded_names[clones[i]] = name;
	}
	perfmon_note_folding(listing->table);
	return true;
}

static void fold_clones(struct listing *listing, const char *nodes)
{
	uint16_t clones[PERFMON_MAX_NODES];
	size_t count = 0;

	for (size_t node = PERFMON_FIRST_NODE; node < perfmon_node_count(); node++)
		if (perfmon_node(node)->parent_length && listing->packets[node] > 0 &&
		    perfmon_matches(nodes, perfmon_node(node)->name))
			clones[count++] = (uint16_t)node;
	perfmon_each_family(clones, count, fold_family, listing);
}

static struct perfmon_cell words_cell(struct listing *listing, uint64_t number)
{
	struct perfmon_buffer text = { 0 };

	if (!number || !listing->stacks_listed || listing->stacks_listed[number])
		return perfmon_absent();
	const struct perfmon_word_array *stack = listing->profile->stacks.packed.all[number - 1];

	listing->stacks_listed[number] = true;
	for (size_t i = 0; i < stack->key_words; i++) {
		perfmon_buffer_printf(&text, "%s%" PRIx64, i ? " " : "", stack->words[i]);
		listing->modules_used[perfmon_packed_module(stack->words[i])] = true;
	}
	return perfmon_buffer_cell(listing->table, &text);
}

static void add_row(struct listing *listing, const struct perfmon_sample_sums *sums,
		    const char *nodes)
{
	const struct perfmon_sample_key *key = &sums->key;
	size_t node = key->context & UINT16_MAX;
	const char *name = perfmon_node(node)->name;
	const char *within = key->context >> 16 ? perfmon_node(key->context >> 16)->name : NULL;
	struct perfmon_table *table = listing->table;

	if (!perfmon_matches(nodes, name) && !(within && perfmon_matches(nodes, within)))
		return;
	struct perfmon_cell cells[PERFMON_STACKS_FIRST_COST + PERFMON_PROFILE_COUNTS] = {
		perfmon_text_cell(table, listing->profile->thread_names[key->thread].name),
		perfmon_text_cell(table, listing->folded_names[node] ?: name),
		perfmon_text_cell(table, within),
		perfmon_integer(sums->samples),
		perfmon_integer(sums->counts[0]),
		perfmon_integer(key->code),
		perfmon_integer(key->program_counter),
		perfmon_integer(key->stack),
		words_cell(listing, key->stack)
	};
	/* Under simulation the first count only orders the rows. */
	const uint64_t *counts = sums->counts + listing->profile->is_simulated;
	/* The time of a thread that handles no packet, such as one that waits for a timer, is no
	 * packet's cost. */
	double packets =
		listing->has_handled_packets[key->thread] ? (double)listing->packets[node] : NAN;

	for (size_t i = PERFMON_STACKS_FIRST_COST; i < table->column_count; i++)
		cells[i] = perfmon_real(listing->scale * (double)*counts++ / packets);
	perfmon_table_add_cells(table, cells);
	listing->modules_used[perfmon_packed_module(key->code)] = true;
	listing->modules_used[perfmon_packed_module(key->program_counter)] = true;
}

/* The samples that the kernel lost were like the others. */
static double scale_of(const struct perfmon_profile *profile)
{
	const struct perfmon_profile_counts *counts = &profile->counts;
	double scale = 1 + (double)counts->lost / fmax(1, (double)counts->attempted);

	return profile->events[0].class == PERFMON_EVENT_TIMER
		       ? scale * perfmon_ticks_per_second() / 1e9
		       : scale;
}

static void add_notes(struct perfmon_table *table, const struct perfmon_profile *profile,
		      const char *nodes)
{
	const struct perfmon_profile_counts *counts = &profile->counts;

	if (profile->is_simulated)
		perfmon_table_note(table, "Shares are of %s, of which there were %" PRIu64 ".",
				   profile->events[0].name, counts->recorded);
	else
		perfmon_table_note(table, "%" PRIu64 " %ssamples of %s at %u Hz in %.1f s.",
				   counts->recorded,
				   counts->precise > counts->recorded / 2 ? "precise " : "",
				   profile->events[0].name, profile->frequency, profile->seconds);
	perfmon_note_simulation(table);
	if (nodes && !table->row_count)
		perfmon_table_note(
			table, "No sample fell in '%s'; `show perfmon profile` lists the nodes.",
			nodes);
	if (counts->lost || counts->filtered || counts->throttled)
		perfmon_table_note(table,
				   "Some samples are missing; `show perfmon health` counts them.");
	if (counts->without_stack)
		perfmon_table_note(table,
				   "%" PRIu64
				   " samples have no callers, because the profile holds as many "
				   "stacks as it can; a shorter one has them all.",
				   counts->without_stack);
	if (profile->join_problem.code)
		perfmon_table_note(table, "A new thread is not covered: %s.",
				   profile->join_problem.text);
}

static void list_stacks(struct perfmon_table *table, const struct perfmon_profile *profile,
			const struct perfmon_request *request)
{
	const struct perfmon_stacks *stacks = &profile->stacks;
	struct perfmon_arena *arena = &table->arena;
	struct listing listing = {
		table,
		profile,
		scale_of(profile),
		perfmon_arena_alloc(arena, perfmon_node_count() * sizeof(uint64_t)),
		perfmon_arena_alloc(arena, profile->thread_name_count + 1),
		perfmon_arena_alloc(arena, perfmon_node_count() * sizeof(char *)),
		request->stacks ? perfmon_arena_alloc(arena, stacks->packed.count + 1) : NULL,
		perfmon_arena_alloc(arena, PERFMON_IN_STACK + 1)
	};

	add_columns(table, profile);
	if (perfmon_table_failed(table))
		return;
	count_packets(&listing);
	if (!request->unfold && (request->fold || request->is_for_people))
		fold_clones(&listing, request->node);
	perfmon_table_set(table, "by",
			  perfmon_integer(request->functions ? PERFMON_BY_FUNCTION
					  : request->node    ? PERFMON_BY_LINE
							     : PERFMON_BY_NODE));
	perfmon_table_set(table, "event", perfmon_text_cell(table, profile->events[0].name));
	perfmon_table_set(table, "frequency", perfmon_integer(profile->frequency));
	perfmon_table_set(table, "running", perfmon_flag(profile->running));
	perfmon_table_set(table, "seconds", perfmon_real(profile->seconds));
	perfmon_describe_simulation(table);
	for (size_t i = 0; i < stacks->sums.count; i++)
		add_row(&listing, (const void *)stacks->sums.all[i]->words, request->node);
	for (size_t i = 0; i < stacks->modules.count; i++) {
		if (!listing.modules_used[i])
			continue;
		perfmon_table_set(table, perfmon_arena_printf(arena, "module_%zu", i),
				  perfmon_text_cell(table, stacks->modules.all[i].path));
		perfmon_table_set(table, perfmon_arena_printf(arena, "module_%zu_build_id", i),
				  perfmon_text_cell(table, stacks->modules.all[i].build_id));
	}
	add_notes(table, profile, request->node);
}

struct offsets {
	const struct perfmon_modules *modules;
	struct perfmon_arena *arena;
};

static struct perfmon_location resolve_to_offset(void *context, const struct perfmon_cell *row)
{
	const struct offsets *offsets = context;
	perfmon_packed code = perfmon_cell_integer(row[PERFMON_STACKS_CODE]);

	if (perfmon_packed_module(code) >= offsets->modules->count)
		return (struct perfmon_location){ "[unknown]" };
	return (struct perfmon_location){ perfmon_offset_name(
		offsets->arena, offsets->modules->all[perfmon_packed_module(code)].path,
		perfmon_packed_address(code)) };
}

int perfmon_show_profile(const struct perfmon_request *request, struct perfmon_table *table,
			 struct perfmon_error *err)
{
	struct perfmon_profile *profile = request->reader->profile;
	struct perfmon_table stacks = { 0 };

	if (!profile)
		return perfmon_fail(err, -ENODATA,
				    "there is no profile; `perfmon profile start` takes one");
	perfmon_profile_tick(profile);
	perfmon_simulator_lock();
	list_stacks(request->stacks ? table : &stacks, profile, request);
	perfmon_simulator_unlock();
	if (request->stacks)
		return 0;
	if (!perfmon_table_failed(&stacks))
		perfmon_hotspots(&stacks, resolve_to_offset,
				 &(struct offsets){ &profile->stacks.modules, &stacks.arena },
				 table);
	table->arena.failed |= perfmon_table_failed(&stacks);
	perfmon_table_note(table,
			   "perfmonctl shows functions and lines in place of these offsets.");
	perfmon_table_free(&stacks);
	return 0;
}
