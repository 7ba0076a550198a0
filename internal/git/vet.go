package git

import (
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/fsat"
)

// newSubmodules holds an index back until the run has ended and the
// repositories that it adds are disarmed.
type newSubmodules []string

func (newSubmodules) Error() string { return "it adds a submodule" }

// vet decides whether data, from the sandbox, may become the real file name.
func (m *Mirror) vet(name string, data []byte) error {
	switch {
	case name == "HEAD":
		// With no valid HEAD git would pass this repository by, and take
		// whatever looks like one in the working tree.
		head := strings.TrimSuffix(string(data), "\n")
		if !strings.HasPrefix(head, "ref: refs/") && (len(head) < 40 || strings.Trim(head, "0123456789abcdef") != "") {
			return errors.New("it names no branch or commit")
		}
	case name == "index" && data != nil:
		return m.vetIndex(data)
	case strings.HasPrefix(name, "sharedindex.") && data == nil:
		// Once it is gone, another could take its name.
		index, _ := m.Real.ReadFile("index", maxIndex)
		if link, _ := parseIndex(index, m.hashSize, func([]byte, bool) {}); link.shared == name {
			return errors.New("the index rests on it")
		}
	case strings.HasPrefix(name, "sharedindex."):
		// It is named after its contents, and a vetted index may rest on it.
		if old, err := m.Real.ReadFile(name, maxIndex); err == nil && string(old) != string(data) {
			return errors.New("it was rewritten")
		}
	case strings.Contains(name, "/") && runsProgram(path.Base(name), data):
		return errors.New(whyProgram)
	}
	return nil
}

func (m *Mirror) vetIndex(data []byte) error {
	links, err := m.untracked.vetIndex(m.Real, data, m.hashSize, m.Worktree)
	if err != nil {
		return err
	}
	if len(links) == 0 {
		return nil
	}
	known, _ := gitlinks(m.Real, "", m.hashSize)
	known = append(known, m.disarmed...)
	slices.Sort(known)
	if links = slices.DeleteFunc(links, func(link string) bool { _, found := slices.BinarySearch(known, link); return found }); len(links) > 0 {
		return newSubmodules(links)
	}
	return nil
}

// Untracked are the sorted paths of files that are hidden because no index
// holds them. A sandbox that added one would get to read it in the next run.
type Untracked []string

// vetIndex refuses an index that holds one of u, and returns its gitlinks.
func (u Untracked) vetIndex(dir fsat.Dir, data []byte, hashSize int, worktree string) (links []string, err error) {
	var hidden string
	err = visitIndex(dir, "", data, hashSize, func(path []byte, gitlink bool) {
		if gitlink {
			links = append(links, string(path))
		}
		if len(u) > 0 {
			if _, found := slices.BinarySearch(u, worktree+"/"+string(path)); found {
				hidden = string(path)
			}
		}
	})
	if hidden != "" {
		return nil, fmt.Errorf("it adds the hidden file %s", hidden)
	}
	for _, link := range links {
		// Git never writes such a path, yet it would run in whatever is there.
		if !filepath.IsLocal(link) || path.Clean(link) != link || link == "." || strings.Contains("/"+strings.ToLower(link)+"/", "/.git/") {
			return nil, fmt.Errorf("it names a submodule at %s", link)
		}
	}
	return links, err
}

// strategies are git's own. Any other name runs git-merge-NAME.
var strategies = []string{"ort", "recursive", "resolve", "octopus", "ours", "subtree"}

// applyOptions start what "git am" passes on to "git apply", which has others that write files.
var applyOptions = []string{"-C", "-p", "-q", "--whitespace", "--ignore-", "--directory", "--exclude", "--include", "--reject"}

// runsProgram reports whether a file of an unfinished rebase, am or
// cherry-pick would make "--continue" run something.
func runsProgram(name string, data []byte) bool {
	switch strings.ToLower(name) {
	case "git-rebase-todo", "todo":
		for line := range strings.Lines(string(data)) {
			if words := strings.Fields(line); len(words) > 0 && (words[0] == "exec" || words[0] == "x") {
				return true
			}
		}
	case "strategy":
		return len(data) > 0 && !slices.Contains(strategies, strings.TrimSuffix(string(data), "\n"))
	case "opts":
		settings, err := parseConfig(data)
		return err != nil || slices.ContainsFunc(settings, func(s setting) bool { return s.key == "strategy" && !slices.Contains(strategies, s.value) })
	case "apply-opt":
		for word := range strings.FieldsSeq(string(data)) {
			if !slices.ContainsFunc(applyOptions, func(option string) bool { return strings.HasPrefix(word, "'"+option) }) {
				return true
			}
		}
	}
	return false
}
