package plan

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/store/agents"
	"github.com/cordon/cordon/internal/store/state"
	"github.com/cordon/cordon/profiles"
)

// An agent has folders of cordon's state in place of its own in the user's home. They are private folders, like the
// private home, but belong to the agent as well as the project, and are not caches.
// The rest of its private home is the agent's alone too, but that is removed with the caches.

// checkAgent refuses a run in which the agent's state could not be its own.
func (p *planner) checkAgent() error {
	var lacks, fix string
	switch a := p.profile.Agent; {
	case a == nil:
		return nil
	case !p.Engine.Confined:
		lacks, fix = "a run with no sandbox", "leave --yolo out, or run "+a.Program+" itself"
	case p.profile.Home != "":
		lacks, fix = "a sealed home", "leave --home out, or use cordon run --home "+p.profile.Home+" -- "+a.Program
	default:
		return nil
	}
	return fault.New(p.profile.Agent.Name+" needs its own state for the project, which "+lacks+" cannot give it", fix)
}

// AgentPath returns where a path of a profile's agent section is, on the host and in the sandbox alike.
func AgentPath(text string, host Host) string {
	root, rest, _ := strings.Cut(text, "/")
	for _, xdg := range xdgDefaults {
		if root == "$"+xdg[0] && path.IsAbs(getenv(host.Env, xdg[0])) {
			return path.Join(getenv(host.Env, xdg[0]), rest)
		} else if root == "$"+xdg[0] {
			return path.Join(host.Home+xdg[1], rest)
		}
	}
	return path.Join(host.Home, rest)
}

// AgentHostPath is AgentPath on the host alone, where the variable of a state folder may have moved it.
func AgentHostPath(a *profiles.Agent, text string, host Host) (spelled string, moved bool) {
	folder, rest, _ := a.Folder(text)
	if dir := getenv(host.Env, folder.Variable); folder.Variable != "" && dir != "" {
		return path.Join(Chdir(host.Dir, dir), rest), true
	}
	return AgentPath(text, host), false
}

// addAgent comes after the profile's rules and the private home, and before what is shown in those.
func (p *planner) addAgent() error {
	a := p.profile.Agent
	if a == nil {
		return nil
	}
	p.Agent = &agents.State{Project: p.project, Agent: a.Name}
	for _, folder := range a.State {
		own, err := p.addAgentFolder(folder)
		if err != nil {
			return err
		}
		for _, setting := range a.Settings {
			if holder, name, _ := a.Folder(setting.Path); holder == folder {
				p.carrySetting(own, name, setting)
			}
		}
	}
	if p.Engine.InPlace() { // only a mount could put a folder of the agent's in the project
		return nil
	}
	for _, dir := range slices.Compact([]string{p.project, p.Plan.Dir}) {
		p.addLocalFolders(dir)
	}
	return nil
}

func (p *planner) addAgentFolder(folder profiles.AgentFolder) (*agents.Folder, error) {
	spelled := AgentPath(folder.Path, p.Host)
	above := p.resolve(path.Dir(spelled))
	at := join(above.path, path.Base(spelled))
	// In the private home it does not matter that the user's folder is a link, unless that link is shown.
	if v, n := p.tree.at(at); v.access().fromHost() || n != nil && n.link != "" {
		above = p.resolve(spelled)
		at = above.path
	}
	v, n := p.tree.at(at)
	var why, fix string
	switch {
	case above.broken || p.refusePlantedLink(above, "") != nil:
		why, fix = "a link on the way is broken, or is one that a sandbox could have made", "correct that link"
	case v.access() == accessWrite || fsat.Within(p.project, at) || fsat.Within(at, p.project):
		why, fix = "this run could change your own, or works in it", "work in another folder, and let it write less of the home"
	case n != nil && slices.ContainsFunc(n.rules, func(r *rule) bool { return r.layer > 0 && r.kind != kindProtect }):
		why, fix = v.by.String()+" names it", "remove that rule, or name a path below it"
	}
	if why != "" {
		return nil, fault.New(fmt.Sprintf("%s cannot have its own %s: %s", p.Agent.Agent, spelled, why), fix)
	}
	p.showLinks(above)
	if folder.Variable != "" {
		p.Plan.Env = setenv(p.Plan.Env, folder.Variable, spelled)
	}
	return p.mountAgentFolder(at, strings.ReplaceAll(strings.TrimLeft(folder.Path, "~/$"), "/", "+")), nil
}

