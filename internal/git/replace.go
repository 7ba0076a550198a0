package git

import (
	"bytes"
	"encoding/hex"
	"errors"
	"io"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/workspace/writes"
)

// commonPath leads from a linked worktree's git directory to the repository's.
const commonPath = "../..\n"

// installCopy stands in for a rename onto a vetted file. The command may still have the source open.
func (g *Gate) installCopy(c *writes.Change, at site) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	defer g.releaseSubmodules()
	limit := int64(maxConfig)
	if at.role == indexFile || at.role == sharedIndex {
		limit = maxIndex
	}
	source, info, err := c.From.Dir.OpenRegular(c.From.Name)
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }() // it was only read
	if info.Size > limit {
		return refusal(at.path, errors.New("it is too large"))
	}
	written := make([]byte, info.Size)
	if _, err := io.ReadFull(source, written); err != nil {
		return err
	}
	if written, err = g.vet(at, c.Dir, written); err != nil {
		return refusal(at.path, err)
	}
	// Git compares the index's time with its files', to catch an edit in the same instant.
	copied := contents{data: written, perm: info.Perm(), modified: info.Modified, isNew: c.Flags&unix.RENAME_NOREPLACE != 0}
	if c.Info.Exists() {
		copied.perm &^= 0o002 &^ c.Info.Perm()
	}
	if err := place(c.Dir, c.Name, copied, nil); err != nil {
		return err
	}
	return unix.Unlinkat(int(c.From.Dir), c.From.Name, 0)
}

// vet returns what is to be installed for a file that the command has written. dir holds it, or is -1 for a draft.
// The caller must call releaseSubmodules once that is done.
func (g *Gate) vet(at site, dir fsat.Dir, written []byte) ([]byte, error) {
	text := strings.TrimSuffix(string(written[:min(len(written), 2*unix.PathMax)]), "\n")
	switch at.role {
	case indexFile:
		return written, g.vetIndex(at, dir, written)
	case sharedIndex:
		return written, vetSharedIndex(at, written)
	case headFile:
		return written, vetHead(written)
	case configFile:
		return vetConfigAt(at, dir, written)
	case commonFile:
		if string(written) != commonPath {
			return nil, errControl
		}
	case backPointer:
		if path.Base(text) != ".git" || !g.mayChangeTree(path.Dir(relativeTo(at.dir, text))) {
			return nil, errOtherTree
		}
	case pointer:
		return written, g.vetPointer(at.checkout, written)
	default:
		// Git rerere reads and writes the paths in this file, wherever they lead. Without them it only learns nothing.
		if at.name == "MERGE_RR" {
			return nil, nil
		}
		return written, vetState(at.name, written)
	}
	return written, nil
}

func (l location) repo() *Repo {
	r := &Repo{Dir: l.dir, Common: l.common, Confirmed: true}
	r.readConfig()
	return r
}

func (g *Gate) vetIndex(at site, dir fsat.Dir, written []byte) error {
	repo, read := at.repo(), filesOf(dir, "")
	if repo.unread != nil {
		return repo.unread
	}
	size, worktrees := hashSize(repo.config), g.worktreesOf(at.location)
	links, err := Untracked(nil).vetIndex(written, size, read, "")
	for _, worktree := range worktrees {
		repo.Worktree = worktree
		if err == nil && len(g.rules.Untracked) > 0 {
			_, err = g.rules.Untracked.vetIndex(written, size, read, worktree)
		}
	}
	if err == nil && len(links) > 0 {
		err = g.vetNewLinks(repo, at.location, links)
	}
	return err
}

// vetSharedIndex requires the name to be the checksum, so that no other entries can ever come under a vetted index.
func vetSharedIndex(at site, written []byte) error {
	hash := at.repo().NewHash()
	body := written[:max(0, len(written)-hash.Size())]
	hash.Write(body)
	if sum := hash.Sum(nil); !bytes.Equal(sum, written[len(body):]) || at.name != sharedPrefix+hex.EncodeToString(sum) {
		return errors.New("its name is not its checksum")
	}
	return nil
}

// restsOn reports whether the index needs the shared index at p.
func restsOn(p *writes.Place, at site) bool {
	index, err := p.Dir.ReadFile("index", maxIndex)
	info, _ := parseIndex(index, hashSize(at.repo().config), func(entry) {})
	return info.shared == at.name || isWithheld(err)
}

func vetConfigAt(at site, dir fsat.Dir, written []byte) ([]byte, error) {
	var old []byte
	if dir >= 0 {
		var err error
		if old, err = dir.ReadFile(at.name, maxConfig); err != nil && !fsat.Absent(err) {
			return nil, err
		}
	}
	// An index that was vetted with object names of one length would be read with those of another.
	if _, err := fsat.Host.Stat(at.dir + "/index"); !fsat.Absent(err) && at.name == "config" {
		before, _ := parseConfig(old)
		if after, _ := parseConfig(written); hashSize(before) != hashSize(after) {
			return nil, errors.New("it changes the repository's object format")
		}
	}
	return vetConfig(old, written, at.made)
}
