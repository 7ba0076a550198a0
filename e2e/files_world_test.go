//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"
)

// A test's thread may get mounts of its own, and /proc/self describes the main thread.
func init() { runtime.LockOSThread() }

// unshareMounts moves the test, and all that it starts, into a mount namespace that ends with it.
func (w *world) unshareMounts() {
	w.t.Helper()
	runtime.LockOSThread() // never unlocked, so no other test gets this thread
	w.must(unix.Unshare(unix.CLONE_NEWNS))
}

// mountAt needs unshareMounts. With no fstype it binds source.
func (w *world) mountAt(target, fstype, source, options string) {
	w.t.Helper()
	target = w.path(target)
	var flags uintptr
	if fstype == "" {
		source, flags = w.path(source), unix.MS_BIND
	}
	w.mkdir(target)
	w.must(unix.Mount(source, target, fstype, flags, options))
	w.t.Cleanup(func() { _ = unix.Unmount(target, unix.MNT_DETACH) }) // it may have gone with its parent
}

// tmpfsAt mounts an empty folder of the world's account.
func (w *world) tmpfsAt(target string) {
	w.t.Helper()
	w.mountAt(target, "tmpfs", "tmpfs", fmt.Sprintf("mode=755,uid=%d,gid=%[1]d", w.uid))
}

// overlayEtc lets a test with unshareMounts change /etc.
func (w *world) overlayEtc() {
	w.t.Helper()
	passwd, group := w.read("/etc/passwd"), w.read("/etc/group")
	layers := w.dir + "/etc-layers"
	w.tmpfsAt(layers)
	w.must(os.Mkdir(layers+"/upper", 0o755), os.Mkdir(layers+"/work", 0o755))
	w.mountAt("/etc", "overlay", "overlay", "lowerdir=/etc,upperdir="+layers+"/upper,workdir="+layers+"/work")
	w.must(os.WriteFile("/etc/passwd", []byte(passwd), 0o644),
		os.WriteFile("/etc/group", []byte(group), 0o644), unix.Unmount(layers, unix.MNT_DETACH))
}

func (w *world) linkTo(target, name string) {
	w.t.Helper()
	w.mkdir(filepath.Dir(w.path(name)))
	w.must(os.Symlink(target, w.path(name)), os.Lchown(w.path(name), w.uid, w.uid))
}

// insideAfter starts a sandbox, changes the host, and only then lets the script run.
func (w *world) insideAfter(change func(), script string, flags ...string) outcome {
	w.t.Helper()
	cmd := w.sandbox("echo started; read -r _; "+script, flags...)
	input, err := cmd.StdinPipe()
	w.must(err)
	p := w.start(cmd)
	w.eventually(func() bool {
		return p.stdout.String()+p.stderr.String() != ""
	}, func() string { return "the sandbox did not start" })
	change()
	w.must(input.Close())
	o := p.wait().shows("started\n")
	o.stdout = strings.TrimPrefix(o.stdout, "started\n")
	return o
}

// checkFix requires cordon check to deny an act, and returns the flags with its fix added.
func (w *world) checkFix(act, target string, flags ...string) []string {
	w.t.Helper()
	o := w.cordon(append(append([]string{"check"}, flags...), act, w.path(target))...).exits(1).shows("\nfix: --")
	_, fix, _ := strings.Cut(o.stdout, "\nfix: ")
	return append(flags[:len(flags):len(flags)], strings.Fields(fix)...)
}

// hostSocket listens outside any sandbox. A name that starts with @ is abstract.
func (w *world) hostSocket(name string) string {
	w.t.Helper()
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	w.must(err)
	w.t.Cleanup(func() { w.must(unix.Close(fd)) })
	if name[0] != '@' {
		name = w.path(name)
		w.mkdir(filepath.Dir(name))
	}
	w.must(unix.Bind(fd, &unix.SockaddrUnix{Name: name}), unix.Listen(fd, 64))
	if name[0] != '@' {
		w.must(os.Chown(name, w.uid, w.uid))
	}
	return name
}

// letSee has the user's settings show a test's own files, under every profile. They may be missing.
func (w *world) letSee(paths ...string) {
	w.t.Helper()
	const settings = "~/.config/cordon/settings.json"
	var profile struct {
		Filesystem struct {
			Toolchains []string `json:"toolchains"`
		} `json:"filesystem"`
		Waive []string `json:"waive,omitempty"`
	}
	if w.exists(settings) {
		w.must(json.Unmarshal([]byte(w.read(settings)), &profile))
	}
	profile.Filesystem.Toolchains = append(profile.Filesystem.Toolchains, paths...)
	text, err := json.Marshal(profile)
	w.must(err)
	w.write(settings, string(text))
}

// seeAll has the user's settings choose the view in which all but the credentials can be read.
func (w *world) seeAll() {
	w.t.Helper()
	w.write("~/.config/cordon/settings.json", `{"filesystem": {"unlisted": "read"}}`)
}
