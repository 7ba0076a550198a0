package bwrap

import (
	"cmp"
	"errors"
	"io/fs"
	"path"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/sandbox/spawn"
	"github.com/cordon/cordon/mounts"
)

// message is an error in bubblewrap's words, capitals included, since callers match them.
type message string

func (m message) Error() string { return string(m) }

const (
	version = "bubblewrap 0.12.0\n"

	loadingFilter = "prctl(PR_SET_SECCOMP)"
	badFilter     = "Unable to set up system call filtering as requested: prctl(PR_SET_SECCOMP) reported EINVAL. " +
		"(Hint: this requires a kernel configured with CONFIG_SECCOMP and CONFIG_SECCOMP_FILTER.)"
)

func usage(name string) string {
	var text strings.Builder
	text.WriteString("usage: " + name + " [OPTIONS...] [--] COMMAND [ARGS...]\n\n")
	for _, o := range options {
		head := o.name + " " + o.operands
		text.WriteString("    " + head + strings.Repeat(" ", max(29-len(head), 1)) + o.help + "\n")
	}
	return text.String()
}

func write(fd int, text string) error {
	for data := []byte(text); len(data) > 0; {
		n, err := unix.Write(fd, data)
		if err != nil {
			return err
		}
		data = data[n:]
	}
	return nil
}

// logger writes diagnostics, with their syslog levels if asked.
type logger struct{ levels bool }

func (l *logger) print(level, text string) {
	if !l.levels {
		level = ""
	}
	_ = write(2, level+"bwrap: "+text+"\n") // there is nowhere else to say it
}

func (l *logger) warn(text string) { l.print("<4>", text) }

func (l *logger) fail(err error) {
	failure, ok := errors.AsType[*spawn.Failure](err)
	switch {
	case !ok:
		l.print("<3>", err.Error())
	case failure.Errno == 0:
		l.print("<3>", failure.What)
	case failure.Errno == unix.EINVAL && failure.What == loadingFilter:
		l.print("<3>", badFilter)
	default:
		// Go's texts are the C library's, with a small first letter.
		reason := failure.Errno.Error()
		l.print("<3>", failure.What+": "+strings.ToUpper(reason[:1])+reason[1:])
	}
}

// because is nil if err is.
func because(what string, err error) error {
	if err == nil {
		return nil
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return &spawn.Failure{What: what, Errno: errno}
	}
	return message(what + ": " + err.Error())
}

func namespaceError(err error, user bool) error {
	const failed = "Creating new namespace failed"
	switch {
	case user && errors.Is(err, unix.EINVAL):
		return message(failed + ", likely because the kernel does not support user namespaces.")
	case user && errors.Is(err, unix.EPERM):
		return message("No permissions to create a new namespace, likely because the kernel does not allow non-privileged user namespaces. " +
			"`cordon doctor` gives the fix.")
	case errors.Is(err, unix.ENOSPC):
		return message(failed + ": nesting depth or /proc/sys/user/max_*_namespaces exceeded (ENOSPC)")
	}
	return because(failed, err)
}

func treeError(err error) error {
	failure, ok := errors.AsType[*mounts.Error](err)
	if !ok {
		if strings.HasPrefix(err.Error(), "make mounts") {
			return because("Failed to make / slave", err)
		}
		what, _, _ := strings.Cut(err.Error(), ":")
		return because(what, err)
	}
	op, target := &failure.Op, failure.Op.Target
	if step, ok := errors.AsType[*fs.PathError](err); ok {
		return placeError(op, step)
	}
	switch {
	case errors.Is(err, mounts.ErrChanged) && op.Flags&mounts.SameInode != 0:
		return message("Race condition binding dirfd")
	case op.Kind == mounts.Bind, op.Kind == mounts.BindCopy, op.Kind == mounts.Cover:
		return because("Can't bind mount "+cmp.Or(op.Source, "tmpfile")+" on "+target+": Unable to mount source on destination", failure.Err)
	case op.Kind == mounts.Symlink && errors.Is(err, unix.EEXIST):
		return message("Can't make symlink at " + target + ": destination exists and is not a symlink")
	case op.Kind == mounts.Symlink:
		return because("Can't make symlink at "+target, err)
	case op.Kind == mounts.Seal && errors.Is(err, unix.EINVAL):
		return message("Can't remount readonly on " + target + `: Unable to find "` + path.Join("/newroot", target) + `" in mount table`)
	case op.Kind == mounts.Seal:
		return because("Can't remount readonly on "+target, err)
	case op.Kind == mounts.Chmod:
		return because("Can't chmod 0"+strings.TrimLeft(strconv.FormatUint(uint64(op.Mode), 8), "0")+" "+target, err)
	case op.Kind == mounts.Union && errors.Is(err, unix.ELOOP):
		return message("Can't make overlay mount on " + target + ": Overlay directories may not overlap")
	case op.Kind == mounts.Union:
		return because("Can't make overlay mount on "+target, failure.Err)
	}
	return because("Can't mount "+op.Kind.String()+" on "+target, err)
}

func placeError(op *mounts.Op, step *fs.PathError) error {
	switch step.Op {
	case "mkdir":
		return because("Can't mkdir parents for "+op.Target, step.Err)
	case "create":
		return because("Can't create file "+op.Target, step.Err)
	case "open":
		return because("Can't open "+op.Target, step.Err)
	case "write":
		return because("Can't write data to file "+op.Target, step.Err)
	case "readlink":
		return message("Can't make symlink at " + op.Target + ": existing destination is " + step.Path)
	}
	switch {
	case step.Err == unix.EISDIR:
		return message("Destination is not a file " + op.Target)
	case step.Err == unix.ELOOP && op.Kind != mounts.Dir:
		return message("Can't mount on symlink destination " + op.Target)
	}
	return message("Destination is not a directory " + op.Target)
}
