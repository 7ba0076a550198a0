package plan

import (
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/sandbox/landlock"
	"github.com/cordon/cordon/profiles"
)

// Act is what a system call tries to do with a path.
type Act uint8

// The acts. Those from Create on change a folder's entry, and follow no link at the end of the path.
const (
	// Read opens or executes a file.
	Read Act = iota
	// Connect reaches a socket.
	Connect
	// Modify changes a file that exists.
	Modify
	// Write is Modify that creates the file if need be.
	Write
	// Create does nothing if the name is taken.
	Create
	// Remove does nothing if the name is free.
	Remove
	// Replace puts a file at the name, taken or not.
	Replace
)

// Attempt is one act of a running command.
type Attempt struct {
	Act Act
	// UnsafePath is absolute, and as the command spelled it.
	UnsafePath string
	NoFollow   bool
}

// Refusal says why the sandbox stops an Attempt.
type Refusal struct {
	// Path is where the attempt leads in the sandbox.
	Path, Rule string
	// Fix is empty where no flag would help, and for a credential.
	Fix []profiles.Flag
}

// Live answers for a sandbox that is running. Check keeps the picture of the
// host from which the plan was made; Live looks afresh each time and keeps
// nothing. It is not safe for concurrent use.
type Live struct {
	planner
	root fsat.Dir
	// began is when the run did, by the clock that dates files. bound is set once the command has made a socket.
	began int64
	bound bool
	// protected is filled on first use.
	protected []string
}

// Live begins to answer for a run of the plan.
func (p *Plan) Live() *Live {
	profile, host := p.madeFrom, p.madeFor
	own := *p
	own.files = hostFiles{}
	l := &Live{planner: planner{Plan: &own, Host: host, profile: profile}}
	l.workspace, l.home = l.resolve(host.Workspace).path, l.resolve(host.Home).path
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now) // every kernel has this clock
	l.began = now.Nano()
	return l
}

// Enter gives the sandbox's root, which Refusal needs.
func (l *Live) Enter(root fsat.Dir) { l.root = root }

// NoteSocket records that the command binds a socket to a path.
func (l *Live) NoteSocket() { l.bound = true }

// open opens a path that holds no link, as the command sees it.
func (l *Live) open(p string, flags uint64) (fsat.Dir, error) {
	fd, err := unix.Openat2(int(l.root), p, &unix.OpenHow{
		Flags: unix.O_PATH | unix.O_CLOEXEC | flags, Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_SYMLINKS,
	})
	return fsat.Dir(fd), err
}

// seen describes a path as the command sees it now.
func (l *Live) seen(p string) *file {
	if strings.HasPrefix(p, "/proc/") {
		return noFile // its links would mean the supervisor
	}
	handle, err := l.open(p, unix.O_NOFOLLOW)
	if err != nil {
		return noFile
	}
	defer handle.Close()
	f := new(file)
	f.Info, _ = handle.Stat("")
	if f.IsLink() {
		target := make([]byte, unix.PathMax)
		n, _ := unix.Readlinkat(int(handle), "", target)
		f.target = string(target[:max(n, 0)])
	}
	return f
}

// plainlyAllowed settles most attempts with one system call.
func (l *Live) plainlyAllowed(at Attempt) bool {
	if at.Act == Connect || strings.Contains(at.UnsafePath, "/..") {
		return false
	}
	v, _ := l.tree.at(path.Clean(at.UnsafePath))
	a := v.access()
	open := a == accessWrite || a == accessCache || a == accessRead && at.Act == Read
	if !open && a != accessPrivate {
		return false
	}
	handle, err := l.open(at.UnsafePath, 0)
	if err == nil {
		handle.Close()
	}
	return err == nil || err == unix.ENOENT && (open || at.Act >= Create)
}

