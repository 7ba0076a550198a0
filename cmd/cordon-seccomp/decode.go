//go:build cgo

package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime"

	docker "github.com/moby/profiles/seccomp"
	runc "github.com/opencontainers/runc/libcontainer/seccomp"
	"github.com/opencontainers/runtime-spec/specs-go"
	libseccomp "github.com/seccomp/libseccomp-golang"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxInput = 1 << 20

var errNoNames = errors.New("names is missing")

// decode reads Podman's form, or Docker's or OCI's, which are subsets of it, and keeps the
// rules that apply on this machine to a process with no capabilities.
func decode(r io.Reader) (*specs.LinuxSeccomp, error) {
	text, err := io.ReadAll(io.LimitReader(r, maxInput+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxInput {
		return nil, errors.New("the file is larger than 1 MiB")
	}
	text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	if err != nil {
		return nil, err
	}

	// Docker's loader passes over what it does not understand, and a misspelt key
	// can turn a narrow permission into a wide one. So look first.
	var written podmanFile
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&written); err != nil {
		return nil, describeJSONError(text, err)
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return nil, errors.New("text follows the closing brace")
	}
	file, err := written.toDocker()
	if err != nil {
		return nil, err
	}
	if err := validate(file); err != nil {
		return nil, err
	}
	resolveSetnsConflict(file.Syscalls)
	if text, err = json.Marshal(file); err != nil {
		return nil, err
	}
	return docker.LoadProfile(string(text), &specs.Spec{Process: &specs.Process{Capabilities: &specs.LinuxCapabilities{}}})
}

func describeJSONError(text []byte, err error) error {
	line := func(offset int64) int { return 1 + bytes.Count(text[:offset], []byte("\n")) }
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("line %d: %w", line(syntax.Offset), err)
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("line %d: unexpected %s", line(mismatch.Offset), mismatch.Value)
	}
	if errors.Is(err, io.EOF) {
		return errors.New("the file is empty")
	}
	return err
}

// validate checks the whole file, also the parts meant for other machines.
func validate(file *docker.Seccomp) error {
	if file.DefaultAction == "" {
		return errors.New("defaultAction is missing")
	}
	if file.ListenerPath != "" || file.ListenerMetadata != "" {
		return errors.New("listenerPath and listenerMetadata are not supported")
	}
	for _, flag := range file.Flags {
		// A program carries no flags, and is always loaded with these two.
		if flag != "SECCOMP_FILTER_FLAG_TSYNC" && flag != specs.LinuxSeccompFlagSpecAllow {
			return fmt.Errorf("flag %q is not supported", flag)
		}
	}
	arches := append([]specs.Arch{}, file.Architectures...)
	for _, entry := range file.ArchMap {
		arches = append(append(arches, entry.Arch), entry.SubArches...)
	}
	for _, arch := range arches {
		if _, err := runc.ConvertStringToArch(string(arch)); err != nil {
			return fmt.Errorf("unknown architecture %q", arch)
		}
	}
	for i, entry := range file.Syscalls {
		if err := validateEntry(entry); err != nil {
			return fmt.Errorf("syscalls[%d]: %w", i, err)
		}
	}
	return nil
}

func validateEntry(entry *docker.Syscall) error {
	if entry.Name == "" && len(entry.Names) == 0 { //nolint:staticcheck // older files have name, and Docker still reads it
		return errNoNames
	}
	if _, err := toAction(entry.Action, entry.ErrnoRet); err != nil {
		return err
	}
	if _, err := toConditions(entry.Args); err != nil {
		return err
	}
	native, err := libseccomp.GetNativeArch()
	if err != nil {
		return err
	}
	for _, selector := range []*docker.Filter{entry.Includes, entry.Excludes} {
		if selector == nil {
			continue
		}
		for _, name := range selector.Arches {
			arch, err := libseccomp.GetArchFromString(name)
			if err != nil {
				return fmt.Errorf("unknown architecture %q", name)
			}
			// Docker matches Go's spelling only, and would drop the rule.
			if arch == native && name != runtime.GOARCH {
				return fmt.Errorf("architecture %q must be written %q in arches", name, runtime.GOARCH)
			}
		}
	}
	return nil
}
