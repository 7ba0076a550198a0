package plan

import (
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/git"
)

// Verdict says whether the command may do something, and why.
type Verdict struct {
	Allowed bool
	// Path is where the target leads in the sandbox.
	Path string
	// Rule is the deciding rule, and where it was written.
	Rule string
	// Fix is the flags that would allow it, or the flag to leave out. It may be empty.
	Fix string
}

// Check says whether the command may read, or write, a path. To write a file
// that does not exist is to create it. A relative path starts at Dir.
func (p *Plan) Check(target string, write bool) Verdict {
	if !path.IsAbs(target) {
		target = p.Dir + "/" + target
	}
	if !p.Engine.Confined {
		return Verdict{Allowed: true, Path: path.Clean(target), Rule: "engine host has no wall"}
	}
	verdict, byRule := p.judge(target, write)
	if byRule {
		verdict.Fix = p.fix(target, write)
	}
	return verdict
}

// judge is Check without the fix. byRule is set for a denial that another rule could lift.
func (p *Plan) judge(target string, write bool) (verdict Verdict, byRule bool) {
	if !p.hasMounts {
		return p.judgeInPlace(target, write)
	}
	found := resolve(target, p.inside)
	if found.broken && found.file.Exists() || len(found.links) > 40 {
		return Verdict{Path: found.path, Rule: "the path leads nowhere"}, false
	}
	v, n := p.tree.at(found.path)
	verdict = Verdict{Path: found.path, Rule: v.rule().String()}
	host := resolve(v.host, p.files.at)
	// To create a file takes the right to write each folder up to one that is there.
	for at := found.path; write && v.access() == accessWrite && !p.inside(at).Exists() && at != "/"; {
		at = path.Dir(at)
		if above, _ := p.tree.at(at); above.access() != accessWrite && !above.access().scratch() {
			return Verdict{Path: found.path, Rule: above.rule().String()}, true
		}
	}
	switch a := v.access(); {
	case found.broken:
		verdict.Rule = "the path leads through a folder that is not there: " + verdict.Rule
		return verdict, true
	case fsat.Within(found.path, "/proc") && a == accessRead:
		verdict.Allowed = !write
	case isDevice(found.file) && v.device == nil:
		verdict.Rule = "devices work only where they are named"
		return verdict, true
	case !write && v.rule().kind == kindImage && p.onlyOnHost(found.path):
		return verdict, true
	case a == accessCache, a == accessPrivate && (write || found.file.Exists() || !host.file.Exists()):
		verdict.Allowed = true
	case a == accessWrite, a == accessRead && (!write || p.gitCarries(found.path) || v.device != nil && (isDevice(found.file) || n != nil && n.fixed != nil && !found.file.IsDir())),
		!write && found.file.IsDir() && (a != accessHidden || n != nil && n.shows):
		verdict.Allowed = !a.fromHost() || p.permitted(host, write)
		if !verdict.Allowed {
			verdict.Rule = "the file's own permissions"
		}
	default:
		return verdict, true
	}
	return verdict, false
}

func isDevice(f *file) bool { return f.Type() == unix.S_IFCHR || f.Type() == unix.S_IFBLK }

var someFolder = &file{Info: fsat.Info{Mode: unix.S_IFDIR}}

// inside describes a path as the command sees it.
func (p *Plan) inside(path string) *file {
	v, n := p.tree.at(path)
	switch {
	case fsat.Within(path, "/proc") && path != "/proc" || n != nil && n.fixed != nil && n.fixed[0].Data != "":
		return noFile // links to the command's own processes
	case v.access().fromHost() && p.files.at(v.host).Exists():
		return p.files.at(v.host)
	case n != nil && n.link != "" && !p.inLiveFolder(path):
		return &file{Info: fsat.Info{Mode: unix.S_IFLNK}, target: n.link}
	case n != nil && n.shows:
		return someFolder
	}
	return noFile
}

// inLiveFolder reports whether a path's folder is the host's own, to which cordon adds nothing.
func (p *Plan) inLiveFolder(file string) bool {
	_, n := p.tree.at(path.Dir(file))
	return n != nil && n.file.Exists() && !n.rebuilt
}

// gitCarries reports whether a file of a private git directory reaches the real one.
func (p *Plan) gitCarries(file string) bool {
	return slices.ContainsFunc(p.Guard.Git, func(private git.Private) bool {
		name, _, _ := strings.Cut(strings.TrimPrefix(file, private.Dir+"/"), "/")
		return fsat.Within(file, private.Dir) && private.Carries(name)
	})
}

// permitted applies the host file's own mode.
func (p *Plan) permitted(host resolved, write bool) bool {
	existing, want := host.path, uint32(unix.R_OK)
	if write {
		want = unix.W_OK
		for !p.files.at(existing).Exists() && existing != "/" {
			existing = path.Dir(existing)
		}
	}
	f := p.files.at(existing)
	switch {
	case host.blockedAt != "" || existing != host.path && !f.IsDir():
		return false
	case !f.Exists():
		return true
	case p.uid != 0:
		return local.Access(existing, want) == nil
	}
	// Root has no capability inside, so access(2) would promise too much.
	owner := 0
	for _, remap := range p.Remaps {
		if fsat.Within(existing, remap.Path) {
			owner = remap.UID
		}
	}
	if f.UID == owner {
		want <<= 6
	} else if f.GID == 0 {
		want <<= 3
	}
	return f.Perm()&want != 0
}
