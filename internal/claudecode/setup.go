package claudecode

import (
	"bytes"
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/cordon/cordon/internal/fault"
)

const (
	// The script is among the hooks, which cordon agent claude carries into its sandbox with the settings that name it.
	scriptFolder = "hooks"
	scriptName   = "cordon"
	scriptHeader = "#!/bin/sh\n# Claude Code's shell prefix, format 1. To change it, run: cordon agent setup claude\n"
)

// Setup edits one settings file, and the script beside it.
type Setup struct {
	settings *settings
	// old is the file as it was read, or nil.
	old    []byte
	mode   fs.FileMode
	script string
}

// Open reads a settings file, which need not exist. Its path is absolute.
func Open(path string) (*Setup, error) {
	old, err := readFile(path)
	if err != nil {
		return nil, err
	}
	s := &Setup{old: old, mode: 0o644, script: filepath.Join(filepath.Dir(path), scriptFolder, scriptName)}
	if name := filepath.Base(path); name != "settings.json" {
		s.script += "-" + strings.TrimSuffix(name, ".json")
	}
	if info, err := os.Stat(path); err == nil {
		s.mode = info.Mode().Perm()
	}
	s.settings, err = parseSettings(path, old)
	return s, err
}

// Flags returns those of the set-up that the file has, of whatever kind.
func (s *Setup) Flags() ([]string, error) {
	value, _ := s.settings.prefix()
	found := readPrefix(value).call
	for _, h := range s.settings.hooks() {
		found = cmp.Or(found, h.rewriter())
	}
	switch {
	case found == nil:
		return nil, nil
	case slices.Contains(found.flags, unknown):
		return nil, fault.New("the flags of the present set-up in "+s.settings.path+" depend on a variable or a command",
			"give the flags that you want, or -p default for none")
	}
	return found.flags, nil
}

// Install returns the changes that have every shell line run by program, with these flags. The script comes first.
//
//   - The script runs cordon hook claude-prefix, which tells the model of each refusal.
//   - PrefixVariable sends every shell line to the script.
//   - A BeforeTool hook asks for approvals, and blocks commands if other settings replace the prefix.
//   - A SessionEnd hook stops the session.
//   - The script goes in front of the file's hooks in exec form, which the prefix never gets.
func (s *Setup) Install(program string, flags []string) ([]Change, error) {
	if strings.Contains(s.script, " -") || strings.ContainsAny(s.script, "$\n") {
		return nil, fault.New(fmt.Sprintf("Claude Code would misread the path %q", s.script),
			`keep its settings in a folder with no " -" or "$" in its path; CLAUDE_CONFIG_DIR moves them`)
	}
	if value, _ := s.settings.prefix(); value != "" && !s.isOurs(value) {
		return nil, fault.New(fmt.Sprintf("%s has another shell prefix, %s, and Claude Code takes only one", s.settings.path, value),
			"remove env."+PrefixVariable+" from that file")
	}
	if s.settings.isOn("sandbox", "enabled") {
		return nil, fault.New(s.settings.path+" has Claude Code's own sandbox on, in which cordon cannot start", ownSandboxFix)
	}
	// What is right already stays where it is, so that a second set-up changes nothing.
	s.removeHooks(func(h hook) bool { return h.rewriter() != nil || h.callsScript(HookWord) && h.command != s.script })
	s.wrapExecHooks()
	if err := cmp.Or(s.addHook(SessionEnd, ""), s.addHook(BeforeTool, "Bash|Monitor|Skill"), s.setPrefix()); err != nil {
		return nil, err
	}
	words := slices.Concat([]string{program, "hook", PrefixCommand}, flags)
	for i, word := range words {
		words[i] = fault.ShellWord(word)
	}
	script, err := s.scriptChange([]byte(scriptHeader + "exec " + strings.Join(words, " ") + ` -- "$@"` + "\n"))
	return changed(script, Change{s.settings.path, s.old, s.settings.bytes(), s.mode, false}), err
}

// Remove returns the changes that take out every set-up of cordon's. The settings come first.
func (s *Setup) Remove() ([]Change, error) {
	before := s.settings.bytes()
	s.removeHooks(func(h hook) bool { return h.rewriter() != nil || h.callsScript(HookWord) })
	for _, h := range s.settings.hooks() {
		if h.callsScript(ExecWord) {
			unwrap(h)
		}
	}
	if value, _ := s.settings.prefix(); s.isOurs(value) {
		env := find(&s.settings.root, "env")
		removeUp(&s.settings.root, env, find(env, PrefixVariable))
	}
	after := s.settings.bytes()
	if bytes.Equal(before, after) {
		after = s.old
	}
	script, err := s.scriptChange(nil)
	return changed(Change{s.settings.path, s.old, after, s.mode, false}, script), err
}

