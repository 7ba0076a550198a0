package claudecode

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	udiff "github.com/aymanbagabas/go-udiff"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
)

// Change replaces one file.
type Change struct {
	path string
	// old is nil if there is no file yet, and text if there is to be none.
	old, text []byte
	mode      fs.FileMode
	// newMode says that the file must be written for its mode's sake.
	newMode bool
}

func changed(changes ...Change) []Change {
	return slices.DeleteFunc(changes, func(c Change) bool { return bytes.Equal(c.old, c.text) && !c.newMode })
}

// Diff returns the lines of a patch. It has no context, since settings hold keys.
func (c Change) Diff() []string {
	if bytes.Equal(c.old, c.text) {
		return []string{fmt.Sprintf("chmod %o %s", c.mode, fault.ShellWord(c.path))}
	}
	plain := strings.NewReplacer("\r", "", "\t", "    ", byteOrderMark, "")
	old, text := plain.Replace(string(c.old)), plain.Replace(string(c.text))
	patch, _ := udiff.ToUnified(c.path, c.path, old, udiff.Lines(old, text), 0) // the edits are its own
	return strings.Split(strings.TrimSuffix(patch, "\n"), "\n")
}

// Apply makes the change in one step, unless the file has changed since it was read. A link to the file stays one.
func (c Change) Apply() error {
	if now, err := readFile(c.path); err != nil {
		return err
	} else if !bytes.Equal(now, c.old) {
		return fault.New(c.path+" has changed meanwhile", "run this again")
	}
	if c.text == nil {
		return os.Remove(c.path)
	}
	target := fsat.Follow(c.path, func(path string) string {
		link, _ := os.Readlink(path) // most are no link
		return link
	})
	if err := c.replace(target); err != nil {
		return fault.WithFix(fmt.Errorf("cannot write %s: %w", c.path, err), "make it and its folder writable, or make that change by hand")
	}
	return nil
}

func (c Change) replace(target string) error {
	dir := filepath.Dir(target)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	file, err := os.CreateTemp(dir, ".cordon-")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(file.Name()) }() // it has gone after the rename
	_, err = file.Write(c.text)
	mode := c.mode &^ fs.FileMode(fsat.Umask())
	if info, statErr := os.Stat(target); statErr == nil {
		mode = c.mode
		if owner, ok := info.Sys().(*syscall.Stat_t); ok {
			_ = file.Chown(int(owner.Uid), int(owner.Gid)) // only root can give a file away
		}
	}
	if err = errors.Join(err, file.Chmod(mode), file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), target); err != nil {
		return err
	}
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(fsat.Dir(folder.Fd()).Sync("."), folder.Close())
}
