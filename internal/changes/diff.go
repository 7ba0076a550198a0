package changes

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/cordon/cordon/internal/fault"
)

const (
	// maxText is the largest file that is compared line by line.
	maxText = 8 << 20
	// maxPatched is the largest that a patch carries at all.
	maxPatched = 256 << 20
)

// Difference is one change, with its patch.
type Difference struct {
	Change
	// Patch is in git's format. It is empty where that cannot say the change.
	Patch string
	// Foreign says that git apply would refuse the path: it is outside the base, or in a .git.
	Foreign bool
	Binary  bool
	// Folder says that only a folder is concerned.
	Folder         bool
	Added, Removed int
}

// Diff shows each staged change to visit. The patches' paths start at base.
// For a person, a binary patch holds no data.
func (s *Store) Diff(base string, forPerson bool, visit func(Difference) error) error {
	_, found, err := s.settle()
	host, upper := hostCursor(), &cursor{base: s.upper}
	defer host.close()
	defer upper.close()
	for _, c := range found {
		change, differs := c.change()
		if change.Conflict = c.conflict; !differs {
			continue
		}
		name, _ := filepath.Rel(base, change.Path) // both are absolute
		d := Difference{Change: change, Foreign: !filepath.IsLocal(name) || slices.Contains(strings.Split(strings.ToLower(name), "/"), ".git")}
		d.Folder = (c.before.isDir() || !c.before.exists()) && (c.after.isDir() || !c.after.exists())
		before, beforeErr := contents(host, c.step, c.before)
		after, afterErr := contents(upper, c.step, c.after)
		if beforeErr != nil || afterErr != nil {
			return fmt.Errorf("%s: %w", change.Path, errors.Join(beforeErr, afterErr))
		}
		switch {
		case max(c.before.size, c.after.size) > maxPatched:
			d.Binary = true
		case before.mode != "" && after.mode != "" && c.before.kind() != c.after.kind():
			d.add(name, before, version{}, forPerson)
			d.add(name, version{}, after, forPerson)
		case before != after:
			d.add(name, before, after, forPerson)
		}
		if err := visit(d); err != nil {
			return err
		}
	}
	return err
}

// version is a file as git sees it. What git does not track has no mode.
type version struct{ mode, data string }

func contents(c *cursor, s step, f file) (v version, err error) {
	switch {
	case f.isLink():
		return version{"120000", f.digest}, nil
	case !f.isRegular() || f.size > maxPatched:
		return version{}, nil
	case f.perm()&0o100 != 0:
		v.mode = "100755"
	default:
		v.mode = "100644"
	}
	dir, name, err := c.at(s)
	if err != nil {
		return v, err
	}
	var data bytes.Buffer
	err = read(dir, name, func(source *os.File) error {
		_, err := io.Copy(&data, io.LimitReader(source, f.size))
		return err
	})
	v.data = data.String()
	return v, err
}

func (d *Difference) add(name string, before, after version, forPerson bool) {
	a, b := quoteForGit("a/"+name), quoteForGit("b/"+name)
	d.Patch += "diff --git " + a + " " + b + "\n"
	switch {
	case before.mode == "":
		d.Patch, a = d.Patch+"new file mode "+after.mode+"\n", "/dev/null"
	case after.mode == "":
		d.Patch, b = d.Patch+"deleted file mode "+before.mode+"\n", "/dev/null"
	case before.mode != after.mode:
		d.Patch += "old mode " + before.mode + "\nnew mode " + after.mode + "\n"
	}
	if before.data == after.data {
		return
	}
	if d.Binary = max(len(before.data), len(after.data)) > maxText || strings.Contains(before.data+after.data, "\x00"); d.Binary {
		if forPerson {
			d.Patch += "Binary files " + a + " and " + b + " differ\n"
		} else {
			d.Patch += binaryPatch(before, after)
		}
		return
	}
	// The edits come from the same text, so they cannot be inconsistent with it.
	text, _ := udiff.ToUnified(a, b, before.data, udiff.Lines(before.data, after.data), udiff.DefaultContextLines)
	d.Patch += text
	d.Added += strings.Count(text, "\n+") - 1
	d.Removed += strings.Count(text, "\n-")
}

// quoteForGit writes a name as git does where it holds anything unusual.
func quoteForGit(name string) string {
	if fault.Printable(name) == name && !strings.ContainsAny(name, `"\ `) {
		return name
	}
	quoted := []byte{'"'}
	for _, c := range []byte(name) {
		switch {
		case c == '"' || c == '\\':
			quoted = append(quoted, '\\', c)
		case c < ' ' || c > '~':
			quoted = fmt.Appendf(quoted, `\%03o`, c)
		default:
			quoted = append(quoted, c)
		}
	}
	return string(quoted) + `"`
}
