package pid1

import (
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/sandbox/protocol"
	"github.com/cordon/cordon/internal/sandbox/spawn"
	"github.com/cordon/cordon/netns"
)

// start forks a command, and closes its streams and cgroups. It must be called on the confined thread.
func (s *sandbox) start(command *protocol.Command, fds []int) (*spawn.Child, error) {
	// A reader must see the end of a pipe as soon as the command closes it.
	defer closeAll(fds)
	if err := changeDir(command.Dir); err != nil {
		return nil, err
	}
	env := command.Env
	if s.network.Sockets.Route == netns.RouteLoopback {
		env = append(slices.DeleteFunc(env, func(variable string) bool {
			name, _, _ := strings.Cut(variable, "=")
			return netns.IsProxyVariable(name)
		}), s.Network.ProxyEnv()...)
	}
	// As a shell would find it, in the sandbox's view.
	path, err := lookPath(command.Args[0], env)
	if err == nil && s.Session {
		err = unix.Access(path, unix.X_OK) // before it is said to have started
	}
	if err != nil {
		return nil, &stepError{protocol.StepExec, err}
	}
	extra, cgroups := fds[3:][:len(command.Descriptors)], fds[3+len(command.Descriptors):]
	process := spawn.Command{
		Program: spawn.Program{Paths: []string{path}, Args: command.Args, Env: env},
		Files:   fds[:3], Terminals: command.Terminals, Cgroups: cgroups,
		Umask: command.Umask, Ignored: command.Ignored, Limits: []spawn.Limit{spawn.FileLimit()},
		Watching: command.Watching, Unwatched: s.Filter, Filters: command.Filters,
		MustWatch: command.MustWatch, WatchesExec: command.WatchesExec, Measured: command.Measured,
		Subreaper: s.Session, DieWithParent: !s.Isolated,
	}
	for i, number := range command.Descriptors {
		process.Extra = append(process.Extra, spawn.Descriptor{FD: extra[i], Number: number})
	}
	if looksLikeText(path) {
		process.ShellArgs = []string{"sh", "--"}
	}
	if n := command.Processes; n > 0 {
		process.Limits = append(process.Limits, spawn.Limit{Resource: unix.RLIMIT_NPROC, Rlimit: unix.Rlimit{Cur: n, Max: n}})
	}
	if s.Runtime != protocol.NoRuntime {
		handover, err := s.handOver(command, &process)
		if err != nil {
			return nil, fmt.Errorf("hand the command to the runtime: %w", err)
		}
		defer func() { _ = handover.Close() }()
	}
	if process.Terminals != 0 && !s.Session {
		if err := unix.IoctlSetInt(fds[bits.TrailingZeros8(process.Terminals)], unix.TIOCSCTTY, 0); err != nil {
			return nil, fmt.Errorf("take the terminal: %w", err)
		}
	}
	child, err := process.Start()
	if err != nil {
		return nil, fmt.Errorf("start the command: %w", err)
	}
	return child, nil
}

// startError turns a Failed note into an error.
func startError(child *spawn.Child, note spawn.Note) error {
	if failure := child.FailedCall(note); failure != nil {
		return failure
	}
	if note.Errno == 0 {
		return &stepError{protocol.StepRuntime, errRuntime}
	}
	return &stepError{protocol.StepExec, note.Errno}
}

// changeDir takes no magic link, so the directory is inside the root (runc's
// CVE-2024-21626 went through /proc/self/fd).
func changeDir(dir string) error {
	fd, err := unix.Openat2(unix.AT_FDCWD, dir, &unix.OpenHow{
		Flags: unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_MAGICLINKS,
	})
	if err == nil {
		err = errors.Join(unix.Fchdir(fd), unix.Close(fd))
	}
	if err != nil {
		return &stepError{protocol.StepDir, fmt.Errorf("enter %s: %w", dir, err)}
	}
	return nil
}

// looksLikeText tells a script with no #! line from a program for another machine.
func looksLikeText(path string) bool {
	var st unix.Stat_t
	if unix.Stat(path, &st) != nil || st.Mode&unix.S_IFMT != unix.S_IFREG {
		return false
	}
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer func() { _ = unix.Close(fd) }()
	var head [80]byte
	n, err := unix.Read(fd, head[:])
	return err == nil && !strings.Contains(string(head[:n]), "\x00")
}

func lookPath(name string, env []string) (string, error) {
	if strings.Contains(name, "/") {
		return name, nil
	}
	err := unix.ENOENT
	for _, path := range protocol.Candidates(name, env) {
		var st unix.Stat_t
		if unix.Stat(path, &st) != nil || st.Mode&unix.S_IFMT == unix.S_IFDIR {
			continue
		}
		if unix.Access(path, unix.X_OK) == nil {
			return path, nil
		}
		err = unix.EACCES
	}
	return "", err
}
