// Package claudecode knows how a Claude Code that runs on the host hands its commands to cordon: its settings
// files, the shell prefix that cordon installs there, and the lines that this prefix is given. It runs on the host.
// It trusts the settings, as Claude Code does, and nothing that a model wrote.
package claudecode

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/tailscale/hujson"

	"github.com/cordon/cordon/internal/fault"
)

const (
	// PrefixVariable names the program to which Claude Code gives each shell line.
	PrefixVariable = "CLAUDE_CODE_SHELL_PREFIX"
	// BeforeTool and SessionEnd are the hook events that cordon uses.
	BeforeTool = "PreToolUse"
	SessionEnd = "SessionEnd"

	managedDir    = "/etc/claude-code"
	maxFileSize   = 8 << 20
	byteOrderMark = "\ufeff"
)

// ConfigDir returns the folder of the user's settings.
func ConfigDir() (string, error) {
	if dir := os.Getenv("CLAUDE_CONFIG_DIR"); dir != "" {
		return filepath.Abs(dir)
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, ".claude"), err
}

// settingsPaths lists the files that hold in a project. Later ones win.
func settingsPaths(config, project, managed string) []string {
	dropIns, _ := filepath.Glob(managed + "/managed-settings.d/*.json") // the pattern is valid
	return slices.Compact(append([]string{
		config + "/settings.json", project + "/.claude/settings.json", project + "/.claude/settings.local.json",
		managed + "/managed-settings.json",
	}, dropIns...))
}

// readFile returns nil for a missing file. It does not wait on a FIFO.
func readFile(path string) ([]byte, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() || info.Size() > maxFileSize {
		return nil, cmp.Or(err, fault.New(path+" is not a file of up to 8 MiB", "move it out of the way"))
	}
	return io.ReadAll(io.LimitReader(file, maxFileSize))
}

// settings is one file, with its spacing and the order of its keys.
type settings struct {
	path string
	root hujson.Value
	// mark is the byte order mark, if the file has one.
	mark string
}

// parseSettings takes what Claude Code takes: strict JSON. A file with a comment would not be loaded at all.
func parseSettings(path string, text []byte) (s *settings, err error) {
	s = &settings{path: path}
	text, marked := bytes.CutPrefix(text, []byte(byteOrderMark))
	if marked {
		s.mark = byteOrderMark
	}
	if len(bytes.TrimSpace(text)) == 0 {
		text = []byte("{}\n")
	}
	// This also bounds the nesting, which hujson does not.
	var syntax *json.SyntaxError
	if errors.As(json.Unmarshal(text, new(json.RawMessage)), &syntax) {
		line := 1 + bytes.Count(text[:max(syntax.Offset-1, 0)], []byte("\n"))
		return nil, fault.New(fmt.Sprintf("%s:%d: bad JSON, so Claude Code ignores the whole file: %v", path, line, syntax),
			"save it as UTF-8, with no comment and no comma before a closing bracket")
	}
	if s.root, err = hujson.Parse(text); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if s.root.Value.Kind() != '{' {
		return nil, fault.New(path+" is not a JSON object", "put the settings between { and }")
	}
	return s, nil
}

func (s *settings) bytes() []byte { return append([]byte(s.mark), s.root.Pack()...) }

// prefix returns the value that the file gives to PrefixVariable.
func (s *settings) prefix() (value string, isSet bool) {
	v := find(&s.root, "env", PrefixVariable)
	return text(v), v != nil
}

func (s *settings) isOn(keys ...string) bool { return isTrue(find(&s.root, keys...)) }

// hook is one command among a file's hooks.
type hook struct {
	event, matcher, command string
	// args is nil for a hook in shell form.
	args []string
	// value is the hook, and group the entry of the event that lists it.
	value, group *hujson.Value
}

func (s *settings) hooks() (all []hook) {
	events := find(&s.root, "hooks")
	for _, event := range keys(events) {
		for _, group := range elements(find(events, event)) {
			for _, v := range elements(find(group, "hooks")) {
				if text(find(v, "type")) != "command" {
					continue
				}
				h := hook{event: event, matcher: text(find(group, "matcher")), command: text(find(v, "command")), value: v, group: group}
				if args := find(v, "args"); args != nil && args.Value.Kind() == '[' {
					h.args = append([]string{}, texts(args)...)
				}
				all = append(all, h)
			}
		}
	}
	return all
}

// HasOwnRules reports whether the settings in a project could have stopped or changed a command that only reads: by a
// deny or ask rule, or by another hook. What cannot be read counts as a rule.
func HasOwnRules(project string) bool {
	config, err := ConfigDir()
	if err != nil {
		return true
	}
	for _, path := range append(settingsPaths(config, project, managedDir), pluginHookFiles(config)...) {
		data, readErr := readFile(path)
		s, err := parseSettings(path, data)
		if err != nil || readErr != nil {
			return true
		}
		rules := append(texts(find(&s.root, "permissions", "deny")), texts(find(&s.root, "permissions", "ask"))...)
		isForCommands := func(rule string) bool { return strings.HasPrefix(rule, "Bash") || strings.HasPrefix(rule, "Read") }
		if slices.ContainsFunc(rules, isForCommands) || slices.ContainsFunc(s.hooks(), hook.isRival) {
			return true
		}
	}
	return false
}

// pluginHookFiles lists the hooks of the installed plugins, which are written as in settings.
func pluginHookFiles(config string) []string {
	names, _ := fs.Glob(os.DirFS(config), "plugins/cache/*/*/*/hooks/hooks.json") // the pattern is valid
	for i, name := range names {
		names[i] = filepath.Join(config, name)
	}
	return names
}
