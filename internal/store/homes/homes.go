// Package homes keeps the sealed homes, in the state folder:
//
//	homes/NAME/version
//	homes/NAME/files/             $HOME, which commands write
//	homes/NAME/systems/IMAGE@ID/  what they changed of that image, as overlay layers
//	shared/                       what all homes share
//
// It runs on the host. It trusts that layout, which no sandbox sees, and
// nothing in the three folders that commands write.
package homes

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/store/state"
)

const (
	version = 1

	homesDir, sharedDir  = "homes", "shared"
	filesDir, systemsDir = "files", "systems"
	versionFile          = "version"
	// trashPrefix starts no home's name.
	trashPrefix = ".removed-"
)

// Files returns the host folder that is a home's $HOME. It need not exist yet.
func Files(statePath, name string) string {
	return statePath + "/" + homesDir + "/" + name + "/" + filesDir
}

// Shared returns the host folder that all homes share. It need not exist yet.
func Shared(statePath string) string { return statePath + "/" + sharedDir }

// Home is an open home. It is neither reset nor removed until Close.
type Home struct {
	name string
	dir  fsat.Dir
}

// Close lets go of the home.
func (h *Home) Close() { h.dir.Close() }

// Use opens a home for a run, and makes it if it is new.
func Use(store state.Dir, name string) (*Home, error) {
	h, err := open(store, name, unix.LOCK_SH)
	for errors.Is(err, errNoHome) {
		if err = create(store, name); err == nil {
			h, err = open(store, name, unix.LOCK_SH)
		}
	}
	if err != nil {
		return nil, err
	}
	if err := errors.Join(reopen(h.dir, filesDir), reopen(store.Dir, sharedDir)); err != nil {
		h.Close()
		return nil, fmt.Errorf("open the home %s: %w", name, err)
	}
	return h, nil
}

// reopen makes a folder, or gives back the rights that a command took from it.
func reopen(parent fsat.Dir, name string) error {
	dir, _, err := parent.OpenForce(name)
	if fsat.Absent(err) {
		return parent.Mkdir(name)
	} else if err == nil {
		dir.Close()
	}
	return err
}

// create makes a home whole, and then gives it its name.
func create(store state.Dir, name string) error {
	all, err := store.Make(homesDir)
	if err != nil {
		return err
	}
	defer all.Close()
	// The lock keeps sweep away from the draft.
	if err := state.Lock(all, unix.LOCK_SH); err != nil {
		return err
	}
	draft := fsat.TempName(trashPrefix)
	err = errors.Join(all.Mkdir(draft), all.Mkdir(draft+"/"+filesDir),
		all.WriteFile(draft+"/"+versionFile, []byte(strconv.Itoa(version)+"\n"), 0o600))
	if err == nil {
		if err = all.Rename(draft, all, name); err == nil {
			return nil
		}
	}
	if errors.Is(err, unix.EEXIST) { // another run was first
		return all.RemoveAll(draft)
	}
	return fmt.Errorf("make the home %s: %w", name, errors.Join(err, all.RemoveAll(draft)))
}

var errNoHome = errors.New("there is no home named")

func open(store state.Dir, name string, lock int) (*Home, error) {
	missing := func() error {
		return fault.WithFix(fmt.Errorf("%w %s", errNoHome, name), "see cordon home list; the first run in a home makes it")
	}
	if name == "" || name[0] == '.' || strings.ContainsAny(name, "/\x00") {
		return nil, fault.New(strconv.Quote(name)+" is not a home's name", "see cordon home list")
	}
	path := homesDir + "/" + name
	dir, err := store.Sub(path)
	if fsat.Absent(err) && !errors.Is(err, unix.ENOTDIR) {
		return nil, missing()
	} else if err != nil {
		return nil, fmt.Errorf("open the home %s: %w", name, err)
	}
	h := &Home{name, dir}
	if err = state.Lock(dir, lock); errors.Is(err, unix.EWOULDBLOCK) {
		err = fault.New("the home "+name+" is in use", "end the runs and sessions in it, and try again")
	}
	held, _ := dir.Stat("")
	if named, _ := store.Stat(path); err == nil && named.Identity != held.Identity {
		err = missing() // it was removed while this waited
	} else if err == nil {
		err = h.checkVersion(store.Path + "/" + path)
	}
	if err != nil {
		h.Close()
		return nil, err
	}
	return h, nil
}

