package git

import (
	"errors"
	"fmt"
	"path"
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
	case strings.HasPrefix(name, "sharedindex.") && data != nil:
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
	size := hashSize(readConfig(fsat.Host, canonical(m.Common+"/config")))
	links, err := m.untracked.vetIndex(m.Real, data, size, m.Worktree)
	if err != nil {
		return err
	}
	if len(links) == 0 {
		return nil
	}
	known, _ := gitlinks(m.Real, size)
	known = append(known, m.disarmed...)
	if links = slices.DeleteFunc(links, func(link string) bool { return slices.Contains(known, link) }); len(links) > 0 {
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
	err = visitIndex(dir, data, hashSize, func(path []byte, gitlink bool) {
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
	return links, err
}
