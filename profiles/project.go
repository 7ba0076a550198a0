package profiles

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/tilde"
)

// ProjectFile is the name of a project's own profile.
const ProjectFile = ".cordon.json"

func (r Request) projectFolder() string { return cmp.Or(r.Project, r.Workspace) }

func (ld *loader) ignoresProject() bool {
	return ld.NoProject || !ld.Attached && !ld.inspecting && (ld.profile.Home != "" || ld.namesHome())
}

// project returns the layers of the project's file.
func (ld *loader) project() ([]*layer, error) {
	if ld.ignoresProject() {
		return nil, nil
	}
	return ld.readProjectFile(ld.projectFolder())
}

// restrictByEnclosing takes the restrictions of the files above the project. A sandbox can put a .git or a .cordon.json
// in a subfolder, and so make a project of it.
func (ld *loader) restrictByEnclosing() error {
	if ld.ignoresProject() {
		return nil
	}
	for _, folder := range slices.Backward(ld.Enclosing) {
		layers, err := ld.readProjectFile(folder)
		if err != nil {
			return err
		}
		for _, l := range layers {
			// Another project's file may extend this one or link to it. Its paths then start elsewhere.
			if !l.builtin() {
				l.id += "\x00" + folder
			}
		}
		ld.restrict(layers, false)
	}
	return nil
}

func (ld *loader) readProjectFile(folder string) ([]*layer, error) {
	layers, err := ld.readOptional(folder, ProjectFile)
	if err == nil {
		err = ld.refuseUsersOwnKeys(layers)
	}
	if err != nil && !ld.inspecting {
		err = fault.WithFix(err, fault.Fix(err)+" (--no-project ignores "+ProjectFile+")")
	}
	if err != nil || folder == ld.Workspace {
		return layers, err
	}
	start := &pathStart{folder: folder, workspace: ld.Workspace}
	for _, l := range layers {
		for i := range l.settings {
			if !l.builtin() {
				l.settings[i].start = start
			}
		}
	}
	return layers, nil
}

// pathStart is a folder above the workspace at which relative paths start.
type pathStart struct{ folder, workspace string }

// move returns the rule with its path starting at the folder. A write of "." stays the workspace's:
// a project that repeats that grant does not mean to open more than the user's folder.
func (s *pathStart) move(r PathRule) PathRule {
	if s == nil {
		return r
	}
	r.Folder = s.folder
	if !isRelative(r) || r.Kind == Write && namesWorkspace(r) {
		return r
	}
	start := s.folder
	// Escaping the folder's name would not do: a path that exists means itself, whatever characters it holds.
	if r.Kind.takesGlobs() && strings.ContainsAny(start, globCharacters) {
		start, _ = filepath.Rel(s.workspace, s.folder) // both are absolute
	}
	if namesWorkspace(r) {
		r.Path = start
	} else {
		r.Path = start + "/" + r.Path
	}
	return r
}

func isRelative(r PathRule) bool {
	return !filepath.IsAbs(r.Path) && !tilde.Starts(r.Path) && (r.Kind != Device || r.Path != "gpu")
}

func namesWorkspace(r PathRule) bool { return filepath.Clean(r.Path) == "." && !hasDotDot(r.Path) }

// extendToProject adapts the rules to a run that starts below the top of its project. It comes after the last layer.
func (ld *loader) extendToProject() {
	p, top := ld.profile, ld.projectFolder()
	if p.Home != "" && !ld.Attached {
		return
	}
	// A checkout or a merge changes files anywhere in the working tree.
	if p.Git == GitCommit && !ld.Attached && ld.WorkingTree != "" && ld.WorkingTree != ld.Workspace {
		top = ld.WorkingTree
		whole := pathStart{folder: top, workspace: ld.Workspace}
		for i, r := range p.Paths {
			switch {
			case !namesWorkspace(r):
			case r.Kind == Write, r.Kind == Read:
				p.Paths[i].Path = top
			case r.Kind == Protect:
				p.Paths[i].Path = whole.move(r).Path
			}
		}
	}
	if top == ld.Workspace {
		return
	}
	// All of the project is in sight, so what a profile hides or protects in a run from its top must stay so.
	start := pathStart{folder: top, workspace: ld.Workspace}
	var extended []PathRule
	for _, r := range p.Paths {
		extended = append(extended, r)
		if r.Folder != "" || r.Origin.IsFlag() || !isRelative(r) || hasDotDot(r.Path) || namesWorkspace(r) {
			continue
		}
		if r.Kind == Read {
			r.Kind, r.Path = Protect, escapeGlob(r.Path)
		}
		if r.Kind.takesGlobs() {
			r.Path = start.move(r).Path
			extended = append(extended, r)
		}
	}
	p.Paths = extended
}
