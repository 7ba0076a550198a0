// Package companion finds the programs that cordon runs from beside itself, so
// that their imports cost a launch nothing. It runs on the host. It never
// searches PATH, which may lead into the workspace.
package companion

import (
	"os"
	"path/filepath"
	"runtime/debug"
	"syscall"

	"github.com/cordon/cordon/internal/fault"
)

const module = "github.com/cordon/cordon"

// names are all of cordon's programs. A sandbox may change none of them.
var names = []string{"cordon", "cordon-seccomp", "cordon-secret", "cordon-image", "cordon-mcp", "cordon-bwrap"}

// All returns the running program, and then those beside it, which need not exist.
func All() []string {
	self, err := os.Executable()
	if err != nil {
		return nil
	}
	paths := []string{self}
	for _, name := range names {
		if path := filepath.Join(filepath.Dir(self), name); path != self {
			paths = append(paths, path)
		}
	}
	// The packages install cordon-bwrap there too.
	if bwrap := filepath.Join(self, "../../libexec/cordon/bwrap"); syscall.Access(bwrap, syscall.F_OK) == nil {
		paths = append(paths, bwrap)
	}
	return paths
}

// Find returns the path of the companion name, for the feature that needs it.
func Find(name, feature string) (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	path := filepath.Join(filepath.Dir(self), name)
	if _, err := os.Stat(path); err != nil {
		fix := "install cordon's package, or build it into the same folder: GOBIN=" + fault.ShellWord(filepath.Dir(self)) +
			" go install " + module + "/cmd/" + name + "@" + release()
		if name == "cordon-seccomp" {
			fix += " (it needs libseccomp-dev, pkg-config and a C compiler)"
		}
		return "", fault.New(feature+" needs "+name+", which is not beside "+self, fix)
	}
	return path, nil
}

// release returns the version that the running program was installed from, as a
// companion must be of the same one. A build in a checkout has no checksum.
func release() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append(info.Deps, &info.Main) {
			if m.Path == module && m.Sum != "" {
				return m.Version
			}
		}
	}
	return "latest"
}
