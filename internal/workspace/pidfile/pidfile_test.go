package pidfile

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"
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
