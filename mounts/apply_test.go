//go:build e2e

package mounts

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// isolated runs test in a process with namespaces of its own, since Apply
// takes over the caller's root. dir holds real/file, an empty outside, and
// link, which leads to real.
func isolated(t *testing.T, name string, test func(t *testing.T, dir string)) {
	const variable = "CORDON_MOUNTS_DIR"
	t.Run(name, func(t *testing.T) {
		if dir := os.Getenv(variable); dir != "" {
			test(t, dir)
			return
		}
		dir := t.TempDir()
		must(t, os.Mkdir(dir+"/real", 0o755), os.Mkdir(dir+"/outside", 0o755), os.WriteFile(dir+"/real/file", []byte("planned"), 0o644), os.Symlink("real", dir+"/link"))
		cmd := exec.Command("/proc/self/exe", "-test.v", "-test.run", "^"+strings.ReplaceAll(t.Name(), "/", "$/^")+"$")
		cmd.Env = []string{variable + "=" + dir}
		cmd.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		}
		if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), "PASS: "+t.Name()) {
			t.Fatalf("%v\n%s", err, out)
		}
		if made, err := os.ReadDir(dir + "/outside"); err != nil || len(made) > 0 {
			t.Errorf("made outside the new root: %v (%v)", made, err)
		}
	})
}

func applyInEmptyRoot(ops ...Op) error {
	_, err := Apply(append([]Op{{Kind: Tmpfs, Flags: Writable, Mode: 0o755, Target: "/"}}, ops...), nil)
	return err
}

func requireChanged(t *testing.T, err error) {
	t.Helper()
	if !errors.Is(err, ErrChanged) {
		t.Fatalf("got %v, want ErrChanged", err)
	}
}

func plannedBind(t *testing.T, source string) Op {
	var st unix.Stat_t
	must(t, unix.Stat(source, &st))
	return Op{Kind: Bind, Flags: Create | SameInode, ID: st.Ino, Source: source, Target: "/in"}
}

func TestApplyMountsOnlyWhatWasPlanned(t *testing.T) {
	isolated(t, "unchanged", func(t *testing.T, dir string) {
		must(t, applyInEmptyRoot(plannedBind(t, dir+"/real")))
		if data, err := os.ReadFile("/in/file"); string(data) != "planned" {
			t.Fatalf("read %q (%v)", data, err)
		}
	})
	isolated(t, "another_inode", func(t *testing.T, dir string) {
		op := plannedBind(t, dir+"/real")
		must(t, os.Rename(dir+"/real", dir+"/moved"), os.Mkdir(dir+"/real", 0o755))
		requireChanged(t, applyInEmptyRoot(op))
	})
	isolated(t, "link_to_the_same_inode", func(t *testing.T, dir string) {
		requireChanged(t, applyInEmptyRoot(plannedBind(t, dir+"/link")))
	})
	isolated(t, "link_as_parent", func(t *testing.T, dir string) {
		op := plannedBind(t, dir+"/link/file")
		op.Flags |= Optional // which excuses a missing path, not a changed one
		requireChanged(t, applyInEmptyRoot(op))
	})
	isolated(t, "magic_link", func(t *testing.T, dir string) {
		requireChanged(t, applyInEmptyRoot(plannedBind(t, fmt.Sprintf("/proc/%d/root%s/real", os.Getpid(), dir))))
	})
}

func TestApplyCreatesNothingThroughALink(t *testing.T) {
	for _, kind := range []Kind{Bind, Tmpfs, Dir, File, Symlink} {
		op := func(dir, target string) Op {
			return Op{Kind: kind, Flags: Create, Mode: 0o755, Source: dir + "/real", Data: "x", Target: target}
		}
		// The link leads to a writable folder of the host's, under either root.
		layout := func(t *testing.T, dir string) Op {
			must(t, os.Symlink("../outside", dir+"/real/out"))
			return Op{Kind: Bind, Flags: Create | Writable, Source: dir, Target: "/ws"}
		}
		isolated(t, kind.String()+"_in_a_folder", func(t *testing.T, dir string) {
			must(t, applyInEmptyRoot(layout(t, dir), op(dir, "/ws/real/made")))
			_, err := os.Lstat("/ws/real/made")
			must(t, err)
		})
		isolated(t, kind.String()+"_below_a_link", func(t *testing.T, dir string) {
			requireChanged(t, applyInEmptyRoot(layout(t, dir), op(dir, "/ws/real/out/made")))
		})
	}
	for _, kind := range []Kind{Tmpfs, File} {
		isolated(t, kind.String()+"_at_a_link", func(t *testing.T, dir string) {
			err := applyInEmptyRoot(Op{Kind: Symlink, Data: dir + "/outside/made", Target: "/proc"}, Op{Kind: kind, Flags: Create, Target: "/proc"})
			if err == nil {
				t.Fatal("the link was followed")
			}
		})
	}
}

func TestApplyRestrictsSubmountsAndDetachesTheOldRoot(t *testing.T) {
	isolated(t, "bind", func(t *testing.T, dir string) {
		must(t, os.Mkdir(dir+"/real/sub", 0o755), unix.Mount("tmpfs", dir+"/real/sub", "tmpfs", 0, ""))
		must(t, applyInEmptyRoot(plannedBind(t, dir+"/real")))
		const want = unix.ST_RDONLY | unix.ST_NOSUID | unix.ST_NODEV
		var fs unix.Statfs_t
		must(t, unix.Statfs("/in/sub", &fs))
		if fs.Flags&want != want || fs.Type != unix.TMPFS_MAGIC {
			t.Errorf("the submount has type %#x and flags %#x", fs.Type, fs.Flags)
		}
		if entries, err := os.ReadDir("/in/../.."); err != nil || len(entries) != 1 {
			t.Errorf("above the root: %v (%v)", entries, err)
		}
	})
}
