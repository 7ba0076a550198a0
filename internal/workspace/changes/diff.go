package changes

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/scrub"
)

const (
	// maxText is the largest file that is compared line by line, or held in memory.
	maxText = 8 << 20
	// maxPatched is the largest that a patch carries at all.
	maxPatched = 256 << 20
)

// DiffOptions choose what is shown, and how.
type DiffOptions struct {
	// Paths are absolute. With none, all is shown.
	Paths []string
	// Base is where the patches' paths start.
	Base string
	// NewHash makes the hash that names the objects of Base's repository.
	NewHash func() hash.Hash
	// ForPerson leaves the data out of a binary patch.
	ForPerson bool
	// Secrets returns what to scrub. It is called once, and only if there is something to show.
	Secrets func() (*scrub.Set, error)
}

// Difference is one change, with its patch.
type Difference struct {
	Change
	// Patch is in git's format. It is empty where that cannot say the change.
	Patch string
	// Foreign says that git apply would refuse the path: it is outside the base, or in a .git.
	Foreign bool
	Binary  bool
	// Folder says that only a folder is concerned.
	Folder bool
	// Attributes says that its ACL or extended attributes change, which no patch shows.
	Attributes bool
	// Mode is the new mode in octal, if it is one that a reviewer should see and a patch does not show.
	Mode string
	// Scrubbed says that the patch lacks a secret's value, so that applying it gives another file.
	Scrubbed       bool
	Added, Removed int
}

// Diff shows each staged change to visit.
func (s *Store) Diff(options DiffOptions, visit func(Difference) error) error {
	found, err := s.stagedAt(options.Paths)
	found = slices.DeleteFunc(found, func(c staged) bool { return c.before.same(c.after) })
	if err != nil || len(found) == 0 {
		return err
	}
	p := patcher{DiffOptions: options, host: hostCursor(), upper: &cursor{base: s.upper}}
	defer p.host.close()
	defer p.upper.close()
	if p.secrets, err = options.Secrets(); err != nil {
		return err
	}
	for _, c := range found {
		d, err := p.difference(c)
		if err != nil {
			return fmt.Errorf("%s: %w", d.Path, err)
		}
		if err := visit(d); err != nil {
			return err
		}
	}
	return nil
}

type patcher struct {
	DiffOptions
	host, upper *cursor
	secrets     *scrub.Set
}

func (p patcher) difference(c staged) (d Difference, err error) {
	d.Change, _ = c.change()
	d.Path, d.Conflict = p.secrets.String(d.Path), c.conflict
	d.Scrubbed = d.Path != c.full()
	name, _ := filepath.Rel(p.Base, d.Path) // both are absolute
	d.Foreign = !filepath.IsLocal(name) || slices.Contains(strings.Split(strings.ToLower(name), "/"), ".git")
	d.Folder = !c.before.hasBlob() && !c.after.hasBlob()
	d.Attributes, d.Mode = !cmp.Or(c.before.attrs, noAttributes).match(c.after.attrs), notableMode(c.step)
	before, after := newVersion(p.host, c.step, c.before), newVersion(p.upper, c.step, c.after)
	switch {
	case max(before.size, after.size) > maxPatched:
		d.Binary = true
	case before.mode != "" && after.mode != "" && c.before.kind() != c.after.kind():
		err = errors.Join(p.add(&d, name, before, version{}), p.add(&d, name, version{}, after))
	case before.mode != after.mode || before.digest != after.digest:
		err = p.add(&d, name, before, after)
	}
	return d, err
}

// notableMode passes over a new file's mode, which follows the umask, unless everybody may write the file.
func notableMode(st step) string {
	changed := st.before.perm() ^ st.after.perm()
	if st.after.isRegular() && st.before.isRegular() && changed&0o100 != 0 {
		changed &^= 0o111 // the patch has that
	}
	isNew := st.before.kind() != st.after.kind()
	if st.after.isLink() || isNew && st.after.perm()&0o002 == 0 || !isNew && changed == 0 {
		return ""
	}
	return fmt.Sprintf("%03o", st.after.perm())
}

