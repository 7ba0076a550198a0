package git

import (
	"path"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/workspace/writes"
)

const (
	// maxOwn bounds the locks that a command may hold at once. A fetch takes one for each ref.
	maxOwn = 1 << 18
	// maxPinned bounds the descriptors that ownFiles keeps.
	maxPinned = 256
)

// ownFiles are the locks and the git directories that the command has made, by path. The host's git renames its own
// lock over the index or the config without a look, so the command may touch no lock but these.
type ownFiles struct {
	files  map[string]ownFile
	pinned int
}

type ownFile struct {
	fsat.Identity
	isDir bool
	// pin keeps the inode's number from being used again, where no birth time would tell. Otherwise it is -1.
	pin fsat.Dir
}

func (o *ownFiles) isFull() bool { return len(o.files) >= maxOwn }

// note records what the command has just made at p.
func (o *ownFiles) note(p *writes.Place) {
	info, err := p.Dir.Stat(p.Name)
	if err != nil || o.isFull() {
		return
	}
	file := ownFile{Identity: info.Identity, isDir: info.IsDir(), pin: -1}
	if info.Born == 0 && o.pinned < maxPinned {
		if fd, err := p.Dir.Open(p.Name, unix.O_PATH|unix.O_NOFOLLOW, 0); err == nil {
			file.pin = fsat.Dir(fd)
			o.pinned++
		}
	}
	if o.files == nil {
		o.files = map[string]ownFile{}
	}
	o.files[p.Path] = file
}

func (o *ownFiles) forget(hostPath string) {
	if file, ok := o.files[hostPath]; ok && file.pin >= 0 {
		file.pin.Close()
		o.pinned--
	}
	delete(o.files, hostPath)
}

// is reports whether the file at p is the command's.
func (o *ownFiles) is(p *writes.Place) bool {
	file, ok := o.files[p.Path]
	return ok && file.Identity == p.Info.Identity
}

// has is is for a path.
func (o *ownFiles) has(hostPath string) bool {
	file, ok := o.files[hostPath]
	if !ok {
		return false
	}
	info, _ := fsat.Host.Stat(hostPath)
	return file.Identity == info.Identity
}

func (o *ownFiles) removeTransient() {
	for hostPath, file := range o.files {
		if !file.isDir {
			removeIfSame(hostPath, file.Identity)
		}
		o.forget(hostPath)
	}
}

// removeIfSame removes a file, unless another has taken its name. What it cannot remove, git tells the user of.
func removeIfSame(hostPath string, was fsat.Identity) {
	dir, err := fsat.Host.Sub(path.Dir(hostPath))
	if err != nil {
		return
	}
	defer dir.Close()
	if now, _ := dir.Stat(path.Base(hostPath)); now.Identity == was {
		_ = unix.Unlinkat(int(dir), path.Base(hostPath), 0)
	}
}
