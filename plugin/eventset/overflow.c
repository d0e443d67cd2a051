/* The callback every N events: a thread waits on the sample rings, so no signal is needed. */
#include "base/system.h"
#include "eventset/state.h"
#include "pmu/ring.h"

#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

static void on_record(void *context, const struct perfmon_record *record)
{
	const struct perfmon_overflow *overflow = context;

	if (record->type == PERF_RECORD_SAMPLE && record->word_count)
		overflow->callback(overflow->context, perfmon_record_word(record, 0));
	/* Where the ring was full, the addresses are lost but the calls are not. */
	for (uint64_t i = 0; record->type == PERF_RECORD_LOST && record->word_count > 1 &&
			     i < perfmon_record_word(record, 1);
	     i++)
		overflow->callback(overflow->context, 0);
}

static void *deliver(void *argument)
{
	struct perfmon_eventset *set = argument;
	struct pollfd fds[1 + set->group_count];

	fds[0] = (struct pollfd){ set->overflow.stop_fd, POLLIN, 0 };
	for (size_t i = 0; i < set->group_count; i++)
		fds[1 + i] = (struct pollfd){ set->groups[i].events[0] == set->overflow.event
						      ? set->groups[i].group.counters[0].fd
						      : -1,
					      POLLIN, 0 };
	while (!fds[0].revents && (poll(fds, 1 + set->group_count, -1) >= 0 || errno == EINTR)) {
		for (size_t i = 0; i < set->group_count; i++) {
			const struct perfmon_counter *counter = set->groups[i].group.counters;
			struct perf_event_mmap_page *page =
				(struct perf_event_mmap_page *)counter->page;

			if (fds[1 + i].fd >= 0 && page)
				perfmon_ring_drain(page, counter->ring_pages,
						   perfmon_ring_head(page), on_record,
						   &set->overflow);
			/* Its thread has exited. */
			if (fds[1 + i].revents & POLLHUP)
				fds[1 + i].fd = -1;
		}
	}
	return NULL;
}

int perfmon_overflow_start(struct perfmon_eventset *set, struct perfmon_error *err)
{
	if (!set->overflow.period)
		return 0;
	set->overflow.stop_fd = eventfd(0, EFD_CLOEXEC);
	int rc = set->overflow.stop_fd < 0 ? -errno
					   : perfmon_spawn(&set->overflow.thread, 0, deliver, set);

	if (rc && set->overflow.stop_fd >= 0)
		close(set->overflow.stop_fd);
	return rc ? perfmon_fail(err, rc, "cannot start the thread for the callback: %s",
				 strerror(-rc))
		  : 0;
}

void perfmon_overflow_stop(struct perfmon_eventset *set)
{
	if (!set->overflow.period)
		return;
	eventfd_write(set->overflow.stop_fd, 1);
	pthread_join(set->overflow.thread, NULL);
	close(set->overflow.stop_fd);
}
