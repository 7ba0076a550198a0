package agents

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/settings"
	"github.com/cordon/cordon/internal/store/state"
)

// MaxFileSize bounds one file that is copied.
const MaxFileSize = settings.MaxDocumentSize

// File is one that the agent's folder gets from the user's. The agent may change its copy. When the user's file
// changes, the copy gets that change and keeps the agent's, as far as the two can be told apart.
type File struct {
	// Name is relative to the folder.
	Name string
	// Source holds no link, and Info describes it. With none, the file is Text.
	Source string
	Info   fsat.Info
	Text   string
	// Document is set for a file that is merged key by key.
	Document *Document
}

// Document says what a copy has of a JSON or TOML file. The fields are as in the profile.
type Document struct {
	Only, Omit []string
	Set        string
	// Projects are the folders that $PROJECT stands for.
	Projects []string
}

// carried is what is known of the last copy of a file.
type carried struct {
	// stamp changes with the source and the rules for it.
	stamp string
	// size and sum are those of what a file that is no Document got.
	size int
	sum  string
}

const (
	carriedSuffix = ".carried"
	listFile      = "list"
	draftFile     = "draft"
)

// carrier updates one folder. records is locked, and holds the list and each Document's last copy.
type carrier struct {
	folder, records fsat.Dir
	notes           []error
}

func (f *Folder) openCarrier() (c carrier, err error) {
	if c.folder, err = fsat.Host.Sub(f.Source); err != nil {
		return c, err
	}
	if c.records, err = fsat.Host.Make(f.Source + carriedSuffix); err != nil {
		c.folder.Close()
		return c, err
	}
	if err = state.Lock(c.records, unix.LOCK_EX); err != nil {
		c.close()
	}
	return c, err
}

func (c carrier) close() {
	state.Release(c.records)
	c.folder.Close()
}

// Carry brings the folder's files up to date, after its Prepare. It returns a note for each that it had to leave or cut.
// The copies lose secret-looking values, private keys, known tokens, logins in URLs, and a token in the path of an MCP
// server's URL. References such as ${TOKEN} and patterns hold no secret, and stay.
func (f *Folder) Carry() (notes []error, err error) {
	c, err := f.openCarrier()
	if err != nil {
		return nil, err
	}
	defer c.close()
	before, _ := c.records.ReadFile(listFile, MaxFileSize) // with no list, every file is copied again
	old, list := decodeList(before), map[string]carried{}
	for _, file := range f.Files {
		carry := c.carryFile
		if file.Document != nil {
			carry = c.carryDocument
		}
		next, err := carry(file, old[file.Name])
		if err != nil {
			next, c.notes = old[file.Name], append(c.notes, err)
		}
		list[file.Name] = next
	}
	for name, last := range old {
		if _, stays := list[name]; !stays {
			c.withdraw(name, last)
		}
	}
	if after := encodeList(list); !bytes.Equal(before, after) {
		err = c.replace(c.records, listFile, after, 0o600)
	}
	return c.notes, err
}

func (f File) stamp() string {
	i := f.Info
	stamp := fmt.Sprint(i.Inode, i.Size, i.Modified, i.Changed)
	if f.Document != nil || f.Source == "" {
		return state.Key(fmt.Sprint(stamp, f.Text, f.Document))
	}
	return stamp
}

func (f File) read() ([]byte, error) {
	if f.Source == "" {
		return []byte(f.Text), nil
	}
	return fsat.Host.ReadFile(f.Source, MaxFileSize)
}

func (f File) leftOut(why error) error {
	return fault.New(fmt.Sprintf("left out %s, since cordon cannot take the secrets out: %v", f.Source, why), "correct the file")
}

func (c carrier) carryFile(f File, last carried) (carried, error) {
	// An empty one is what a power cut may leave.
	if own, _ := c.folder.Stat(f.Name); f.stamp() == last.stamp && own.Exists() && (own.Size > 0 || last.size == 0) {
		return last, nil
	}
	data, err := f.read()
	if err != nil {
		return last, f.leftOut(err)
	}
	data = settings.CleanFile(f.Name, data)
	next := carried{f.stamp(), len(data), state.Key(string(data))}
	own, _ := c.folder.ReadFile(f.Name, MaxFileSize) // what is no file is replaced
	// Agents save notes and rules by adding lines.
	if !settings.IsDocument(f.Name) && len(own) > last.size && bytes.IndexByte(own, 0) < 0 {
		if last.stamp == "" && bytes.HasPrefix(own, data) {
			data = own
		} else if last.stamp == "" || state.Key(string(own[:last.size])) == last.sum {
			data = append(withLineEnd(data), own[last.size:]...)
		}
	}
	return next, c.put(f, data)
}

