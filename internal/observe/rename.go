package observe

import (
	"os"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/notify"
)

// maxHooks bounds the threads and descriptors that a command can tie up. Beyond it, all calls wait.
const maxHooks = 64

// folder is a directory that is about to be renamed.
type folder struct {
	parent     fsat.Dir
	name, path string
}

// hookRename reports whether the call moves a folder. If so, it goes on once the hook has seen that.
func (o *Observer) hookRename(call *notify.Call, w watched) bool {
	moving := w.operands[:1]
	if call.Number == unix.SYS_RENAMEAT2 && call.Args[4]&unix.RENAME_EXCHANGE != 0 {
		moving = w.operands
	}
	var folders []folder
	for _, op := range moving {
		if unsafePath, err := op.read(call); err == nil {
			if f, ok := o.findFolder(unsafePath); ok {
				folders = append(folders, f)
			}
		}
	}
	if len(folders) == 0 {
		return false
	}
	o.hookSlots <- struct{}{}
	o.hooks.Go(func() {
		for _, f := range folders {
			if call.Waiting() {
				o.BeforeRename(int(f.parent), f.name, f.path)
			}
			f.parent.Close()
		}
		call.Continue()
		<-o.hookSlots
	})
	return true
}

func (o *Observer) findFolder(unsafePath string) (f folder, ok bool) {
	dir, name := path.Split(strings.TrimRight(unsafePath, "/"))
	if name == "" || name == "." || name == ".." {
		return f, false
	}
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_MAGICLINKS}
	fd, err := unix.Openat2(int(o.root), dir, &how)
	// Any rename on the machine can upset the kernel's check of a "..".
	for tries := 0; (err == unix.EAGAIN || err == unix.EINTR) && tries < 100; tries++ {
		fd, err = unix.Openat2(int(o.root), dir, &how)
	}
	if err != nil {
		return f, false
	}
	parent := fsat.Dir(fd)
	if info, _ := parent.Stat(name); info.IsDir() {
		if dir, err = os.Readlink("/proc/self/fd/" + strconv.Itoa(fd)); err == nil {
			return folder{parent, name, path.Join(dir, name)}, true
		}
	}
	parent.Close()
	return f, false
}
