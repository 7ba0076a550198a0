package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/guard"
	"github.com/cordon/cordon/internal/sandbox/landlock"
	"github.com/cordon/cordon/internal/settings"
	"github.com/cordon/cordon/mounts"
)

// This file gives a tool its copy by a variable: where there are no mounts, in a sealed home, and where the
// variable that moves the file is dropped.

const (
	// copiesInside is in a folder that looks empty.
	copiesInside = "/run/cordon"
	// copiesScratch is the run's own folder that holds the Plan's Copies.
	copiesScratch = "settings"
)

// placeWithoutMounts has the broker give a copy, or lets a file with no secret be read where it is, or closes it.
func (r *settingsReader) placeWithoutMounts(f *settingsFile, v view) {
	hasVariable := r.tool.Variable != "" && !r.isSealed()
	n := r.tree.root.ensure(f.found.path)
	// A tool may write a login to a credential while the command runs, and a Landlock rule would stay with the file.
	isClosed := f.HadSecret || v.credential != nil && hasVariable
	f.works = !isClosed && (!f.Adapted || !hasVariable)
	// The broker opens the copy, but stat still gives the size of the host's file, and libgit2 reads just that much.
	padding := int(min(f.found.file.Size, settings.MaxSize)) - len(f.Text)
	if r.Writes.Brokered() && !r.writable(f.found.path) && (!hasVariable || isClosed && padding >= 0) {
		f.works = !hasVariable
		r.putSettings(f.spelled, f.found, f.Text+strings.Repeat("\n", max(padding, 0)))
		return
	}
	if isClosed && !hasVariable {
		r.showSettingsLinks(f)
		r.closedSettings = append(r.closedSettings, f.found.path)
	}
	switch {
	case r.writable(f.found.path): // no rule can take a right away there
	case isClosed && v.credential == nil:
		n.add(&rule{kind: kindCredential, key: "credential", text: f.spelled, origin: "it holds a secret", source: f.found.path})
	case !isClosed && v.access() < accessRead:
		r.showSettingsLinks(f)
		n.add(&rule{
			kind: kindExpose, key: "settings", text: f.spelled, origin: "it holds no secret", source: f.found.path, uncovers: true,
		})
	}
}

// addSealedMirrors gives a sealed home the user's mirrors and none of the other settings, if the profile allows @registries.
func (r *settingsReader) addSealedMirrors() {
	if !r.allowsRegistries() {
		return
	}
	var texts []string
	var seen []string
	for _, place := range r.tool.Places {
		for _, spelled := range r.settingsPaths(place).active {
			f := &settingsFile{spelled: spelled, found: r.resolve(spelled)}
			v, _ := r.tree.at(f.found.path)
			if r.tool == settings.Git || !f.found.file.IsRegular() || v.granted == accessHidden || r.isHostile(f.found.path) ||
				!r.mayUncover(f) || slices.Contains(seen, spelled) {
				continue
			}
			seen, f.editedIn = append(seen, spelled), r.editableArea(f)
			sandbox := r.sandboxFor(f)
			sandbox.MirrorsOnly = true
			data, err := r.read(f)
			if err == nil {
				f.Copy, err = r.tool.Clean(data, sandbox)
			}
			r.warnLeftOut(f, err)
			r.noteMirrors(f)
			if len(f.Mirrors) > 0 {
				texts = append(texts, f.Text)
			}
		}
	}
	if r.tool.Sealed && len(texts) > 0 && !r.userNamed(r.tool.Variable) {
		r.supplyByVariable(r.tool.Variable, texts)
	}
}

// supplyByVariable makes one file of the copies of several, and points a variable at it.
// The variables are those of settings.Tools: for git, npm, pip, Go, Bundler and, by MAVEN_ARGS, Maven 3.9.
func (r *settingsReader) supplyByVariable(variable string, texts []string) {
	text, name := r.tool.Join(texts), strings.ToLower(variable)
	file := copiesInside + "/" + name
	switch v, _ := r.tree.at(file); {
	case r.dropsByName(variable):
		return
	case r.Engine.InPlace():
		file = r.scratchCopy(name, text)
	case v.access() == accessEmpty || v.by.kind == kindImage:
		r.tree.root.ensure(file).fixed = []mounts.Op{{Kind: mounts.File, Target: file, Mode: 0o644, Data: text}}
		r.letRead(file)
	default:
		r.Warnings = append(r.Warnings, fault.New(
			fmt.Sprintf("left out %s's settings: their copy goes in %s, which has the %s", r.tool.Name, copiesInside, v.rule()),
			"grant less than all of /run"))
		return
	}
	if r.tool.Option != "" {
		file = strings.TrimSpace(getenv(r.Plan.Env, variable) + " " + r.tool.Option + file)
	}
	// npm takes either case.
	r.Plan.Env = slices.DeleteFunc(r.Plan.Env, func(old string) bool {
		oldName, _, _ := strings.Cut(old, "=")
		return strings.EqualFold(oldName, variable)
	})
	r.Plan.Env = append(r.Plan.Env, variable+"="+file)
}

// scratchCopy has the supervisor write a file in the run's own folder, and returns its path on the host.
func (p *planner) scratchCopy(name, text string) string {
	return p.addCopy(fmt.Sprintf("%s/%s-%d", guard.ScratchPath(p.StatePath, p.RunID, copiesScratch), name, len(p.Copies)), text)
}

func (p *planner) addCopy(file, text string) string {
	if p.Copies == nil {
		p.Copies = map[string]string{}
	}
	p.Copies[file] = text
	return file
}

// addCopiesFolder comes after finishForEngine, which starts the landlock engine's folders and rules afresh.
func (p *planner) addCopiesFolder() error {
	if len(p.Copies) == 0 {
		return nil
	}
	p.Scratch = append(p.Scratch, copiesScratch)
	if p.Engine.InPlace() {
		dir := guard.ScratchPath(p.StatePath, p.RunID, copiesScratch)
		p.ruleset.Rules = append(p.ruleset.Rules, landlock.Rule{Path: dir, Rights: landlock.Read})
	}
	return nil
}
