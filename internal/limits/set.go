package limits

import (
	"math"
	"os"
	"path"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/profiles"
)

const (
	// period is the time, in microseconds, over which CPU use is counted.
	period = 100_000
	// The kernel takes no quota outside these, and no more processes than it has numbers for.
	minQuota, maxQuota = 1000, 1<<44 - 1
	maxProcesses       = 1 << 22
)

// set writes one limit.
func (c *cgroup) set(limit string, want profiles.Limits) error {
	switch limit {
	case Memory:
		return c.setMemory(strconv.FormatInt(tighter(want.Memory, c.inherited.Memory), 10))
	case CPUs:
		return c.setCPUs(tighter(want.CPUs, c.inherited.CPUs))
	}
	return write(c.dir+"/pids.max", strconv.Itoa(min(tighter(want.Processes, c.inherited.Processes), maxProcesses)))
}

// setMemory also closes the swap, into which a command would otherwise grow.
func (c *cgroup) setMemory(size string) error {
	file, swapFile, swap := "/memory.max", "/memory.swap.max", "0"
	if !c.v2 {
		file, swapFile, swap = "/memory.limit_in_bytes", "/memory.memsw.limit_in_bytes", size
		// Inherited, this would freeze a command at its limit, for good.
		_ = write(c.dir+"/memory.oom_control", "0") // real-time kernels refuse it
	}
	if err := write(c.dir+file, size); err != nil {
		return err
	}
	if exists(c.dir + swapFile) {
		return write(c.dir+swapFile, swap)
	}
	if list, _ := os.ReadFile("/proc/swaps"); strings.Count(string(list), "\n") > 1 {
		return fault.New("this host has swap, and its kernel does not count that",
			"boot with swapaccount=1, or turn the swap off")
	}
	return nil
}

func (c *cgroup) setCPUs(cpus float64) error {
	quota := int64(min(max(math.Round(cpus*period), minQuota), maxQuota))
	if c.v2 {
		return write(c.dir+"/cpu.max", strconv.FormatInt(quota, 10)+" "+strconv.Itoa(period))
	}
	// v1 refuses a share larger than that of a cgroup above.
	for dir := path.Dir(c.dir); exists(dir + "/cpu.cfs_period_us"); dir = path.Dir(dir) {
		if above := readNumber(dir+"/cpu.cfs_quota_us", ""); above > 0 {
			quota = min(quota, above*period/max(readNumber(dir+"/cpu.cfs_period_us", ""), 1))
		}
	}
	return write(c.dir+"/cpu.cfs_quota_us", strconv.FormatInt(quota, 10))
}

// inherit tightens want by the limits of the v2 cgroup dir.
func inherit(want profiles.Limits, dir string) profiles.Limits {
	want.Memory = tighter(want.Memory, readNumber(dir+"/memory.max", ""))
	want.Processes = tighter(want.Processes, int(readNumber(dir+"/pids.max", "")))
	if share := readFields(dir + "/cpu.max"); len(share) == 2 {
		quota, _ := strconv.ParseFloat(share[0], 64) // zero for "max"
		over, _ := strconv.ParseFloat(share[1], 64)
		want.CPUs = tighter(want.CPUs, quota/max(over, 1))
	}
	return want
}

// tighter takes zero for no limit.
func tighter[T int | int64 | float64](a, b T) T {
	if a == 0 || b == 0 {
		return a + b
	}
	return min(a, b)
}
