//go:build e2e

// Command filecalls makes seeded random sequences of file calls, and prints each with its result, and then the files.
// The end-to-end tests compare what it prints under the broker and without. It belongs in a sandbox: its paths
// lead out of its folder on purpose.
//
//	filecalls FOLDER READ-ONLY-FOLDER FIRST-SEED LAST-SEED
//
// $FILECALLS_ROOT, which ends in a slash, stands in for a root that is the host's own.
// $FILECALLS_KERNEL, such as 601, leaves out what differs on that version.
// $FILECALLS_NO_IOCTL_OPENS leaves out access mode 3, which neither reads nor writes.
package main

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

const (
	steps = 300
	// Descriptors are kept under the numbers from firstSlot on.
	firstSlot, slots = 20, 10
)

var (
	out     = new(bytes.Buffer)
	ownRoot = os.Getenv("FILECALLS_ROOT")

	noIoctlOpens = os.Getenv("FILECALLS_NO_IOCTL_OPENS") != ""
)

func init() { runtime.LockOSThread() }

func main() {
	first, last := must(strconv.Atoi(os.Args[3])), must(strconv.Atoi(os.Args[4]))
	_, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	fmt.Fprintln(out, "brokered:", errno == unix.EOPNOTSUPP)
	time.Sleep(time.Millisecond) // the runtime opens its poller now, and not between two calls
	memory := newArena()
	for seed := first; seed <= last; seed++ {
		top := fmt.Sprint(os.Args[1], "/", seed)
		s := &sequence{
			Rand: rand.New(rand.NewPCG(uint64(seed), 0)), arena: memory,
			home: top + "/x/y/z", readOnly: os.Args[2], dumpable: seed%3 != 2,
		}
		fmt.Fprintln(out, "seed", seed)
		check(unix.Prctl(unix.PR_SET_DUMPABLE, map[bool]uintptr{true: 1}[s.dumpable], 0, 0, 0))
		if seed%2 == 0 {
			s.run(top)
			continue
		}
		check(unix.Chdir(s.readOnly))
		done := make(chan struct{})
		go func() {
			defer close(done)
			runtime.LockOSThread() // the thread gets a folder and a umask of its own, and ends with the goroutine
			check(unix.Unshare(unix.CLONE_FS))
			s.run(top)
		}()
		<-done
	}
	must(out.WriteTo(os.Stdout))
}

func check(err error) {
	if err != nil {
		_, _ = out.WriteTo(os.Stdout) // the panic says more
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// sequence is the calls of one seed.
type sequence struct {
	*rand.Rand
	*arena
	home, readOnly string
	dumpable       bool
	arguments
}

func (s *sequence) run(top string) {
	s.makeFixture()
	handle := must(unix.Open(top, unix.O_PATH, 0))
	for range steps {
		switch s.IntN(30) {
		case 0:
			mask := pick(s, 0, 0, 0o002, 0o022, 0o027, 0o077, 0o277)
			unix.Umask(mask)
			fmt.Fprintf(out, "umask(%#o)\n", mask)
		case 1, 2:
			s.changeFolder()
		case 3:
			path, flags := s.anyPath(), pick(s, unix.O_PATH, unix.O_PATH|unix.O_NOFOLLOW, unix.O_NONBLOCK)
			if ownRoot != "" && flags&unix.O_NOFOLLOW != 0 && liesInProc(unix.AT_FDCWD, path) {
				continue
			}
			fd, err := unix.Open(path, flags, 0)
			fmt.Fprintf(out, "hold(%s, %#o) = %v\n", brief(path), flags, err)
			if err == nil {
				s.keep(fd)
			}
		default:
			s.call(pick(s, forms...))
		}
	}
	for fd := firstSlot; fd < firstSlot+slots; fd++ {
		fmt.Fprintln(out, "descriptor", fd, describe(fd))
		check(unix.Close(fd))
	}
	dump(handle, ".")
	check(unix.Close(handle))
}

func (s *sequence) makeFixture() {
	unix.Umask(0o022)
	check(os.MkdirAll(s.home, 0o755))
	check(unix.Chdir(s.home))
	for _, name := range []string{"d", "d/d", "e", "shut", "gone"} {
		check(unix.Mkdir(name, 0o755))
	}
	for _, name := range []string{"a", "d/a", "d/b", "shut/a", "lost"} {
		check(unix.Mknod(name, 0o644, 0))
		_ = unix.Setxattr(name, "user.a", []byte("old"), 0) // tmpfs has none before Linux 6.6
	}
	for _, link := range [][2]string{{"l", "a"}, {"m", "d"}, {"loop", "loop"}, {"d/l", "../c"}, {"d/m", s.home + "/e"}} {
		check(unix.Symlink(link[1], link[0]))
	}
	check(unix.Mkfifo("p", 0o644))
	check(unix.Chmod("e", 0o2775))
	var pipe [2]int
	check(unix.Pipe(pipe[:]))
	check(unix.Close(pipe[0]))
	open := func(path string, flags int) int { return must(unix.Open(path, flags, 0)) }
	for i, fd := range [slots]int{
		open(".", unix.O_RDONLY), open("d", unix.O_PATH), open("gone", unix.O_RDONLY), open("shut", unix.O_RDONLY),
		open("a", unix.O_RDWR), open("shut/a", unix.O_RDONLY), open("lost", unix.O_RDONLY), open("p", unix.O_NONBLOCK),
		pipe[1], must(unix.MemfdCreate("memory", 0)),
	} {
		check(unix.Dup3(fd, firstSlot+i, 0))
		check(unix.Close(fd))
	}
	check(unix.Rmdir("gone"))
	check(unix.Unlink("lost"))
	check(unix.Chmod("shut", pick[uint32](s, 0, 0o600, 0o500, 0o300)))
}

func (s *sequence) changeFolder() {
	if s.IntN(5) > 0 {
		fmt.Fprintln(out, "home:", describe(firstSlot), unix.Fchmod(firstSlot, 0o755), unix.Fchdir(firstSlot))
		return
	}
	fd := firstSlot + s.IntN(slots)
	fmt.Fprintf(out, "fchdir(%d) = %v\n", fd, unix.Fchdir(fd))
}

// keep moves a descriptor to any slot but the first, which leads home.
func (s *sequence) keep(fd int) {
	check(unix.Dup3(fd, firstSlot+1+s.IntN(slots-1), 0))
	check(unix.Close(fd))
}

func pick[T any](s *sequence, choices ...T) T { return choices[s.IntN(len(choices))] }

func (s *sequence) oneIn(n int) bool { return s.IntN(n) == 0 }

// brief quotes a text, without the middle of a long one.
func brief(text string) string {
	if len(text) > 150 {
		return fmt.Sprintf("%q…%q[%d]", text[:20], text[len(text)-20:], len(text))
	}
	return strconv.Quote(text)
}
