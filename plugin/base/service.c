#include "base/system.h"

#include "base/clock.h"

#include <link.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
	/* A host that calls mlockall() pays for all of a stack. */
	SERVICE_STACK_BYTES = 512 << 10,
	/* glibc reserves this much, aligned, for each thread that allocates. */
	ARENA_BYTES = 64 << 20
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_t services[4];
static size_t service_count;
static cpu_set_t service_cpus;

int perfmon_spawn(pthread_t *thread, size_t stack_bytes, void *(*body)(void *), void *argument)
{
	pthread_attr_t attributes;
	sigset_t blocked;

	sigfillset(&blocked);
	/* Blocking a fault would turn the host's crash handler into a silent kill. */
	sigdelset(&blocked, SIGSEGV);
	sigdelset(&blocked, SIGBUS);
	sigdelset(&blocked, SIGILL);
	sigdelset(&blocked, SIGFPE);
	pthread_attr_init(&attributes);
	int rc = pthread_attr_setsigmask_np(&attributes, &blocked);

	/* A real-time host must not pass its priority on to us. */
	if (sched_getscheduler(0) > SCHED_OTHER &&
	    !perfmon_seccomp_kills(PERFMON_SCHED_SETSCHEDULER))
		pthread_attr_setinheritsched(&attributes, PTHREAD_EXPLICIT_SCHED);
	if (!rc && stack_bytes)
		rc = pthread_attr_setstacksize(&attributes, stack_bytes);
	if (!rc)
		rc = pthread_create(thread, &attributes, body, argument);
	pthread_attr_destroy(&attributes);
	return -rc;
}

static int add_tls_bytes(struct dl_phdr_info *file, size_t size, void *bytes)
{
	(void)size;
	for (size_t i = 0; i < file->dlpi_phnum; i++)
		if (file->dlpi_phdr[i].p_type == PT_TLS)
			*(size_t *)bytes += file->dlpi_phdr[i].p_memsz;
	return 0;
}

int perfmon_service_start(const char *name, void *(*body)(void *), void *argument,
			  struct perfmon_error *err)
{
	pthread_t thread = { 0 };
	size_t tls_bytes = 0;

	/* glibc takes the thread-local variables of the whole program out of each stack. */
	dl_iterate_phdr(add_tls_bytes, &tls_bytes);

	pthread_mutex_lock(&lock);
	int rc = perfmon_spawn(&thread, SERVICE_STACK_BYTES + tls_bytes, body, argument);

	if (!rc) {
		if (CPU_COUNT(&service_cpus))
			pthread_setaffinity_np(thread, sizeof(service_cpus), &service_cpus);
		pthread_setname_np(thread, name);
		pthread_detach(thread);
		if (service_count < PERFMON_COUNT_OF(services))
			services[service_count++] = thread;
	}
	pthread_mutex_unlock(&lock);
	if (rc)
		return perfmon_fail(
			err, rc,
			"cannot start the thread %s: %s; check the limits on threads and memory",
			name, strerror(-rc));
	return 0;
}

void perfmon_service_leave(void)
{
	pthread_mutex_lock(&lock);
	for (size_t i = service_count; i--;)
		if (pthread_equal(services[i], pthread_self()))
			services[i] = services[--service_count];
	pthread_mutex_unlock(&lock);
}

bool perfmon_services_run(void)
{
	pthread_mutex_lock(&lock);
	bool any = service_count;

	pthread_mutex_unlock(&lock);
	return any;
}

void perfmon_service_move(const cpu_set_t *cpus)
{
	pthread_mutex_lock(&lock);
	if (!CPU_EQUAL(cpus, &service_cpus)) {
		service_cpus = *cpus;
		for (size_t i = 0; i < service_count; i++)
			pthread_setaffinity_np(services[i], sizeof(*cpus), cpus);
	}
	pthread_mutex_unlock(&lock);
}

bool perfmon_is_service(pid_t tid)
{
	char name[32] = "";

	perfmon_read_line(name, sizeof(name), "/proc/self/task/%d/comm", tid);
	return !strcmp(name, PERFMON_TIMER_THREAD) || !strcmp(name, PERFMON_SERVER_THREAD) ||
	       !strcmp(name, PERFMON_WATCHDOG_THREAD);
}

double perfmon_services_cpu_seconds(void)
{
	double seconds = 0;
	clockid_t clock;

	pthread_mutex_lock(&lock);
	for (size_t i = 0; i < service_count; i++)
		if (!pthread_getcpuclockid(services[i], &clock))
			seconds += (double)perfmon_nanoseconds(clock) / 1e9;
	pthread_mutex_unlock(&lock);
	return seconds;
}

void perfmon_services_forget(void)
{
	lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	service_count = 0;
	CPU_ZERO(&service_cpus);
}

/* The reserve is the inaccessible mapping at the end of the arena that holds `allocated`. */
static void unlock_reserve_after(uintptr_t allocated)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	uintptr_t arena_end = (allocated | (ARENA_BYTES - 1)) + 1;
	char line[256], *rest;

	while (maps && fgets(line, sizeof(line), maps)) {
		uintptr_t start = strtoul(line, &rest, 16);
		uintptr_t end = *rest == '-' ? strtoul(rest + 1, &rest, 16) : 0;

		if (start > allocated && start < arena_end && end >= arena_end &&
		    !strncmp(rest, " ---p", 5))
			munlock((void *)start, arena_end - start);
	}
	if (maps)
		fclose(maps);
}

void perfmon_service_unlock_reserve(void)
{
	static __thread double checked_at = -1;
	static __thread bool done;
	struct perfmon_thread_status status;

	if (done || perfmon_seconds() < checked_at + 1)
		return;
	checked_at = perfmon_seconds();
	/* This gives the thread its arena, if it had none yet. */
	void *allocated = malloc(4096);

	perfmon_read_thread_status(&status, gettid());
	done = allocated && perfmon_status_number(&status, "VmLck") >= ARENA_BYTES >> 10;
	if (done)
		unlock_reserve_after((uintptr_t)allocated);
	free(allocated);
}

void perfmon_mutex_init(pthread_mutex_t *mutex)
{
	pthread_mutexattr_t attributes;

	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
	pthread_mutex_init(mutex, &attributes);
	pthread_mutexattr_destroy(&attributes);
}
