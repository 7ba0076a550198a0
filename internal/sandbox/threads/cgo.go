package threads

/*
#define _GNU_SOURCE
#include <errno.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

// The kernel never sends this one, and no thread of Go's keeps it blocked, as that of os/signal does most others.
#define CALL_SIGNAL SIGSTKFLT

static sem_t answered;
static volatile sig_atomic_t failure;
static volatile long call[3];

static void call_own(int unused) {
	int saved = errno;
	if (syscall(call[0], call[1], call[2], 0L, 0L, 0L) != 0)
		failure = errno;
	errno = saved;
	sem_post(&answered);
}

// call_on returns when the thread has made the call, or has ended.
static int call_on(int tid, long number, long a, long b) {
	struct sigaction before, action = {.sa_handler = call_own, .sa_flags = SA_ONSTACK | SA_RESTART};
	call[0] = number, call[1] = a, call[2] = b, failure = 0;
	if (sem_init(&answered, 0, 0) != 0 || sigaction(CALL_SIGNAL, &action, &before) != 0)
		return errno;
	// A thread that is exiting never answers.
	for (int signal = CALL_SIGNAL;; signal = 0) {
		if (syscall(SYS_tgkill, getpid(), tid, signal) != 0) {
			if (errno != ESRCH)
				failure = errno;
			break;
		}
		struct timespec soon;
		clock_gettime(CLOCK_REALTIME, &soon);
		if ((soon.tv_nsec += 200000) >= 1000000000)
			soon.tv_sec++, soon.tv_nsec = 0;
		if (sem_timedwait(&answered, &soon) == 0)
			break;
	}
	sigaction(CALL_SIGNAL, &before, NULL);
	return failure;
}
*/
import "C"

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"syscall"
)

// pinnedProc is this process's folder in the /proc that it started with.
var pinnedProc *os.Root

// PinProc lets Run work in a view that hides that folder. unpin must be called before a command starts.
func PinProc() (unpin func()) {
	pinnedProc, _ = os.OpenRoot("/proc/self") // onAllThreads reports it if there is no other
	return func() {
		if pinnedProc != nil {
			_ = pinnedProc.Close()
			pinnedProc = nil
		}
	}
}

// onAllThreads is for a build with cgo, which Go makes by
// default where there is a C compiler, because package net is linked. The
// runtime's own way to reach every thread refuses to work then.
func onAllThreads(number, a, b uintptr) error {
	proc := os.DirFS("/proc/self")
	self, _ := os.Readlink("/proc/self")
	_, err := fs.Stat(proc, "task")
	sameIDs := err == nil && self == strconv.Itoa(os.Getpid())
	if !sameIDs && pinnedProc != nil {
		proc = pinnedProc.FS()
	}
	// Once a thread has answered, its children are listed or will inherit the change.
	// So a listing with no new thread in it is the last.
	done := map[string]bool{}
	for known := -1; known != len(done); {
		known = len(done)
		threads, err := fs.ReadDir(proc, "task")
		if err != nil {
			return err
		}
		for _, thread := range threads {
			if done[thread.Name()] {
				continue
			}
			done[thread.Name()] = true
			tid, err := strconv.Atoi(thread.Name())
			if !sameIDs {
				tid, err = innermostID(proc, thread.Name())
			}
			if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ESRCH) {
				continue
			}
			if err != nil {
				return err
			}
			if errno := C.call_on(C.int(tid), C.long(number), C.long(a), C.long(b)); errno != 0 {
				return syscall.Errno(errno)
			}
		}
	}
	return nil
}

// innermostID returns a thread's id in its own pid namespace, from the /proc of an outer one.
func innermostID(proc fs.FS, name string) (int, error) {
	status, err := fs.ReadFile(proc, "task/"+name+"/status")
	if err != nil {
		return 0, err
	}
	for line := range strings.Lines(string(status)) {
		if ids := strings.Fields(line); len(ids) > 1 && ids[0] == "NSpid:" {
			return strconv.Atoi(ids[len(ids)-1])
		}
	}
	return 0, fmt.Errorf("thread %s has no NSpid", name)
}
