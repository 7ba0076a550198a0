package git

import (
	"bytes"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/fsat"
)

// What a clean-up needs to know of the repositories that lie further down in a writable root. Names are in lower case.

// Role is what git does with an entry of a git directory.
type Role uint8

// The roles.
const (
	// NoRole is data that can make git run nothing.
	NoRole Role = iota
	// ConfigRole is for CleanConfig.
	ConfigRole
	// ProgramRole is a folder of hooks, or of files that can name a remote's helper.
	ProgramRole
	// VettedRole is for VetFile.
	VettedRole
)

// RoleOf returns the role of a name at the top of a git directory. isLast says that it is not a folder on a longer path.
func RoleOf(name string, isLast bool) Role {
	switch {
	case name == "hooks", name == "remotes", name == "branches":
		return ProgramRole
	case slices.Contains(operationDirs, name):
		return VettedRole
	case !isLast:
		return NoRole
	case name == "config", name == "config.worktree":
		return ConfigRole
	case name == "index", name == "commondir", isState(name) && !strings.Contains(name, "."):
		return VettedRole
	}
	return NoRole
}

// CompletesGitDir reports whether making this name can turn its folder into a git directory.
func CompletesGitDir(name string) bool {
	return name == "head" || name == "objects" || name == "refs" || name == "commondir" || name == "worktrees"
}

// IsGitDir reports whether git may use the folder at path, whatever its files hold. One that lacks a HEAD
// still serves its linked working trees.
func IsGitDir(dir fsat.Dir, path string) bool {
	has := func(name string) bool {
		_, err := dir.Stat(path + "/" + name)
		return err == nil
	}
	if has("HEAD") {
		return has("commondir") || has("objects") && has("refs")
	}
	return has("worktrees") && has("objects") && has("refs")
}

// IsHookName reports whether git runs a file of this name in a working tree's hooks folder.
func IsHookName(name string) bool {
	switch name {
	case "applypatch-msg", "pre-applypatch", "post-applypatch", "pre-commit", "pre-merge-commit", "prepare-commit-msg",
		"commit-msg", "post-commit", "pre-rebase", "post-checkout", "post-merge", "pre-push", "reference-transaction",
		"pre-auto-gc", "post-rewrite", "sendemail-validate", "post-index-change", "push-to-checkout":
		return true
	}
	return false
}

// ErrUsersConfig is a QuarantineFunc's answer for a config whose remaining settings are the user's, and must stay.
var ErrUsersConfig = errors.New("the settings are the user's")

// DisarmGitDir is Disarm for one git directory, which may be bare. It leaves the working tree alone, where the user's
// own repositories may lie.
func DisarmGitDir(parent fsat.Dir, name, path string, take QuarantineFunc) error {
	depth := 0
	if isLinkedGitDir(path) {
		depth = 1
	}
	if err := (disarmer{take: take}).gitdir(parent, name, path, depth, new([]string)); err != nil {
		return err
	}
	dir, release, err := parent.OpenForce(name)
	if err != nil {
		return err
	}
	defer release()
	if why := VetFile(dir, path, "index"); why != nil {
		return take(dir, "index", path+"/index", why.Error())
	}
	return nil
}

func isLinkedGitDir(path string) bool { return filepath.Base(filepath.Dir(path)) == "worktrees" }

// VetFile returns why git must not find a file with VettedRole, or nil. dir is the git directory at path.
func VetFile(dir fsat.Dir, path, name string) error {
	data, err := dir.ReadFile(name, maxIndex)
	switch lower := strings.ToLower(name); {
	case fsat.Absent(err):
		return nil
	case err != nil:
		return err
	case lower == "index":
		_, err = Untracked(nil).vetIndex(data, hashSize(configOf(dir, path)), filesOf(dir, ""), path)
		return err
	case lower != "commondir":
		return vetState(name, data)
	case string(data) != "../..\n" || !isLinkedGitDir(path):
		return errors.New(whyProgram)
	}
	return nil
}

// CleanConfig takes back what a command did to the settings that are not known to be harmless. The file was original
// before the command, written after it, and is current now. why is empty if nothing that matters had to go.
func CleanConfig(original, written, current []byte) (clean []byte, why string) {
	before, _ := parseConfig(original)
	after, _ := parseConfig(written)
	now, syntaxErr := parseConfig(current)
	var kept, planted, lost []setting
	wasThere, wasWritten, isThere := setOf(before), setOf(after), setOf(now)
	for _, s := range now {
		if wasWritten[s] && !wasThere[s] && !s.inert() {
			planted = append(planted, s)
		} else {
			kept = append(kept, s)
		}
	}
	for _, s := range before {
		// What follows a syntax error has not been read, and is to stay.
		if !isThere[s] && (syntaxErr != nil || !wasWritten[s] && !s.inert()) {
			lost = append(lost, s)
		}
	}
	// Git writes core.worktree for every submodule and does without it, so that is no news.
	switch {
	case bytes.Equal(current, original):
		return current, ""
	case syntaxErr != nil || slices.ContainsFunc(planted, func(s setting) bool { return s.key != "worktree" }):
		why = whyConfig(planted)
	case len(planted) == 0 && (isPlainText(current) || !bytes.Equal(current, written)):
		return current, ""
	}
	if why != "" {
		kept = append(kept, lost...)
	}
	if len(original) > 0 && len(kept) == len(before) && all(kept, func(s setting) bool { return wasThere[s] }) &&
		len(setOf(kept)) == len(wasThere) {
		return original, why
	}
	// Written anew, so that git cannot read it otherwise than cordon did.
	return formatConfig(kept), why
}

func setOf(settings []setting) map[setting]bool {
	set := make(map[setting]bool, len(settings))
	for _, s := range settings {
		set[s] = true
	}
	return set
}

// isPlainText is true of a config with no escape, continued line or control character, on which parsers could differ.
func isPlainText(data []byte) bool {
	return isText(string(data)) && bytes.IndexByte(data, '\\') < 0
}
