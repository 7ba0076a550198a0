package plan

import (
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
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
	// Fix is the flag that would allow it, if there is one.
	Fix string
}

// Check says whether the command may read, or write, a path. To write a file
// that does not exist is to create it. A relative path starts at Dir.
func (p *Plan) Check(target string, write bool) Verdict {
	if !path.IsAbs(target) {
		target = p.Dir + "/" + target
	}
	if !p.Isolated {
		return Verdict{Allowed: true, Path: path.Clean(target), Rule: "engine host has no wall"}
	}
	found := resolve(target, p.inside)
	if found.broken && found.file.Exists() || len(found.links) > 40 {
		return Verdict{Path: found.path, Rule: "the path leads nowhere"}
	}
	v, n := p.tree.at(found.path)
	verdict := Verdict{Path: found.path, Rule: v.rule().String()}
	// The fix must name the host's file, which a link out of sight may lead to.
	host := resolve(v.host, p.files.at)
	if v.granted == accessCache {
		host = resolve(found.path, p.files.at)
	}
	switch a := v.access(); {
	case found.broken:
		verdict.Rule = "the path leads through a folder that is not there: " + verdict.Rule
		return verdict
	case within(found.path, "/proc") && a == accessRead:
		verdict.Allowed = !write
		return verdict
	case a == accessCache, a == accessPrivate && (write || found.file.Exists() || !host.file.Exists()):
		verdict.Allowed = true
		return verdict
	case a == accessWrite, a == accessRead && (!write || p.gitCarries(found.path) || v.device != nil && !found.file.IsDir()),
		!write && found.file.IsDir() && (a != accessHidden || n != nil && n.shows):
		if verdict.Allowed = !a.fromHost() || p.permitted(host, write); !verdict.Allowed {
			verdict.Rule = "the file's own permissions"
		}
		return verdict
	}
	verdict.Fix = fix(v, host, write)
	return verdict
}

var someFolder = &file{Info: fsat.Info{Mode: unix.S_IFDIR}}

// inside describes a path as the command sees it.
func (p *Plan) inside(path string) *file {
	v, n := p.tree.at(path)
	switch {
	case within(path, "/proc") && path != "/proc" || n != nil && n.fixed != nil && n.fixed[0].Data != "":
		return noFile // links to the command's own processes
	case v.access().fromHost() && p.files.at(v.host).Exists():
		return p.files.at(v.host)
	case n != nil && n.link != "":
		return &file{Info: fsat.Info{Mode: unix.S_IFLNK}, target: n.link}
	case n != nil && n.shows:
		return someFolder
	}
	return noFile
}

// gitCarries reports whether a file of a private git directory reaches the real one.
func (p *Plan) gitCarries(file string) bool {
	return slices.ContainsFunc(p.Guard.Git, func(private git.Private) bool {
		name, _, _ := strings.Cut(strings.TrimPrefix(file, private.Dir+"/"), "/")
		return within(file, private.Dir) && private.Carries(name)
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
		return unix.Access(existing, want) == nil
	}
	// Root has no capability inside, so access(2) would promise too much.
	owner := 0
	for _, remap := range p.Remaps {
		if within(existing, remap.Path) {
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

func fix(v view, host resolved, write bool) string {
	target := host.path
	if !host.file.Exists() && v.by.kind != kindProtect && v.credential == nil {
		target = path.Dir(target)
	}
	word := fault.ShellWord(target)
	switch {
	case v.credential != nil && write:
		return "--expose " + word + " --write " + word
	case v.credential != nil:
		return "--expose " + word
	case host.file.Type() == unix.S_IFCHR || host.file.Type() == unix.S_IFBLK:
		return "--device " + word
	case within(target, "/sys") || within(target, "/proc") || target == "/dev":
		return ""
	case v.by.kind == kindMount && write:
		return "--mount " + fault.ShellWord(v.by.text+":rw")
	case v.by.key == "git" && write:
		return "--git commit to commit, or --git write"
	case write:
		return "--write " + word
	}
	return "--read " + word
}
