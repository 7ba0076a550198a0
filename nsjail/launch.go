package nsjail

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/engines/promise"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/guard"
	"github.com/cordon/cordon/internal/limits"
	"github.com/cordon/cordon/internal/network/proxy"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/sandbox/pid1"
	"github.com/cordon/cordon/internal/store/caches"
	"github.com/cordon/cordon/internal/wire"
	"github.com/cordon/cordon/mounts"
	"github.com/cordon/cordon/netns"
	"github.com/cordon/cordon/profiles"
	"github.com/cordon/cordon/seccomp"
)

// wish says which sandbox to launch.
type wish struct {
	profile *profiles.Profile
	host    plan.Host
	// stage is nil unless the sandbox is staged.
	stage *stage
	// birth, if set, was begun on a guess. The launch takes it over.
	birth *birth
	// streams are what Landlock lets commands open again, as /dev/stdout and the like.
	streams []int
	// unwatched says that no command's calls will be watched.
	unwatched bool
	// session is nil for a sandbox that runs one command.
	session *lasting
	// gateway asks for one even if the network is off, to hear the names that are looked up and to serve a later grant.
	gateway bool
	// offline says that the profile's empty allow list stands for no network.
	offline bool
}

// launch is one sandbox: its init, and what the host keeps for it.
type launch struct {
	wish
	plan *plan.Plan
	// filter is the built-in one, and ownFilter the user's.
	filter, ownFilter seccomp.Program

	guard   *guard.Guard
	lease   *caches.Lease
	release func() error
	proxy   *proxy.Server
	limits  *limits.Group
	// route says how the network was reached, and why not by the veth.
	route netns.Sockets
	// fallbacks names the mounts that had to be made another way.
	fallbacks string
	breach    chan error

	init    int
	control wire.Conn
	// emptied is set once init is the only process left.
	emptied bool
	// deaf is set once init has failed to answer.
	deaf bool
}

// launch returns a sandbox that stands, for close to follow. It tries again where a
// path changed between the planning and the mounting. planned is called while init is at work.
func (w wish) launch(result *Result, planned func()) (*launch, error) {
	// An empty allow list lets as little out as no network does.
	if gated := *w.profile; w.gateway && gated.Network == profiles.NetworkNone && promise.For(w.profile) == promise.Namespaces {
		gated.Network, gated.Allow, gated.Engine = profiles.NetworkAllow, nil, profiles.EngineNamespaces
		trial := w
		trial.profile, trial.offline, w.birth = &gated, true, nil
		if l, err := trial.launch(result, planned); err == nil { // if not, the profile as it is tells why
			return l, nil
		}
	}
	const attempts = 4
	for attempt := 1; ; attempt++ {
		l := &launch{wish: w, breach: make(chan error, 1)}
		w.birth = nil
		err := l.open(planned)
		if err == nil {
			return l, nil
		}
		l.close(result)
		if attempt == attempts || !errors.Is(err, mounts.ErrChanged) {
			return w.fallBack(err, result, planned)
		}
	}
}

func (l *launch) open(planned func()) (err error) {
	if l.birth == nil || l.birth.shape != l.shape() {
		l.birth.end(false)
		if l.birth, err = l.shape().begin(); err != nil {
			return err
		}
	}
	l.control = l.birth.control
	l.host.RunID = strconv.Itoa(os.Getpid()) + "-" + strconv.FormatInt(time.Now().UnixNano(), 36)
	err = l.prepare()
	<-l.birth.born
	l.init = l.birth.pid
	if l.birth.err != nil && (err == nil || errors.Is(err, errInitDied)) {
		return l.birth.err
	} else if err != nil {
		return err
	}
	if l.guard != nil {
		l.guard.Witness(l.init)
	}
	planned()
	if l.stage != nil {
		if err := l.stage.Watch(l.init); err != nil {
			return err
		}
	}
	if l.limits, err = openLimits(l.profile, l.initProcess()); err != nil {
		return err
	}
	if l.lease != nil {
		l.lease.Tidy()
	}
	return l.awaitReady()
}

// confined says whether the sandbox has any wall.
func (w *wish) confined() bool { return w.profile.Engine != profiles.EngineHost }

func (w *wish) shape() shape {
	return shape{w.first(), w.isolated()}
}

