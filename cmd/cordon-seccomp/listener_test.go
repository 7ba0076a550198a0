//go:build cgo

package main

import (
	"runtime"
	"testing"

	libseccomp "github.com/seccomp/libseccomp-golang"
	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/seccomp/policy"
	"github.com/cordon/cordon/internal/seccomp/seccomptest"
	"github.com/cordon/cordon/seccomp"
)

// Package seccomp spells these numbers out, since it cannot ask libseccomp.
func TestWatchingRefusesAListenerInEveryABI(t *testing.T) {
	program, err := seccomp.Program(nil).Watching(nil, true)
	if err != nil {
		t.Fatal(err)
	}
	vm := seccomptest.New(t, program)
	for _, abi := range policy.ABIs[runtime.GOARCH] {
		arch, err := libseccomp.GetArchFromString(abi.Name)
		if err != nil {
			t.Fatal(err)
		}
		call, err := libseccomp.GetSyscallFromNameByArch("seccomp", arch)
		if err != nil {
			t.Fatal(err)
		}
		for flags, want := range map[uint64]seccomptest.Verdict{
			0: seccomptest.Allow, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER: seccomptest.Errno(unix.EBUSY),
		} {
			if got := vm.Run(abi.Audit, uint32(call), seccomptest.Args{unix.SECCOMP_SET_MODE_FILTER, flags}); got != want {
				t.Errorf("%s, flags %#x: got %#x, want %#x", abi.Name, flags, got, want)
			}
		}
	}
}
