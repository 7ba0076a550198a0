package plan

import (
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/profiles"
)

// refuse describes a refusal, with the flags that lift it if there are any. A
// call waits meanwhile, so unlike Plan.fix it reasons, and makes no plan to try a flag out.
func (l *Live) refuse(act Act, inside string, host resolved, v view, n *node) *Refusal {
	r := &Refusal{Path: inside, Rule: v.rule().String()}
	with := func(name, value string) *Refusal {
		r.Fix = append(r.Fix, profiles.Flag{Name: name, Value: value})
		return r
	}
	changesEntry := act >= Create || act == Write && !host.file.Exists()
	switch {
	case fsat.Within(inside, "/proc") || fsat.Within(inside, "/sys"):
		return r
	case !l.ownerMay(act, changesEntry, host):
		r.Rule += "; the file's own permissions forbid it too"
		return r
	case act == Connect:
		return with("socket", v.host)
	case !changesEntry && (host.file.Type() == unix.S_IFCHR || host.file.Type() == unix.S_IFBLK):
		return with("device", v.host)
	case act != Read && v.by.kind == kindMount:
		return with("mount", v.by.text+":rw")
	case act != Read && v.by.key == "git":
		return with("git", string(gitModeFor(inside, l.profile.Git)))
	}
	grant, name, paths := kindWrite, "write", []string{v.host}
	if act == Read {
		grant, name = kindRead, "read"
	} else if changesEntry {
		paths = l.entryGrants(inside, v, n)
	}
	for _, p := range paths {
		if p == "/" || p == "/dev" || l.flagForbids(p, grant) {
			r.Fix = nil
			break
		}
		with(name, p)
	}
	return r
}

// ownerMay reports whether the user could do it once the path is granted.
func (l *Live) ownerMay(act Act, changesEntry bool, host resolved) bool {
	if act == Read {
		return l.permitted(host, false)
	}
	// Root acts as the owner of what it is given to write.
	target := host.path
	if changesEntry {
		target = path.Dir(target)
	}
	err := local.Access(target, unix.W_OK)
	return err == nil || err == unix.ENOENT
}

// entryGrants returns what must be writable for a name to be made or removed:
// its folder, and the name itself if a rule is, or would then be, about it.
func (l *Live) entryGrants(inside string, v view, n *node) (paths []string) {
	if above, _ := l.tree.at(path.Dir(inside)); above.access() != accessWrite {
		paths = append(paths, path.Dir(v.host))
	}
	if len(paths) == 0 || n != nil && slices.Contains(n.rules, v.by) || endsInProtectedName(inside) ||
		slices.Contains(l.protectedAnyway(), v.host) {
		paths = append(paths, v.host)
	}
	return paths
}

// flagForbids reports whether a stricter flag names the path. Flags are one layer, so no other lifts it.
func (l *Live) flagForbids(p string, grant kind) bool {
	_, n := l.tree.at(p)
	return n != nil && slices.ContainsFunc(n.rules, func(r *rule) bool {
		return r.origin == "flags" && r.kind > grant && (grant == kindWrite || r.kind == kindHide)
	})
}

func gitModeFor(p string, now profiles.GitMode) profiles.GitMode {
	_, rest, inGitDir := strings.Cut(p, ".git/")
	runsPrograms := slices.ContainsFunc(strings.Split(rest, "/"), func(name string) bool {
		return name == "hooks" || name == "info" || name == "commondir" || strings.HasPrefix(name, "config")
	})
	if now != profiles.GitReadOnly || !inGitDir || runsPrograms && !strings.HasPrefix(rest, "refs/") {
		return profiles.GitWrite
	}
	return profiles.GitCommit
}

// protectedAnyway returns the paths that have no rule until something above them is writable.
func (l *Live) protectedAnyway() []string {
	if l.protected == nil {
		spelled := slices.Concat(l.profile.Files, l.Programs)
		for _, entry := range ProtectedInHome {
			spelled = append(spelled, l.expand(entry, l.Home)...)
		}
		for _, p := range spelled {
			l.protected = append(l.protected, l.resolve(p).path)
		}
	}
	return l.protected
}
