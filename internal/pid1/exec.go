package pid1

import (
	"errors"
	"fmt"
	"math/bits"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/wire"
)

const (
	// execName is the argv[0] of the short-lived process that loads a user's filter.
	execName = "cordon-exec"
	// commandFD is where that process reads its Command.
	commandFD = wire.Conn(ControlFD + 1)
	// defaultPath is what execvp searches when PATH is unset.
	defaultPath = "/usr/local/bin:/usr/bin:/bin"
)

// start runs the command as the leader of a new process group.
func start(spec *Spec) (pid int, err error) {
	attr := &syscall.ProcAttr{
		Env:   spec.Command.Env,
		Files: []uintptr{0, 1, 2},
		Sys:   &syscall.SysProcAttr{Setpgid: true},
	}
	if spec.Terminals != 0 {
		attr.Sys.Foreground, attr.Sys.Ctty = true, bits.TrailingZeros8(spec.Terminals)
	}
	if !spec.Isolated {
		attr.Sys.Pdeathsig = unix.SIGKILL
	}
	if len(spec.Command.Filter) == 0 {
		err = execvp(&spec.Command, func(path string, args []string) error {
			pid, err = syscall.ForkExec(path, args, attr)
			return err
		})
		return pid, err
	}
	// Go can run nothing of ours between fork and exec, so a filter that is
	// for the command alone takes one more exec.
	ours, theirs, err := wire.Pair()
	if err != nil {
		return 0, err
	}
	defer ours.Close()
	attr.Env, attr.Files = nil, append(attr.Files, ControlFD, uintptr(theirs))
	pid, err = syscall.ForkExec("/proc/self/exe", []string{execName}, attr)
	theirs.Close()
	if err != nil {
		return 0, fmt.Errorf("start the filter loader: %w", err)
	}
	return pid, ours.Send(&spec.Command)
}

// execUnderFilter is the main function of the execName process.
func execUnderFilter() error {
	unix.CloseOnExec(ControlFD)
	unix.CloseOnExec(int(commandFD))
	var command Command
	if _, err := commandFD.Receive(&command); err != nil {
		return err
	}
	loaded := false
	return execvp(&command, func(path string, args []string) error {
		if !loaded {
			if err := command.Filter.Load(); err != nil {
				return &stepError{StepOther, fmt.Errorf("load the seccomp filter: %w", err)}
			}
			loaded = true
		}
		return syscall.Exec(path, args, command.Env)
	})
}

// execvp finds the command as a shell would, in the sandbox's view, and hands it to exec.
func execvp(command *Command, exec func(path string, args []string) error) error {
	path, err := lookPath(command.Args[0], command.Env)
	if err == nil {
		err = exec(path, command.Args)
	}
	if errors.Is(err, unix.ENOEXEC) && looksLikeText(path) {
		err = exec("/bin/sh", append([]string{"sh", "--", path}, command.Args[1:]...))
	}
	if _, isStep := errors.AsType[*stepError](err); err != nil && !isStep {
		return &stepError{StepExec, err}
	}
	return err
}

// looksLikeText tells a script with no #! line from a program for another machine.
func looksLikeText(path string) bool {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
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
	for _, path := range Candidates(name, env) {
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

// Candidates lists the files that a command name can mean, in order.
func Candidates(name string, env []string) []string {
	if strings.Contains(name, "/") {
		return []string{name}
	}
	dirs := defaultPath
	for _, variable := range env {
		if value, ok := strings.CutPrefix(variable, "PATH="); ok {
			dirs = value
		}
	}
	var paths []string
	for dir := range strings.SplitSeq(dirs, ":") {
		if dir == "" {
			dir = "."
		}
		paths = append(paths, dir+"/"+name)
	}
	return paths
}
