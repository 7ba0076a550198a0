//go:build e2e

package e2e

import (
	"encoding/binary"
	"fmt"
	"os"
	"regexp"
	"sync"

	"golang.org/x/sys/unix"
)

// peersMount is what scripts/install-peers has installed, taken before the suite covers root's home.
var peersMount = func() int {
	cache, _ := os.UserCacheDir()
	mount, _ := unix.OpenTree(unix.AT_FDCWD, cache+"/cordon-dev/peers", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	return mount
}()

// peers shows that to every account, read-only.
var peers = sync.OnceValues(func() (string, error) {
	dir := base + "/peers"
	err := unix.MountSetattr(peersMount, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
	if err == nil {
		err = os.Mkdir(dir, 0o755)
	}
	if err == nil {
		err = unix.MoveMount(peersMount, "", unix.AT_FDCWD, dir, unix.MOVE_MOUNT_F_EMPTY_PATH)
	}
	if err != nil {
		return "", fmt.Errorf("run scripts/install-peers: %w", err)
	}
	return dir, nil
})

// bubblewraps returns the real one, which is the reference, and ours under the same name.
func (w *world) bubblewraps() (judge, ours string) {
	w.t.Helper()
	judge, ours = "/usr/bin/bwrap", w.dir+"/bin/bwrap"
	if dir, err := peers(); err == nil && w.exists(dir+"/bubblewrap") {
		judge = dir + "/bubblewrap/bin/bwrap"
	}
	if !w.exists(ours) {
		w.exec(judge, "--version").prints("bubblewrap 0.12.0\n")
		w.mkdir(w.dir + "/bin")
		w.must(os.Link(bin+"/cordon-bwrap", ours))
	}
	return judge, ours
}

// allowOnly compiles a filter that kills for any other call. With none, it allows all.
func allowOnly(calls ...uint32) string {
	program := []unix.SockFilter{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}}
	for i, call := range calls {
		program = append(program, unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ, K: call, Jt: uint8(len(calls) - i)})
	}
	if len(calls) > 0 {
		program = append(program, unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_KILL_PROCESS})
	}
	data, _ := binary.Append(nil, binary.NativeEndian,
		append(program, unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW}))
	return string(data)
}

var internalDetail = regexp.MustCompile(`(overlay mount on) .*(: [A-Z])|"/newroot.*"`)

// withoutInternalDetail drops the parts of a message that tell of bubblewrap's own descriptors and folders.
func withoutInternalDetail(stderr string) string {
	return internalDetail.ReplaceAllString(stderr, "$1$2")
}
