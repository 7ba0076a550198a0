package claudecode

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/nsjail"
)

const (
	setUp         = "cordon agent setup claude"
	ownSandboxFix = "set sandbox.enabled to false there; cordon profile import makes a profile of its rules"
)

// Check says whether a Claude Code that starts in project has its commands confined. It finds nothing where
// nobody has tried to set that up. judge says what is wrong with the flags of a set-up.
// A finding has failed if commands are not confined or cannot run, and is limited if only a part is confined.
func Check(project string, judge func(flags []string) error) []nsjail.Finding {
	config, err := ConfigDir()
	if err != nil {
		return nil // a user with no home has no settings
	}
	return check(config, project, managedDir, judge)
}

type checker struct {
	config, managed string
	judge           func(flags []string) error
	files           []*settings
	findings        []nsjail.Finding
}

func check(config, project, managed string, judge func([]string) error) []nsjail.Finding {
	c := checker{config: config, managed: managed, judge: judge}
	for _, path := range settingsPaths(config, project, managed) {
		data, _ := readFile(path) // then Claude Code cannot read it either
		if s, err := parseSettings(path, data); err == nil {
			c.files = append(c.files, s)
		} else if bytes.Contains(data, []byte("cordon")) {
			c.add(nsjail.StatusFailed, fault.Fix(err), "%v", err)
		}
	}
	prefixed := c.checkPrefix()
	for _, s := range c.files {
		for _, h := range s.hooks() {
			if call := h.rewriter(); call != nil {
				c.checkRewriter(s, h, call, prefixed)
			}
		}
	}
	if prefixed {
		c.checkExecHooks()
	}
	return c.findings
}

func (c *checker) add(status, fix, format string, args ...any) {
	c.findings = append(c.findings, nsjail.Finding{Name: "claude-code", Status: status, Detail: fmt.Sprintf(format, args...), Fix: fix})
}

// setUpIn returns the command that writes a set-up to a file, or to the user's for the variable.
func (c *checker) setUpIn(path string) string {
	if path == c.config+"/settings.json" || !filepath.IsAbs(path) {
		return setUp
	}
	return setUp + " --settings " + fault.ShellWord(path)
}

// checkPrefix reports whether the prefix that counts leads to cordon.
func (c *checker) checkPrefix() bool {
	value, source := os.Getenv(PrefixVariable), "the environment"
	// meant is the last place that has a set-up with a prefix.
	var meant string
	if PrefixConfines(value) {
		meant = source
	}
	for _, s := range c.files {
		own, isSet := s.prefix()
		if isSet {
			value, source = own, s.path
		}
		if PrefixConfines(own) || slices.ContainsFunc(s.hooks(), func(h hook) bool { return h.callsScript(HookWord) }) {
			meant = s.path
		}
	}
	p, fix, what := readPrefix(value), c.setUpIn(source), "the shell prefix in "+source
	_, lookErr := exec.LookPath(p.script)
	switch {
	case p.call == nil && meant != "" && source != meant && (value != "" || filepath.IsAbs(source)):
		c.add(nsjail.StatusFailed, "remove "+PrefixVariable+" from "+source+", and run "+c.setUpIn(meant),
			"commands are not confined: %s replaces the shell prefix of %s", source, meant)
	case lookErr != nil && p.script != "" && (p.call != nil || strings.Contains(value, "cordon")):
		c.add(nsjail.StatusFailed, fix, "no command can run: %s is %s, which is not a program", what, value)
	case p.call == nil && meant != "":
		c.add(nsjail.StatusFailed, c.setUpIn(meant), "commands are not confined: %s has cordon's hooks, but not its shell prefix", meant)
	case p.call == nil, !c.checkCall(p.call, what, fix):
	case c.hasOwnSandbox() != "":
		c.add(nsjail.StatusFailed, ownSandboxFix, "no command can run: %s has Claude Code's own sandbox on, in which cordon cannot start", c.hasOwnSandbox())
	case p.script == "":
		c.add(nsjail.StatusLimited, fix, "%s has a flag, so no stdio MCP server can start", what)
	case !filepath.IsAbs(p.script):
		c.add(nsjail.StatusFailed, fix, "%s is the relative path %s, for which a project can supply its own program", what, p.script)
	case !p.installed:
		c.add(nsjail.StatusLimited, fix, "%s confines commands, but cd does not carry over, and nothing notices if a project replaces it", what)
	case !c.isGuarded():
		c.add(nsjail.StatusLimited, "leave disableAllHooks and allowManagedHooksOnly out, and run "+fix,
			"%s confines commands, but cordon's hook does not run: nobody is asked for approval, and a project can replace the prefix", what)
	default:
		c.add(nsjail.StatusOK, "", "%s confines commands, hooks and stdio MCP servers", what)
	}
	return p.call != nil
}

