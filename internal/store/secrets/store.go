// Package secrets stores the user's secrets, encrypted, in the state folder. It
// runs on the host and trusts that folder, which no sandbox sees. Each secret
// is a file, so damage to one spares the rest. The cryptography and the keyring
// are left to cordon-secret, whose imports would slow every launch.
package secrets

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/scrub"
	"github.com/cordon/cordon/internal/store/state"
)

// Store is the secrets in one state folder.
type Store struct{ StatePath string }

// Entry describes a stored secret.
type Entry struct {
	ID
	Updated time.Time `json:"updated"`
	// Hosts, if any, are the only ones that the value may go to. No command gets it.
	Hosts []string `json:"hosts,omitempty"`
}

// record is a secret's file.
type record struct {
	versioned
	Entry
	Age []byte `json:"age"`
}

func (r *record) versions() (own, newest int) {
	if len(r.Hosts) > 0 {
		return boundVersion, boundVersion
	}
	return Version, boundVersion
}

// Opened is a secret with its value.
type Opened struct {
	scrub.Secret
	Hosts []string
}

// Binding is what Set makes of a secret's hosts. The zero Binding keeps those that it had.
type Binding struct {
	// Hosts are canonical.
	Hosts []string
	None  bool
}

// Set stores a value, in place of any that id had.
func (s Store) Set(id ID, value string, binding Binding) error {
	if err := errors.Join(id.Check(), CheckValue(value, false)); err != nil {
		return err
	}
	f, err := s.lock()
	if err != nil {
		return err
	}
	defer f.Close()
	hosts, err := f.hostsToSet(id, binding)
	if err != nil {
		return err
	}
	if err := CheckValue(value, len(hosts) > 0); err != nil {
		return err
	}
	key, err := f.keyToSeal()
	if err != nil {
		return err
	}
	reply, err := f.runHelper(Request{Key: key, Seal: []byte(value)})
	if err != nil {
		return err
	}
	if key == nil {
		if err := f.write(keyFile, reply.Key); err != nil {
			return err
		}
	}
	return f.write(id.file(), &record{Entry: Entry{id, time.Now().UTC().Truncate(time.Second), hosts}, Age: reply.Sealed})
}

// hostsToSet does not let damage take a binding away unasked.
func (f folder) hostsToSet(id ID, binding Binding) ([]string, error) {
	var former record
	switch err := f.read(id.file(), &former); {
	case errors.Is(err, errNewer):
		return nil, err
	case binding.None || len(binding.Hosts) > 0:
		return binding.Hosts, nil
	case err == nil:
		return former.Hosts, nil
	}
	data, _ := f.ReadFile(id.file(), 1<<20) // there may be no file
	if bytes.HasPrefix(data, fmt.Appendf(nil, `{"version":%d`, boundVersion)) || bytes.Contains(data, []byte(`"hosts"`)) {
		return nil, fault.New("the secret "+id.Name+" was bound to hosts, and its file is damaged", id.command("set")+" --host HOST")
	}
	return nil, nil
}

// CheckValue says why a value cannot be a secret's, from whatever source. It does not repeat the value.
func CheckValue(value string, bound bool) error {
	isControl := func(r rune) bool { return r < ' ' || r == 0x7f }
	switch {
	case len(value) > scrub.MaxLength:
		return fault.New(fmt.Sprintf("the secret is longer than %d bytes", scrub.MaxLength),
			"keep it in a file, and pass --read FILE")
	case strings.Contains(value, "\x00"):
		return fault.New("the secret holds a NUL byte, which no variable can", "save it as UTF-8, or encode it with base64")
	case value == "":
		return fault.New("the secret is empty", "type it at the prompt, or pipe it in")
	case len(strings.TrimSpace(value)) < scrub.MinLength:
		return fault.New(fmt.Sprintf("the secret is shorter than %d bytes, so ordinary output would be scrubbed with it",
			scrub.MinLength),
			"use a longer one, or pass it unscrubbed with --env NAME")
	case bound && (strings.ContainsFunc(value, isControl) || strings.Trim(value, " ") != value):
		return fault.New("the secret holds a line end or another control character, or starts or ends with a space, "+
			"so it cannot go in an HTTP header", "bind only the token that requests carry; a key file needs a secret with no host")
	}
	return nil
}

