package plan

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/network/policy"
	"github.com/cordon/cordon/internal/settings"
	"github.com/cordon/cordon/profiles"
)

// Bounds on what settings can make a launch read. Git gives up at this depth too.
const maxSettingsFiles, maxIncludeDepth = 128, 10

// settingsReader passes in one tool's settings.
type settingsReader struct {
	*planner
	tool *settings.Tool
	// files are those that have been read, by the path that the tool opens.
	files map[string]*settingsFile
	// relocates says that the tool will be given its files by a variable, whatever they hold.
	relocates bool
}

// settingsFile is one of the user's or the system's files.
type settingsFile struct {
	settings.Copy
	spelled string
	found   resolved
	// namedBy is the file that includes it, if any. depth counts those.
	namedBy *settingsFile
	depth   int
	// isSystem marks a file that is left as it is unless it holds a secret.
	isSystem bool
	// hostile says that this run's command could have written it, or the file that names it.
	hostile bool
	// editedIn is the folder around it that an earlier run could write, unless the file is guarded in every run.
	editedIn string
	// works says that the tool gets what it should by opening spelled.
	works bool
}

// addSettings passes in tools' settings, without their secrets. It comes after all that shows or hides a host path.
func (p *planner) addSettings() error {
	for _, tool := range settings.Tools {
		r := &settingsReader{planner: p, tool: tool}
		installed := p.inPrefixes(tool.InPrefix)
		if getenv(p.Plan.Env, tool.SystemVariable) == "" {
			r.addPlaces(slices.Concat(tool.System, installed), tool.SystemVariable, true)
		} else {
			r.addPlaces(tool.System, tool.SystemVariable, true)
			r.addPlaces(installed, "", true)
		}
		if p.isSealed() {
			r.addSealedMirrors()
		}
		r.addPlaces(tool.Places, tool.Variable, false)
		for _, place := range tool.Beside {
			for _, spelled := range p.settingsPaths(place).all {
				r.showNamed(p.resolve(spelled), "a default of git's")
			}
		}
	}
	return p.redactRepositories()
}

// addPlaces passes in the files at some places. If the tool would not find one of those that count, variable gives it all of them.
func (r *settingsReader) addPlaces(places []string, variable string, isSystem bool) {
	var active []*settingsFile
	r.relocates = false
	located := make([]settingsPlace, len(places))
	for i, place := range places {
		located[i] = r.settingsPaths(place)
		r.relocates = r.relocates || located[i].moved
	}
	for _, place := range located {
		for _, spelled := range place.all {
			f := r.add(&settingsFile{spelled: spelled, isSystem: isSystem})
			if f != nil && slices.Contains(place.active, spelled) && !slices.Contains(active, f) {
				active = append(active, f)
			}
		}
	}
	var texts []string
	for _, f := range active {
		texts = append(texts, f.Text)
		r.noteMirrors(f)
	}
	if variable == "GOENV" {
		r.goSettings = strings.Join(texts, "")
	}
	isNeeded := slices.ContainsFunc(active, func(f *settingsFile) bool { return !f.works || r.relocates })
	if isNeeded && variable != "" && !r.isSealed() {
		r.supplyByVariable(variable, texts)
	}
}

func (r *settingsReader) noteMirrors(f *settingsFile) {
	if !f.hostile && f.editedIn == "" && len(f.Mirrors) > 0 {
		r.mirrors = append(r.mirrors, policy.Source{Origin: f.spelled, URLs: f.Mirrors})
	}
}

// add passes in one file. It returns nil if there is none.
func (r *settingsReader) add(f *settingsFile) *settingsFile {
	if known := r.files[f.spelled]; known != nil {
		return known
	}
	f.found = r.resolve(f.spelled)
	if !f.found.file.IsRegular() || f.found.broken || fsat.Within(f.found.path, "/proc") {
		return nil
	}
	v, _ := r.tree.at(f.found.path)
	inSight := v.access() >= accessRead
	if r.isSealed() && !inSight {
		return nil
	}
	if r.files == nil {
		r.files = map[string]*settingsFile{}
	}
	r.files[f.spelled] = f
	f.hostile = f.hostile || slices.ContainsFunc(append(f.found.links, f.found.path), r.isHostile)
	f.editedIn, f.Copy = r.editableArea(f), r.tool.Empty()
	if v.granted == accessHidden || !inSight && !r.mayUncover(f) {
		return f
	}
	data, err := r.read(f)
	if errors.Is(err, unix.EACCES) { // nor can the tool read it, in the sandbox or outside
		f.works = true
		return f
	}
	// The user asked for the real one, or can write it there. The files that it names are still copies.
	isReal := inSight && (v.by.kind == kindExpose || v.access() == accessWrite || v.by.kind == kindMount)
	isProjects := inSight && r.inProject(f.found.path)
	if err == nil {
		f.works = true // for an include that leads back here
		f.Copy, err = r.tool.Clean(data, r.sandboxFor(f))
		r.signingLeftOut = r.signingLeftOut || f.LostSigning && r.tool == settings.Git
	}
	switch {
	case isReal:
		f.Text, f.works = string(data), true
		r.showSettingsLinks(f)
	case err != nil && f.namedBy != nil && f.namedBy.hostile:
		f.works = true // it is in sight, and need not be settings at all
	case isProjects:
		// A copy in its place would look like an edit, which the command could commit.
		f.works = err != nil || !f.Adapted && !f.HadSecret || f.namedBy != nil && !r.Engine.InPlace()
		r.showSettingsLinks(f)
	case err == nil && !f.HadSecret && r.inProject(f.found.path) && !r.Engine.InPlace():
		// Git must find a tracked file as it is. A copy keeps out a login that a tool adds during the run.
		f.works = !f.Adapted
		r.putSettings(f.spelled, f.found, string(data))
	default:
		r.warnLeftOut(f, err)
		r.place(f, v)
	}
	return f
}

