package tracked

import (
	"errors"
	"fmt"
	"os"
	"path"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/git/objects"
	"github.com/cordon/cordon/internal/workspace/writes"
)

// Protected paths that existed at launch are read-only mounts in the sandbox, so all changes here are made on the host.

// apply makes all the changes, if all are allowed. settleEarly can take them back.
func (g *Gate) apply(changes []*held) *writes.Refusal {
	for _, h := range changes {
		if refusal := h.check(); refusal != nil {
			return refusal
		}
	}
	for _, h := range changes {
		g.reversals = append(g.reversals, h.restorer())
		if err := g.put(h); err != nil {
			return h.failure(err)
		}
		if h.mode != objects.Absent {
			g.reversals = append(g.reversals, h.remover())
		}
	}
	return nil
}

func (g *Gate) put(h *held) (err error) {
	if h.mode == objects.Absent || h.old.IsDir() {
		err = g.remove(h)
	}
	if err == nil && h.mode != objects.Absent {
		err = g.install(h)
	}
	return err
}

// check keeps none of the contents, which together could be large.
func (h *held) check() (refusal *writes.Refusal) {
	isGone := func(v objects.Version) bool { return v.Mode == objects.Absent || v.Mode == objects.Folder }
	switch now, _ := fsat.Host.Stat(h.path); {
	case !h.old.IsDir() && !h.isOld(now):
		refusal = h.refusal(usersOwn)
	case h.mode != objects.Absent:
		_, _, refusal = h.contents()
	case h.old.Exists() && !h.old.IsDir() && !h.repo.history().Has(h.name, isGone):
		refusal = h.refusal(notAbsent)
	}
	return refusal
}

// isOld reports whether the user has left the path alone since git removed it.
func (h *held) isOld(now fsat.Info) bool {
	return now.Identity == h.old.Identity && now.Mode == h.old.Mode && now.Size == h.old.Size && now.Modified == h.old.Modified
}

// place opens the folder of a host path. The caller closes Dir.
func (h *held) place(hostPath string) (writes.Place, error) {
	fd, err := fsat.Host.Open(path.Dir(hostPath), unix.O_PATH|unix.O_DIRECTORY, 0)
	at := writes.Place{Dir: fsat.Dir(fd), Name: path.Base(hostPath), Path: hostPath, Root: h.root, Protected: h.Protected != ""}
	if err == nil {
		at.Info, _ = at.Dir.Stat(at.Name)
	}
	return at, err
}

// remove takes the old file away, or the old folder if it is empty.
func (g *Gate) remove(h *held) error {
	at, err := h.place(h.path)
	if fsat.Absent(err) {
		return nil
	} else if err != nil {
		return err
	}
	defer at.Dir.Close()
	change, flags := writes.Change{Op: writes.Unlink, Place: at, Caller: h.caller}, 0
	switch {
	case !at.Info.Exists():
		return nil
	case h.old.IsDir():
		change.Op, flags = writes.Rmdir, unix.AT_REMOVEDIR
	case !h.isOld(at.Info):
		return h.refusal(usersOwn)
	}
	err = g.recorders.Record(&change, func() error { return unix.Unlinkat(int(at.Dir), at.Name, flags) })
	if h.old.IsDir() && h.mode == objects.Absent {
		return nil
	}
	if err == nil {
		h.old = fsat.Info{}
		delete(h.repo.installed, h.name)
	}
	return err
}

func (g *Gate) mkdir(h *held, mode uint32) error {
	at, err := h.place(h.path)
	if err != nil {
		return err
	}
	defer at.Dir.Close()
	return g.recorders.Record(&writes.Change{Op: writes.Mkdir, Place: at, Mode: mode, Caller: h.caller}, func() error {
		if err := unix.Mkdirat(int(at.Dir), at.Name, mode&0o777); err != nil {
			return err
		}
		return h.giveToOwner(at)
	})
}

// giveToOwner does what the sandbox's idmapped mount does, when root works in another user's tree.
func (h *held) giveToOwner(at writes.Place) error {
	if os.Geteuid() != 0 {
		return nil
	}
	top, err := fsat.Host.Stat(path.Dir(h.Spare))
	if err != nil || top.UID == 0 {
		return err
	}
	return unix.Fchownat(int(at.Dir), at.Name, top.UID, top.GID, unix.AT_SYMLINK_NOFOLLOW)
}

