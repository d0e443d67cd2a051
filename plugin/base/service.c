#include "base/service.h"

#include <signal.h>
#include <string.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_t services[4];
static size_t service_count;
static cpu_set_t service_cpus;

int perfmon_spawn(pthread_t *thread, const cpu_set_t *cpus, void *(*body)(void *), void *argument)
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
	pthread_attr_setinheritsched(&attributes, PTHREAD_EXPLICIT_SCHED);
	if (!rc && cpus)
		rc = pthread_attr_setaffinity_np(&attributes, sizeof(*cpus), cpus);
	if (!rc)
		rc = pthread_create(thread, &attributes, body, argument);
	pthread_attr_destroy(&attributes);
	return -rc;
}

int perfmon_service_start(const char *name, void *(*body)(void *), void *argument,
			  struct perfmon_error *err)
{
	pthread_t thread = { 0 };

	pthread_mutex_lock(&lock);
	int rc = perfmon_spawn(&thread, CPU_COUNT(&service_cpus) ? &service_cpus : NULL, body,
			       argument);

	if (!rc) {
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
