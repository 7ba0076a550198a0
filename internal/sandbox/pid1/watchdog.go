package pid1

import (
	"errors"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/sandbox/protocol"
	"github.com/cordon/cordon/internal/sandbox/spawn"
	"github.com/cordon/cordon/internal/sandbox/threads"
)

// Watchdog is the main function of init's parent under the landlock engine. There init is not pid 1 and shares the
// commands' Landlock domain, so they can kill or stop it. The watchdog is outside that domain, and then ends them all.
func Watchdog() error {
	var watchdog sandbox
	drop := spawn.Drop{StayDumpable: true, MayLackSetpcap: true}
	err := errors.Join(unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0), watchdog.ignoreSignals(), threads.Run(drop.Calls()...))
	pid := 0
	if err == nil {
		pid, err = syscall.ForkExec("/proc/self/exe", []string{protocol.InitName}, &syscall.ProcAttr{
			Files: []uintptr{0, 1, 2, protocol.ControlFD}, Sys: &syscall.SysProcAttr{Setsid: true},
		})
	}
	if err != nil {
		return err
	}
	closeAll([]int{0, 1, 2, protocol.ControlFD})
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		_, err = unix.Wait4(pid, nil, unix.WUNTRACED, nil)
	}
	watchdog.killAll()
	return nil
}
