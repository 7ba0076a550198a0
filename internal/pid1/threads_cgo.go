package pid1

/*
#define _GNU_SOURCE
#include <errno.h>
#include <linux/capability.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static sem_t answered;
static volatile sig_atomic_t failure;

static void clear_own(int unused) {
	struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
	struct __user_cap_data_struct none[2] = {{0}};
	int saved = errno;
	if (syscall(SYS_capset, &header, none) != 0)
		failure = errno;
	errno = saved;
	sem_post(&answered);
}

// This is pid 1 and it has not forked, so every id in its namespace is one of
// its threads, and they were handed out in order. A thread's children thus
// come after it: once it has answered, they exist or will inherit nothing.
static int clear_all(void) {
	struct sigaction action = {.sa_handler = clear_own, .sa_flags = SA_ONSTACK | SA_RESTART};
	if (getpid() != 1)
		return EINVAL;
	if (sem_init(&answered, 0, 0) != 0 || sigaction(SIGRTMAX, &action, NULL) != 0)
		return errno;
	for (int tid = 1, gone = 0; gone < 32; tid++) {
		if (syscall(SYS_tgkill, 1, tid, SIGRTMAX) != 0) {
			if (errno != ESRCH)
				return errno;
			gone++;
			continue;
		}
		gone = 0;
		// A thread that is exiting never answers.
		for (;;) {
			struct timespec soon;
			clock_gettime(CLOCK_REALTIME, &soon);
			if ((soon.tv_nsec += 200000) >= 1000000000)
				soon.tv_sec++, soon.tv_nsec = 0;
			if (sem_timedwait(&answered, &soon) == 0 || syscall(SYS_tgkill, 1, tid, 0) != 0)
				break;
		}
	}
	return failure;
}
*/
import "C"

import "syscall"

// clearCapabilitiesOnAllThreads is for a build with cgo, which Go makes by
// default where there is a C compiler, because package net is linked. The
// runtime's own way to reach every thread refuses to work then.
func clearCapabilitiesOnAllThreads() error {
	if errno := C.clear_all(); errno != 0 {
		return syscall.Errno(errno)
	}
	return nil
}
