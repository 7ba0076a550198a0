package plan

import (
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
)

// machine is what the planner reads of the computer that it runs on.
type machine interface {
	// These are as in fsat.Dir, and follow no link.
	Stat(path string) (fsat.Info, error)
	Readlink(path string) (string, error)
	ListPath(path string, limit int) ([]fsat.Entry, error)
	Names(path string) fsat.Names
	ReadFile(path string, limit int64) ([]byte, error)
	Peek(path string, n int64) ([]byte, fsat.Info, error)

	// ReadSystemFile follows links, so it is only for files that no sandbox can have written.
	ReadSystemFile(path string) ([]byte, error)
	Access(path string, mode uint32) error
	Glob(pattern string) []string
	// Hostname is empty if there is none.
	Hostname() string
}

// local is this computer. Tests put a fixture in its place.
var local machine = realMachine{fsat.Host}

type realMachine struct{ fsat.Dir }

func (realMachine) ReadSystemFile(path string) ([]byte, error) { return os.ReadFile(path) }

func (realMachine) Access(path string, mode uint32) error { return unix.Access(path, mode) }

func (realMachine) Glob(pattern string) []string {
	matches, _ := filepath.Glob(pattern) // a bad pattern matches nothing
	return matches
}

func (realMachine) Hostname() string {
	name, _ := os.Hostname()
	return name
}
