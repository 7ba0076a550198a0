package profiles

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/fault"
)

// Trust lets the project's .cordon.json widen "default" for as long as it and
// all that it names stay the same. It returns what the file grants, one
// unescaped "FILE:LINE: KEY VALUE" each.
func Trust(request Request) (widenings []string, err error) {
	request.NoProject = false
	ld := newLoader(request)
	ld.inspecting = true
	if err := ld.applySettings(); err != nil {
		return nil, err
	}
	project, err := ld.project()
	if err != nil {
		return nil, err
	}
	if project == nil {
		return nil, fault.New("there is no "+ProjectFile+" in "+ld.projectFolder(),
			"run this in the project's folder, or name it with --workspace")
	}
	record, err := ld.record(project, nil)
	if err != nil {
		return nil, err
	}
	if err := ld.saveRecord(record); err != nil {
		return nil, fault.WithFix(fmt.Errorf("cannot record the trust: %w", err),
			"set $XDG_STATE_HOME to a folder that you can write")
	}
	left := ld.restrict(project, false)
	for _, s := range slices.Concat(left.widenings, left.uncovering) {
		widenings = append(widenings, s.origin.String()+": "+s.String())
	}
	return widenings, nil
}

func (s setting) String() string { return s.key.String() + " " + s.flagValue() }

// flagValue gives the value as a flag would.
func (s setting) flagValue() string {
	text := s.text
	switch {
	case s.from == FromCommand:
		return text + " from the command " + jsonStrings(s.command) + ", which runs outside the sandbox"
	case s.from != FromDefault:
		return text + " from " + string(s.from)
	case s.key.shape == shapeVariables:
		return text + "=" + s.value
	case s.key.shape == shapeMounts && s.writable:
		return text + ":" + s.value + ":rw"
	case s.key.shape == shapeMounts:
		return text + ":" + s.value + ":ro"
	}
	return text
}

// untrusted is the error for a project that would widen the run.
func (ld *loader) untrusted(widenings []setting) error {
	const most = 8
	var names []string
	for _, s := range widenings[:min(most, len(widenings))] {
		names = append(names, clip(s.String()))
	}
	if len(widenings) > most {
		names = append(names, fmt.Sprintf("and %d more", len(widenings)-most))
	}
	state := "is not trusted"
	if ld.StateDir != "" && !absent(ld.recordPath()) {
		state = "is no longer trusted"
	}
	return fault.New(
		fmt.Sprintf("%s %s and would widen access: %s", filepath.Join(ld.projectFolder(), ProjectFile), state,
			strings.Join(names, "; ")),
		"read it and run cordon profile trust, or pass --no-project")
}

func (ld *loader) recordPath() string {
	return filepath.Join(ld.StateDir, "trust", fmt.Sprintf("%x.json", sha256.Sum256([]byte(ld.projectFolder()))))
}

// pinnedBuiltins are the SHA-256 sums of the built-ins' texts in the first release, whose trust records include them.
var pinnedBuiltins = map[string]string{
	"ci":           "c47d7d082feaa27708c41c1c733d6eaec55eeaf430291a3617131ce8015ebdc0",
	"contained":    "52e63530013b2833dfe74bd4ad5a07af06d004ed70bebf54a0e21c573a0732c5",
	"read-only":    "e01f03765087d0817991b114b43d7a0a3a4fbeffc6e976d682089eed7b219472",
	"sealed":       "7bd1b17b2156b55b7d5f3f263ff3576287688929cf3c1ec8c7fad4cd410c378a",
	fullAccess:     "f679f295e68e387e33d2a1124e2c4414137c9622960437d3c8dd53beb0b49a81",
	workspaceWrite: "127f48230974b2609f261bea77aacb60092600ac3636da7d3d5118562ad31add",
}

// record returns the trust record for the project's layers. A built-in counts by its name, and by its sum in
// builtinSums if that has one: its text is cordon's own, and changes with an upgrade.
func (ld *loader) record(project []*layer, builtinSums map[string]string) ([]byte, error) {
	var sums []byte
	pin := func(name string, text []byte) {
		sums = fmt.Appendf(sums, "%x %x\n", sha256.Sum256([]byte(name)), sha256.Sum256(text))
	}
	pin(ld.projectFolder(), nil)
	for _, l := range project {
		if l.builtin() && l.text != nil {
			sums = fmt.Appendf(sums, "%x %s\n", sha256.Sum256([]byte(l.id)), builtinSums[l.id])
			continue
		}
		pin(l.id, l.text)
		if s, ok := l.find("", "seccomp"); ok && s.namesFilter() {
			path, text, err := ld.readSeccompFile(l, s)
			if err != nil {
				return nil, err
			}
			pin(path, text)
		}
	}
	return fmt.Appendf(nil, `{"version": 1, "workspace": %s, "sha256": "%x"}`+"\n",
		jsonString(ld.projectFolder()), sha256.Sum256(sums)), nil
}

// trusted compares whole records and parses none, so a damaged one, or one of
// another version, is simply no match.
func (ld *loader) trusted(project []*layer) bool {
	if ld.StateDir == "" {
		return false
	}
	saved, _, err := readText(ld.recordPath(), false)
	if err != nil {
		return false
	}
	return slices.ContainsFunc([]map[string]string{nil, pinnedBuiltins}, func(builtinSums map[string]string) bool {
		current, err := ld.record(project, builtinSums)
		return err == nil && bytes.Equal(saved, current)
	})
}

func (ld *loader) saveRecord(record []byte) error {
	if ld.StateDir == "" {
		return errors.New("there is no state folder")
	}
	path := ld.recordPath()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return replaceFile(path, record)
}

// replaceFile leaves the old text or the new one, also after a power cut.
func replaceFile(path string, text []byte) error {
	draft, err := os.CreateTemp(filepath.Dir(path), ".draft-*")
	if err != nil {
		return err
	}
	_, err = draft.Write(text)
	if err = cmp.Or(err, draft.Sync(), draft.Close()); err == nil {
		err = os.Rename(draft.Name(), path)
	}
	if err != nil {
		_ = os.Remove(draft.Name())
	}
	return err
}