func (h *Home) checkVersion(path string) error {
	text, err := h.dir.ReadFile(versionFile, 32)
	found, parseErr := strconv.Atoi(strings.TrimSpace(string(text)))
	// The file is empty only if the machine crashed as the home was made.
	switch {
	case err != nil || parseErr != nil && len(text) > 0:
		return fault.New("the home "+h.name+" has no readable version",
			"move "+fault.ShellWord(path)+" away; its files are in the folder files")
	case found > version:
		return fault.New(fmt.Sprintf("the home %s has version %d, and this cordon reads version %d",
			h.name, found, version), "upgrade cordon")
	}
	return nil
}

// Summary describes a home.
type Summary struct {
	Name string
	// Images are those of which it has changed the system.
	Images []string
	InUse  bool
}

func describe(store state.Dir, name string) (Summary, error) {
	h, err := open(store, name, unix.LOCK_SH)
	if err != nil {
		return Summary{}, err
	}
	defer h.Close()
	s := Summary{Name: name, Images: []string{}}
	for _, system := range h.systems() {
		if image, _, _ := strings.Cut(system, "@"); !slices.Contains(s.Images, image) && h.changed(system) {
			s.Images = append(s.Images, image)
		}
	}
	slices.Sort(s.Images)
	s.InUse = state.Lock(h.dir, unix.LOCK_EX|unix.LOCK_NB) != nil
	return s, nil
}

// List describes the homes by name. One that cannot be read does not hide the others.
func List(store state.Dir) (list []Summary, err error) {
	entries, err := store.ListPath(homesDir, fsat.NoLimit)
	if fsat.Absent(err) {
		return nil, nil
	}
	problems := []error{err}
	for _, e := range entries {
		if e.Name[0] == '.' {
			continue
		}
		if s, err := describe(store, e.Name); err == nil {
			list = append(list, s)
		} else if !errors.Is(err, errNoHome) {
			problems = append(problems, err)
		}
	}
	slices.SortFunc(list, func(a, b Summary) int { return strings.Compare(a.Name, b.Name) })
	return list, errors.Join(problems...)
}

// Reset drops what a home changed of its images, and keeps its files.
func Reset(store state.Dir, name string) error { return discard(store, name, name+"/"+systemsDir) }

// Remove removes a home with all that it holds.
func Remove(store state.Dir, name string) error { return discard(store, name, name) }

// discard takes a part of a home away in one step, so that an interruption leaves no half of it in use.
func discard(store state.Dir, name, part string) error {
	h, err := open(store, name, unix.LOCK_EX|unix.LOCK_NB)
	if err != nil {
		return err
	}
	all, err := store.Sub(homesDir)
	if err != nil {
		h.Close()
		return err
	}
	defer all.Close()
	err = all.Rename(part, all, fsat.TempName(trashPrefix))
	h.Close()
	if err != nil && !fsat.Absent(err) {
		return err
	}
	return emptyTrash(all)
}

// emptyTrash removes what was discarded, also by commands that were interrupted.
func emptyTrash(all fsat.Dir) error {
	if err := state.Lock(all, unix.LOCK_EX); err != nil {
		return err
	}
	entries, err := all.List(fsat.NoLimit)
	err = errors.Join(err, state.Lock(all, unix.LOCK_UN))
	for _, e := range entries {
		if strings.HasPrefix(e.Name, trashPrefix) {
			err = errors.Join(err, all.RemoveAll(e.Name))
		}
	}
	return err
}
