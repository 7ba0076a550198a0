package git

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/workspace/writes"
)

// judgeStore lets Git LFS work in a repository that is read-only. To tell whether a file has changed, "git status" has
// it copied to lfs/tmp, and from there to lfs/objects if it is new. An object that has its own hash for a name changes
// nothing that git shows.
func judgeStore(c *writes.Change, at, from site) writes.Decision {
	name := strings.TrimPrefix(at.path[len(at.store):], "/")
	top, _, _ := strings.Cut(name, "/")
	isTemporary := strings.HasPrefix(name, "tmp/")
	switch {
	case c.Op == writes.Mkdir && oneOf("tmp objects incomplete cache", top):
		return allow
	case isTemporary && c.Op != writes.Symlink && c.Op != writes.Special && c.From.Path == "" && c.Op != writes.Link:
		return allow
	case c.Op == writes.Rename && top == "objects" && !c.Info.Exists() && strings.HasPrefix(from.path, at.store+"/tmp/"):
		return writes.Decision{Instead: func() (int, error) { return -1, installObject(c) }}
	}
	return refuse(at.path, errReadOnly)
}

// installObject stands in for the rename. The command may still have the source open.
func installObject(c *writes.Change) error {
	source, info, err := c.From.Dir.OpenRegular(c.From.Name)
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }() // it was only read
	err = place(c.Dir, c.Name, contents{perm: info.Perm(), isNew: true}, func(file *os.File) error {
		hash := sha256.New()
		if _, err := io.CopyN(io.MultiWriter(file, hash), source, info.Size); err != nil {
			return err
		}
		if hex.EncodeToString(hash.Sum(nil)) != c.Name {
			return refusal(c.Path, errors.New("its name is not its hash"))
		}
		return nil
	})
	if err != nil {
		return err
	}
	return unix.Unlinkat(int(c.From.Dir), c.From.Name, 0)
}