// prepare plans the sandbox, makes what the plan needs on the host, and sends it to init.
func (l *launch) prepare() (err error) {
	if l.plan, err = plan.Make(l.profile, l.host); err != nil {
		return err
	}
	spec := pid1.Spec{
		Isolated: l.isolated(), Confined: l.confined(), Session: l.session != nil, UID: l.host.UID, GID: os.Getegid(), AsRoot: l.plan.AsRoot,
		OwnNetwork: !l.plan.Network.Shared, Network: l.plan.Network.Config, Landlock: l.plan.Landlock,
	}
	if l.plan.Hold != nil {
		if spec.Mounts, l.release, err = l.plan.Hold(); err != nil {
			return err
		}
	}
	if !spec.Confined {
		return l.send(&spec)
	}
	if l.filter, l.ownFilter, err = filters(l.profile, *l.host.State); err != nil {
		return err
	}
	spec.Filter = l.filter
	if l.stage != nil {
		if err := l.stage.Begin(l.plan.Staging); err != nil {
			return err
		}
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
	defer func() { closeAll(trees) }()
	for _, remap := range l.plan.Remaps {
		fd, err := mounts.Remap(remap.Path, remap.Inode, remap.UID, remap.GID)
		if err != nil {
			return fault.WithFix(fmt.Errorf("root cannot act as uid %d, which owns %s, without an idmapped mount: %w", remap.UID, remap.Path, err),
				fmt.Sprintf("run cordon as uid %d, or chown -R root %s", remap.UID, fault.ShellWord(remap.Path)))
		}
		trees = append(trees, fd)
	}
	spec.Mounts = slices.Concat(spec.Mounts, l.lease.Mounts, l.plan.Mounts)
	if l.session != nil {
		trees = l.session.lend(&spec, trees)
	}
	if err := l.fit(&spec); err != nil {
		return err
	}
	spec.Streams, spec.FilterFirst = len(l.streams), l.unwatched && spec.Runtime == pid1.NoRuntime
	if err := l.send(&spec, slices.Concat(l.streams, trees)...); err != nil {
		return err
	}
	return l.guard.Watch(func(err error) {
		// From here, since the supervisor's own loop may be held up by its terminal.
		l.breach <- err
		_ = unix.Shutdown(int(l.control), unix.SHUT_WR) // init then ends every process
	})
}

// awaitReady waits until the sandbox stands.
func (l *launch) awaitReady() error {
	event, fds, err := l.answer()
	if err != nil {
		return err
	} else if event.Kind != pid1.Ready {
		return explainSetup(event)
	}
	l.limits.Ready()
	l.route, l.fallbacks = event.Sockets, event.Text
	sockets := min(len(event.Sockets.Kinds), len(fds))
	event.Sockets.FDs = fds[:sockets]
	if l.session != nil {
		l.session.keep(fds[sockets:])
	}
	if l.proxy != nil {
		if err := l.proxy.Attach(event.Sockets); err != nil {
			return fmt.Errorf("start the proxy: %w", err)
		}
	}
	return nil
}

var errInitDied = fault.New("init died before the command could run", "run cordon doctor")

// send gives init a message. If init has gone, the error is the reason that it left behind.
func (l *launch) send(m wire.Message, fds ...int) error {
	switch err := l.control.Send(m, fds...); {
	case err == nil:
		return nil
	case len(l.breach) > 0:
		return l.breached()
	case !errors.Is(err, unix.EPIPE) && !errors.Is(err, unix.ECONNRESET):
		return fmt.Errorf("send to init: %w", err)
	}
	event, _, err := l.answer()
	l.deaf = true
	if err != nil {
		return err
	}
	return explainSetup(event)
}

// answer returns what init has to say on its own socket.
func (l *launch) answer() (event pid1.Event, fds []int, err error) {
	fds, err = l.control.Receive(&event)
	l.deaf = err != nil
	if errors.Is(err, io.EOF) {
		err = errInitDied
	}
	return event, fds, err
}

// ask sends init a request, and returns its answer.
func (l *launch) ask(request *pid1.Request) (pid1.Event, []int, error) {
	if err := l.send(request); err != nil {
		return pid1.Event{}, nil, err
	}
	return l.answer()
}

// terminal returns the master and the peer of a new terminal of the sandbox's.
func (l *launch) terminal() ([]int, error) {
	event, fds, err := l.ask(&pid1.Request{Verb: pid1.Terminal})
	if err == nil && len(fds) != 2 {
		err = fmt.Errorf("open a private terminal: %w", explainSetup(event))
	}
	return fds, err
}

// deathMillis is how long init has to end the others, before it is killed itself.
const deathMillis = 5000

// kill returns when nothing of the sandbox runs. Init is asked first: it may be moving a folder, or not be pid 1.
func (l *launch) kill() {
	if l.init == 0 || l.emptied {
		return
	}
	_ = unix.Shutdown(int(l.control), unix.SHUT_WR)
	for gone := []unix.PollFd{{Fd: int32(l.control), Events: unix.POLLRDHUP}}; ; {
		if _, err := unix.Poll(gone, deathMillis); err != unix.EINTR {
			break
		}
	}
	if l.first() != pid1.WardenName { // which ends by itself, after all the others
		_ = unix.Kill(l.init, unix.SIGKILL) // the kernel ends the namespace with it
	}
	reap(l.init)
	l.init = 0
}

// close ends what is left of the sandbox, and then looks after what it wrote.
func (l *launch) close(result *Result) {
	l.kill()
	if l.guard != nil {
		notes, err := l.guard.End()
		result.note(notes...)
		if err != nil {
			result.fail(fault.WithFix(fmt.Errorf("cannot clean up the workspace: %w", err), "look at that path before host tools do; the next run tries again"))
		}
	}
	if l.proxy != nil {
		l.proxy.Close()
	}
	if l.lease != nil {
		if err := l.lease.Release(); err != nil {
			result.note(fmt.Errorf("cannot keep this run's caches: %w", err))
		}
	}
	if l.release != nil {
		result.fail(l.release())
	}
	result.note(l.limits.Close())
	l.birth.end(l.init == 0)
}

func reap(pid int) {
	for {
		if _, err := unix.Wait4(pid, nil, 0, nil); !errors.Is(err, unix.EINTR) {
			return
		}
	}
}

func closeAll(fds []int) {
	for _, fd := range fds {
		_ = unix.Close(fd) // whoever needs one has a copy
	}
}
