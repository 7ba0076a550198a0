// Package seccomp holds cordon's compiled system call filters.
//
// It runs on the host and in init, where package spawn loads them. A Program is trusted to say what the user wants:
// only its size is checked here, and its form by the kernel. Every launch imports this package twice, so it needs no
// cgo and does no work at start-up. The programs' source is package policy.
package seccomp

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

// Program is a classic BPF filter: an array of the kernel's struct sock_filter
// in native byte order.
type Program []byte

// Validate reports whether p has a size that the kernel accepts.
func (p Program) Validate() error {
	switch count := len(p) / unix.SizeofSockFilter; {
	case len(p) == 0:
		return errors.New("seccomp filter is empty")
	case len(p)%unix.SizeofSockFilter != 0:
		return fmt.Errorf("seccomp filter of %d bytes ends inside an instruction", len(p))
	case count > unix.BPF_MAXINSNS:
		return fmt.Errorf("seccomp filter has %d instructions; the kernel takes at most %d", count, unix.BPF_MAXINSNS)
	}
	return nil
}
