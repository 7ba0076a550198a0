package pidfile

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/store/state"
	"github.com/cordon/cordon/internal/workspace/writes"
)

func fakeProcess(t *testing.T, pid, flags int, cwd string) (proc string) {
	t.Helper()
	proc = t.TempDir()
	dir := fmt.Sprint(proc, "/", pid)
	stat := fmt.Appendf(nil, "%d (a) b) S 0 0 0 0 -1 %d%s", pid, flags, strings.Repeat(" 0", 43))
	if err := errors.Join(os.Mkdir(dir, 0o700), os.WriteFile(dir+"/stat", stat, 0o600), os.Symlink(cwd, dir+"/cwd")); err != nil {
		t.Fatal(err)
	}
	return proc
}

func TestAKernelThreadIsNoProcess(t *testing.T) {
	for flags, want := range map[int]bool{0x208040: false, 0x400100: true} {
		if _, lives := startOf(fakeProcess(t, 7, flags, "/"), 7); lives != want {
			t.Errorf("flags %#x: got %v", flags, lives)
		}
	}
}

func TestASystemServiceIsABystander(t *testing.T) {
	for _, c := range []struct {
		pid  int
		age  time.Duration
		cwd  string
		want bool
	}{
		{300, time.Hour, "/", true},
		{300, time.Second, "/", false},
		{300, time.Hour, "/w/data", false},
		{30000, time.Hour, "/", false},
	} {
		if got := isBystander(fakeProcess(t, c.pid, 0, c.cwd), c.pid, c.age, "/w"); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestAProcessThatBeganJustAfterASandboxWroteIsNoHolder(t *testing.T) {
	store, err := state.Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	keeper := Keeper{Store: store, InitPID: 1, IsOwn: func(int) bool { return false }}
	began, _ := startOf("/proc", os.Getpid())
	path := t.TempDir() + "/s.pid"
	for _, c := range []struct {
		written            time.Duration
		isMarked, isHolder bool
	}{{-time.Second, false, true}, {-time.Second, true, false}, {time.Second, true, true}} {
		err := errors.Join(os.WriteFile(path, fmt.Appendln(nil, os.Getpid()), 0o600), os.Chtimes(path, began, began.Add(c.written)))
		info, statErr := fsat.Host.Stat(path)
		if err != nil || statErr != nil {
			t.Fatal(err, statErr)
		}
		if c.isMarked {
			store.WriteCache(marksDir, markName(path), fmt.Appendln(nil, info.Inode, info.Born, began.Add(-time.Second).UnixNano(), 1))
		}
		if holder := keeper.holderOf(&writes.Place{Dir: fsat.Host, Name: path, Path: path, Info: info}); (holder != "") != c.isHolder {
			t.Errorf("%+v: the holder is %q", c, holder)
		}
	}
}
