package git

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/fsat"
)

// vetter decides which staged files may reach a real git directory.
type vetter struct {
	worktree  string
	hashSize  int
	untracked Untracked
	// real reads the directory as it is; coming, as it will be once the sandbox's files are in it.
	real, coming readFile
}

// newVetter returns a vetter for files that reach real, which is p.Dir, one at a time.
func (p Directory) newVetter(real fsat.Dir, untracked Untracked) vetter {
	files := filesOf(real, "")
	size := hashSize(readConfig(fsat.Host, p.Common+"/config"))
	return vetter{worktree: p.Worktree, hashSize: size, untracked: untracked, real: files, coming: files}
}

// vet decides whether data may become the real file name. It is nil for a removal.
func (v *vetter) vet(name string, data []byte) error {
	switch {
	case name == "HEAD":
		return vetHead(data)
	case strings.HasPrefix(name, sharedPrefix):
		return v.vetShared(name, data)
	case data == nil:
	case name == "index":
		return v.vetIndex(data)
	case isState(name):
		return vetState(name, data)
	}
	return nil
}

// vetHead refuses a HEAD with which git would pass the repository by, and take whatever looks like one in the working tree.
func vetHead(data []byte) error {
	head := strings.TrimSuffix(string(data), "\n")
	if !strings.HasPrefix(head, "ref: refs/") && !isObjectName(head) {
		return errors.New("it names no branch or commit")
	}
	return nil
}

// vetShared keeps the entries of a vetted index from changing under it.
func (v *vetter) vetShared(name string, data []byte) error {
	read := v.coming
	if data != nil {
		old, err := v.real(name)
		if err == nil && bytes.Equal(old, data) {
			return nil
		} else if !fsat.Absent(err) {
			return errors.New("it was rewritten")
		}
		read = v.real
	}
	index, _ := read("index") // with none, nothing rests on the file
	if info, _ := parseIndex(index, v.hashSize, func(entry) {}); info.shared == name {
		return errors.New("the index rests on it")
	}
	return nil
}

func (v *vetter) vetIndex(data []byte) error {
	links, err := v.untracked.vetIndex(data, v.hashSize, v.coming, v.worktree)
	if err != nil || len(links) == 0 {
		return err
	}
	known, _ := gitlinks(v.real, v.hashSize)
	if len(without(links, known)) > 0 {
		return errors.New("it adds a submodule or a sparse folder")
	}
	return nil
}

// Untracked are the sorted paths of files that are hidden because no index
// holds them. A sandbox that added one would get to read it in the next run.
type Untracked []string

// vetIndex refuses an index that git would not have written, or that holds one of u. It returns its gitlinks.
func (u Untracked) vetIndex(data []byte, hashSize int, read readFile, worktree string) (links []string, err error) {
	var refusal error
	err = visitIndex(data, hashSize, read, func(e entry) {
		if !validPath(e) {
			refusal = fmt.Errorf("it has an entry for %q, which git never writes", e.path)
		} else if e.mayHoldSubmodule() {
			links = append(links, string(e.path))
		}
		if len(u) > 0 {
			if _, found := slices.BinarySearch(u, worktree+"/"+string(e.path)); found {
				refusal = fmt.Errorf("it adds the hidden file %s", e.path)
			}
		}
	})
	if refusal != nil {
		return nil, refusal
	}
	return links, err
}

// refuseBelow refuses a new sparse folder that holds one of u: its tree may track that file.
func (u Untracked) refuseBelow(folder string) error {
	if i, _ := slices.BinarySearch(u, folder+"/"); i < len(u) && fsat.Within(u[i], folder) {
		return fmt.Errorf("it may add the hidden file %s", u[i])
	}
	return nil
}

// validPath is the check that git makes when it adds an entry, and not when it
// reads one. "git checkout" and "git reset --hard" write and delete what the index names.
func validPath(e entry) bool {
	path, slash := bytes.CutSuffix(e.path, []byte("/"))
	if slash != (e.mode == modeFolder) {
		return false
	}
	for name := range bytes.SplitSeq(path, []byte("/")) {
		// Windows file systems ignore trailing dots and spaces, and have short names.
		plain := bytes.TrimRight(name, ". ")
		if len(name) == 0 || string(name) == "." || string(name) == ".." ||
			bytes.EqualFold(plain, []byte(".git")) || bytes.EqualFold(plain, []byte("git~1")) {
			return false
		}
	}
	return true
}
