package git

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
)

// Upper returns where the staged version of a host path lies, or "" if it has none.
type Upper func(hostPath string) string

// Admits decides whether a staged change to name, relative to p.Dir, may reach
// the real directory. contents returns the new file, or nil for a removal.
func (p Directory) Admits(name string, isDir bool, untracked Untracked, upper Upper, contents func() ([]byte, error)) error {
	top, _, _ := strings.Cut(name, "/")
	switch {
	case name == "" || slices.Contains(DataDirs, name):
		if !isDir {
			return errors.New("git needs that folder")
		}
		return nil
	case slices.Contains(DataDirs, top), isDir && slices.Contains(operationDirs, name):
		return nil
	case isDir || !p.IsStageable(top):
		return errors.New("--git commit keeps only objects, refs and the index")
	}
	data, err := contents()
	if err != nil {
		return err
	}
	real, err := fsat.Host.Sub(p.Dir)
	if err != nil {
		return err
	}
	defer real.Close()
	v := p.newVetter(real, untracked)
	v.coming = func(name string) ([]byte, error) {
		// A staged shared index never replaces a real one.
		data, err := v.real(name)
		if staged := upper(p.Dir + "/" + name); staged != "" && (name == "index" || fsat.Absent(err)) {
			return fsat.Host.ReadFile(staged, maxIndex)
		}
		return data, err
	}
	// A new submodule stays refused, even if its folder is empty: until the
	// change is applied no launch knows of it, so any run could fill that folder.
	return v.vet(name, data)
}

// CheckAdopted refuses a new repository that makes a submodule of one that the
// host has already. Disarm has seen only the upper layer, at staged, and an
// earlier run may have left anything in the layer below, at host.
func CheckAdopted(staged, host string) error { return checkAdopted(staged, host, 0) }

func checkAdopted(staged, host string, nesting int) error {
	gitdir := staged + "/.git"
	if pointer, err := fsat.Host.ReadFile(gitdir, unix.PathMax); err == nil { // Disarm wrote it
		gitdir = path.Join(staged, strings.TrimSuffix(strings.TrimPrefix(string(pointer), "gitdir: "), "\n"))
	}
	dir, err := fsat.Host.Sub(gitdir)
	if fsat.Absent(err) || errors.Is(err, unix.ELOOP) || nesting > maxNesting {
		return nil
	} else if err != nil {
		return err
	}
	defer dir.Close()
	links, err := gitlinks(filesOf(dir, ""), hashSize(configOf(dir, gitdir)))
	for _, link := range links {
		repository := path.Join(host, link, ".git")
		if strings.HasSuffix(link, "/") { // a sparse folder may hold one at any depth
			repository = path.Join(host, link)
		}
		if _, err := fsat.Host.Stat(repository); !fsat.Absent(err) {
			return fmt.Errorf("it makes a submodule of %s, which cordon has not checked", path.Join(host, link))
		}
		if err := checkAdopted(path.Join(staged, link), path.Join(host, link), nesting+1); err != nil {
			return err
		}
	}
	return err
}
