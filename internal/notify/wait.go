package notify

import (
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// SignalPoll is how often a call that blocks asks for its Interruption. Once a call is received, only a fatal signal
	// wakes its caller.
	SignalPoll = 25 * time.Millisecond
	// ErrRestart is the kernel's ERESTARTSYS: the call is made again after the handler, or fails with EINTR.
	ErrRestart = unix.Errno(512)
)

// Interruption returns what a call that blocks is to end with: ESRCH if the caller has gone, ErrRestart if it has
// a signal to take, and nil if it is to wait on.
func (c *Call) Interruption() error {
	switch {
	case !c.Waiting():
		return unix.ESRCH
	case c.signalled():
		return ErrRestart
	}
	return nil
}

// signalled reports whether the caller would now leave a wait in the kernel, to take a signal or to stop.
// Only then may its call end with ERESTARTSYS, which it would otherwise see.
func (c *Call) signalled() bool {
	s := c.status()
	isPending := func(set string) bool {
		pending, _ := strconv.ParseUint(s.field(set), 16, 64) // none, if it has gone
		blocked, _ := strconv.ParseUint(s.field("SigBlk"), 16, 64)
		return pending&^blocked != 0
	}
	if isPending("SigPnd") || isPending("ShdPnd") && s.field("Threads") == "1" {
		return true
	}
	// The kernel picks one thread for a signal to the process. A caller that it has woken waits on in state D.
	if !strings.HasPrefix(s.field("State"), "D") {
		return false
	}
	if isPending("ShdPnd") {
		return true
	}
	process, _ := os.ReadFile("/proc/" + s.field("Tgid") + "/status") // none, if it has gone
	return strings.HasPrefix(status(process).field("State"), "T")
}
