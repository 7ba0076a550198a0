//go:build e2e

package main

import (
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// form is a system call. args names its arguments, as sequence.add knows them.
type form struct {
	name   string
	number uintptr
	args   string
}

// kernel is the running version, such as 601 for Linux 6.1.
var kernel = func() int {
	if version, err := strconv.Atoi(os.Getenv("FILECALLS_KERNEL")); err == nil {
		return version
	}
	var name unix.Utsname
	var major, minor int
	check(unix.Uname(&name))
	must(fmt.Sscanf(unix.ByteSliceToString(name.Release[:]), "%d.%d", &major, &minor))
	return 100*major + minor
}()

// since leaves calls out on the kernels where the manual says that the broker differs.
func since(version int, list ...form) []form {
	if kernel < version {
		return nil
	}
	return list
}

var (
	openat  = form{"openat", unix.SYS_OPENAT, "dir path open-flags mode"}
	openat2 = form{"openat2", unix.SYS_OPENAT2, "dir path how"}
	linkat  = form{"linkat", unix.SYS_LINKAT, "dir path dir new-path link-flags"}
	rename2 = form{"renameat2", unix.SYS_RENAMEAT2, "dir path dir new-path rename-flags"}
)

// forms has the calls with the most cases several times.
var forms = slices.Concat(ownForms, slices.Repeat([]form{openat, openat, linkat, rename2}, 3),
	[]form{
		{"mkdirat", unix.SYS_MKDIRAT, "dir new-path folder-mode"},
		{"mknodat", unix.SYS_MKNODAT, "dir new-path node"},
		{"symlinkat", unix.SYS_SYMLINKAT, "path dir new-path"},
		{"unlinkat", unix.SYS_UNLINKAT, "dir path unlink-flags"},
		{"renameat", unix.SYS_RENAMEAT, "dir path dir new-path"},
		{"bind", unix.SYS_BIND, "socket address"},
		{"truncate", unix.SYS_TRUNCATE, "path length"},
		{"fchmod", unix.SYS_FCHMOD, "fd mode"},
		{"fchmodat", unix.SYS_FCHMODAT, "dir path mode"},
		{"fchown", unix.SYS_FCHOWN, "fd uid gid"},
		{"fchownat", unix.SYS_FCHOWNAT, "dir path uid gid at-flags"},
		{"utimensat", unix.SYS_UTIMENSAT, "dir path timespecs at-flags"},
		{"setxattr", unix.SYS_SETXATTR, "path attribute value"},
		{"lsetxattr", unix.SYS_LSETXATTR, "path attribute value"},
		{"fsetxattr", unix.SYS_FSETXATTR, "fd attribute value"},
		{"removexattr", unix.SYS_REMOVEXATTR, "path attribute"},
		{"lremovexattr", unix.SYS_LREMOVEXATTR, "path attribute"},
		{"fremovexattr", unix.SYS_FREMOVEXATTR, "fd attribute"},
	},
	since(602, openat2, openat2, openat2, openat2),
	since(606, form{"fchmodat2", unix.SYS_FCHMODAT2, "dir path mode at-flags"}),
	since(613,
		form{"setxattrat", unix.SYS_SETXATTRAT, "dir path at-flags attribute value-args"},
		form{"removexattrat", unix.SYS_REMOVEXATTRAT, "dir path at-flags attribute"}),
)

// call makes one, with random arguments.
func (s *sequence) call(f form) {
	s.arguments = arguments{dir: unix.AT_FDCWD, socket: -1}
	s.reset()
	for name := range strings.FieldsSeq(f.args) {
		s.add(name)
	}
	opens := strings.HasPrefix(f.name, "open") || f.name == "creat"
	if s.socket >= 0 {
		defer func() { check(unix.Close(s.socket)) }()
	}
	if s.mustSkip(f) {
		return
	}
	if opens && s.oneIn(15) {
		s.words = append(s.words, "with a full table")
		defer limitDescriptors(3)()
	}
	result, errno := s.invoke(f.number)
	// A scoped lookup fails so if anything on the machine is renamed or mounted meanwhile.
	for tries := 0; errno == unix.EAGAIN && tries < 20; tries++ {
		result, errno = s.invoke(f.number)
	}
	outcome := "ok"
	switch {
	case errno != 0 && kernel < 613 && strings.HasSuffix(f.name, "xattr"):
		outcome = "fails" // those look for the file before they check the other arguments
	case errno != 0:
		outcome = unix.ErrnoName(errno)
	case opens:
		outcome += " " + s.useOpened(result)
	case s.setsTimes && s.path != "" && s.words[slices.Index(strings.Fields(f.args), "path")] != "NULL":
		var info unix.Statx_t
		err := unix.Statx(s.dir, s.path, s.atFlags&unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BASIC_STATS, &info)
		outcome += fmt.Sprintf(" %d %v %s %s", result, err, describeTime(info.Atime), describeTime(info.Mtime))
	case result != 0:
		outcome = fmt.Sprint(result)
	}
	if s.socket >= 0 && errno == 0 {
		outcome += s.describeAddress(must(unix.Getsockname(s.socket)))
	}
	fmt.Fprintf(out, "%s(%s) = %s\n", f.name, strings.Join(s.words, ", "), outcome)
}

// mustSkip reports whether the call would wait, or fail with an errno that the manual says can differ.
func (s *sequence) mustSkip(f form) bool {
	isInProc := liesInProc(s.dir, s.path)
	follows := s.atFlags&unix.AT_SYMLINK_NOFOLLOW == 0 && (f.name[0] != 'l' || strings.HasPrefix(f.name, "link"))
	opens := strings.HasPrefix(f.name, "open") || f.name == "creat" || strings.HasPrefix(f.name, "truncate")
	if ownRoot != "" && (!follows || !s.dumpable || !opens && !changesMetadata(f)) && liesInProc(s.dir, strings.TrimRight(s.path, "/")) {
		return true // the host's /proc is read-only
	}
	return f.name == "creat" && s.isFIFO() || opens && s.leadsToRemovedLink() || !s.dumpable && isInProc && !follows ||
		// Kernels disagree on what this means.
		strings.HasSuffix(f.name, "xattrat") && s.dir == unix.AT_FDCWD && s.atFlags&unix.AT_EMPTY_PATH != 0
}

func liesInProc(dir int, path string) bool {
	var file, proc unix.Stat_t
	check(unix.Stat("/proc", &proc))
	return unix.Fstatat(dir, path, &file, unix.AT_SYMLINK_NOFOLLOW) == nil && file.Dev == proc.Dev
}

func changesMetadata(f form) bool {
	return slices.ContainsFunc([]string{"chmod", "chown", "time", "xattr"}, func(part string) bool { return strings.Contains(f.name, part) })
}

// leadsToRemovedLink reports whether the path leads, through /proc, to a removed name of a file that has another.
func (s *sequence) leadsToRemovedLink() bool {
	fd, err := unix.Openat(s.dir, s.path, unix.O_PATH, 0)
	if err != nil {
		return false
	}
	defer func() { check(unix.Close(fd)) }()
	name := make([]byte, unix.PathMax)
	n, _ := unix.Readlink(fmt.Sprint("/proc/self/fd/", fd), name) // one that is too long is not removed
	return stat(fd).Nlink > 0 && strings.HasSuffix(string(name[:max(n, 0)]), " (deleted)")
}

func (s *sequence) invoke(number uintptr) (int, unix.Errno) {
	var a [6]uintptr
	copy(a[:], s.args)
	result, _, errno := unix.Syscall6(number, a[0], a[1], a[2], a[3], a[4], a[5])
	return int(result), errno
}

func limitDescriptors(n uint64) (restore func()) {
	var limit unix.Rlimit
	check(unix.Getrlimit(unix.RLIMIT_NOFILE, &limit))
	check(unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: n, Max: limit.Max}))
	return func() { check(unix.Setrlimit(unix.RLIMIT_NOFILE, &limit)) }
}