// Remove forgets a secret, even a damaged one.
func (s Store) Remove(id ID) error {
	if err := id.Check(); err != nil {
		return err
	}
	f, err := s.lock()
	if err != nil {
		return err
	}
	defer f.Close()
	if !f.has(id.file()) {
		return fault.New(fmt.Sprintf("there is no secret %s for %s", id.Name, id.Scope),
			"cordon secret list shows each secret's scope")
	}
	return errors.Join(f.RemoveAll(id.file()), f.Sync("."))
}

// DropHome forgets the secrets of a home, so that a new one of that name starts with none.
func (s Store) DropHome(name string) error {
	f, err := s.lock()
	if err != nil {
		return err
	}
	defer f.Close()
	files, err := f.files()
	for _, file := range files {
		if name != "" && strings.HasPrefix(file, Scope{Home: name}.prefix()) {
			err = errors.Join(err, f.RemoveAll(file))
		}
	}
	return errors.Join(err, f.Sync("."))
}

// List returns the secrets that it can read, and an error for each of the others.
func (s Store) List() (entries []Entry, inKeyring bool, err error) {
	f, err := s.lock()
	if err != nil {
		return nil, false, err
	}
	defer f.Close()
	files, err := f.files()
	if len(files) == 0 {
		return nil, false, err
	}
	key, err := f.key()
	for _, file := range files {
		if r, damage := f.record(file); damage != nil {
			err = errors.Join(err, damage)
		} else {
			entries = append(entries, r.Entry)
		}
	}
	return entries, key != nil && key.Identity == "", err
}

// Has reports whether Load would find a secret. It needs no key.
func (s Store) Has(name string, within Scope) (bool, error) {
	if err := (ID{Name: name}).Check(); err != nil {
		return false, err
	}
	f, err := s.open()
	if err != nil {
		return false, err
	}
	defer f.Close()
	_, found := f.find(name, within)
	return found, nil
}

// Hosts returns those that the secret which Load would find is bound to. It needs no key.
// It returns none for a secret that cannot be read, which Load then refuses.
func (s Store) Hosts(name string, within Scope) []string {
	f, err := s.open()
	if err != nil {
		return nil
	}
	defer f.Close()
	id, _ := f.find(name, within)
	r, err := f.record(id.file())
	if err != nil {
		return nil
	}
	return r.Hosts
}

// Load returns the named secrets for a command that runs within a home, if any, and a workspace.
func (s Store) Load(names []string, within Scope) ([]Opened, error) {
	f, err := s.open()
	if err != nil {
		return nil, err
	}
	defer f.Close()
	entries, request, err := f.requestToOpen(names, within)
	if err != nil {
		return nil, err
	}
	reply, err := f.runHelper(request)
	if err != nil {
		return nil, err
	}
	secrets := make([]Opened, len(entries))
	for i, entry := range entries {
		secrets[i] = Opened{scrub.Secret{Name: entry.Name, Value: string(reply.Opened[i])}, entry.Hosts}
		if CheckValue(secrets[i].Value, false) != nil {
			return nil, entry.damaged()
		}
	}
	return secrets, nil
}

// Check returns the error that Load would, as far as that is known with nothing decrypted and no keyring asked.
func (s Store) Check(name string, within Scope) error {
	f, err := s.open()
	if err != nil {
		return err
	}
	defer f.Close()
	if _, _, err := f.requestToOpen([]string{name}, within); err != nil {
		return err
	}
	_, err = findHelper()
	return err
}

