package pid1

/*
#define _GNU_SOURCE
#include <errno.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static sem_t answered;
static volatile sig_atomic_t failure;
static volatile long call[3];

static void call_own(int unused) {
	int saved = errno;
	if (syscall(call[0], call[1], call[2]) != 0)
		failure = errno;
	errno = saved;
	sem_post(&answered);
}

// This is pid 1 and it has not forked, so every id in its namespace is one of
// its threads, and they were handed out in order. A thread's children thus
// come after it: once it has answered, they exist or will inherit the change.
static int call_all(long number, long a, long b) {
	struct sigaction action = {.sa_handler = call_own, .sa_flags = SA_ONSTACK | SA_RESTART};
	call[0] = number, call[1] = a, call[2] = b;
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

// onAllThreads is for a build with cgo, which Go makes by
// default where there is a C compiler, because package net is linked. The
// runtime's own way to reach every thread refuses to work then.
//
//go:uintptrescapes
func onAllThreads(number, a, b uintptr) error {
	if errno := C.call_all(C.long(number), C.long(a), C.long(b)); errno != 0 {
		return syscall.Errno(errno)
	}
	return nil
}