// hasOwnSandbox returns the file that turns Claude Code's sandbox on, or "".
func (c *checker) hasOwnSandbox() string {
	for _, s := range slices.Backward(c.files) {
		if s.isOn("sandbox", "enabled") {
			return s.path
		} else if find(&s.root, "sandbox", "enabled") != nil {
			break
		}
	}
	return ""
}

// checkCall reports whether the program and its flags will do.
func (c *checker) checkCall(call *call, what, fix string) bool {
	var err error
	if !slices.Contains(call.flags, unknown) {
		err = c.judge(call.flags)
	}
	switch _, lookErr := exec.LookPath(call.program); {
	case !filepath.IsAbs(call.program) && strings.Contains(call.program, "/"):
		c.add(nsjail.StatusFailed, fix, "%s runs the relative path %s, which a command can replace", what, call.program)
	case lookErr != nil:
		c.add(nsjail.StatusFailed, fix, "%s runs %s, which is missing or cannot be run", what, call.program)
	case err != nil:
		c.add(nsjail.StatusFailed, cmp.Or(fault.Fix(err), "correct the flags")+"; "+fix+" FLAG… sets the flags", "%s: %v", what, err)
	case !filepath.IsAbs(call.program):
		c.add(nsjail.StatusLimited, fix, "%s finds %s by PATH, which a project's tools can change", what, call.program)
		return true
	default:
		return true
	}
	return false
}

// runsHooksOf is false where a setting turns a file's hooks off.
func (c *checker) runsHooksOf(s *settings) bool {
	isManaged := func(s *settings) bool { return strings.HasPrefix(s.path, c.managed+"/") }
	on := true
	for _, other := range c.files {
		if find(&other.root, "disableAllHooks") != nil && (isManaged(other) || !isManaged(s)) {
			on = !other.isOn("disableAllHooks")
		}
		if isManaged(other) && !isManaged(s) && other.isOn("allowManagedHooksOnly") {
			return false
		}
	}
	return on
}

// anyHook reports whether a hook that runs passes a test.
func (c *checker) anyHook(test func(hook) bool) bool {
	return slices.ContainsFunc(c.withPlugins(), func(s *settings) bool { return c.runsHooksOf(s) && slices.ContainsFunc(s.hooks(), test) })
}

func (c *checker) isGuarded() bool {
	return c.anyHook(func(h hook) bool { return h.seesCommands() && h.callsScript(HookWord) })
}

func (c *checker) withPlugins() []*settings {
	files := slices.Clone(c.files)
	for _, path := range pluginHookFiles(c.config) {
		data, _ := readFile(path) // as above
		if s, err := parseSettings(path, data); err == nil {
			files = append(files, s)
		}
	}
	return files
}

func (c *checker) checkRewriter(s *settings, h hook, call *call, prefixed bool) {
	what, fix := "the hook in "+s.path, c.setUpIn(s.path)
	switch {
	case prefixed:
		c.add(nsjail.StatusFailed, "remove that hook, as "+fix+" does", "%s cannot work together with the shell prefix", what)
	case !c.runsHooksOf(s):
		c.add(nsjail.StatusFailed, fix, "commands are not confined: disableAllHooks or allowManagedHooksOnly turns off %s", what)
	case !h.seesCommands():
		c.add(nsjail.StatusFailed, fix, "commands are not confined: %s is not a %s hook that matches Bash", what, BeforeTool)
	case find(h.value, "if") != nil || isTrue(find(h.value, "async")):
		c.add(nsjail.StatusFailed, fix, `commands are not confined: %s has "if" or "async"`, what)
	case !c.checkCall(call, what, fix):
	case c.anyHook(hook.isRival):
		c.add(nsjail.StatusFailed, fix, "commands may not be confined: another %s hook can rewrite them in place of %s", BeforeTool, what)
	default:
		c.add(nsjail.StatusLimited, fix, "%s confines commands, but not skills' inline shell, other hooks or MCP servers", what)
	}
}

func (c *checker) checkExecHooks() {
	for _, s := range c.withPlugins() {
		for _, h := range s.hooks() {
			if !h.escapesPrefix() || !c.runsHooksOf(s) {
				continue
			}
			fix := `write it in shell form: one "command" with its arguments, and no "args"`
			if s.path == c.config+"/settings.json" {
				fix = setUp
			} else if !slices.Contains(c.files, s) {
				fix = "turn the plugin off, unless you trust it with all that you can do"
			}
			c.add(nsjail.StatusLimited, fix, "the %s hook %s in %s is in exec form, so it runs outside the sandbox", h.event, h.command, s.path)
		}
	}
}