func withLineEnd(text []byte) []byte {
	if len(text) > 0 && text[len(text)-1] != '\n' {
		return append(text, '\n')
	}
	return text
}

func (c *carrier) carryDocument(f File, last carried) (carried, error) {
	d, baseName := f.Document, state.Key(f.Name)
	baseText, baseErr := c.records.ReadFile(baseName, MaxFileSize)
	base, _ := settings.ParseDocument(f.Name, baseText) // cordon wrote it
	next, whole := base, base
	var original []byte
	var sourceErr error
	if f.stamp() != last.stamp || baseErr != nil {
		if original, sourceErr = f.read(); sourceErr == nil {
			whole, sourceErr = settings.ParseDocument(f.Name, original)
		}
		if sourceErr == nil {
			next = whole.Choose(d.Only, d.Omit, d.Projects).WithoutSecrets()
		}
	}
	ownText, _ := c.folder.ReadFile(f.Name, MaxFileSize) // what is no file is replaced
	own, err := settings.ParseDocument(f.Name, ownText)
	isLost := err != nil || len(ownText) == 0
	merged := next
	if !isLost {
		merged = own.Merge(base, next)
	}
	if merged, err = merged.Set(d.Set, d.Projects); err != nil {
		return last, fmt.Errorf("the values to set in %s: %w", f.Name, err)
	}
	switch {
	case merged.Equal(own) && (!isLost || f.Source == ""):
	case sourceErr == nil && merged.Equal(whole) && json.Valid(original):
		err = c.put(f, original) // git may track it, and should see no change
	default:
		err = c.put(f, merged.Text())
	}
	if err == nil && (baseErr != nil || !next.Equal(base)) {
		err = c.replace(c.records, baseName, next.Text(), 0o600)
	}
	if err == nil && sourceErr != nil {
		err = f.leftOut(sourceErr)
	}
	// The agent goes on without a hook or a rule that no longer works.
	if marked := next.Marked(); err == nil && !slices.Equal(marked, base.Marked()) && len(marked) > 0 {
		c.notes = append(c.notes, fault.New(fmt.Sprintf("took what looks like a secret out of the agent's copy of %s, so these may not work: %s",
			f.Source, fault.Printable(strings.Join(marked, ", "))), "refer to a variable there, and give it with --secret NAME@HOST"))
	}
	return carried{stamp: f.stamp()}, err
}

// withdraw removes the copy of a file that the user has removed, unless the agent has changed it.
func (c carrier) withdraw(name string, last carried) {
	if own, err := c.folder.ReadFile(name, int64(last.size)); err != nil || state.Key(string(own)) != last.sum {
		return
	}
	for flags := 0; name != "."; name, flags = path.Dir(name), unix.AT_REMOVEDIR {
		dir, err := c.folder.Sub(path.Dir(name))
		if err == nil {
			err = unix.Unlinkat(int(dir), path.Base(name), flags)
			dir.Close()
		}
		if err != nil {
			return // the folder holds more
		}
	}
}

// put writes a file of the agent's, and follows no link on the way.
func (c carrier) put(f File, data []byte) error {
	dir, err := c.folder.Sub(".")
	for name := range strings.SplitSeq(path.Dir(f.Name), "/") {
		if err == nil {
			above := dir
			dir, err = above.Make(name)
			above.Close()
		}
	}
	if err == nil {
		err = c.replace(dir, path.Base(f.Name), data, 0o600|f.Info.Perm()&0o155)
		dir.Close()
	}
	if err != nil {
		return fault.WithFix(fmt.Errorf("cannot update the agent's copy of %s: %w", f.Name, err),
			"remove what is in the way, or start afresh with cordon agent forget")
	}
	return nil
}

func (c carrier) replace(dir fsat.Dir, name string, data []byte, mode uint32) error {
	if err := errors.Join(c.records.RemoveAll(draftFile), c.records.WriteFile(draftFile, data, mode)); err != nil {
		return err
	}
	return unix.Renameat(int(c.records), draftFile, int(dir), name)
}

// The list has the name, stamp, size and sum of each file, each followed by a NUL.

func encodeList(list map[string]carried) (data []byte) {
	for _, name := range slices.Sorted(maps.Keys(list)) {
		c := list[name]
		data = append(data, name+"\x00"+c.stamp+"\x00"+strconv.Itoa(c.size)+"\x00"+c.sum+"\x00"...)
	}
	return data
}

func decodeList(data []byte) map[string]carried {
	list := map[string]carried{}
	for fields := range slices.Chunk(strings.Split(string(data), "\x00"), 4) {
		if len(fields) == 4 {
			size, _ := strconv.Atoi(fields[2]) // with a wrong one, the sum does not match
			list[fields[0]] = carried{fields[1], max(size, 0), fields[3]}
		}
	}
	return list
}
