package limits

import (
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"github.com/moby/sys/mountinfo"

	"github.com/cordon/cordon/profiles"
)

// fakeFiles makes a folder of plain files that stand for a cgroup's.
func fakeFiles(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestNoLimitsIsNoGroup(t *testing.T) {
	g, err := Open(profiles.Limits{Idle: time.Minute}, false, Sandbox{})
	if g != nil || err != nil {
		t.Fatal(g, err)
	}
	g.Ready()
	m, err := g.Command()
	if err != nil || m.Procs != nil || m.Processes != 0 || m.Read().Hits != nil ||
		g.Enforced() != nil || g.Waived() || g.Close() != nil {
		t.Fatal(m, err)
	}
	m.Close()
}

func TestEachControllerIsFoundInItsHierarchy(t *testing.T) {
	mounts := []*mountinfo.Info{
		{FSType: "cgroup", Root: "/", Mountpoint: "/cg/cpuset", VFSOptions: "rw,cpuset"},
		{FSType: "cgroup", Root: "/", Mountpoint: "/cg/cpu", VFSOptions: "rw,cpu,cpuacct"},
		{FSType: "cgroup", Root: "/docker/1", Mountpoint: "/cg/memory", VFSOptions: "rw,memory"},
		{FSType: "cgroup2", Root: "/", Mountpoint: "/cg/unified", VFSOptions: "rw"},
	}
	for _, c := range []struct{ list, controller, dir string }{
		{"3:cpuset:/a\n2:cpu,cpuacct:/b\n0::/c\n", "cpu", "/cg/cpu/b"},
		{"2:cpu,cpuacct:/b\n1:name=systemd:/\n0::/c:d e\n", "pids", "/cg/unified/c:d e"},
		{"4:memory:/docker/1/job\n", "memory", "/cg/memory/job"},
		{"4:memory:/docker/12\n0::/\n", "memory", ""},
		{"5:pids:/\n0::/\n", "pids", ""},
		{"0::/../outside\n", "pids", ""},
		{"", "pids", ""},
	} {
		if got := hierarchyOf(parseMemberships(c.list, mounts), c.controller).dir; got != c.dir {
			t.Errorf("%s in %q: %q, want %q", c.controller, c.list, got, c.dir)
		}
	}
}

func TestInheritTakesTheTighterLimit(t *testing.T) {
	want := profiles.Limits{Memory: 100, Processes: 10}
	if got := inherit(want,
		fakeFiles(t, map[string]string{"memory.max": "max\n", "cpu.max": "max 100000\n"})); got != want {
		t.Errorf("under no limit: %+v", got)
	}
	got := inherit(want,
		fakeFiles(t, map[string]string{"memory.max": "50\n", "cpu.max": "25000 50000\n", "pids.max": "20\n"}))
	if got != (profiles.Limits{Memory: 50, CPUs: 0.5, Processes: 10}) {
		t.Errorf("under limits: %+v", got)
	}
}

// The guest's kernel is too old to show the second case, and no test may run a machine out of memory.
func TestReadingBlamesOnlyTheLimit(t *testing.T) {
	memory := Hit{Memory, 1, "memory 1536KiB", profiles.Flag{Name: "memory", Value: "6MiB"}}
	processes := Hit{Processes, 2, "processes 5", profiles.Flag{Name: "processes", Value: "20"}}
	for name, c := range map[string]struct {
		files map[string]string
		hits  []Hit
	}{
		"a kill at the limit": {
			map[string]string{"memory.events": "max 9\noom 1\n", "1/memory.events": "oom 0\noom_kill 1\n"}, []Hit{memory},
		},
		"forks counted at the limit": {
			map[string]string{"pids.events": "max 5\n", "1/pids.events": "max 0\n"}, []Hit{processes},
		},
		"forks refused before it": {map[string]string{"pids.events": "max 3\n"}, nil},
		"another command killed": {
			map[string]string{"memory.events": "oom 1\noom_kill 1\n", "1/memory.events": "oom_kill 0\n"}, nil,
		},
		"a kill for the machine's sake": {
			map[string]string{"memory.events": "oom 0\n", "1/memory.events": "oom_kill 1\n"}, nil,
		},
	} {
		g := &Group{want: profiles.Limits{Memory: 1536 << 10, Processes: 5}, enforced: []string{Memory, Processes}}
		m := Meter{group: g, name: "/1", refusedBefore: 3, cgroups: []*cgroup{
			{dir: fakeFiles(t, c.files), v2: true, controllers: []string{"pids"}},
		}}
		r := m.Read()
		if !reflect.DeepEqual(r.Hits, c.hits) ||
			(r.KilledBy(137) == Memory) != (name == "a kill at the limit") || r.KilledBy(1) != "" {
			t.Errorf("%s: %+v", name, r)
		}
	}
}