// version is a file as git sees it. What git does not track has no mode.
type version struct {
	mode, digest string
	size         int64
	// open calls use with its contents.
	open func(use func(io.Reader) error) error
}

func newVersion(c *cursor, s step, f file) version {
	if f.isLink() {
		open := func(use func(io.Reader) error) error { return use(strings.NewReader(f.digest)) }
		return version{"120000", f.digest, int64(len(f.digest)), open}
	}
	if !f.isRegular() {
		return version{}
	}
	v := version{mode: "100644", digest: f.digest, size: f.size}
	if f.perm()&0o100 != 0 {
		v.mode = "100755"
	}
	v.open = func(use func(io.Reader) error) error {
		dir, name, err := c.at(s)
		if err != nil {
			return err
		}
		return read(dir, name, func(source *os.File) error { return use(source) })
	}
	return v
}

func (v version) writeTo(w io.Writer) error {
	if v.size == 0 {
		return nil
	}
	return v.open(func(r io.Reader) error {
		_, err := io.CopyBuffer(w, io.LimitReader(r, v.size), make([]byte, min(v.size, chunkSize)))
		return err
	})
}

// texts returns the contents of two versions, unless one is too large or holds a NUL.
func texts(before, after version) (old, changed string, isText bool, err error) {
	if max(before.size, after.size) > maxText {
		return "", "", false, nil
	}
	var a, b strings.Builder
	err = errors.Join(before.writeTo(&a), after.writeTo(&b))
	return a.String(), b.String(), !strings.Contains(a.String(), "\x00") && !strings.Contains(b.String(), "\x00"), err
}

// add appends to d's patch.
func (p patcher) add(d *Difference, name string, before, after version) error {
	var patch strings.Builder
	a, b := quoteForGit("a/"+name), quoteForGit("b/"+name)
	patch.WriteString(d.Patch + "diff --git " + a + " " + b + "\n")
	switch {
	case before.mode == "":
		patch.WriteString("new file mode " + after.mode + "\n")
		a = "/dev/null"
	case after.mode == "":
		patch.WriteString("deleted file mode " + before.mode + "\n")
		b = "/dev/null"
	case before.mode != after.mode:
		patch.WriteString("old mode " + before.mode + "\nnew mode " + after.mode + "\n")
	}
	if before.digest == after.digest || before.size+after.size == 0 {
		d.Patch = patch.String()
		return nil
	}
	old, changed, isText, err := texts(before, after)
	if err != nil {
		return err
	}
	d.Binary = !isText
	switch {
	case isText:
		patch.WriteString(p.hunks(d, a, b, old, changed))
	case p.ForPerson:
		patch.WriteString("Binary files " + a + " and " + b + " differ\n")
	case p.holdsSecret(after):
		d.Scrubbed = true
		return nil
	default:
		err = writeBinaryPatch(&patch, before, after, p.NewHash)
	}
	d.Patch = patch.String()
	return err
}

// hunks scrubs the texts before it compares them: in a patch, a sign would stand between the lines of a secret.
func (p patcher) hunks(d *Difference, a, b, old, changed string) string {
	cleanOld, cleanChanged := p.secrets.String(old), p.secrets.String(changed)
	// The edits come from the same text, so they cannot be inconsistent with it.
	text, _ := udiff.ToUnified(a, b, cleanOld, udiff.Lines(cleanOld, cleanChanged), udiff.DefaultContextLines)
	if cleanOld != old || cleanChanged != changed {
		d.Scrubbed = d.Scrubbed || text == "" || strings.Contains(text, "[secret:")
	}
	d.Added += max(strings.Count(text, "\n+")-1, 0)
	d.Removed += strings.Count(text, "\n-")
	return text
}

// holdsSecret is true also if the file cannot be read.
func (p patcher) holdsSecret(v version) bool {
	if p.secrets == nil {
		return false
	}
	plain, scrubbed := sha256.New(), sha256.New()
	scrubber := p.secrets.Writer(scrubbed)
	err := errors.Join(v.writeTo(io.MultiWriter(plain, scrubber)), scrubber.Close())
	return err != nil || !bytes.Equal(plain.Sum(nil), scrubbed.Sum(nil))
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
