// Package companion finds and starts the programs that cordon runs from beside itself, so
// that their imports cost a launch nothing. It runs on the host. It never
// searches PATH, which may lead into the workspace.
package companion

import (
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"

	"github.com/cordon/cordon/internal/fault"
)

const module = "github.com/cordon/cordon"

// names are all of cordon's programs. A sandbox may change none of them.
var names = []string{
	"cordon", "cordon-seccomp", "cordon-secret", "cordon-image", "cordon-mcp", "cordon-bwrap", "cordon-proxy",
}

// packaged are the folders that the tarball and the .deb put them in.
var packaged = []string{"/usr/local/bin", "/usr/bin"}

// All returns the running program, and then those that it may run, which need not exist.
func All() []string {
	self, err := os.Executable()
	if err != nil {
		return nil
	}
	paths := []string{self}
	for _, name := range names {
		paths = append(paths, slices.DeleteFunc(places(self, name), func(path string) bool { return path == self })...)
	}
	// The packages install cordon-bwrap there too.
	if bwrap := filepath.Join(self, "../../libexec/cordon/bwrap"); exists(bwrap) {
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
	paths := places(self, name)
	if i := slices.IndexFunc(paths, exists); i >= 0 {
		return paths[i], nil
	}
	fix := "install cordon's package, or build it into the same folder: GOBIN=" + fault.ShellWord(filepath.Dir(self)) +
		" go install -tags urfave_cli_no_docs " + module + "/cmd/" + name + "@" + release()
	if name == "cordon-seccomp" {
		fix += " (it needs libseccomp-dev, pkg-config and a C compiler)"
	}
	return "", fault.New(feature+" needs "+name+", which is not beside "+self, fix)
}

// places returns where a companion is looked for. cordon's own programs come as
// a set; another that uses the Go API may also have the packaged ones.
func places(self, name string) []string {
	paths := []string{filepath.Join(filepath.Dir(self), name)}
	if !slices.Contains(names, filepath.Base(self)) {
		for _, dir := range packaged {
			paths = append(paths, dir+"/"+name)
		}
	}
	return paths
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// release returns the version that the running program was built from, as a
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
