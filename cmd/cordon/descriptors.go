package main

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/cli"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/nsjail"
)

// descriptors are the numbers given to --fd.
type descriptors []int

func (d *descriptors) flag() *cli.Flag {
	return cli.Value("fd", "pass the open descriptor `N` to the command", func(value string) error {
		fd, err := strconv.ParseUint(value, 10, 31)
		if err != nil {
			return errors.New("it takes one descriptor's number, and can be repeated")
		}
		*d = append(*d, int(fd))
		return nil
	})
}

// files returns Cmd.ExtraFiles: these descriptors, and the pipes that args name. It must come before any run,
// which marks every descriptor close-on-exec.
func (d descriptors) files(args []string) (files []*os.File, err error) {
	for _, fd := range d {
		if fd > 2 && !inherited(fd) {
			return nil, fault.New(fmt.Sprintf("--fd %d: that descriptor is not open", fd),
				fmt.Sprintf("open it, as in %d<file; make passes its own only to a recipe line that starts with + or has $(MAKE)", fd))
		}
	}
	for _, fd := range append(namedPipes(afterShellLine(args)), d...) {
		if fd > nsjail.MaxDescriptor {
			return nil, fault.New(
				fmt.Sprintf("descriptor %d is above %d, the highest that can be passed", fd, nsjail.MaxDescriptor),
				fmt.Sprintf("give it a lower number, as in 3<&%d", fd))
		}
		for len(files) <= fd-3 {
			files = append(files, nil)
		}
		if fd > 2 && files[fd-3] == nil {
			files[fd-3] = os.NewFile(uintptr(fd), "descriptor "+strconv.Itoa(fd))
		}
	}
	return files, nil
}

// inherited tells the caller's descriptors from the Go runtime's and cordon's own, which all close on exec.
func inherited(fd int) bool {
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
	return err == nil && flags&unix.FD_CLOEXEC == 0
}

// afterShellLine returns the arguments that follow LINE in "sh -c [--] LINE", or else all of them. The hook and
// --shell run a model's text that way, which must not get a pipe of the agent's by naming it.
func afterShellLine(args []string) []string {
	if len(args) < 3 || args[1] != "-c" || !slices.Contains([]string{"sh", "bash", "dash", "zsh"}, path.Base(args[0])) {
		return args
	}
	if args[2] == "--" {
		return args[min(4, len(args)):]
	}
	return args[3:]
}

// namedPipes returns the inherited pipes that args name, as a shell does for <(…) and >(…).
// The name may be part of an argument, as in --file=/dev/fd/63.
func namedPipes(args []string) (pipes []int) {
	for _, arg := range args {
		for _, dir := range []string{"/dev/fd/", "/proc/self/fd/"} {
			for _, after, found := strings.Cut(arg, dir); found; _, after, found = strings.Cut(after, dir) {
				number := strings.TrimSuffix(after, strings.TrimLeft(after, "0123456789"))
				fd, err := strconv.ParseUint(number, 10, 31)
				if err == nil && inherited(int(fd)) && isPipe(int(fd)) {
					pipes = append(pipes, int(fd))
				}
			}
		}
	}
	return pipes
}

func isPipe(fd int) bool {
	var st unix.Stat_t
	return unix.Fstat(fd, &st) == nil && st.Mode&unix.S_IFMT == unix.S_IFIFO
}
