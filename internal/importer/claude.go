package importer

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cordon/cordon/profiles"
)

// claude reads one file of Claude Code's settings: its sandbox, and those permission rules that name commands, files and hosts.
//
//   - sandbox.filesystem, .network and .credentials convert as sandbox-runtime's do, over workspace-write.
//   - Bash(…) in deny or ask gives commands.deny or commands.ask, cut to plain words: "rm -rf /*" becomes "rm -rf".
//     In allow, Bash(WORDS *) and Bash(WORDS:*) give commands.allow.
//   - In deny or ask, Read(…) gives hide, and Edit(…) and Write(…) give protect.
//   - Edit(…) in allow, and additionalDirectories, give write. WebFetch(domain:…) gives network.allow or network.deny.
//   - The defaultMode plan, or Edit or Write denied outright, makes the base read-only.
//     blockReadsOutsideWorkingDirectories makes it contained.
//   - The approval is untrusted if Claude Code asks about commands, as when the sandbox or autoAllowBashIfSandboxed is off.
//     Otherwise dontAsk, strictAllowlist or allowManagedDomainsOnly makes it never.
//   - A rule's /path and the sandbox's ./path start at ~/.claude for a file in that folder, and else at the workspace.
type claude struct {
	*draft
	// anchor is what the file's own relative paths start from: the workspace, or ~/.claude.
	anchor string
	files  fileRules
	// asksAll and allowsAll are set by a rule for every command, and readOnly by one for every edit.
	asksAll, allowsAll, readOnly bool
}

func (d *draft) fromClaude(root *table, file string) {
	d.Description = "Imported from Claude Code"
	c := &claude{draft: d, anchor: "."}
	folder, err := os.Stat(filepath.Dir(file))
	if own, ownErr := os.Stat(filepath.Join(d.home, ".claude")); err == nil && ownErr == nil && os.SameFile(folder, own) {
		c.anchor = "~/.claude"
	}
	sandbox := root.table("sandbox").strictExcept(srtTuning...).strictExcept("failIfUnavailable", "excludedCommands",
		"allowUnsandboxedCommands", "enabledPlatforms")
	c.files = d.srtFiles(sandbox.table("filesystem").strictExcept("allowManagedReadPathsOnly"), c.sandboxPath)
	c.files.allowWrite = append(c.files.allowWrite, source{".", "the workspace"})

	permissions := root.table("permissions").strictExcept("disableBypassPermissionsMode", "disableAutoMode")
	mode := permissions.choice("defaultMode", "default", "manual", "acceptEdits", "plan", "auto", "dontAsk",
		"bypassPermissions")
	c.permissions(permissions)
	if c.readOnly || mode == "plan" {
		c.files.allowWrite = nil
	}
	d.applyFiles(c.files)
	d.srtCredentials(sandbox.table("credentials"), c.sandboxPath)

	network := sandbox.table("network")
	managedOnly := network.bool("allowManagedDomainsOnly")
	strict := d.srtNetwork(network) || managedOnly
	sandboxed, autoAllows := sandbox.bool("enabled"), sandbox.boolOr("autoAllowBashIfSandboxed", true)
	runsUnasked := sandboxed && autoAllows || c.allowsAll || mode == "auto" || mode == "bypassPermissions"
	c.approval(runsUnasked && !c.asksAll, strict, mode)
}

func (c *claude) approval(runsUnasked, strictHosts bool, mode string) {
	switch {
	case runsUnasked && (strictHosts || mode == "dontAsk"):
		c.Approval = profiles.ApprovalNever
	case runsUnasked:
	case strictHosts:
		c.cannotImport("sandbox.network.strictAllowlist or allowManagedDomainsOnly",
			"a profile that asks about commands asks about hosts too")
	default:
		c.Approval = profiles.ApprovalUntrusted
		if mode == "dontAsk" {
			c.note("permissions.defaultMode", "a command that no rule allows is refused only if you say no, or cannot be asked")
		}
	}
	if c.asksAll {
		c.Commands.Allow = nil
	}
}

func (c *claude) permissions(t *table) {
	if t.bool("blockReadsOutsideWorkingDirectories") {
		c.files.onlyListed = t.path + "blockReadsOutsideWorkingDirectories"
		c.files.allowRead = append(c.files.allowRead, source{".", "the workspace"})
	}
	c.files.allowWrite = append(c.files.allowWrite, c.paths(t, "additionalDirectories", c.normalizePath)...)
	for _, list := range []string{"deny", "ask"} {
		for _, rule := range t.strings(list) {
			c.restrictBy(rule, list, t.path+list+" "+rule)
		}
	}
	// These are named by number, since Claude Code saves whole commands here, with any key in them.
	var left []string
	for i, rule := range t.strings("allow") {
		from := fmt.Sprintf("%sallow[%d]", t.path, i)
		if !c.allowBy(rule, from) {
			left = append(left, from)
		}
	}
	if len(left) > 0 {
		c.note(strings.Join(left, ", "), "a profile allows hosts, folders, and commands by their first words whatever follows")
	}
}

// splitRule takes Tool or Tool(specifier). One that covers every use of the tool has no specifier.
func splitRule(rule string) (tool, specifier string, ok bool) {
	tool, specifier, opened := strings.Cut(strings.TrimSpace(rule), "(")
	specifier, closed := strings.CutSuffix(specifier, ")")
	if specifier == "*" {
		specifier = ""
	}
	return tool, specifier, opened == closed && tool != "" && !strings.ContainsAny(tool, " )")
}

