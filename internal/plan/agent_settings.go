package plan

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/settings"
	"github.com/cordon/cordon/internal/store/agents"
	"github.com/cordon/cordon/profiles"
)

// Bounds on one folder of an agent's settings, such as its skills.
// A profile can show a larger one uncopied, with filesystem.toolchains.
const (
	maxCarriedEntries = 10_000
	maxCarriedBytes   = 256 << 20
	maxCarriedDepth   = 32
)

// carrySetting lists the files that the agent's folder gets for one entry of its settings. name is relative to that folder.
func (p *planner) carrySetting(own *agents.Folder, name string, setting profiles.AgentSetting) {
	spelled, moved := AgentHostPath(p.profile.Agent, setting.Path, p.Host)
	if setting.From != "" && !moved {
		spelled = AgentPath(setting.From, p.Host)
	}
	if strings.Contains(path.Base(name), "*") {
		p.carryMatches(own, name, spelled, setting)
		return
	}
	if !p.resolve(spelled).file.IsDir() {
		projects := []string{p.project, p.workspace, p.Plan.Dir, p.Host.Dir}
		slices.Sort(projects)
		document := agents.Document{Only: setting.Only, Omit: setting.Omit, Set: setting.Set, Projects: slices.Compact(projects)}
		p.carryFile(own, name, spelled, &document)
		return
	}
	w := settingsWalk{planner: p}
	if w.add(name, spelled, nil) {
		own.Files = append(own.Files, w.files...)
		return
	}
	p.Warnings = append(p.Warnings, fault.New(
		fmt.Sprintf("left out %s, which has more than %d entries or %d MiB", spelled, maxCarriedEntries, maxCarriedBytes>>20),
		"show it read-only, and with its secrets, by --read "+fault.ShellWord(spelled)))
}

// carryMatches is carrySetting for a path whose last part is a pattern.
func (p *planner) carryMatches(own *agents.Folder, name, spelled string, setting profiles.AgentSetting) {
	entries, _ := local.ListPath(p.resolve(path.Dir(spelled)).path, maxCarriedEntries) // it may be missing
	for _, e := range entries {
		if matches, _ := path.Match(path.Base(name), e.Name); matches && !strings.Contains(e.Name, "*") &&
			p.tree.credentialAt(p.resolve(join(path.Dir(spelled), e.Name)).path) == nil {
			one := setting
			one.Path, one.From = path.Join(path.Dir(setting.Path), e.Name), ""
			p.carrySetting(own, path.Join(path.Dir(name), e.Name), one)
		}
	}
}

// carryFile lists a file that the profile names. That may be a credential, since the copy has no secrets.
func (p *planner) carryFile(own *agents.Folder, name, spelled string, document *agents.Document) {
	file, found := agents.File{Name: name}, p.resolve(spelled)
	// A link may not lead to another credential, though.
	isOwn := p.tree.credentialAt(found.path) == nil || p.tree.credentialAt(found.path).text == spelled || len(found.links) == 0
	if found.file.IsRegular() && isOwn && p.mayCarry(spelled, found) {
		file.Source, file.Info = found.path, found.file.Info
	}
	if settings.IsDocument(name) {
		file.Document = document
	}
	if file.Source != "" || file.Document != nil {
		own.Files = append(own.Files, file)
	}
}

// mayCarry leaves out what the user hides, and what a link that a sandbox could have made leads to.
func (p *planner) mayCarry(spelled string, found resolved) bool {
	if found.broken || fsat.Within(found.path, "/proc") || fsat.Within(found.path, p.StatePath) ||
		p.isHiddenByRule(found.path) || slices.ContainsFunc(found.links, func(link string) bool { return p.isHiddenByRule(link) }) {
		return false
	}
	if p.leavesArea(found) {
		p.Warnings = append(p.Warnings, fault.New(
			"left out "+spelled+", since it passes through a link that a sandboxed command could have made",
			"if you mean "+fault.ShellWord(found.path)+", link to that instead"))
		return false
	}
	return true
}

func (p *planner) isHiddenByRule(hostPath string) bool {
	v, _ := p.tree.at(hostPath)
	return v.granted == accessHidden
}

// settingsWalk lists the files below a folder. It follows links, as the agent would: people link their skills in.
type settingsWalk struct {
	*planner
	files   []agents.File
	entries int
	bytes   int64
}

// add reports whether all is within the bounds. above are the folders that led here.
func (w *settingsWalk) add(name, spelled string, above []string) bool {
	found := w.resolve(spelled)
	w.entries++
	switch {
	case w.entries > maxCarriedEntries:
		return false
	case !found.file.Exists() || w.tree.credentialAt(found.path) != nil || !w.mayCarry(spelled, found):
	case found.file.IsRegular():
		w.files = append(w.files, agents.File{Name: name, Source: found.path, Info: found.file.Info})
		w.bytes += found.file.Size
	case found.file.IsDir() && len(above) < maxCarriedDepth && path.Base(name) != ".git" &&
		!slices.ContainsFunc(above, func(dir string) bool { return fsat.Within(dir, found.path) }):
		entries, _ := local.ListPath(found.path, fsat.NoLimit) // the agent could not list it either
		for _, e := range entries {
			if !w.add(name+"/"+e.Name, join(found.path, e.Name), append(above, found.path)) {
				return false
			}
		}
	}
	return w.bytes <= maxCarriedBytes
}
