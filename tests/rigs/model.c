/*
 * An x86 PMU, modelled from outside. Preloaded, it answers hardware perf_event_open calls with a
 * memfd that holds the kernel's page, and the real rdpmc instruction from the fault that it raises.
 * Programs declare their work, so the truth is known. PMU_MODEL="knob=value,..." sets the knobs,
 * and PERFMON_CPU the CPU.
 */
#include "model_state.h"

#define INITIALISE(name, initial) .name = (initial),
struct knobs knob = { KNOBS(INITIALISE) };
struct event *events;

static unsigned shuffles, works;
static bool busy;
static __thread pid_t own_tid;

pid_t self(void)
{
	return own_tid = own_tid ?: gettid();
}

void lock(void)
{
	while (__atomic_test_and_set(&busy, __ATOMIC_ACQUIRE))
		sched_yield();
}

void unlock(void)
{
	__atomic_clear(&busy, __ATOMIC_RELEASE);
}

static void publish(struct event *event, bool on_pmu)
{
	uint64_t top = 1ULL << (knob.width - (shuffles & 1)), start = top - (uint64_t)knob.headroom;
	int shift = 64 - (int)knob.width;

	event->page->lock++;
	event->on_pmu = on_pmu;
	event->base = start - event->count;
	event->since_reset = 0;
	event->page->index = on_pmu && !knob.no_rdpmc ? event->selector + 1 : 0;
	event->page->offset = (int64_t)event->count - ((int64_t)(start << shift) >> shift);
	event->page->pmc_width = (uint16_t)knob.width;
	event->page->cap_user_rdpmc = !knob.no_rdpmc;
	event->page->time_enabled = event->enabled_ns;
	event->page->time_running = event->running_ns;
	__atomic_store_n(&event->page->lock, event->page->lock + 1, __ATOMIC_RELEASE);
}

/* Adds a group to those on the PMU, if they all fit. */
static bool add_group(struct event *leader, struct event **set, size_t *count)
{
	size_t with_group = *count;

	EACH(event, event->leader == leader && with_group < MOST_ON_PMU)
	set[with_group++] = event;
	if (!assign(set, with_group, shuffles, true))
		return false;
	*count = with_group;
	return true;
}

/* As the kernel does: pinned groups first, then the others in turn while they fit. */
void schedule(pid_t tid, bool all_off)
{
	struct event *set[MOST_ON_PMU];
	unsigned groups = 0;
	size_t count = 0;

	EACH(leader, leader->tid == tid && leader->leader == leader)
	groups++;
	for (unsigned turn = 0; turn < 2 * groups; turn++) {
		unsigned position = 0;

		EACH(leader, leader->tid == tid && leader->leader == leader &&
				     position++ == (turn + shuffles) % groups &&
				     leader->attr.pinned == (turn < groups))
		{
			if (leader->enabled && !leader->in_error && !all_off &&
			    !(knob.off && tid != leader->opener) && !add_group(leader, set, &count))
				leader->in_error = leader->attr.pinned;
		}
	}
	EACH(event, event->tid == tid)
	{
		bool on = false;

		for (size_t i = 0; i < count; i++)
			on |= set[i] == event;
		if (on || event->on_pmu)
			publish(event, on);
	}
}

void pass_time(pid_t tid)
{
	EACH(event, event->tid == tid && event->leader->enabled)
	{
		event->enabled_ns += TICK_NS;
		event->running_ns += event->on_pmu ? TICK_NS : 0;
	}
}

static void add(struct event *event, uint64_t count)
{
	bool top_down = event->cpu->metrics && (event->key & ~0x700ULL) == 0x8000;

	if (knob.dead || (knob.zero && event->key == (uint64_t)knob.zero) ||
	    (knob.old_kernel && top_down))
		return;
	event->since_reset += count;
	event->count += is_metric(event) ? 0 : count;
}

