package supervisor

import (
	"errors"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/observe"
	"github.com/cordon/cordon/internal/plan/engine"
	"github.com/cordon/cordon/internal/sandbox/landlock"
	"github.com/cordon/cordon/internal/sandbox/protocol"
	"github.com/cordon/cordon/internal/sandbox/spawn"
	"github.com/cordon/cordon/internal/settings"
	"github.com/cordon/cordon/internal/wire"
	"github.com/cordon/cordon/internal/workspace/broker"
	"github.com/cordon/cordon/internal/workspace/writes"
	"github.com/cordon/cordon/seccomp"
)

// noBrokerError is a launch that was planned for the broker, on a host that turns out to let none run.
type noBrokerError string

func (e noBrokerError) Error() string { return string(e) }

// underFilter returns what a seccomp filter of this process's own keeps an engine's broker from doing, or "".
func underFilter(e engine.Engine) string {
	if mode, err := unix.PrctlRetInt(unix.PR_GET_SECCOMP, 0, 0, 0, 0); err == nil && mode == 0 {
		return ""
	}
	if why := whyNoListener(); why != "" || e.InPlace() {
		return why
	}
	if _, err := unix.PidfdGetfd(-1, 0, 0); err != unix.EBADF {
		return "a seccomp filter forbids pidfd_getfd"
	}
	return ""
}

var whyNoListener = sync.OnceValue(func() string {
	if err := spawn.TryListener(); errors.Is(err, unix.EBUSY) {
		return "another program listens to cordon's system calls, as WSL2's mirrored networking does"
	} else if err != nil {
		return "a seccomp filter forbids a listener"
	}
	return ""
})

// checkReadable fails if the supervisor may not read the memory of the sandbox's processes.
func (s *Sandbox) checkReadable() error {
	if s.broker.CanReadCallers() {
		return nil
	}
	return noBrokerError("this host forbids reading a child's memory, as kernel.yama.ptrace_scope=3 does")
}

// writeHooks returns what is to see the changes of one command, or of one write by the file tools.
func (s *Sandbox) writeHooks(recorder *Recorder) (gates []writes.Gate, recorders writes.Recorders) {
	if s.git != nil {
		gates, recorders = append(gates, s.git), append(recorders, s.git)
	}
	recorders = append(recorders, recorder.hooks()...)
	if len(s.Plan.Git.Copies) > 0 {
		gates = slices.Insert(gates, 0, s.git.CopyGate(settings.Repository{}, recorders))
	}
	return s.withCheckouts(gates, recorders)
}

// prepareBroker gives the command the filter that notifies, if anything needs one.
func (t *Task) prepareBroker() (err error) {
	brokered := t.Plan.Writes.Brokered()
	if !t.Confined() || !brokered && t.Observe == observe.Nothing && t.Stage == nil ||
		slices.ContainsFunc(t.command.Filters, seccomp.Program.Traces) {
		return nil
	}
	config := observe.Config{Watch: t.Observe, Profile: t.Profile, Plan: t.Plan, Filter: t.spec.Filter, Journal: &t.journal, Log: t.log}
	config.Network = t.currentNetwork
	if t.broker.Sockets != nil {
		config.Listens = t.broker.Sockets.Listens
	}
	if t.observer, err = observe.New(config); err != nil {
		return err
	}
	command := broker.Command{Observer: t.observer, Bind: t.bind, Abort: t.abort}
	if brokered {
		command.Gates, command.Recorders = t.writeHooks(t.Recorder)
		t.planted = t.guardHost(&command)
		t.hostGuards.searchPaths.Add(searchPathIn(t.Env), t.From)
	}
	if t.Stage != nil && !brokered {
		command.BeforeRename = t.prepareRename
	}
	t.server = t.broker.NewServer(command)
	base := t.spec.Filter
	if t.spec.FilterFirst { // the command inherits it
		base = nil
	}
	t.command.MustWatch, t.command.WatchesExec = brokered, t.Observe == observe.Everything
	t.command.Watching, err = t.server.Filter(base)
	return err
}

// startBroker takes over the listener of the command's filter.
func (t *Task) startBroker(listener int) error {
	// Landlock's version stands for the kernel's: that one came with Linux 6.12.
	return t.server.Start(listener, t.Plan.Engine.Namespaces && t.Host.LandlockABI >= landlock.ScopeABI)
}

// bind has init give a socket of the command's a path.
func (t *Task) bind(socket, dir int, path string, umask uint32) error {
	ours, theirs, err := wire.Pair()
	if err != nil {
		return err
	}
	defer ours.Close()
	request := protocol.Request{Verb: protocol.Bind, Name: path, Command: protocol.Command{Umask: int(umask)}}
	err = t.sendRequest(&request, socket, dir, int(theirs))
	theirs.Close()
	var event protocol.Event
	if err == nil {
		_, err = ours.Receive(&event)
	}
	if err == nil && event.Kind == protocol.Failed {
		return event.Errno
	}
	return err
}
