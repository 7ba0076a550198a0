package pid1

import (
	"errors"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/sandbox/landlock"
	"github.com/cordon/cordon/internal/sandbox/protocol"
	"github.com/cordon/cordon/internal/sandbox/spawn"
	"github.com/cordon/cordon/internal/sandbox/threads"
)

// Watchdog is the main function of init's parent under the landlock engine. There init is not pid 1 and shares the
// commands' Landlock domain, so they can kill or stop it. The watchdog is outside that domain, and then ends them all.
func Watchdog() error {
	var outside sandbox
	drop := spawn.Drop{StayDumpable: true, MayLackSetpcap: true}
	err := errors.Join(unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0), outside.withstandSignals(), threads.Run(drop.Calls()...))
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
	outside.endAll()
	return nil
}

// reserveTerminal opens the first terminal ahead of Landlock, where /dev/pts is
// the host's and closed. A rule then lets the command open it again, as /dev/stderr.
func (s *sandbox) reserveTerminal() {
	if s.Isolated {
		return
	}
	ends, err := openTerminal()
	if err != nil {
		return // nextTerminal meets it again, if one is wanted
	}
	s.reserved = ends
	if number, err := unix.IoctlGetUint32(ends[0], unix.TIOCGPTN); err == nil {
		s.Landlock.Rules = append(s.Landlock.Rules, landlock.Rule{Path: "/dev/pts/" + strconv.Itoa(int(number)), Rights: landlock.Write | landlock.Optional})
	}
}

// nextTerminal is openTerminal for the confined thread.
func (s *sandbox) nextTerminal() (ends []int, err error) {
	ends, s.reserved = s.reserved, nil
	if ends != nil {
		return ends, nil
	}
	// Landlock binds one thread, and the runtime makes no other from a locked one.
	done := make(chan struct{})
	go func() {
		defer close(done)
		ends, err = openTerminal()
	}()
	<-done
	return ends, err
}
