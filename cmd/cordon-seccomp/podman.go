//go:build cgo

package main

import (
	"fmt"
	"slices"
	"strconv"
	"syscall"

	docker "github.com/moby/profiles/seccomp"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

// podmanFile is Podman's form: Docker's, with errors that may be given by name.
type podmanFile struct {
	docker.Seccomp
	DefaultErrno string `json:"defaultErrno"`
	Syscalls     []*struct {
		docker.Syscall
		Errno string `json:"errno"`
	} `json:"syscalls"`
}

// toDocker returns the file in Docker's form. As in Podman, errno wins over errnoRet.
func (p *podmanFile) toDocker() (file *docker.Seccomp, err error) {
	file = &p.Seccomp
	if file.DefaultErrnoRet, err = toErrno(p.DefaultErrno, file.DefaultErrnoRet); err != nil {
		return nil, fmt.Errorf("defaultErrno: %w", err)
	}
	for i, entry := range p.Syscalls {
		if entry == nil {
			return nil, fmt.Errorf("syscalls[%d]: %w", i, errNoNames)
		}
		if entry.ErrnoRet, err = toErrno(entry.Errno, entry.ErrnoRet); err != nil {
			return nil, fmt.Errorf("syscalls[%d]: %w", i, err)
		}
		file.Syscalls = append(file.Syscalls, &entry.Syscall)
	}
	return file, nil
}

// errnoAliases are the names of errors that unix.ErrnoName spells another way.
var errnoAliases = map[string]syscall.Errno{
	"EOPNOTSUPP": unix.EOPNOTSUPP, "EWOULDBLOCK": unix.EWOULDBLOCK, "EDEADLOCK": unix.EDEADLOCK,
}

// toErrno reads an error's name or decimal number, and returns otherwise if text is empty.
func toErrno(text string, otherwise *uint) (*uint, error) {
	if text == "" {
		return otherwise, nil
	}
	if number, err := strconv.ParseUint(text, 10, 32); err == nil {
		return new(uint(number)), nil
	}
	for errno := syscall.Errno(1); errno < maxErrno; errno++ {
		if unix.ErrnoName(errno) == text || errnoAliases[text] == errno {
			return new(uint(errno)), nil
		}
	}
	return nil, fmt.Errorf("unknown errno %q", text)
}

// resolveSetnsConflict resolves the one contradiction in Podman's own file, which allows setns and
// further down refuses it to a process without CAP_SYS_ADMIN. libseccomp keeps the first
// rule, so containers have setns, and the kernel asks for the capability itself.
// Any other contradiction is left for checkOverrides to refuse.
func resolveSetnsConflict(entries []*docker.Syscall) {
	allowed := false
	for _, entry := range entries {
		if len(entry.Args) > 0 || !slices.Contains(entry.Names, "setns") {
			continue
		}
		switch {
		case entry.Action == specs.ActAllow && selectsAll(entry.Includes) && selectsAll(entry.Excludes):
			allowed = true
		case allowed && entry.Action == specs.ActErrno && entry.Excludes != nil &&
			slices.Contains(entry.Excludes.Caps, "CAP_SYS_ADMIN"):
			entry.Names = slices.DeleteFunc(entry.Names, func(name string) bool { return name == "setns" })
		}
	}
}

func selectsAll(selector *docker.Filter) bool {
	return selector == nil || len(selector.Arches) == 0 && len(selector.Caps) == 0 && selector.MinKernel == nil
}
