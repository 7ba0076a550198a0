package plan

import (
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/sensitive"
	"github.com/cordon/cordon/internal/settings"
)

// markedInstallation stands in installationSecrets for any prefix that has a mark.
const markedInstallation = "A marked installation"

// installationSecrets are the files in a toolchain where people and tools put secrets, by the name of the manager.
var installationSecrets = []Group{
	{markedInstallation, []string{
		"conda-meta/state", "conda-meta/history", "etc/conda/activate.d/*", "bin/activate", "bin/postactivate",
		"pip.conf", "conf/settings.xml",
		"envs/*/conda-meta/state", "envs/*/conda-meta/history", "envs/*/etc/conda/activate.d/*", "envs/*/.condarc", "envs/*/pip.conf",
		"envs/*/etc/npmrc",
	}},
	{"asdf", []string{"installs/nodejs/*/etc/npmrc", "installs/maven/*/conf/settings.xml"}},
	{"mise", []string{"installs/node/*/etc/npmrc"}},
	{"nvm", []string{"versions/node/*/etc/npmrc"}},
	{"fnm and nodenv", []string{"node-versions/*/installation/etc/npmrc", "versions/*/etc/npmrc"}},
	{"Volta", []string{"tools/image/node/*/etc/npmrc"}},
	{"pyenv", []string{"versions/*/pip.conf"}},
	{"pipx", []string{"venvs/*/pipx_metadata.json"}},
	{"rbenv", []string{"vars"}},
	{"SDKMAN and jenv", []string{"candidates/maven/*/conf/settings.xml"}},
	{"opam", []string{"log", "repo/repos-config"}},
}

// noteSecrets finds those of an owner's installationSecrets that exist in dir.
func (f *finder) noteSecrets(owner, dir string) {
	for _, group := range installationSecrets {
		if group.Name != owner {
			continue
		}
		for _, pattern := range group.Paths {
			f.toolchainSecrets = append(f.toolchainSecrets, f.matchesBelow(dir, pattern)...)
		}
	}
}

// matchesBelow returns the paths that match a pattern in which names may be *. It follows no link.
func (f *finder) matchesBelow(dir, pattern string) (paths []string) {
	before, after, isPattern := strings.Cut(pattern, "/*")
	first := dir + strings.TrimSuffix("/"+strings.TrimPrefix(before, "/"), "/")
	switch {
	case !f.files.at(first).Exists():
		return nil
	case !isPattern:
		return []string{first}
	case !f.files.at(first).IsDir():
		return nil
	}
	for _, e := range f.list(first) {
		paths = append(paths, f.matchesBelow(join(first, e.Name), after)...)
	}
	return paths
}

// hideToolchainSecrets comes after addSettings, which has made copies of the files that the tools on PATH read.
func (p *planner) hideToolchainSecrets() error {
	owners := map[string]string{"npmrc": "npm", ".condarc": "conda", "pip.conf": "pip", "settings.xml": "Maven"}
	for _, file := range p.toolchainSecrets {
		v, _ := p.tree.at(file)
		if v.access() != accessRead || v.by.key != toolchainKey {
			continue
		}
		name := path.Base(file)
		tool := slices.IndexFunc(settings.Tools, func(t *settings.Tool) bool { return t.Name == owners[name] })
		switch {
		case p.files.at(file).IsDir():
			p.showEmpty("a toolchain's logs", file)
		case tool >= 0:
			reader := &settingsReader{planner: p, tool: settings.Tools[tool]}
			reader.add(&settingsFile{spelled: file, isSystem: true})
		case p.files.at(file).IsRegular():
			p.replaceIfSecret(file)
		}
	}
	return nil
}

func (p *planner) replaceIfSecret(file string) {
	// These are there to set variables. The command has those of an active environment from its caller.
	text, isBlank := map[string]string{"state": "{}\n", "env_vars.sh": "", "vars": ""}[path.Base(file)]
	if !isBlank {
		clean := cleanerOf(path.Base(file))
		if clean == nil {
			return
		}
		data, err := local.ReadFile(file, settings.MaxSize)
		text = clean(string(data))
		if err == nil && text == string(data) {
			return
		}
	}
	p.supplyCopy(&rule{key: toolchainKey, text: file, origin: "a read-only copy without its secrets"}, file, text)
}

// cleanerOf returns what takes the secrets out of a file of that name, or nil for one that a package has installed.
func cleanerOf(name string) func(string) string {
	switch {
	case name == "pipx_metadata.json", name == "repos-config":
		return sensitive.StripURLs
	case name == "history":
		return eachLine(func(line string) string {
			line = sensitive.StripURLs(line)
			if strings.HasPrefix(line, "# cmd:") && sensitive.Value(line) {
				return ""
			}
			return line
		})
	case strings.Contains(name, "-activate"), strings.Contains(name, "_activate"), strings.HasPrefix(name, "activate-"):
		return nil // a compiler's have a thousand lines, which every launch would examine
	}
	return eachLine(cleanScriptLine)
}

// cleanScriptLine takes only the value out where it can, since the line may begin a block.
func cleanScriptLine(line string) string {
	if !sensitive.InScript(line) {
		return line
	}
	line = strings.ReplaceAll(sensitive.Redact(line), sensitive.Removed, "${REMOVED_BY_CORDON-}")
	if !sensitive.InScript(line) {
		return line
	}
	return ":\n"
}

func eachLine(clean func(string) string) func(string) string {
	return func(text string) string {
		var kept strings.Builder
		for line := range strings.Lines(text) {
			kept.WriteString(clean(line))
		}
		return kept.String()
	}
}