// requestToOpen reads the named secrets' files, and the key's.
func (f folder) requestToOpen(names []string, within Scope) (entries []Entry, request Request, err error) {
	for _, name := range names {
		id, found := f.find(name, within)
		if !found {
			return nil, request, fault.New(fmt.Sprintf("there is no secret %s for %s, or for the user", name, within),
				id.command("set"))
		}
		r, err := f.record(id.file())
		if errors.Is(err, errDamaged) {
			return nil, request, id.damaged()
		} else if err != nil {
			return nil, request, err
		}
		entries, request.Open = append(entries, r.Entry), append(request.Open, r.Age)
	}
	request.Key, err = f.key()
	return entries, request, err
}

// All returns every secret that is not damaged, whatever its scope. It is for scrubbing what no command prints.
func (s Store) All() ([]scrub.Secret, error) {
	f, err := s.open()
	if err != nil {
		return nil, err
	}
	defer f.Close()
	files, err := f.files()
	var names []string
	var request Request
	for _, file := range files {
		r, damage := f.record(file)
		if damage == nil {
			names, request.Open = append(names, r.Name), append(request.Open, r.Age)
		} else if !errors.Is(damage, errDamaged) {
			return nil, damage
		}
	}
	if err != nil || len(names) == 0 {
		return nil, err
	}
	if request.Key, err = f.key(); err != nil {
		return nil, err
	}
	reply, err := f.runHelper(request)
	var secrets []scrub.Secret
	for i, value := range reply.Opened {
		if CheckValue(string(value), false) == nil {
			secrets = append(secrets, scrub.Secret{Name: names[i], Value: string(value)})
		}
	}
	return secrets, err
}

// find takes the narrowest scope that has the name. It does not pass over a
// damaged one: the command would get another account's key.
func (f folder) find(name string, within Scope) (id ID, found bool) {
	scopes := []Scope{{Home: within.Home}, {Workspace: within.Workspace}}
	for dir := within.Workspace; within.Project != "" && dir != within.Project && fsat.Within(dir, within.Project); {
		dir = filepath.Dir(dir)
		scopes = append(scopes, Scope{Workspace: dir})
	}
	for _, scope := range scopes {
		if id := (ID{name, scope}); scope != (Scope{}) && f.has(id.file()) {
			return id, true
		}
	}
	id = ID{Name: name}
	return id, f.has(id.file())
}

func (f folder) record(file string) (record, error) {
	var r record
	err := f.read(file, &r)
	if err == nil && r.file() != file {
		err = fmt.Errorf("%s/%s is %w: it holds another secret", f.path, file, errDamaged)
	}
	if errors.Is(err, errDamaged) {
		err = fault.WithFix(err, "set that secret again, or remove it")
	}
	return r, err
}

// files returns the names of the secrets' files.
func (f folder) files() ([]string, error) {
	entries, err := f.List(math.MaxInt)
	var files []string
	for _, entry := range entries {
		if strings.Contains(entry.Name, separator) {
			files = append(files, entry.Name)
		}
	}
	return files, err
}

func (s Store) open() (folder, error) {
	parent, err := state.Open(s.StatePath)
	if err != nil {
		return folder{}, err
	}
	defer parent.Close()
	f := folder{path: parent.Path + "/secrets"}
	if f.Dir, err = parent.Make("secrets"); err != nil {
		return f, f.resetFix(fmt.Errorf("cannot use the store of secrets: %w", err))
	}
	return f, nil
}

// lock opens the folder for one writer, so that racing first uses make one key.
func (s Store) lock() (folder, error) {
	f, err := s.open()
	if err != nil {
		return f, err
	}
	if err = state.Lock(f.Dir, unix.LOCK_EX); err != nil {
		f.Close()
	}
	return f, err
}

// has counts a file that cannot be examined, so that reading it gives the reason.
func (f folder) has(file string) bool {
	_, err := f.Stat(file)
	return !fsat.Absent(err)
}
