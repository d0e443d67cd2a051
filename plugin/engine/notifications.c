/* Carries notifications from whichever thread saw them to the one that serves clients. */
#include "engine/engine.h"

#include "base/system.h"

/* Ten seconds of the shortest intervals. Beyond that the oldest give way. */
enum {
	CAPACITY = 1024
};

static pthread_mutex_t lock;
static struct perfmon_notification queue[CAPACITY];
static size_t added, taken;
static void (*wake_server)(void);

void perfmon_notifications_listen(void (*wake)(void))
{
	perfmon_mutex_init(&lock);
	added = taken = 0;
	PERFMON_RELEASE(wake_server, wake);
}

void perfmon_notify(struct perfmon_notification notification)
{
	void (*wake)(void) = PERFMON_ACQUIRE(wake_server);

	if (!wake)
		return;
	pthread_mutex_lock(&lock);
	taken += added - taken == CAPACITY;
	queue[added++ % CAPACITY] = notification;
	pthread_mutex_unlock(&lock);
	wake();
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
