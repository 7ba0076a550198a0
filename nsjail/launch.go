package nsjail

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/caches"
	"github.com/cordon/cordon/internal/changes"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/guard"
	"github.com/cordon/cordon/internal/pid1"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/terminal"
	"github.com/cordon/cordon/internal/wire"
	"github.com/cordon/cordon/mounts"
	"github.com/cordon/cordon/netns"
	"github.com/cordon/cordon/netns/proxy"
	"github.com/cordon/cordon/profiles"
)

// launch is one attempt to run a Cmd.
type launch struct {
	*Cmd
	profile *profiles.Profile
	host    plan.Host
	// stage is nil unless the run is staged.
	stage *changes.Store

	plan  *plan.Plan
	guard *guard.Guard
	lease *caches.Lease
	relay *terminal.Relay
	proxy *proxy.Server
	// route says how the network was reached, and why not by the veth.
	route  netns.Sockets
	breach chan error
	watch
	// beforeRename, if prepare has set it by the time it chooses the filters, is
	// called before a folder is renamed. See observe.Config.
	beforeRename func(dir int, name, path string)

	init    int
	control wire.Conn
	// started is set once the command may have run; emptied, once init is the only process left.
	started, emptied bool
}

func (l *launch) run() (result Result, err error) {
	ours, theirs, err := wire.Pair()
	if err != nil {
		return Result{}, err
	}
	defer ours.Close()
	l.control, l.relay, l.breach = ours, terminal.Find(), make(chan error, 1)
	l.host.RunID = strconv.Itoa(os.Getpid()) + "-" + strconv.FormatInt(time.Now().UnixNano(), 36)

	// Making namespaces and starting a second Go runtime take as long as planning.
	prepared := make(chan error, 1)
	go func() { prepared <- l.prepare() }()
	spawnErr := l.spawn(theirs)
	theirs.Close()
	err = <-prepared
	if l.stage != nil && err == nil && spawnErr == nil {
		err = l.stage.Watch(l.init)
	}
	signals := catchSignals()
	defer func() {
		err = errors.Join(err, l.cleanUp())
		if result.route = l.route; l.proxy != nil && result.ExitCode != 0 {
			l.warn(l.networkNotes()...)
		}
		l.account(&result)
	}()
	if spawnErr != nil && (err == nil || errors.Is(err, unix.EPIPE)) {
		return Result{}, spawnErr
	} else if err != nil {
		return Result{}, err
	}
	if l.lease != nil {
		l.lease.Tidy()
	}
	return l.supervise(signals)
}

// spawn starts init in its namespaces, with no variable of the caller's.
func (l *launch) spawn(control wire.Conn) (err error) {
	attr := &syscall.SysProcAttr{Setsid: true}
	if l.profile.Engine != profiles.EngineHost {
		attr.Cloneflags = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP
		if l.profile.Network != profiles.NetworkHost {
			attr.Cloneflags |= unix.CLONE_NEWNET
		}
		// Only ambient capabilities outlast an exec by a uid that is not root in the namespace.
		attr.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_NET_BIND_SERVICE, unix.CAP_SETPCAP, unix.CAP_DAC_OVERRIDE, unix.CAP_SETFCAP}
		attr.Pdeathsig = unix.SIGKILL
	}
	l.init, err = syscall.ForkExec("/proc/self/exe", []string{pid1.Name}, &syscall.ProcAttr{
		Files: []uintptr{0, 1, 2, uintptr(control)}, Sys: attr,
	})
	if err != nil {
		return explainNamespaces(err, "/")
	}
	return nil
}

