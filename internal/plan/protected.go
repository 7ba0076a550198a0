package plan

import (
	"path"
	"slices"
	"strings"
)

// ProtectedInRoots are read-only at the top of every writable root. Each can name a program
// that a host tool runs when it opens the folder, enters it or commits in it. Build files and
// prompts are not listed: editing them is the command's job. HEAD would make the root a git directory.
var ProtectedInRoots = []Group{
	{"cordon and git", []string{".cordon.json", checkoutSpare, "HEAD"}},
	{agentsGroup, []string{
		".claude", ".codex", ".agents", ".cursor", ".gemini", ".mcp.json", ".opencode", "opencode.json", "opencode.jsonc",
		".github/hooks", ".github/copilot", ".github/agents", ".github/mcp.json", ".aider.conf.yml", ".ai/mcp", ".amp",
		".augment", ".cline", ".clinerules", ".continue", ".crush.json", "crush.json", ".deepagents", ".devin",
		".factory", ".goose", ".grok", ".junie", ".kilo", "kilo.json", "kilo.jsonc", ".kilocode", ".kimi-code", ".kiro",
		".pi", ".qwen", ".roo", ".rovodev", ".vibe", ".warp", ".windsurf",
	}},
	{"Editors", []string{
		".vscode", ".idea", ".zed", ".helix", ".devcontainer", ".devcontainer.json", ".exrc", ".vimrc", ".nvimrc",
		".nvim.lua", ".lazy.lua", ".dir-locals.el", ".dir-locals-2.el",
	}},
	{"Hook managers", []string{
		".pre-commit-config.yaml", ".pre-commit-config.yml", "prek.toml", "hk.pkl", "hk.local.pkl", ".config/hk.pkl",
		".config/hk.local.pkl", ".lefthook", ".lefthook-local", "lefthook.yml", "lefthook.yaml", "lefthook.json",
		"lefthook.jsonc", "lefthook.toml", "lefthook-local.yml", "lefthook-local.yaml", "lefthook-local.json",
		"lefthook-local.jsonc", "lefthook-local.toml", ".lefthook.yml", ".lefthook.yaml", ".lefthook.json",
		".lefthook.jsonc", ".lefthook.toml", ".lefthook-local.yml", ".lefthook-local.yaml", ".lefthook-local.json",
		".lefthook-local.jsonc", ".lefthook-local.toml", ".config/lefthook.yml", ".config/lefthook.yaml",
		".config/lefthook.json", ".config/lefthook.jsonc", ".config/lefthook.toml", ".config/lefthook-local.yml",
		".config/lefthook-local.yaml", ".config/lefthook-local.json", ".config/lefthook-local.jsonc",
		".config/lefthook-local.toml",
	}},
	{"Version and environment managers", []string{
		".envrc", ".envrc.local", ".envrc.private", ".tool-versions", ".prototools", ".rvmrc", "mise.toml",
		"mise.local.toml", ".mise.toml", ".mise.local.toml", ".mise", "mise/config.toml", "mise/config.local.toml",
		"mise/conf.d", ".config/mise", ".config/mise.toml", ".config/mise.local.toml", ".miserc.toml",
		".miserc.local.toml", ".config/miserc.toml", ".rtx.toml", ".rtx.local.toml",
	}},
	{"Shells", []string{
		".bashrc", ".bash_profile", ".bash_login", ".bash_logout", ".profile", ".zshrc", ".zshenv", ".zprofile",
		".zlogin", ".zlogout",
	}},
}

// ProtectedNames are the paths of ProtectedInRoots.
var ProtectedNames = func() (names []string) {
	for _, group := range ProtectedInRoots {
		names = append(names, group.Paths...)
	}
	return names
}()

// ProtectedInHome are read-only even if the home, or the folder that they link into, is writable.
var ProtectedInHome = []string{
	"~/.bashrc", "~/.bash_profile", "~/.bash_login", "~/.bash_logout", "~/.bash_aliases", "~/.bashrc.d", "~/.bash_completion",
	"~/.profile", "~/.zshrc", "~/.zshenv", "~/.zprofile", "~/.zlogin", "~/.zlogout", "$ZDOTDIR", "~/.oh-my-zsh",
	"~/.cshrc", "~/.tcshrc",
	"~/.kshrc", "$XDG_CONFIG_HOME/fish", "$XDG_CONFIG_HOME/nushell", "~/.inputrc", "~/.pam_environment", "~/.xprofile",
	"~/.xinitrc",
	"~/.xsession", "~/.xsessionrc", "$XDG_CONFIG_HOME/autostart", "$XDG_CONFIG_HOME/systemd", "$XDG_CONFIG_HOME/environment.d",
	"$XDG_DATA_HOME/systemd", "$XDG_DATA_HOME/applications", "$XDG_DATA_HOME/dbus-1", "$XDG_DATA_HOME/bash-completion",
	"$XDG_CONFIG_HOME/direnv", "$XDG_DATA_HOME/direnv", "~/.gitconfig", "$XDG_CONFIG_HOME/git", "~/.vimrc", "~/.vim",
	"$XDG_CONFIG_HOME/nvim", "~/.emacs", "~/.emacs.d", "~/.tmux.conf", "$XDG_CONFIG_HOME/tmux", "~/.gdbinit",
	"~/.claude", "~/.codex",
	"~/bin", "~/.local/bin", "~/go/bin", "$XDG_CONFIG_HOME/go/env", "~/.cargo/bin", "~/.cargo/env", "~/.cargo/config.toml",
	"~/.gradle/init.d", "$XDG_CONFIG_HOME/husky", "~/.huskyrc",
}

// addProtections protects what the host runs unasked.
func (p *planner) addProtections() error {
	var paths []string
	for _, root := range p.roots {
		if !p.files.at(root).IsDir() {
			continue
		}
		p.files.list(root)
		for _, name := range ProtectedNames {
			paths = append(paths, join(root, name))
		}
	}
	if len(p.roots) > 0 {
		for _, home := range p.knownHomes {
			for _, entry := range ProtectedInHome {
				paths = append(paths, p.expand(entry, home)...)
			}
		}
	}
	// With these the command could widen the next run.
	for _, spelled := range slices.Concat(paths, p.profile.Files, p.Programs) {
		if err := p.protect(&rule{kind: kindProtect, key: "protect", text: spelled, origin: builtIn}, spelled); err != nil {
			return err
		}
	}
	return nil
}

// isProtectedIn reports whether p, which lies in root, is protected by its name if root is writable.
func isProtectedIn(root, p string) bool {
	name := strings.TrimPrefix(p[len(root):], "/")
	return name == ".git" || slices.Contains(ProtectedNames, name)
}

// endsInProtectedName reports whether p would be protected in some root above it.
func endsInProtectedName(p string) bool {
	// No protected name has more than two parts.
	parent := path.Dir(p)
	return isProtectedIn(parent, p) || isProtectedIn(path.Dir(parent), p)
}
