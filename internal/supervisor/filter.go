package supervisor

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/companion"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/store/state"
	"github.com/cordon/cordon/profiles"
	"github.com/cordon/cordon/seccomp"
)

// ownFilter returns the filter from the user's own file, if the profile names one.
func ownFilter(profile *profiles.Profile, store state.Dir) (seccomp.Program, error) {
	switch profile.Seccomp {
	case profiles.SeccompNone, profiles.SeccompDefault, profiles.SeccompNested:
		return nil, nil
	}
	return compile(profile.Seccomp, profile.SeccompJSON, store)
}

// FindCompiler returns the path of cordon-seccomp, and what stat says of it.
func FindCompiler() (string, os.FileInfo, error) {
	path, err := companion.Find("cordon-seccomp", "a seccomp file")
	if err != nil {
		return "", nil, err
	}
	info, err := os.Stat(path)
	return path, info, err
}

// compile runs the companion on a Docker or OCI file, unless it has done so before.
func compile(name string, source []byte, store state.Dir) (seccomp.Program, error) {
	const folder = "seccomp-v1"
	compiler, info, err := FindCompiler()
	if err != nil {
		return nil, err
	}
	// A file's rules can depend on the kernel's release.
	var kernel unix.Utsname
	_ = unix.Uname(&kernel) // it has no way to fail
	key := state.Key(fmt.Sprintf("%s %s %d %d\n%s", runtime.GOARCH, kernel.Release, info.Size(),
		info.ModTime().UnixNano(), source))
	// An entry starts with its own digest: half a filter would be another filter.
	if entry, err := store.ReadFile(folder+"/"+key, 1<<20); err == nil && len(entry) > len(key) {
		if program := entry[len(key):]; string(entry[:len(key)]) == state.Key(string(program)) {
			return program, nil
		}
	}
	var complaint strings.Builder
	cmd := exec.Command(compiler, "compile")
	cmd.Env, cmd.Dir, cmd.Stdin, cmd.Stderr = []string{}, "/", bytes.NewReader(source), &complaint
	program, err := cmd.Output()
	if err == nil {
		err = seccomp.Program(program).Validate()
	}
	if err != nil {
		if complaint.Len() > 0 {
			err = fmt.Errorf("%s", strings.TrimSpace(complaint.String()))
		}
		return nil, fault.WithFix(fmt.Errorf("cannot compile %s: %w", name, err), "correct the file, or use --seccomp default")
	}
	store.WriteCache(folder, key, append([]byte(state.Key(string(program))), program...))
	return program, nil
}
