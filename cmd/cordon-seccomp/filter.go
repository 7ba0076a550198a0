//go:build cgo

package main

import (
	"fmt"
	"io"
	"os"

	libseccomp "github.com/seccomp/libseccomp-golang"
	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/seccomp/policy"
	"github.com/cordon/cordon/seccomp"
)

// filter is what both the policy table and a user's file come down to.
type filter struct {
	abis     []policy.ABI // any other kills the process
	fallback libseccomp.ScmpAction
	rules    []rule
	// lastKnown gives, by ABI name, the number above which calls answer ENOSYS.
	lastKnown map[string]uint32
}

// rule takes its action on a call whose arguments meet all the conditions.
type rule struct {
	call       string
	action     libseccomp.ScmpAction
	conditions []libseccomp.ScmpCondition
}

func (f filter) compile() (seccomp.Program, error) {
	ctx, err := libseccomp.NewFilter(f.fallback)
	if err != nil {
		return nil, err
	}
	defer ctx.Release()
	if err := setABIs(ctx, f.abis); err != nil {
		return nil, err
	}
	// The kernel runs the filter on every number at load time, to cache the
	// constant verdicts. A search tree makes that quick, but libseccomp 2.5.4
	// miscompiles an empty one.
	if len(f.rules) > 32 {
		const binaryTree = 2
		if err := ctx.SetOptimize(binaryTree); err != nil {
			return nil, err
		}
	}
	for _, r := range f.rules {
		call, err := libseccomp.GetSyscallFromName(r.call)
		if err == nil {
			err = ctx.AddRuleConditional(call, r.action, r.conditions)
		}
		if err != nil {
			return nil, fmt.Errorf("rule for %q: %w", r.call, err)
		}
	}
	body, err := export(ctx)
	if err != nil {
		return nil, fmt.Errorf("libseccomp cannot compile the rules: %w", err)
	}
	program, err := enosysPrelude(f.abis, f.lastKnown)
	if err != nil {
		return nil, err
	}
	program = append(program, body...)
	return program, program.Validate()
}

// setABIs makes ctx cover abis alone, which need not be this machine's.
func setABIs(ctx *libseccomp.ScmpFilter, abis []policy.ABI) error {
	if err := ctx.SetBadArchAction(libseccomp.ActKillProcess); err != nil {
		return err
	}
	if err := ctx.RemoveArch(libseccomp.ArchNative); err != nil {
		return err
	}
	for _, abi := range abis {
		arch, err := libseccomp.GetArchFromString(abi.Name)
		if err == nil {
			err = ctx.AddArch(arch)
		}
		if err != nil {
			return fmt.Errorf("add architecture %s: %w", abi.Name, err)
		}
	}
	return nil
}

// export goes through a file because libseccomp before 2.6 writes to nothing else.
func export(ctx *libseccomp.ScmpFilter) ([]byte, error) {
	fd, err := unix.MemfdCreate("filter", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "filter")
	defer func() { _ = file.Close() }()
	if err := ctx.ExportBPF(file); err != nil {
		return nil, err
	}
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return nil, err
	}
	return io.ReadAll(file)
}

// numbers finds those of the rules' calls that abi has in its common sequence or
// its private block. It searches by number because, asked by name, libseccomp
// gives placeholders for the calls that i386 also multiplexes.
func numbers(abi policy.ABI, rules []rule) (map[string]uint32, error) {
	arch, err := libseccomp.GetArchFromString(abi.Name)
	if err != nil {
		return nil, err
	}
	wanted := map[string]bool{}
	for _, r := range rules {
		wanted[r.call] = true
	}
	const sequenceLength = 1024 // about twice what Linux has used
	found := map[string]uint32{}
	for _, span := range []policy.Range{{First: abi.Numbers.First, Last: abi.Numbers.First + sequenceLength}, abi.Private} {
		for nr := span.First; nr <= span.Last; nr++ {
			if name, err := libseccomp.ScmpSyscall(nr).GetNameByArch(arch); err == nil && wanted[name] {
				found[name] = nr
			}
		}
	}
	return found, nil
}
