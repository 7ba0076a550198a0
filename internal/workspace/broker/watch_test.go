//go:build e2e

package broker

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/seccomp/seccomptest"
	"github.com/cordon/cordon/internal/wire"
	"github.com/cordon/cordon/seccomp"
)

type programMessage struct{ seccomp.Program }

func (m *programMessage) Fields(c *wire.Codec) { wire.Bytes(c, &m.Program) }

const renamerVariable = "BROKER_TEST_RENAMER"

func TestMain(m *testing.M) {
	if os.Getenv(renamerVariable) == "" {
		os.Exit(m.Run())
	}
	if err := renamer(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	unix.Exit(0)
}

// renamer stands in for the command, and the test itself for init.
func renamer() error {
	const control = wire.Conn(3)
	var message programMessage
	runtime.LockOSThread()
	_, err := control.Receive(&message)
	if err = errors.Join(err, unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)); err != nil {
		return err
	}
	listener, err := seccomptest.Listen(message.Program)
	if err != nil {
		return err
	}
	sub, err := unix.Open("sub", unix.O_PATH, 0)
	if err = errors.Join(err, control.Send(&message, listener), unix.Close(listener)); err != nil {
		return err
	}
	// The hook holds this one up until the last of the others has been made.
	slow := make(chan error)
	go func() { slow <- unix.Rename("slow", "slow2") }()
	return errors.Join(
		unix.Rename("file", "file2"),
		unix.Rename("link", "link2"),
		unix.Rename("link2/../link2/a/", "a2"),
		unix.Renameat(sub, "b", unix.AT_FDCWD, "b2"),
		unix.Rename("/proc/self/fd/"+strconv.Itoa(sub)+"/c", "c2"),
		unix.Renameat2(unix.AT_FDCWD, "file2", sub, "d", unix.RENAME_EXCHANGE),
		unix.Rename("last", "last2"),
		<-slow)
}

// It has the e2e tag because it needs a listener and a user namespace, which a sandbox around the unit tests would refuse.
func TestFoldersMeetTheHookBeforeTheyMove(t *testing.T) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	for _, name := range []string{"slow", "last", "sub/a", "sub/b", "sub/c", "sub/d"} {
		err = errors.Join(err, os.MkdirAll(dir+"/"+name, 0o700))
	}
	if err = errors.Join(err, os.WriteFile(dir+"/file", nil, 0o600), os.Symlink("sub", dir+"/link")); err != nil {
		t.Fatal(err)
	}
	var mu sync.Mutex
	var seen []string
	last := make(chan struct{})
	b := New(new(plan.Plan), os.Getpid())
	defer b.Close()
	o := b.NewServer(Command{BeforeRename: func(parent int, name, path string) {
		switch name {
		case "slow":
			<-last
		case "last":
			close(last)
		}
		if info, err := fsat.Dir(parent).Stat(name); !info.IsDir() {
			t.Errorf("%s is not in its parent: %v", path, err)
		}
		mu.Lock()
		defer mu.Unlock()
		seen = append(seen, path[len(dir):])
	}})
	defer o.Stop()
	program, err := o.Filter(nil)
	ours, theirs, pairErr := wire.Pair()
	self, selfErr := os.Executable()
	if err = errors.Join(err, pairErr, selfErr); err != nil {
		t.Fatal(err)
	}
	defer ours.Close()
	child, end := exec.CommandContext(t.Context(), self), os.NewFile(uintptr(theirs), "control")
	child.Dir, child.Env, child.Stderr, child.ExtraFiles = dir, []string{renamerVariable + "=1"}, os.Stderr, []*os.File{end}
	child.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWUSER} // so that it has no capability
	if err := errors.Join(child.Start(), end.Close(), ours.Send(&programMessage{program})); err != nil {
		t.Fatal(err)
	}
	fds, err := ours.Receive(&programMessage{})
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(o.Start(fds[0], false), child.Wait()); err != nil {
		t.Fatal("the run or its watch failed: ", err)
	}
	slices.Sort(seen)
	if want := []string{"/last", "/slow", "/sub/a", "/sub/b", "/sub/c", "/sub/d"}; !slices.Equal(seen, want) {
		t.Errorf("the hook saw %q, want %q", seen, want)
	}
}