func (r *settingsReader) read(f *settingsFile) ([]byte, error) {
	r.settingsRead++
	switch {
	case f.depth > maxIncludeDepth:
		return nil, errors.New("it is included more than 10 levels deep")
	case r.settingsRead > maxSettingsFiles:
		return nil, errors.New("there are more than 128 settings files")
	}
	data, _, err := local.Peek(f.found.path, settings.MaxSize+1)
	return data, err
}

// warnLeftOut names only the first of the files that are too many.
func (r *settingsReader) warnLeftOut(f *settingsFile, why error) {
	if f.LostMirror { // the tool would turn to its public registry
		r.Warnings = append(r.Warnings, fault.New(
			fmt.Sprintf("left a registry out of %s's settings in %s, since cordon cannot tell its URL from its login", r.tool.Name, f.spelled),
			"write a /, ? or # in the password as %2F, %3F or %23; or --expose "+fault.ShellWord(f.spelled)))
	}
	if why != nil && r.settingsRead <= maxSettingsFiles+1 {
		r.Warnings = append(r.Warnings, fault.New(
			fmt.Sprintf("left out %s's settings in %s, since cordon cannot take the secrets out: %v", r.tool.Name, f.spelled, why),
			"correct the file, or pass it in as it is with --expose "+fault.ShellWord(f.spelled)))
	}
}

// mayUncover reports whether a copy may be made of a file that is out of sight.
func (r *settingsReader) mayUncover(f *settingsFile) bool {
	switch {
	case r.leavesArea(f.found):
		return false
	case f.namedBy != nil:
		return f.namedBy.mayName(f.found) && r.tree.credentialAt(f.found.path) == nil
	case slices.ContainsFunc(f.found.links, r.isHostile):
		return false
	}
	return !fsat.Within(f.found.path, r.StatePath)
}

// place shows the copy where the file is, or the file itself if that is as good.
// The system's files, and under "unlisted": "read" the user's that are no credentials, are replaced only for a secret.
func (r *settingsReader) place(f *settingsFile, v view) {
	inSight := v.access() >= accessRead
	keepsOwn := f.isSystem || r.tree.unlisted == accessRead || f.hostile
	switch {
	case inSight && !f.HadSecret && (!f.Adapted || keepsOwn && !r.Engine.InPlace()):
		f.works = true
		r.showSettingsLinks(f)
	case r.Engine.InPlace():
		r.placeWithoutMounts(f, v)
	case r.inProject(f.found.path):
		f.works = false // it keeps its mask
	default:
		f.works = true
		r.putSettings(f.spelled, f.found, f.Text)
	}
}

func (r *settingsReader) showSettingsLinks(f *settingsFile) {
	if !r.leavesArea(f.found) {
		r.showLinks(f.found)
	}
}

// putSettings mounts the copy of a settings file.
func (p *planner) putSettings(spelled string, found resolved, text string) *node {
	origin := "a read-only copy without its secrets; --expose " + fault.ShellWord(spelled) + " gives the real file"
	return p.putCopy(&rule{key: "settings", text: spelled, origin: origin}, found, text)
}

// sandboxFor tells package settings what the tool will find.
func (r *settingsReader) sandboxFor(f *settingsFile) settings.Sandbox {
	return settings.Sandbox{
		Variable: r.settingsVariable,
		Path:     func(use settings.Use, value string) string { return r.namedPath(f, use, value) },
		Reaches:  r.reachesProxy,
		Dir:      path.Dir(f.found.path),
		Home:     r.movedHome(),
		CanSign:  r.canSign(),
	}
}

// movedHome returns the user's home if the command's HOME names another folder.
func (p *planner) movedHome() string {
	if p.linked.holder(p.home) == nil {
		return ""
	}
	return p.home
}

// canSign reports whether the user has granted signatures, or what may be a signing key or its agent.
// That is --git-sign, any --socket, or an --expose in ~/.gnupg or ~/.ssh. Otherwise commit.gpgSign is left out.
func (p *planner) canSign() bool {
	return p.profile.GitSign || slices.ContainsFunc(p.granted, func(g grant) bool {
		gnupg := cmp.Or(getenv(p.Host.Env, "GNUPGHOME"), p.Home+"/.gnupg")
		return g.rule.key == string(profiles.Socket) || g.rule.kind == kindExpose &&
			(fsat.Within(g.found.path, p.resolve(gnupg).path) || fsat.Within(g.found.path, p.resolve(p.Home+"/.ssh").path))
	})
}

// inProject reports whether a path is one of the project's own files.
func (p *planner) inProject(hostPath string) bool {
	return slices.ContainsFunc([]string{p.project, p.workspace}, func(top string) bool {
		return fsat.Within(hostPath, top) && !fsat.Within(p.home, top)
	})
}

// isHostile reports whether a file of the host's may have been written by a run like this one.
func (p *planner) isHostile(hostPath string) bool {
	return p.writable(hostPath) || p.inProject(hostPath)
}