// isOurs also knows a script that has gone, as in settings that were copied from another machine.
func (s *Setup) isOurs(value string) bool {
	return strings.HasSuffix(value, "/"+scriptFolder+"/"+filepath.Base(s.script)) || PrefixConfines(value)
}

func (s *Setup) scriptChange(text []byte) (Change, error) {
	old, err := readFile(s.script)
	if err == nil && len(old) > 0 && !readPrefix(s.script).installed {
		err = fault.New(s.script+" is not a file that cordon wrote", "move it out of the way")
	}
	// Whoever may read the settings may run it.
	readable := s.mode & 0o444
	info, statErr := os.Stat(s.script)
	return Change{s.script, old, text, readable | readable>>2 | 0o200, statErr == nil && info.Mode()&0o100 == 0}, err
}

func (s *Setup) removeHooks(unwanted func(hook) bool) {
	for {
		hooks := s.settings.hooks()
		at := slices.IndexFunc(hooks, unwanted)
		if at < 0 {
			return
		}
		h, root := hooks[at], &s.settings.root
		if remove(find(h.group, "hooks"), h.value) {
			removeUp(root, find(root, "hooks"), find(root, "hooks", h.event), h.group)
		}
	}
}

// wrapExecHooks has the script start each hook in exec form, since Claude Code gives none of them to its prefix.
func (s *Setup) wrapExecHooks() {
	for _, h := range s.settings.hooks() {
		command := find(h.value, "command")
		if h.escapesPrefix() && command != nil {
			args := find(h.value, "args").Value.(*hujson.Array)
			var space hujson.Extra
			if len(args.Elements) > 0 {
				space = args.Elements[0].BeforeExtra
			}
			args.Elements = slices.Insert(args.Elements, 0,
				hujson.Value{BeforeExtra: space, Value: hujson.String(ExecWord)}, hujson.Value{BeforeExtra: space, Value: command.Value})
		} else if !h.callsScript(ExecWord) {
			continue
		}
		setText(command, s.script)
	}
}

func unwrap(h hook) {
	args := find(h.value, "args").Value.(*hujson.Array)
	find(h.value, "command").Value = args.Elements[1].Value
	args.Elements = args.Elements[2:]
}

func setText(v *hujson.Value, value string) {
	if text(v) != value {
		v.Value = hujson.String(value)
	}
}

// addHook adds a hook in exec form, which runs whatever has become of the prefix.
func (s *Setup) addHook(event, matcher string) error {
	if slices.ContainsFunc(s.settings.hooks(), func(h hook) bool { return h.event == event && h.callsScript(HookWord) }) {
		return nil
	}
	groups, err := s.container("[]", "hooks", event)
	if err != nil {
		return err
	}
	group := fmt.Sprintf(`"hooks": [{"type": "command", "command": %s, "args": [%q, %q]}]`, []byte(hujson.String(s.script)), HookWord, event)
	if matcher != "" {
		group = fmt.Sprintf(`"matcher": %q, %s`, matcher, group)
	}
	spacingOf(&s.settings.root).prepend(groups, 2, "", []byte("{"+group+"}"))
	return nil
}

func (s *Setup) setPrefix() error {
	env, err := s.container("{}", "env")
	if err != nil {
		return err
	}
	if old := find(env, PrefixVariable); old != nil {
		setText(old, s.script)
	} else {
		spacingOf(&s.settings.root).prepend(env, 1, PrefixVariable, hujson.String(s.script))
	}
	return nil
}

// container returns the object or the array at a path of keys. If there is none it adds one, which is empty.
func (s *Setup) container(empty string, path ...string) (*hujson.Value, error) {
	v := &s.settings.root
	for depth, key := range path {
		want := "{}"
		if depth == len(path)-1 {
			want = empty
		}
		if find(v, key) == nil {
			spacingOf(&s.settings.root).prepend(v, depth, key, []byte(want))
		}
		v = find(v, key)
		if byte(v.Value.Kind()) != want[0] {
			return nil, fault.New(fmt.Sprintf("%s: %s is not of the form %c…%c", s.settings.path, strings.Join(path[:depth+1], "."), want[0], want[1]),
				"correct it, or remove it")
		}
	}
	return v, nil
}
