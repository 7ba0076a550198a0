package plan

import (
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
)

// Live answers for a sandbox that is running. Plan.Decide keeps the picture of the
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
	profile, host := p.givenProfile, p.givenHost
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

// HomeFolder returns the user's home, with no link in its path.
func (l *Live) HomeFolder() string { return l.home }

// NoteSocket records that the command binds a socket to a path.
func (l *Live) NoteSocket() { l.bound = true }

// open opens a path that holds no link, as the command sees it.
func (l *Live) open(p string, flags uint64) (fsat.Dir, error) {
	fd, err := unix.Openat2(int(l.root), p, &unix.OpenHow{
		Flags: unix.O_PATH | unix.O_CLOEXEC | flags, Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_SYMLINKS,
	})
	return fsat.Dir(fd), err
}

func (l *Live) madeSocket(f *file) bool { return l.bound && f.Modified >= l.began }

// look describes a path as the command sees it now.
func (l *Live) look(p string) *file {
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

// plainlyAllowed spares most attempts a decision, at the cost of one system call. It never refuses.
func (l *Live) plainlyAllowed(at Attempt) bool {
	if !l.hasMounts || at.Act == Connect || strings.Contains(at.UnsafePath, "/..") {
		return false
	}
	v, n := l.tree.at(path.Clean(at.UnsafePath))
	a := v.access()
	open := a == accessWrite || a == accessCache || a == accessRead && at.Act == Read
	if !open && a != accessPrivate || n != nil && at.Act >= Remove {
		return false
	}
	handle, err := l.open(at.UnsafePath, 0)
	if err == nil {
		handle.Close()
	}
	return err == nil || err == unix.ENOENT && (open || at.Act >= Create)
}

// Refusal is the sandbox's refusal of a running command's attempt, as a report gives it.
type Refusal struct {
	// Path is where the attempt leads in the sandbox.
	Path, Rule string
	plan       *Plan
	decision   decision
}

func (l *Live) newRefusal(d decision) *Refusal {
	// The links on the way may be the command's own, which no other plan would have.
	d.UnsafePath = d.Path
	r := &Refusal{Path: d.Path, Rule: d.Rule, plan: l.Plan, decision: d}
	if d.credential != nil {
		r.Rule = "hidden " + d.Rule
	}
	return r
}

// Act returns what was refused.
func (r *Refusal) Act() Act { return r.decision.Act }

// NoteMadeUpName records that a new file would have another name next time, so that the user cannot create it first.
func (r *Refusal) NoteMadeUpName() {
	if r.decision.Makes == FileEntry {
		r.decision.Makes = OtherEntry
	}
}

// IsCredential reports whether the path is hidden as one.
func (r *Refusal) IsCredential() bool { return r.decision.credential != nil }

// Remedy returns the Verdict's. It makes a plan or two, so ask only for a refusal that is to be shown.
// A command chooses its refusals, so none gets the flag that uncovers a credential.
func (r *Refusal) Remedy() Remedy {
	if r.IsCredential() {
		return Remedy{}
	}
	return r.plan.withFix(r.decision).Remedy
}

// Refusal returns what stops an attempt that is about to be made. It returns
// nil if the sandbox lets it be, or if it would come to the same outside.
func (l *Live) Refusal(at Attempt) *Refusal {
	if l.plainlyAllowed(at) {
		return nil
	}
	clear(l.files)
	d := l.decide(at, l)
	if at.Probe != NoProbe && d.host.file.Type() == unix.S_IFSOCK { // clients look for one before they connect
		at.Act = Connect
		d = l.decide(at, l)
	}
	if !d.byRule || l.probeSucceeds(d) || !l.isNoticed(d) {
		return nil
	}
	return l.newRefusal(d)
}

// probeSucceeds reports whether a probe gets the answer that it would outside, although the act itself is refused.
func (l *Live) probeSucceeds(d decision) bool {
	switch {
	case d.Probe == NoProbe:
		return false
	case !l.hasMounts:
		return true
	case !d.found.file.Exists():
		return false
	case d.Probe == ProbeName || d.Act == Connect:
		return true
	case d.Act == Read:
		return d.view.access() != accessHidden
	}
	return l.onWritableMount(d.found)
}

// Refused returns the refusal of a change that the broker has not made. The path holds no link.
func (l *Live) Refused(at Attempt) *Refusal {
	clear(l.files)
	at.NoFollow = true
	d := l.examine(at, l)
	if d.view.access() == accessWrite { // a link on the way to a restricted path, or a mount
		d.Rule = "it leads to a path that has a rule of its own"
		return l.newRefusal(d)
	}
	if d.view.onlyFolder || l.writesRestOfHome(d) {
		d.Rule = homeRule.String()
	}
	return l.newRefusal(l.refuse(d, d.Rule))
}

// isNoticed reports whether a refusal makes the call end otherwise than it would outside.
func (l *Live) isNoticed(d decision) bool {
	there := d.found.file.Exists()
	switch {
	case d.found.broken, ownProcess(d.Path), d.Act == Create && there:
		return false
	case l.hasMounts && d.view.credential != nil:
		// Whether a name exists inside is not for the command's owner to learn this way.
		creates := d.Act >= Write && d.Act != Remove
		return creates || l.resolve(d.view.credential.source).file.Exists()
	case l.hasMounts && (d.view.granted == accessCache || fsat.Within(d.Path, "/dev/pts")):
		return false // an image and the terminals are the sandbox's own
	case d.Act == Connect:
		return true
	case d.Act == Read:
		return d.host.file.Exists()
	case l.hasMounts && d.view.by.git && l.onWritableMount(d.found):
		return false // a new repository
	case d.Act == Modify, d.Act == Remove:
		return there || d.host.file.Exists()
	}
	return there || d.viaLinkedHome || l.files.at(path.Dir(d.host.path)).IsDir() || l.look(path.Dir(d.Path)).IsDir()
}

// ownProcess reports whether a path is in the part of /proc that is about the sandbox's processes.
func ownProcess(p string) bool {
	rest, ok := strings.CutPrefix(p, "/proc/")
	return ok && (rest[0] >= '0' && rest[0] <= '9' ||
		slices.Contains([]string{"self", "thread-self"}, strings.Split(rest, "/")[0]))
}

func (l *Live) onWritableMount(found resolved) bool {
	holder := found.path
	for holder != "/" && !l.look(holder).Exists() {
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
	d := l.examine(Attempt{Act: Create, UnsafePath: hostPath}, predicted{l.Plan})
	d.quarantined = true
	return l.newRefusal(l.refuse(d, d.Rule))
}
