package plan

import (
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/sandbox/landlock"
	"github.com/cordon/cordon/internal/workspace/tmpfiles"
)

// Reads says how the broker takes part in reading, under the landlock engine.
//
// Landlock only adds rights, by inode, so a folder above a hidden path is granted entry by entry. The broker opens what
// appears there later, but only Landlock can let a program be executed. So a writable folder is granted whole instead,
// and then no open for reading may continue anywhere: another thread could point it at the hidden file.
type Reads struct {
	// Brokered says that the broker gets the opens of files for reading, and Listings those of folders too.
	Brokered, Listings bool
	// Made are the command's files in the Shared folders. It is nil if there is no such folder.
	Made *tmpfiles.Set

	// whole are the rules that also cover hidden paths. They are not in the ruleset, which stays true to the plan.
	whole []landlock.Rule
	// split are the writable folders that are granted entry by entry instead.
	split []string
	// shared are the folders of the Shared area.
	shared []string
	// copies maps a host file to the one that the command gets instead.
	copies map[string]string
	// closed are the hidden files in writable roots, which stay hidden if the host renames them.
	closed map[fsat.Identity]bool
}

// Unchecked reports whether Landlock would let the command read a hidden file.
func (r *Reads) Unchecked() bool { return len(r.whole) > 0 }

// Closes reports whether a file was hidden in a writable root at the launch, whatever its name is now.
func (r *Reads) Closes(file fsat.Info) bool { return r.closed[file.Identity] }

func (r *Reads) isInWhole(file string) bool {
	return slices.ContainsFunc(r.whole, func(rule landlock.Rule) bool { return fsat.Within(file, rule.Path) })
}

// nodeRights is what the command may do at a node, and at the paths below that no rule names.
type nodeRights struct {
	// meant is what the plan gives, and granted what Landlock does whichever files come to be there.
	meant, granted landlock.Rights
}

// brokerReads is for a plan that needs it, since each open then costs a round trip.
func (p *planner) brokerReads() { p.Reads.Brokered = p.Writes.InPlace && p.Writes.Brokered() }

// serveCopy has the broker open copied in place of the host file that a path leads to. No safety may depend on that.
func (p *planner) serveCopy(spelled, copied string) {
	if p.Reads.copies == nil {
		p.Reads.copies = map[string]string{}
	}
	p.Reads.copies[p.resolve(spelled).path] = copied
	p.brokerReads()
}

// ReadRule is what the plan says of opening a file for reading, under the landlock engine.
type ReadRule struct {
	Allowed bool
	// NeedsBroker says that it is allowed, and that Landlock may refuse it.
	NeedsBroker bool
	// Copy is a host file to open instead, and Content is the text to give instead.
	Copy    string
	Content *string
	// Repository says that the file is a repository's config, to be shown less its secrets. Copy is then git's gate's.
	Repository bool
}

// IsCopy reports whether the command gets something in the file's place.
func (r ReadRule) IsCopy() bool { return r.Copy != "" || r.Content != nil }

// nodeFor returns the deepest node at or above a path, and what is left of the path.
func (p *Plan) nodeFor(file string) (n *node, below string) {
	n, below = &p.tree.root, strings.TrimPrefix(file, "/")
	for below != "" {
		name, rest, _ := strings.Cut(below, "/")
		child := p.childOrAlias(n, name, n.view.access().fromHost())
		if child == nil {
			break
		}
		n, below = child, rest
	}
	return n, below
}

// DecideRead is the broker's view of the rules. The path is clean and holds no link, and info describes its file.
// Any number of threads may ask at once.
func (p *Plan) DecideRead(file string, info fsat.Info) ReadRule {
	n, below := p.nodeFor(file)
	need := landlock.Read
	switch info.Type() {
	case unix.S_IFDIR:
		need = landlock.List
	case unix.S_IFCHR, unix.S_IFBLK:
		need = landlock.Write
	}
	switch {
	case info.IsRegular() && p.Reads.copies[file] != "":
		return ReadRule{Allowed: true, NeedsBroker: true, Copy: p.Reads.copies[file]}
	case info.IsRegular() && below == "" && n.content != nil && n.view.by.kind == kindCopy:
		return ReadRule{Allowed: true, NeedsBroker: true, Copy: n.copyAt, Content: n.content, Repository: n.isRepositoryConfig}
	case n.rights.granted&need == need:
		return ReadRule{Allowed: true}
	case n.rights.meant&need == need:
		isHidden := p.Reads.Closes(info) || below == "" && n.has(kindAnchor) || n.locksConfig(below)
		return ReadRule{Allowed: !isHidden, NeedsBroker: !isHidden}
	case slices.Contains(p.Reads.shared, file), p.Reads.Made != nil && p.Reads.Made.Has(file, info):
		return ReadRule{Allowed: true, NeedsBroker: true}
	}
	// Cordon's own folders have rules and no node.
	return ReadRule{Allowed: p.landlockRightsAt(file)&need == need}
}

// locksConfig reports whether an entry of n is where git on the host writes the next version of a config with a secret.
func (n *node) locksConfig(name string) bool {
	config, isLock := strings.CutSuffix(name, ".lock")
	return isLock && n.child(config) != nil && n.child(config).isRepositoryConfig
}

// ExecuteLimit says where the command may have made a program that it can read and Landlock will not let it run.
// It returns nil if there is no such place. Nobody sees such an exec fail: to trap execs would let signals fail them.
func (r *Reads) ExecuteLimit() error {
	if len(r.split) > 0 {
		return fault.New("under the landlock engine a new program in "+r.split[0]+" cannot be executed until the next launch, "+
			"since a path that is hidden there has or may have a program",
			"run it again; or make it in a folder that exists, and holds nothing hidden")
	}
	if r.Made == nil {
		return nil
	}
	if folder := r.Made.LastFolder(); folder != "" {
		return fault.New("under the landlock engine a program in "+folder+" cannot be executed",
			"put it in a folder from mktemp -d, or use --write "+folder)
	}
	return nil
}