// Refusal returns what stops an attempt that is about to be made. It returns
// nil if the sandbox lets it be, or if it would come to the same outside.
func (l *Live) Refusal(at Attempt) *Refusal {
	if !l.hasMounts {
		return l.refusalInPlace(at)
	}
	if l.plainlyAllowed(at) {
		return nil
	}
	found := l.follow(at)
	if found.broken || ownProcess(found.path) {
		return nil
	}
	clear(l.files)
	v, n := l.tree.at(found.path)
	if v.credential != nil {
		// Whether a name exists inside is not for the command's owner to learn this way.
		if at.Act == Create && found.file.Exists() || at.Act == Read && found.file.IsDir() && n != nil && n.shows ||
			at.Act != Write && at.Act != Create && at.Act != Replace && !l.resolve(v.credential.source).file.Exists() {
			return nil
		}
		return hiddenCredential(found.path, v)
	}
	if v.granted == accessCache {
		v.host = found.path
	}
	host := l.resolve(v.host)
	if !l.stops(at.Act, found, host, v, n) {
		return nil
	}
	// A link that is out of sight can lead to one.
	if behind, _ := l.tree.at(host.path); behind.credential != nil {
		return hiddenCredential(found.path, behind)
	}
	return l.refuse(at.Act, found.path, host, v, n)
}

func hiddenCredential(path string, v view) *Refusal {
	return &Refusal{Path: path, Rule: "hidden " + v.credential.String()}
}

// ownProcess reports whether a path is in the part of /proc that is about the sandbox's processes.
func ownProcess(p string) bool {
	rest, ok := strings.CutPrefix(p, "/proc/")
	return ok && (rest[0] >= '0' && rest[0] <= '9' || slices.Contains([]string{"self", "thread-self"}, strings.Split(rest, "/")[0]))
}

func (l *Live) follow(at Attempt) resolved {
	dir, name := path.Split(strings.TrimRight(at.UnsafePath, "/"))
	if at.Act < Create && !at.NoFollow || name == "" || name == "." || name == ".." {
		return resolve(at.UnsafePath, l.seen)
	}
	found := resolve(dir, l.seen)
	found.path = join(found.path, name)
	found.file = l.seen(found.path)
	return found
}

// stops reports whether the sandbox makes the difference to an act on found, behind which the host has host.
func (l *Live) stops(act Act, found, host resolved, v view, n *node) bool {
	a, there := v.access(), found.file.Exists()
	folderOnHost := l.files.at(path.Dir(host.path)).IsDir()
	switch {
	case act == Connect:
		return l.stopsConnection(found.file, host.file, v)
	case a == accessWrite, a == accessCache:
		return false
	case a == accessPrivate:
		if act == Write {
			return !there && folderOnHost && !l.seen(path.Dir(found.path)).IsDir()
		}
		return act < Write && !there && host.file.Exists()
	case act == Read:
		listable := found.file.IsDir() && (a != accessHidden || n != nil && n.shows)
		return a != accessRead && !listable && host.file.Exists()
	case v.device != nil && (act < Create || fsat.Within(found.path, "/dev/pts")), act == Create && there:
		return false
	case v.by.key == "git" && l.onWritableMount(found):
		return false // a private git directory, or a new repository
	case act == Modify, act == Remove:
		return there || host.file.Exists()
	}
	return there || folderOnHost || l.seen(path.Dir(found.path)).IsDir()
}

func (l *Live) stopsConnection(inside, onHost *file, v view) bool {
	switch {
	case onHost.Type() != unix.S_IFSOCK || v.connect != nil:
		return false
	case inside.Type() != unix.S_IFSOCK:
		return true
	case v.access().scratch() || !l.landlocksFiles() || l.LandlockABI < landlock.ConnectABI:
		return false
	}
	// Landlock lets the command reach the sockets that it made.
	return v.access() != accessWrite || !l.bound || inside.Modified < l.began
}

func (l *Live) onWritableMount(found resolved) bool {
	holder := found.path
	for holder != "/" && !l.seen(holder).Exists() {
		holder = path.Dir(holder)
	}
	handle, err := l.open(holder, unix.O_NOFOLLOW)
	if err != nil {
		return false
	}
	defer handle.Close()
	var fs unix.Statfs_t
	return unix.Fstatfs(int(handle), &fs) == nil && fs.Flags&unix.ST_RDONLY == 0
}

// Quarantined returns the refusal that the quarantine of a host path amounts to.
func (l *Live) Quarantined(hostPath string) *Refusal {
	clear(l.files)
	v, n := l.tree.at(hostPath)
	switch {
	case v.credential != nil:
		return hiddenCredential(hostPath, v)
	case v.by.key == "git":
		return &Refusal{hostPath, v.by.String(), []profiles.Flag{{Name: "git", Value: string(profiles.GitWrite)}}}
	}
	return l.refuse(Create, hostPath, l.resolve(v.host), v, n)
}
