package limits

import (
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
)

// controllers gives the kernel's name for what enforces each limit.
var controllers = [...]struct{ limit, name string }{{Memory, "memory"}, {CPUs, "cpu"}, {Processes, "pids"}}

// membership is where a process is in one hierarchy.
type membership struct {
	// v1 names the hierarchy's controllers. It is nil for cgroup v2.
	v1 []string
	// dir is the cgroup, and top the mount that it is in. They are empty if none shows it.
	dir, top string
}

// locate returns a process's place in each hierarchy.
func locate(pid int) []membership {
	list, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/cgroup") // a kernel without cgroups has none
	mounts, _ := mountinfo.GetMounts(mountinfo.FSTypeFilter("cgroup", "cgroup2"))
	return parseMemberships(string(list), slices.DeleteFunc(mounts, func(m *mountinfo.Info) bool {
		var st unix.Stat_t // another mount may cover it
		return unix.Stat(m.Mountpoint, &st) != nil || st.Dev != unix.Mkdev(uint32(m.Major), uint32(m.Minor))
	}))
}

func parseMemberships(list string, mounts []*mountinfo.Info) (places []membership) {
	for line := range strings.Lines(list) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3)
		if len(fields) != 3 {
			continue
		}
		var p membership
		if fields[1] != "" {
			p.v1 = strings.Split(fields[1], ",")
		}
		for _, m := range mounts {
			same := m.FSType == "cgroup2"
			if p.v1 != nil {
				same = slices.Contains(strings.Split(m.VFSOptions, ","), p.v1[0])
			}
			// A cgroup outside the cgroup namespace has ".." in its path.
			if rest := strings.TrimPrefix(fields[2], m.Root); same &&
				fsat.Within(fields[2], m.Root) && !slices.Contains(strings.Split(rest, "/"), "..") {
				p.dir, p.top = path.Join(m.Mountpoint, rest), m.Mountpoint
			}
		}
		places = append(places, p)
	}
	return places
}

// hierarchyOf returns the hierarchy of a controller: a v1 one that has claimed it, or else v2.
func hierarchyOf(places []membership, controller string) (found membership) {
	for _, p := range places {
		if slices.Contains(p.v1, controller) {
			return p
		} else if p.v1 == nil {
			found = p
		}
	}
	return found
}
