package tracked

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/git/objects"
	"github.com/cordon/cordon/internal/workspace/writes"
)

// held is what git has done to one path, and the working tree does not show yet.
type held struct {
	target
	caller caller
	// old describes what is still there, if anything.
	old fsat.Info
	// mode is that of what git has put in its place: a file in memory with the permissions perm, or a link.
	mode   objects.Mode
	memory *os.File
	perm   uint32
	link   string
	// restores says that memory is the old file, which is being put back.
	restores bool
}

// caller outlasts the thread that it describes.
type caller struct {
	umask   uint32
	command []string
}

func (c caller) Umask() uint32     { return c.umask }
func (c caller) Command() []string { return c.command }

func (h *held) close() {
	_ = h.memory.Close() // it may be nil
}

func closeAll(changes []*held) {
	for _, h := range changes {
		h.close()
	}
}

func newHeld(change *writes.Change, t target) *held {
	return &held{target: t, caller: caller{change.Caller.Umask(), change.Caller.Command()}, old: change.Info}
}

// hold replaces what was held at h's path, and keeps its record of the old file.
func (g *Gate) hold(h *held) writes.Decision {
	if earlier := g.held[h.path]; earlier != nil {
		h.old = earlier.old
		earlier.close()
	}
	g.held[h.path] = h
	return writes.Decision{Deferred: done}
}

func done() (fd int, err error) { return -1, nil }

func fileMode(perm uint32) objects.Mode {
	if perm&0o100 != 0 {
		return objects.Executable
	}
	return objects.File
}

func (g *Gate) holdUnlink(change *writes.Change, t target) writes.Decision {
	h := newHeld(change, t)
	var versions []objects.Version
	h.old, versions = t.onDisk()
	if !t.isKnown(versions...) || !t.isTracked(versions) {
		return writes.Decision{Refusal: t.refusal(usersOwn)}
	}
	return g.hold(h)
}

// holdRmdir always succeeds. Git only tries, and a folder that is not empty in the end will stay.
func (g *Gate) holdRmdir(change *writes.Change, t target) writes.Decision {
	if !change.Info.IsDir() || len(g.held) >= maxHeld {
		return writes.Decision{}
	}
	return g.hold(newHeld(change, t))
}

func (g *Gate) holdFile(change *writes.Change, t target) writes.Decision {
	own, err := unix.MemfdCreate("cordon-checkout", unix.MFD_CLOEXEC)
	if err != nil {
		return writes.Decision{Refusal: t.failure(err)}
	}
	h := newHeld(change, t)
	h.memory, h.perm = os.NewFile(uintptr(own), t.path), change.Mode&0o777&^h.caller.umask
	h.mode = fileMode(h.perm)
	given, err := unix.FcntlInt(uintptr(own), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		h.close()
		return writes.Decision{Refusal: t.failure(err)}
	}
	g.hold(h)
	return writes.Decision{Deferred: func() (int, error) { return given, nil }}
}

// contents returns a copy of what git has written, and the version that it is, or why that is not allowed.
func (h *held) contents() ([]byte, objects.Version, *writes.Refusal) {
	data := []byte(h.link)
	if h.memory != nil {
		var err error
		if data, err = io.ReadAll(io.NewSectionReader(h.memory, 0, maxFile+1)); err != nil {
			return nil, objects.Version{}, h.failure(err)
		}
	}
	if len(data) > maxFile {
		return nil, objects.Version{}, h.refusal(fmt.Sprintf("it is protected, and larger than %d MiB", maxFile>>20))
	}
	for _, version := range h.repo.versionsOf(h.mode, data) {
		if h.isKnown(version) {
			return data, version, nil
		}
	}
	return nil, objects.Version{}, h.refusal(newContents)
}

// versionsOf returns the versions that git could have checked out as data. With core.autocrlf or eol, it ends every line
// in CRLF. A mixture does not count: it would let the command choose which lines a backslash joins.
// So a checkout is refused if a filter changes more than the line ends.
func (r *repository) versionsOf(mode objects.Mode, data []byte) []objects.Version {
	versions := []objects.Version{{Mode: mode, ID: r.objects.BlobID(data)}}
	crlf, lf := []byte("\r\n"), []byte("\n")
	if lines := bytes.Count(data, crlf); mode != objects.Symlink && lines > 0 && lines == bytes.Count(data, lf) {
		versions = append(versions, objects.Version{Mode: mode, ID: r.objects.BlobID(bytes.ReplaceAll(data, crlf, lf))})
	}
	return versions
}

// onDisk describes the file in the working tree, and returns the versions that it could be.
func (t target) onDisk() (fsat.Info, []objects.Version) {
	info, err := fsat.Host.Stat(t.path)
	if fsat.Absent(err) {
		return info, []objects.Version{{}}
	}
	if info.IsLink() {
		link, _ := fsat.Host.Readlink(t.path) // no commit has an empty one
		return info, t.repo.versionsOf(objects.Symlink, []byte(link))
	}
	var versions []objects.Version
	data, err := fsat.Host.ReadFile(t.path, maxFile)
	for _, mode := range []objects.Mode{objects.File, objects.Executable} {
		if err == nil && (mode == fileMode(info.Mode) || t.repo.opened.IgnoresModes()) {
			versions = append(versions, t.repo.versionsOf(mode, data)...)
		}
	}
	return info, versions
}

// isKnown reports whether a commit that existed at launch has one of these versions, so that git can bring it back.
func (t target) isKnown(versions ...objects.Version) bool {
	return len(versions) > 0 && t.repo.history().Has(t.name, func(v objects.Version) bool { return slices.Contains(versions, v) })
}

// isTracked tells a checkout from a file of the user's that only happens to match an old commit.
func (t target) isTracked(versions []objects.Version) bool {
	installed, wasInstalled := t.repo.installed[t.name]
	if wasInstalled && slices.Contains(versions, installed) || t.repo.history().HeadHas(t.name, versions) {
		return true
	}
	for entry := range t.repo.opened.Entries("index") {
		if entry.Path == t.name && isOneOf(entry, versions) {
			return true
		}
	}
	return false
}

// failure is the refusal of a change that cordon itself could not make.
func (t target) failure(err error) *writes.Refusal {
	if refusal, ok := errors.AsType[*writes.Refusal](err); ok {
		return refusal
	}
	errno, _ := errors.AsType[unix.Errno](err)
	return &writes.Refusal{Path: t.path, Rule: "cannot check it out: " + err.Error(), Errno: cmp.Or(errno, unix.EIO)}
}