// prepare plans the run, makes what the plan needs on the host, and sends it to init.
func (l *launch) prepare() (err error) {
	if l.plan, err = plan.Make(l.profile, l.host); err != nil {
		return err
	}
	spec := pid1.Spec{
		Isolated: l.plan.Isolated, UID: l.host.UID, GID: os.Getegid(),
		OwnNetwork: !l.plan.Network.Shared, Network: l.plan.Network.Config,
		Landlock: l.plan.Landlock, Dir: l.plan.Dir, Command: pid1.Command{Args: l.Args, Env: l.plan.Env},
	}
	if l.relay != nil {
		spec.Terminals = l.relay.FDs
	}
	if !l.plan.Isolated {
		return l.control.Send(&spec)
	}
	if spec.Filter, spec.Command.Filter, err = filters(l.profile, *l.host.State); err != nil {
		return err
	}
	if l.stage != nil {
		if err := l.stage.Begin(l.plan.Staging); err != nil {
			return err
		}
		l.beforeRename = l.loosen
	}
	if err := l.prepareWatch(&spec); err != nil {
		return err
	}
	if network := l.plan.Network; network.Proxied() {
		if l.proxy, err = proxy.Start(proxy.Config{Policy: network.Policy, Publish: network.Config.Publish, Env: l.host.Env}); err != nil {
			return err
		}
	}
	if l.lease, err = l.plan.Caches.Acquire(*l.host.State); err != nil {
		return err
	}
	if l.guard, err = guard.Begin(*l.host.State, l.host.RunID, l.plan.Guard, l.plan.Scratch); err != nil {
		return fmt.Errorf("prepare the run: %w", err)
	}
	var trees []int
	defer func() {
		for _, fd := range trees {
			_ = unix.Close(fd) // init has its copy
		}
	}()
	for _, remap := range l.plan.Remaps {
		fd, err := mounts.Remap(remap.Path, remap.Inode, remap.UID, remap.GID)
		if err != nil {
			return fault.WithFix(fmt.Errorf("root cannot act as uid %d, which owns %s, without an idmapped mount: %w", remap.UID, remap.Path, err),
				fmt.Sprintf("run cordon as uid %d, or chown -R root %s", remap.UID, fault.ShellWord(remap.Path)))
		}
		trees = append(trees, fd)
	}
	spec.Mounts = slices.Concat(l.lease.Mounts, l.plan.Mounts)
	if err := l.control.Send(&spec, trees...); err != nil {
		return fmt.Errorf("send the plan: %w", err)
	}
	return l.guard.Watch(func(err error) {
		// From here, since the supervisor's own loop may be held up by its terminal.
		l.breach <- err
		_ = unix.Shutdown(int(l.control), unix.SHUT_WR) // init then ends every process
	})
}

// awaitReady waits until the sandbox stands.
func (l *launch) awaitReady() (fallbacks string, err error) {
	var event pid1.Event
	fds, err := l.control.Receive(&event)
	switch {
	case errors.Is(err, io.EOF):
		return "", fault.New("init died while it set the sandbox up", "run cordon doctor")
	case err != nil:
		return "", err
	case event.Kind != pid1.Ready:
		return "", explainSetup(event)
	}
	if fds, err = l.startWatch(event, fds); err != nil {
		return "", err
	}
	l.route = event.Sockets
	if l.relay != nil {
		fds, event.Sockets.FDs = fds[:1], fds[1:]
	} else {
		event.Sockets.FDs = fds
	}
	if l.proxy != nil {
		if err := l.proxy.Attach(event.Sockets); err != nil {
			return "", fmt.Errorf("start the proxy: %w", err)
		}
	}
	if l.relay != nil {
		err = l.relay.Attach(fds[0])
	}
	return event.Text, err
}

// cleanUp ends what is left of the sandbox, and then looks after what it wrote.
func (l *launch) cleanUp() (err error) {
	if l.init != 0 && !l.emptied {
		if l.profile.Engine == profiles.EngineHost {
			_ = unix.Shutdown(int(l.control), unix.SHUT_WR)
		} else {
			_ = unix.Kill(l.init, unix.SIGKILL) // the kernel ends the namespace with it
		}
		l.reap()
	}
	l.stopWatch()
	if l.guard != nil {
		notes, endErr := l.guard.End()
		if l.warn(notes...); endErr != nil {
			err = fault.WithFix(fmt.Errorf("cannot clean up the workspace: %w", endErr), "look at that path before host tools do; the next run tries again")
		}
	}
	if l.proxy != nil {
		l.proxy.Close()
	}
	if l.lease != nil {
		if releaseErr := l.lease.Release(); releaseErr != nil {
			l.warn(fmt.Errorf("cannot keep this run's caches: %w", releaseErr))
		}
	}
	if l.emptied && l.Observe != ObserveNothing {
		l.reap() // for its usage
	} else if l.emptied {
		// The kernel takes a millisecond or two over the namespaces. A program
		// that exits now leaves init, which can run nothing more, to be reaped for it.
		go l.reap()
	}
	return err
}

func (l *launch) reap() {
	for {
		if _, err := unix.Wait4(l.init, nil, 0, &l.usage); !errors.Is(err, unix.EINTR) {
			return
		}
	}
}