func (s *sequence) useOpened(fd int) string {
	// The manual names these two flags.
	const largeFile = 0o100000
	flags := must(unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)) &^ (unix.O_NOFOLLOW | unix.O_LARGEFILE | largeFile)
	text := fmt.Sprintf("%d flags=%#o cloexec=%d %s", fd, flags, must(unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)), describe(fd))
	if stat(fd).Mode&unix.S_IFMT == unix.S_IFREG {
		_, err := unix.Write(fd, fmt.Append(nil, s.IntN(1000)))
		text += fmt.Sprint(" write=", err)
	}
	s.keep(fd)
	return text
}

// describeAddress leaves out the names that the manual says can differ: those of a path through a link or "..".
func (s *sequence) describeAddress(address unix.Sockaddr) string {
	named, ok := address.(*unix.SockaddrUnix)
	if !ok || s.path == "" || strings.Contains(s.path, "..") {
		return ""
	}
	// Not by openat2, which the broker refuses on older kernels.
	for part := path.Clean(s.path); part != "." && part != "/"; part = path.Dir(part) {
		var info unix.Stat_t
		if unix.Lstat(part, &info) != nil || info.Mode&unix.S_IFMT == unix.S_IFLNK {
			return ""
		}
	}
	return " " + brief(named.Name)
}