// install puts a copy in the old file's place, in one step. The command can still write to the file in memory.
func (g *Gate) install(h *held) error {
	data, version, refusal := h.contents()
	if refusal != nil {
		return refusal
	}
	spare, err := h.place(h.Spare)
	if err != nil {
		return err
	}
	defer spare.Dir.Close()
	file, err := g.takeSpare(h, &spare, data)
	defer func() { _ = file.Close() }() // it is nil for a link
	if err == nil {
		err = g.replace(h, spare)
	}
	if err != nil {
		g.removeSpare(h, spare)
		return err
	}
	if len(g.stats) == maxStats {
		clear(g.stats)
	}
	if file != nil && !h.restores {
		g.stats[h.path] = statPair{statDataOf(h.memory), statDataOf(file)}
	}
	h.repo.installed[h.name] = version
	return nil
}

// staleSpare is the age at which a spare file is taken for that of a supervisor that was killed.
const staleSpare = 10 * time.Second

// takeSpare makes the spare file, and describes it in spare. The supervisors of other runs
// use the same name, so its exclusive creation is also their lock.
func (g *Gate) takeSpare(h *held, spare *writes.Place, data []byte) (*os.File, error) {
	for deadline := time.Now().Add(2 * staleSpare); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		other := *spare
		other.Info, _ = spare.Dir.Stat(spare.Name)
		if !other.Info.Exists() {
			if file, err := g.writeSpare(h, spare, data); !errors.Is(err, unix.EEXIST) {
				return file, err
			}
		} else if time.Since(time.Unix(0, other.Info.Changed)) > staleSpare {
			g.removeSpare(h, other)
		}
	}
	spare.Info = fsat.Info{}
	return nil, fmt.Errorf("%s is in the way", h.Spare)
}

// isStillThere reports whether a place holds the file that it describes.
func isStillThere(at writes.Place) bool {
	now, _ := at.Dir.Stat(at.Name)
	return now.Exists() && now.Identity == at.Info.Identity
}

func (g *Gate) removeSpare(h *held, spare writes.Place) {
	if isStillThere(spare) {
		change := writes.Change{Op: writes.Unlink, Place: spare, Caller: h.caller}
		// If it stays, the next one cannot be made, and that is reported.
		_ = g.recorders.Record(&change, func() error { return unix.Unlinkat(int(spare.Dir), spare.Name, 0) })
	}
}

func (g *Gate) writeSpare(h *held, spare *writes.Place, data []byte) (file *os.File, err error) {
	spare.Info = fsat.Info{}
	change := writes.Change{Op: writes.Create, Place: *spare, Flags: unix.O_WRONLY | unix.O_CREAT | unix.O_EXCL, Mode: h.perm, Caller: h.caller}
	if h.mode == objects.Symlink {
		change = writes.Change{Op: writes.Symlink, Place: *spare, Target: h.link, Caller: h.caller}
	}
	err = g.recorders.Record(&change, func() (err error) {
		if h.mode == objects.Symlink {
			err = unix.Symlinkat(h.link, int(spare.Dir), spare.Name)
		} else {
			file, err = spare.Dir.Create(spare.Name, h.perm)
		}
		if err != nil {
			return err
		}
		if file != nil {
			_, err = file.Write(data)
		}
		err = errors.Join(err, h.giveToOwner(*spare))
		spare.Info, _ = spare.Dir.Stat(spare.Name)
		return err
	})
	return file, err
}

func (g *Gate) replace(h *held, spare writes.Place) error {
	at, err := h.place(h.path)
	if err != nil {
		return err
	}
	defer at.Dir.Close()
	if !h.isOld(at.Info) {
		return h.refusal(usersOwn)
	}
	return g.recorders.Record(&writes.Change{Op: writes.Rename, Place: at, From: spare, Caller: h.caller}, func() error {
		if !isStillThere(spare) {
			return unix.EAGAIN
		}
		if at.Info.Exists() {
			return unix.Renameat(int(spare.Dir), spare.Name, int(at.Dir), at.Name)
		}
		err := spare.Dir.Rename(spare.Name, at.Dir, at.Name)
		if errors.Is(err, unix.EEXIST) {
			return h.refusal(usersOwn)
		}
		return err
	})
}
