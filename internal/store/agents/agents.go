// Package agents keeps each coding agent's state for each project, and copies the user's settings into it.
// It runs on the host. A state folder holds whatever the agent wrote, so nothing in one is trusted.
package agents

import (
	"errors"
	"fmt"
	"path"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/store/caches"
	"github.com/cordon/cordon/internal/store/state"
)

// The layout, whose version is in the first name:
//
//	agents-v1/KEY/project                        the project's path, for a person who looks
//	agents-v1/KEY/agent-NAME/                    each run holds a shared lock on it
//	agents-v1/KEY/agent-NAME/seed                from which its keys' stand-ins are made
//	agents-v1/KEY/agent-NAME/FOLDER/             what the agent has in place of one of the user's folders
//	agents-v1/KEY/agent-NAME/FOLDER.entries/     the mount points in it
//	agents-v1/KEY/agent-NAME/FOLDER.carried/     what was last copied into it
//	agents-v1/mountpoints/                       the folders that were made in projects
const (
	topDir      = "agents-v1"
	projectFile = "project"
	seedFile    = "seed"
)

// State is what one agent has in one project.
type State struct {
	// Project holds no link.
	Project, Agent string
	Folders        []*Folder
	// MountPoints are folders of the project that must exist while the agent runs.
	MountPoints []MountPoint
}

// Folder is one of the agent's own, with the files that it is to get.
type Folder struct {
	*caches.Private
	Files []File
	// Local are the paths in the project of those of its entries that stand for the project's.
	Local []string
}

func (s *State) dir() string { return topDir + "/" + state.Key(s.Project) + "/agent-" + s.Agent }

// Path returns where the state is on the host. It need not exist yet.
func (s *State) Path(statePath string) string { return statePath + "/" + s.dir() }

// AddFolder adds the folder of a name.
func (s *State) AddFolder(statePath, name string) *Folder {
	folder := &Folder{Private: &caches.Private{Source: s.Path(statePath) + "/" + name}}
	s.Folders = append(s.Folders, folder)
	return folder
}

// Open makes the state if need be. It returns a lock, to be closed when the sandbox has ended.
func (s *State) Open(store state.Dir) (lock fsat.Dir, err error) {
	project := path.Dir(s.dir())
	for {
		if err := errors.Join(store.Mkdir(topDir), store.Mkdir(project)); err != nil {
			return -1, fmt.Errorf("make the agent's state: %w", err)
		}
		_ = store.WriteFile(project+"/"+projectFile, []byte(s.Project+"\n"), 0o600) // it is there after the first run
		if lock, err = store.Make(s.dir()); err != nil {
			return -1, fmt.Errorf("make the agent's state: %w", err)
		}
		if err := state.Lock(lock, unix.LOCK_SH); err != nil {
			lock.Close()
			return -1, fmt.Errorf("lock the agent's state: %w", err)
		}
		// Whoever had the lock may have removed it.
		if info, _ := lock.Stat(""); info.Links > 0 {
			return lock, nil
		}
		lock.Close()
	}
}

// Seed returns a random text that lasts as long as the state. It comes after Open.
func (s *State) Seed(store state.Dir) string {
	name, fresh := s.dir()+"/"+seedFile, fsat.TempName("")+fsat.TempName("")
	if seed, _ := store.ReadFile(name, 1<<10); len(seed) > 0 {
		return string(seed)
	}
	// If it is not kept, the next run has another.
	_ = errors.Join(store.RemoveAll(name), store.WriteFile(name, []byte(fresh), 0o600))
	return fresh
}

// Remove deletes the state, unless the agent is running. It reports whether there was any.
func (s *State) Remove(store state.Dir) (existed bool, err error) {
	project, err := store.Sub(path.Dir(s.dir()))
	lock := fsat.Dir(-1)
	if err == nil {
		defer project.Close()
		lock, err = store.Sub(s.dir())
	}
	if fsat.Absent(err) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	defer lock.Close()
	if state.Lock(lock, unix.LOCK_EX|unix.LOCK_NB) != nil {
		return true, fault.WithKind(fault.New(s.Agent+" is running in "+s.Project, "end it first"), fault.Busy)
	}
	return true, project.RemoveAll(path.Base(s.dir()))
}
