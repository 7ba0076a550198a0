package limits

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/profiles"
)

const (
	groupPrefix = "cordon-run-"
	// attempts bounds the retries after another cordon has tidied up at the wrong moment.
	attempts = 20
	// waitTimeout is how long killed processes may take to go, and systemd to answer.
	waitTimeout = 30 * time.Second
)

// cgroup is a Group's folder in one hierarchy.
type cgroup struct {
	dir string
	v2  bool
	// controllers are those that work in it.
	controllers []string
	// inherited are the limits of the caller's cgroups that it is not below.
	inherited profiles.Limits
	// lock is held on the folder for as long as its supervisor lives.
	lock int
	// restoreParent, if set, undoes the changes to its parent that it needed.
	restoreParent func()
}

// makeCgroups applies the limits that need a cgroup, and says why for each that it could not.
func makeCgroups(want profiles.Limits, init int) (made []*cgroup, failed map[string]error) {
	failed = map[string]error{}
	want.TmpSize = 0
	if len(names(want)) == 0 {
		return nil, failed
	}
	places := locate(unix.Getpid())
	type attempt struct {
		*cgroup
		err error
	}
	tried := map[string]attempt{}
	open := func(controller string) (*cgroup, error) {
		p := hierarchyOf(places, controller)
		key := strings.Join(p.v1, ",")
		if _, known := tried[key]; !known {
			c, err := makeCgroup(p, want, init)
			tried[key] = (attempt{c, err})
			if err == nil {
				made = append(made, c)
			}
		}
		return tried[key].cgroup, tried[key].err
	}
	for _, controller := range controllers {
		if !slices.Contains(names(want), controller.limit) {
			continue
		}
		c, err := open(controller.name)
		if err == nil && !slices.Contains(c.controllers, controller.name) {
			err = fault.New(fmt.Sprintf("the %s controller is not delegated to %s", controller.name, path.Dir(c.dir)),
				"have it delegated; under systemd, with Delegate=cpu memory pids in sudo systemctl edit user@.service")
		}
		if err == nil {
			err = c.set(controller.limit, want)
		}
		failed[controller.limit] = err
	}
	// Under v1 the figures come from hierarchies that no limit may have called for.
	for _, controller := range []string{"memory", "cpuacct"} {
		if len(made) > 0 && hierarchyOf(places, controller).v1 != nil {
			_, _ = open(controller) // without it the figures are the caller's own
		}
	}
	return made, failed
}

func makeCgroup(p membership, want profiles.Limits, init int) (*cgroup, error) {
	switch {
	case p.dir == "":
		return nil, fault.New("no cgroup file system shows this process's cgroup", "mount one at /sys/fs/cgroup")
	case p.v1 == nil:
		return makeUnified(p, want, init)
	}
	// Below the caller's own, whose limits then hold too.
	c, err := create(p.dir)
	switch {
	case errors.Is(err, unix.EROFS):
		return nil, readOnly(p)
	case errors.Is(err, fs.ErrPermission):
		return nil, fault.New("this host has cgroup v1, which only root may use",
			"run cordon as root, or boot with systemd.unified_cgroup_hierarchy=1")
	case err == nil:
		c.controllers = p.v1
	}
	return c, err
}

func readOnly(p membership) error {
	return fault.New(p.top+" is read-only here", "set the limits on the container or sandbox that cordon runs in")
}

// create makes and locks a new cgroup in parent, and removes those that killed runs left there.
func create(parent string) (*cgroup, error) {
	for _, dir := range children(parent) {
		if !strings.HasPrefix(path.Base(dir), groupPrefix) {
			continue
		}
		if stale, err := lock(dir); err == nil {
			_ = remove(dir) // one that still holds a process keeps its limits
			_ = unix.Close(stale)
		}
	}
	var err error
	for range attempts {
		c := &cgroup{dir: parent + "/" + fsat.TempName(groupPrefix)}
		if err = unix.Mkdir(c.dir, 0o755); err != nil {
			break
		}
		// Until it is locked, another run takes it for stale.
		if c.lock, err = lock(c.dir); err == nil && exists(c.dir) {
			return c, nil
		} else if err == nil {
			_ = unix.Close(c.lock)
			err = unix.ENOENT
		}
		_ = unix.Rmdir(c.dir)
	}
	return nil, &fs.PathError{Op: "make a cgroup in", Path: parent, Err: err}
}

// lock never waits: any process that can see a cgroup can hold its lock.
func lock(dir string) (int, error) {
	fd, err := unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err == nil {
		if err = unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB); err != nil {
			_ = unix.Close(fd)
		}
	}
	return fd, err
}

// remove removes a cgroup and those below it. It fails with EBUSY if they hold a process.
func remove(dir string) error {
	err := unix.Rmdir(dir)
	if err == unix.EBUSY {
		for _, child := range children(dir) {
			_ = remove(child) // the next call tells
		}
		err = unix.Rmdir(dir)
	}
	if err == unix.ENOENT {
		return nil
	}
	return err
}

func (c *cgroup) close() error {
	err := remove(c.dir)
	for deadline := time.Now().Add(waitTimeout); err == unix.EBUSY && time.Now().Before(deadline); err = remove(c.dir) {
		if c.v2 {
			_ = write(c.dir+"/cgroup.kill", "1") // remove tells
		} else {
			killEach(c.dir)
		}
		time.Sleep(time.Millisecond)
	}
	_ = unix.Close(c.lock)
	if c.restoreParent != nil {
		c.restoreParent()
	}
	if err != nil {
		return fault.WithFix(fmt.Errorf("cannot remove the cgroup %s: %w", c.dir, err),
			"the next run with limits removes it once it is empty")
	}
	return nil
}

// killEach stands in for cgroup.kill, which v1 lacks.
func killEach(dir string) {
	for _, word := range readFields(dir + "/cgroup.procs") {
		if pid, _ := strconv.Atoi(word); pid > 0 {
			_ = unix.Kill(pid, unix.SIGKILL) // it may have ended
		}
	}
	for _, child := range children(dir) {
		killEach(child)
	}
}
