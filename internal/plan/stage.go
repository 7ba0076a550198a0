package plan

import (
	"fmt"
	"path"
	"slices"
	"strconv"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/git"
	"github.com/cordon/cordon/internal/guard"
	"github.com/cordon/cordon/internal/workspace/changes"
	"github.com/cordon/cordon/mounts"
)

// stageGit protects all that a staged run may not change in its git directories. No edit of the host's lifts a mount on an overlay.
func (p *planner) stageGit() error {
	if p.StageName == "" {
		return nil
	}
	for _, dir := range p.Guard.Git {
		n := p.tree.root.ensure(dir.Dir)
		entries, err := local.ListPath(dir.Dir, fsat.NoLimit)
		if err != nil {
			return err
		}
		for _, name := range git.SealedDirs {
			entries = append(entries, fsat.Entry{Name: name})
		}
		for _, e := range entries {
			if !dir.IsStageable(e.Name) && !git.IsPassing(e.Name) && !slices.Contains(git.DataDirs, e.Name) {
				n.ensure(e.Name).add(p.gitRule(kindProtect, ""))
			}
		}
	}
	p.Staging.Git, p.Guard.Git = p.Guard.Git, nil
	return nil
}

// stagedRoot is a writable folder, on the host and where init finds it.
type stagedRoot struct{ host, lower string }

// stage turns a finished plan into one whose writes go to overlays.
func (p *planner) stage() error {
	if p.StageName == "" {
		return nil
	}
	roots, err := p.stagedRoots()
	if err != nil {
		return err
	}
	var overlays []mounts.Op
	for _, root := range roots {
		p.Staging.Roots = append(p.Staging.Roots, root.host)
		overlays = append(overlays, changes.Overlay(changes.MountPoint(p.StatePath, p.StageName, root.host), root.lower))
	}
	for i := range p.mounts {
		op := &p.mounts[i]
		if op.Kind != mounts.Bind {
			continue
		}
		// An overlay has inode numbers of its own, and the run's earlier changes in it.
		if op.Flags&mounts.FromInside != 0 {
			op.Flags &^= mounts.SameInode
			continue
		}
		host := p.hostSource(op.Source)
		if j := slices.IndexFunc(roots, func(r stagedRoot) bool { return fsat.Within(host, r.host) }); j >= 0 && !fsat.Within(host, p.StatePath) {
			op.Source, op.Flags = rebase(host, roots[j].host, overlays[j].Target), op.Flags&^mounts.SameInode
		}
	}
	p.mounts = slices.Insert(p.mounts, len(p.Remaps), overlays...)
	p.closeStaged()
	return nil
}

// hostSource undoes the staging of a remapped folder.
func (p *planner) hostSource(source string) string {
	for i, remap := range p.Remaps {
		if at := p.mounts[i].Target; fsat.Within(source, at) {
			return rebase(source, at, remap.Path)
		}
	}
	return source
}

// stagedRoots returns the outermost of the folders that the plan lets the command write.
func (p *planner) stagedRoots() (roots []stagedRoot, err error) {
	for _, op := range p.mounts {
		root := stagedRoot{p.hostSource(op.Source), op.Source}
		if op.Kind != mounts.Bind || op.Flags&(mounts.Writable|mounts.FromInside) != mounts.Writable ||
			fsat.Within(root.host, p.StatePath) {
			continue
		}
		p.Staging.Open = append(p.Staging.Open, root.host)
		if !p.files.at(root.host).IsDir() { // an overlay takes only folders
			root = stagedRoot{path.Dir(root.host), path.Dir(root.host)}
		}
		// One overlay for the whole project lets runs in different folders of it build on each other.
		if root.lower == root.host && fsat.Within(root.host, p.project) && p.stagesProject() {
			root = stagedRoot{p.project, p.project}
		}
		if !slices.ContainsFunc(roots, func(other stagedRoot) bool { return fsat.Within(root.host, other.host) }) {
			roots = append(slices.DeleteFunc(roots, func(other stagedRoot) bool { return fsat.Within(other.host, root.host) }), root)
		}
	}
	for _, root := range roots {
		if err := p.checkStageable(root); err != nil {
			return nil, err
		}
	}
	return roots, nil
}

// DiscardedStage names the store for changes that are thrown away. It is apart, so that they take nothing else along.
func DiscardedStage(workspace string) string { return workspace + "\x00discarded" }

func (p *planner) stagesProject() bool {
	isProjects := p.StageName == p.project || p.StageName == DiscardedStage(p.workspace)
	return p.project != p.workspace && isProjects && len(p.Remaps) == 0 &&
		p.checkStageable(stagedRoot{p.project, p.project}) == nil
}

func (p *planner) checkStageable(root stagedRoot) error {
	top, refuse := p.files.at(root.host), func(why, fix string) error {
		return fault.New(fmt.Sprintf("cannot stage %s: %s", root.host, why), fix+", or run without --stage and --undoable")
	}
	for _, m := range p.hostMounts.all {
		if m.Mountpoint != root.host && fsat.Within(m.Mountpoint, root.host) {
			return refuse(m.Mountpoint+" is mounted in it, which an overlay cannot show",
				"unmount that, or make smaller folders writable")
		}
	}
	// The kernel copies up only files whose owner and group the sandbox knows.
	if root.lower == root.host && (top.UID != p.UID || top.GID != p.GID) {
		return refuse(fmt.Sprintf("it belongs to %d:%d, and a staged run can change only files of %d:%d",
			top.UID, top.GID, p.UID, p.GID),
			"run cordon as that user and group (sg GROUP -c …); or chgrp -R "+strconv.Itoa(p.GID)+" "+fault.ShellWord(root.host))
	}
	return nil
}

// closeStaged hands the guard's paths to the stage, which is where the command can create them.
func (p *planner) closeStaged() {
	p.Staging.Untracked = p.Guard.Untracked
	for i := range p.Guard.Roots {
		root := &p.Guard.Roots[i]
		var watched []guard.Entry
		for _, entry := range root.Entries {
			full := path.Join(root.Path, entry.Path)
			if entry.Action == guard.Repository {
				p.Staging.NewRepositories = append(p.Staging.NewRepositories, path.Dir(full))
				continue
			}
			p.Staging.Closed = append(p.Staging.Closed, changes.Closed{Path: full, Covered: entry.Action == guard.Stop})
			// What appears on the host now is the host's. If it is hidden, it would show through.
			if entry.Hides && entry.Action != guard.Protected {
				entry.Action, entry.Unwritable = guard.Stop, true
				watched = append(watched, entry)
			}
		}
		root.Entries = watched
	}
}