/* Work of the calling thread: one event, or with `behaviour` all of them. */
static void declare(uint64_t key, const struct behaviour *behaviour, uint64_t count, bool in_kernel)
{
	pid_t tid = self();
	bool crowded = false, loses;

	lock();
	loses = knob.lose_every && ++works % knob.lose_every == 0;
	if (loses)
		schedule(tid, true);
	pass_time(tid);
	EACH(event, event->tid == tid || (event->tid < 0 && behaviour))
	{
		crowded |=
			event->tid == tid && event->leader->enabled && !event->on_pmu && !knob.off;
		if ((!event->on_pmu && event->tid > 0) ||
		    (in_kernel ? event->attr.exclude_kernel : event->attr.exclude_user))
			continue;
		if (behaviour)
			add(event, (uint64_t)(count_of(event, behaviour) * (double)count + 0.5));
		else if (event->key == key)
			add(event, count);
	}
	/* At random, so that the turns do not keep step with the work. */
	if (loses || (crowded && random() % 64 == 0)) {
		shuffles += !loses;
		schedule(tid, false);
	}
	unlock();
}

void pmu_model_work(uint64_t key, uint64_t count, int in_kernel)
{
	declare(key, NULL, count, in_kernel);
}

void behave(const struct behaviour *behaviour, uint64_t packets)
{
	declare(0, behaviour, packets, false);
	if (behaviour->in_kernel)
		declare(0, behaviour, packets, true);
}

void pmu_model_run(const char *kind, uint64_t packets)
{
	behave(behaviour_named(kind), packets);
}

uint64_t metric_byte(const struct event *metric)
{
	uint64_t slots = metric->leader->since_reset;

	return slots ? (255 * metric->since_reset + slots / 2) / slots : 0;
}

static uint64_t read_counter(pid_t tid, uint32_t selector)
{
	uint64_t value = 0;
	bool assigned = false, with_metrics = false;

	EACH(event, event->tid == tid && event->on_pmu && is_metric(event))
	with_metrics = true;
	EACH(event, event->tid == tid && event->on_pmu && event->selector == selector)
	{
		assigned = true;
		if (is_metric(event))
			value |= metric_byte(event) << 8 * (event->attr.config >> 8 & 7);
		else if (with_metrics && event->attr.config == SLOTS)
			value = event->since_reset;
		else
			value = (event->base + event->count) & (UINT64_MAX >> (64 - knob.width));
	}
	knob.stray_reads += !assigned;
	return value;
}

static void on_fault(int number, siginfo_t *info, void *context)
{
	greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
	pid_t tid = self();

	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	if (info->si_code != SI_KERNEL ||
	    memcmp((const void *)registers[REG_RIP], "\x0f\x33", 2) != 0) {
		REAL(signal)(number, SIG_DFL);
		return;
	}
	lock();
	if (knob.move_every && (knob.reads + 1) % knob.move_every == 0) {
		shuffles++;
		schedule(tid, false);
	}
	uint64_t value = read_counter(tid, (uint32_t)registers[REG_RCX]);

	knob.reads++;
	EACH(event, event->tid == tid && event->on_pmu && !is_metric(event))
	add(event, (uint64_t)knob.read_cost);
	unlock();
	registers[REG_RAX] = (greg_t)(value & UINT32_MAX);
	registers[REG_RDX] = (greg_t)(value >> 32);
	registers[REG_RIP] += 2;
}

int64_t pmu_model_knob(const char *wanted, int64_t value)
{
	int64_t *found = NULL;

#define FIND(name, initial) found = strcmp(#name, wanted) ? found : &knob.name;
	KNOBS(FIND)
	if (!found)
		abort();
	lock();
	*found = value < 0 ? *found : value;
	EACH(event,
	     value >= 0 && (found == &knob.off || found == &knob.taken) && event->leader == event)
	schedule(event->tid, false);
	value = *found;
	unlock();
	return value;
}

__attribute__((constructor)) static void switch_on(void)
{
	char settings[512], *rest = settings;

	snprintf(settings, sizeof(settings), "%s", getenv("PMU_MODEL") ?: "");
	for (char *value; (value = strsep(&rest, ",")) && *value;) {
		const char *name = strsep(&value, "=");

		pmu_model_knob(name, value ? strtoll(value, NULL, 0) : 1);
	}
	pthread_atfork(lock, unlock, unlock);
	REAL(sigaction)
	(SIGSEGV, &(struct sigaction){ .sa_sigaction = on_fault, .sa_flags = SA_SIGINFO }, NULL);
}
