package bwrap

import (
	"errors"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/mounts"
)

const writable = mounts.Resolve | mounts.Writable

// tree turns the steps into mount operations. Every source is found first, so
// that nothing which the operations do can change what one means.
func (r *request) tree() ([]mounts.Op, error) {
	ops := make([]mounts.Op, 1, len(r.steps)+24)
	ops[0] = mounts.Op{Kind: mounts.Tmpfs, Flags: writable, Mode: 0o755, Target: "/"}
	procs := uint64(0)
	var host finder
	for i := range r.steps {
		s := &r.steps[i]
		switch err := s.findSources(&host); {
		case s.try && errors.Is(err, unix.ENOENT):
		case err != nil:
			return nil, err
		case s.Kind == mounts.Devpts:
			ops = r.appendDev(ops, s.Target)
		case s.Kind == mounts.Proc:
			ops = r.appendProc(ops, s.Target, procs)
			procs++
		case s.Kind == mounts.Tmpfs:
			ops = append(ops, r.labelled(s.Op))
		default:
			ops = append(ops, s.Op)
		}
	}
	// Most callers cover the empty root at once.
	if len(ops) > 1 && ops[1].Target == "/" && (ops[1].Kind == mounts.Bind || ops[1].Kind == mounts.Tmpfs) {
		ops = ops[1:]
	}
	ops[0].Flags |= mounts.Live
	return ops, nil
}

func (s *step) findSources(host *finder) (err error) {
	if s.fd == closed {
		return because("Can't find source path "+s.Source, unix.ENOENT)
	}
	if s.Kind == mounts.Bind {
		s.Source, err = host.find(s.Source)
	}
	// The descriptor's mount is the old namespace's, so its path is bound, and the result compared.
	if err == nil && s.fd != none {
		var st unix.Stat_t
		err = because("Can't stat fd", unix.Fstat(s.fd, &st))
		s.Flags, s.ID = s.Flags|mounts.SameInode, st.Ino
	}
	if s.Kind == mounts.Union {
		dirs := make([]string, len(s.layers))
		for i, layer := range s.layers {
			if err == nil && !layer.inMemory {
				dirs[i], err = host.find(layer.path)
			}
		}
		s.Data = strings.Join(dirs, "\x00")
	}
	return err
}

// finder remembers the folder of the last source, which is free of links and which the next one often shares.
type finder struct{ folder string }

func (f *finder) find(name string) (string, error) {
	if path.Dir(name) == f.folder && path.Clean(name) == name {
		// Only something that exists and is no link gives this error.
		if _, err := unix.Readlink(name, make([]byte, 1)); err == unix.EINVAL {
			return name, nil
		}
	}
	found, err := realPath(name)
	if err != nil {
		return "", because("Can't find source path "+name, err)
	}
	f.folder = path.Dir(found)
	return found, nil
}

func (r *request) labelled(tmpfs mounts.Op) mounts.Op {
	if r.fileLabel != "" {
		tmpfs.Data += ",context=" + r.fileLabel
	}
	return tmpfs
}

func (r *request) ownProc() bool { return r.unshare&unix.CLONE_NEWPID != 0 || r.pidns != none }

func (r *request) appendProc(ops []mounts.Op, target string, context uint64) []mounts.Op {
	if r.ownProc() {
		ops = append(ops, mounts.Op{Kind: mounts.Proc, Flags: writable | mounts.Opened, ID: context, Target: target})
	} else {
		ops = append(ops, mounts.Op{Kind: mounts.Bind, Flags: writable, Source: "/proc", Target: target})
	}
	for _, name := range []string{"/sys", "/sysrq-trigger", "/irq", "/bus"} {
		ops = append(ops, mounts.Op{Kind: mounts.Cover, Flags: mounts.Resolve, Target: target + name})
	}
	return ops
}

func (r *request) appendDev(ops []mounts.Op, target string) []mounts.Op {
	// With no Mode, as for every option that takes no --perms, new parents are the owner's alone.
	ops = append(ops, r.labelled(mounts.Op{Kind: mounts.Tmpfs, Flags: writable, Data: "mode=755", Target: target}))
	device := func(source, name string) {
		ops = append(ops, mounts.Op{Kind: mounts.Bind, Flags: writable | mounts.Devices, Source: source, Target: target + name})
	}
	for _, name := range []string{"/null", "/zero", "/full", "/random", "/urandom", "/tty"} {
		source := "/dev" + name
		if found, err := realPath(source); err == nil {
			source = found
		}
		device(source, name)
	}
	for _, link := range [][2]string{
		{"/stdin", "/proc/self/fd/0"},
		{"/stdout", "/proc/self/fd/1"},
		{"/stderr", "/proc/self/fd/2"},
		{"/fd", "/proc/self/fd"},
		{"/core", "/proc/kcore"},
		{"/ptmx", "pts/ptmx"},
	} {
		ops = append(ops, mounts.Op{Kind: mounts.Symlink, Flags: writable, Target: target + link[0], Data: link[1]})
	}
	ops = append(ops,
		mounts.Op{Kind: mounts.Dir, Flags: writable, Mode: 0o755, Target: target + "/shm"},
		mounts.Op{Kind: mounts.Devpts, Flags: writable | mounts.Devices, Target: target + "/pts"})
	if terminal := console(); terminal != "" {
		device(terminal, "/console")
	}
	return ops
}
