// Package importer turns another sandbox's settings into a profile. A restriction
// is carried over, or replaced by a stricter one, or the import fails and names it;
// whatever else is left out is named in a note. It runs on the host and changes nothing.
// It does not trust the file to be well formed; whether to trust the result is the user's choice.
package importer

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/cordon/cordon/internal/fault"
)

const (
	maxFileBytes = 256 << 10
	// maxTokens bounds the parsers: one recurses for each bracket, and the other compares each key with all before it.
	maxTokens = 10_000
	maxRules  = 5000
	// maxCommandRules is the most that a profile takes in one list.
	maxCommandRules = 1000

	fromFlag = "--from srt, fence, claude or codex"
)

// Import reads the settings at path. format is srt, fence, claude or codex, or empty to go by the
// file's name and keys. Each note names something that the profile does not say, and is not escaped.
func Import(path, format, home, workspace string) (profile []byte, notes []string, err error) {
	extension := strings.ToLower(filepath.Ext(path))
	decode := decodeJSON
	switch {
	case format == "codex", format == "" && extension == ".toml":
		format, decode = "codex", decodeTOML
	case format == "srt", format == "fence", format == "claude":
	case format != "" || extension != ".json" && extension != ".jsonc":
		return nil, nil, fault.New("cannot tell the format of "+path, "pass "+fromFlag)
	}
	text, err := read(path)
	if err != nil {
		return nil, nil, fault.WithFix(err, "name the file of settings; of a large one, copy out the part about the sandbox")
	}
	d := &draft{Version: 1, home: home, workspace: workspace}
	root, err := decode(text)
	if err == nil {
		err = d.convert(root, path, format)
	}
	if err != nil {
		return nil, nil, fault.WithFix(fmt.Errorf("%s: %w", path, err), "correct the file; "+fromFlag+" says whose it is")
	}
	if len(d.unimportable) > 0 {
		return nil, nil, fault.New(
			path+": a profile would be weaker than these settings: "+strings.Join(d.unimportable, "; "),
			"correct or remove each in a copy of the file, and import that; "+fromFlag+" says whose it is")
	}
	if profile, err = json.MarshalIndent(d, "", "  "); err != nil {
		return nil, nil, err
	}
	return append(profile, '\n'), d.notes, nil
}

func (d *draft) convert(root *table, path, format string) error {
	if format == "" {
		format = guessFormat(root, path)
	}
	switch format {
	case "srt":
		d.fromSRT(root)
	case "fence":
		d.fromFence(root)
	case "claude":
		d.fromClaude(root, path)
	case "codex":
		d.fromCodex(root)
	}
	d.applyNetworkDenials()
	d.limitToReading()
	switch {
	case root.failure != nil:
		return root.failure
	case d.rules > maxRules:
		return fmt.Errorf("more than %d rules", maxRules)
	case max(len(d.Commands.Allow), len(d.Commands.Ask), len(d.Commands.Deny)) > maxCommandRules:
		return fmt.Errorf("more than %d rules for commands in one list", maxCommandRules)
	}
	ignorable, unknown := root.unreadKeys()
	if len(ignorable) > 0 {
		d.note(strings.Join(ignorable, ", "), "a profile has no such setting")
	}
	if len(unknown) > 0 {
		d.cannotImport(strings.Join(unknown, ", "), "an unknown key among the sandbox's settings may be a restriction")
	}
	return nil
}

// guessFormat tells the JSON formats apart. fence's grew out of sandbox-runtime's.
func guessFormat(root *table, path string) string {
	hasAny := func(keys ...string) bool { return slices.ContainsFunc(keys, root.has) }
	hasInner := func(section string, keys ...string) bool {
		var inner table
		_ = json.Unmarshal(root.members[section], &inner.members) // the conversion names a wrong type
		return slices.ContainsFunc(keys, inner.has)
	}
	name := strings.TrimPrefix(filepath.Base(path), ".")
	switch {
	case strings.HasPrefix(name, "fence."), hasAny("command", "ssh", "devices", "extends", "macos", "forceNewSession"),
		hasInner("network", "allowLocalOutbound", "allowLocalOutboundPorts", "upstreamProxy", "defaultAction"),
		hasInner("filesystem", "defaultDenyRead", "strictDenyRead", "allowExecute", "wslInterop"):
		return "fence"
	case hasAny("network", "filesystem"):
		return "srt"
	case hasAny("permissions", "sandbox"), filepath.Base(filepath.Dir(path)) == ".claude":
		return "claude"
	}
	return "srt"
}

func read(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(f, unicode.BOMOverride(transform.Nop)), maxFileBytes+1))
	switch {
	case err != nil:
		return nil, err
	case len(bytes.TrimSpace(text)) == 0:
		return nil, fmt.Errorf("%s is empty", path)
	case len(text) > maxFileBytes:
		return nil, fmt.Errorf("%s is larger than %d KiB", path, maxFileBytes>>10)
	case bytes.Count(text, []byte("["))+bytes.Count(text, []byte("{"))+bytes.Count(text, []byte("=")) > maxTokens:
		return nil, fmt.Errorf("%s has more than %d keys and brackets", path, maxTokens)
	}
	return text, nil
}
