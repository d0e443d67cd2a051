#include "engine/notifications.h"

#include <pthread.h>

/* Ten seconds of the shortest intervals. Beyond that the oldest give way. */
enum {
	CAPACITY = 1024
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct perfmon_notification queue[CAPACITY];
static size_t added, taken;
static void (*wake_server)(void);

static void add(enum perfmon_notification_kind what, uint32_t run, uint32_t interval)
{
	pthread_mutex_lock(&lock);
	taken += added - taken == CAPACITY;
	queue[added++ % CAPACITY] = (struct perfmon_notification){ what, run, interval };
	pthread_mutex_unlock(&lock);
	wake_server();
}

void perfmon_notifications_listen(void (*wake)(void))
{
	perfmon_engine_lock();
	wake_server = wake;
	perfmon_engine.listener = add;
	perfmon_engine_unlock();
}

bool perfmon_notifications_take(struct perfmon_notification *notification)
{
	pthread_mutex_lock(&lock);
	bool any = taken != added;

	if (any)
		*notification = queue[taken++ % CAPACITY];
	pthread_mutex_unlock(&lock);
	return any;
}