// restrictBy takes a rule of the list deny or ask. A profile asks only about commands, so the others deny.
func (c *claude) restrictBy(rule, list, from string) {
	tool, specifier, ok := splitRule(rule)
	domain, isDomain := strings.CutPrefix(specifier, "domain:")
	// A tool's name may be a glob.
	is := func(names ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool {
			matched, _ := path.Match(tool, name) // a bad pattern matches nothing
			return matched
		})
	}
	switch {
	case !ok:
		c.cannotImport(from, "a rule is Tool or Tool(specifier)")
		return
	case is("Bash") && (list == "deny" || tool == "Bash"):
		c.restrictBash(specifier, list, from)
		return
	case is("Read") && specifier == "":
		c.cannotImport(from, "no command runs with nothing to read")
		return
	case is("Edit", "Write") && specifier == "":
		c.readOnly = true
	case is("Read", "Glob", "Grep") && specifier != "":
		c.files.hidden = append(c.files.hidden, c.deniedPaths(specifier, from)...)
	case is("Edit", "Write", "MultiEdit", "NotebookEdit") && specifier != "":
		c.files.denyWrite = append(c.files.denyWrite, c.deniedPaths(specifier, from)...)
	case tool == "WebFetch" && isDomain:
		c.denyHost(domain, from)
	default:
		c.note(from, "it is about one of Claude Code's own tools, which do not run in the sandbox")
		return
	}
	if list == "ask" {
		c.note(from, "a profile asks only about commands, so this is denied")
	}
}

func (c *claude) restrictBash(specifier, list, from string) {
	pattern := source{bashPattern(specifier), from}
	switch {
	case specifier == "" && list == "ask":
		c.asksAll = true
		c.note(from, "the approval untrusted stands in for it, which runs a command that only reads unasked")
	case specifier == "":
		c.cannotImport(from, "a profile cannot deny every command")
	case !strings.Contains(pattern.value, " ") && strings.Contains(pattern.value, ":"):
		c.cannotImport(from, "a profile has no rules for a tool's parameters")
	case list == "ask":
		c.restrictCommand(&c.Commands.Ask, pattern)
	default:
		c.restrictCommand(&c.Commands.Deny, pattern)
	}
}

// bashPattern turns the older ending :* into the newer one.
func bashPattern(specifier string) string {
	if prefix, ok := strings.CutSuffix(specifier, ":*"); ok {
		return prefix + " *"
	}
	return specifier
}

// allowBy reports whether the profile gives what an allow rule does.
func (c *claude) allowBy(rule, from string) bool {
	tool, specifier, ok := splitRule(rule)
	domain, isDomain := strings.CutPrefix(specifier, "domain:")
	switch {
	case !ok:
		return false
	case tool == "Bash" && specifier == "":
		c.allowsAll = true
	case tool == "Bash":
		// A rule with no * allows one exact command, and a profile's would allow any more arguments.
		words, rest := plainWords(bashPattern(specifier))
		if len(words) == 0 || !slices.Equal(rest, []string{"*"}) || c.overLimit(1) {
			return false
		}
		addOnce(&c.Commands.Allow, strings.Join(words, " "))
	case tool == "WebFetch" && isDomain:
		c.allowHost(domain, from)
	case tool == "Edit" && specifier != "":
		// The workspace is writable already, and a grant in it would lift the protection of a name such as .envrc.
		if name := c.rulePath(specifier); !filepath.IsLocal(c.absolute(name)) {
			c.files.allowWrite = append(c.files.allowWrite, source{name, from + " " + name})
		}
	default:
		return tool == "Read" && c.files.onlyListed == ""
	}
	return true
}

// sandboxPath resolves a path under "sandbox", where one slash starts an absolute path.
func (c *claude) sandboxPath(name string) string {
	if name != "" && !filepath.IsAbs(c.absolute(name)) {
		name = c.anchor + "/" + name
	}
	return c.normalizePath(name)
}

// rulePath resolves the path of a permission rule, where it takes two.
func (c *claude) rulePath(pattern string) string {
	switch {
	case pattern == "**":
		return "."
	case strings.HasPrefix(pattern, "/") && !strings.HasPrefix(pattern, "//"):
		pattern = c.anchor + pattern
	}
	return c.normalizePath(pattern)
}

// deniedPaths follows gitignore: a name with no folder before it matches at any depth.
func (c *claude) deniedPaths(pattern, from string) []source {
	if strings.HasPrefix(pattern, "!") {
		c.note(from, "in a profile a denial has no exceptions")
		return nil
	}
	name := c.rulePath(pattern)
	bare := strings.TrimSuffix(strings.TrimPrefix(strings.TrimSuffix(pattern, "/**"), "**/"), "/")
	switch {
	case strings.Contains(bare, "/"), slices.Contains([]string{"", ".", "..", "~", "**"}, bare):
		return []source{{name, from}}
	case isGlob(bare):
		return []source{{"**/" + bare, from}}
	}
	// A glob matches only what exists at the start, and the plain name guards the top from then on.
	return []source{{bare, from}, {"**/" + escapeBraces(bare), from}}
}