func (p *planner) mountAgentFolder(at, name string) *agents.Folder {
	own := p.Agent.AddFolder(p.StatePath, name)
	if p.Engine.InPlace() {
		p.addLinkedFolder(at, own.Private)
		return own
	}
	p.Private = append(p.Private, own.Private)
	p.tree.root.ensure(at).add(&rule{
		kind: kindLasting, key: "private", text: "state of " + p.Agent.Agent, origin: builtIn, private: own.Private,
	})
	return own
}

// addLocalFolders gives the agent its own of each folder in dir that holds some of its local entries.
func (p *planner) addLocalFolders(dir string) {
	local := map[string][]string{}
	var folders []string
	for _, entry := range p.profile.Agent.Local {
		folder, name := path.Split(entry)
		if local[folder] == nil {
			folders = append(folders, folder)
		}
		local[folder] = append(local[folder], name)
	}
	for _, folder := range folders {
		p.addLocalFolder(path.Join(dir, folder), local[folder])
	}
}

// addLocalFolder mounts a folder of the agent's on one of the project's, whose other entries show in it, read-only.
func (p *planner) addLocalFolder(at string, names []string) {
	above, _ := p.tree.at(path.Dir(at))
	_, n := p.tree.at(at)
	found := p.files.at(at)
	// A rule of the user's own for the folder, or for one of those entries, is what they want instead.
	isRuled := func(n *node) bool {
		return n != nil && slices.ContainsFunc(n.rules, func(r *rule) bool { return r.layer > 0 })
	}
	if above.access() != accessWrite || found.Exists() && !found.IsDir() || isRuled(n) ||
		n != nil && slices.ContainsFunc(names, func(name string) bool { return isRuled(n.child(name)) }) {
		return
	}
	p.Agent.MountPoints = append(p.Agent.MountPoints, agents.MountPoint{Path: at, Missing: !found.Exists()})
	if !found.Exists() {
		return
	}
	// A run with a scratch folder has a journal, by which the next launch learns that it was killed.
	if !slices.Contains(p.Scratch, "agent") {
		p.Scratch = append(p.Scratch, "agent")
	}
	name := "project+" + path.Base(at)
	if path.Dir(at) != p.project {
		name = "project-" + state.Key(at) + "+" + path.Base(at)
	}
	own := p.mountAgentFolder(at, name)
	p.showEntries(at, names)
	ignored := "/.gitignore\n"
	for _, name := range names {
		ignored += "/" + name + "\n"
		own.Local = append(own.Local, join(at, name))
		if p.files.at(join(at, name)).IsDir() {
			p.showEntries(join(at, name), nil)
		} else {
			p.carryFile(own, name, join(at, name), &agents.Document{})
		}
	}
	if !p.files.at(join(at, ".gitignore")).Exists() {
		own.Files = append(own.Files, agents.File{Name: ".gitignore", Text: ignored})
	}
}

// showEntries shows the host's entries of a folder in which the agent has its own, but for some.
func (p *planner) showEntries(dir string, except []string) {
	entries, _ := local.ListPath(dir, maxRebuilt) // what cannot be listed is not shown
	for _, e := range entries {
		at := join(dir, e.Name)
		if !slices.Contains(except, e.Name) {
			p.tree.root.ensure(at).add(&rule{kind: kindReveal, key: "protect", text: at, origin: builtIn, source: at, ofProject: true})
		}
	}
}
