//go:build e2e

package e2e

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

const (
	// toolStore has a folder for each piece of a home that scripts/install-tools has installed.
	toolStore = "/var/cache/cordon-dev/tools"
	// toolHome is the home that they were installed for. Programs from conda-forge work nowhere else.
	toolHome = "/home/tester"
)

// toolPaths has, for each piece, the globs of the folders that its installer adds to PATH, besides ~/.local/bin.
var toolPaths = map[string][]string{
	"bun":           {".bun/bin"},
	"ccache":        {"bin"},
	"corepack":      nil,
	"deno":          {".deno/bin"},
	"go":            {".local/go/bin"},
	"golangci-lint": {"go/bin"},
	"miniforge":     {"miniforge3/bin", "miniforge3/condabin"},
	"mise":          nil,
	"node":          {".nvm/versions/node/*/bin"},
	"npm-global":    {".npm-global/bin"},
	"python":        {".local/opt/python/bin"},
	"ruby":          {".rbenv/shims"},
	"rust":          {".cargo/bin"},
	"uv":            nil,
}

// toolWorld is an ordinary user's machine: the account's home is toolHome, cordon is in ~/.local/bin, and the workspace
// is the repository ~/src/app. It has a mount namespace, so it can be used only by the goroutine that made it.
type toolWorld struct {
	*world
	pieces, searchPath []string
}

func newToolWorld(t *testing.T, pieces ...string) *toolWorld {
	t.Helper()
	w := &toolWorld{world: newWorld(t, userID), pieces: pieces}
	// A hard link cannot cross mounts, so the links are made by way of this path.
	unmounted := filepath.Join(w.dir, filepath.Base(toolHome))
	w.must(os.Remove(w.ws), os.Rename(w.home, unmounted), os.Chown(w.dir, 0, 0))
	w.unshareMounts()
	w.mountAt(filepath.Dir(toolHome), "", w.dir, "")
	w.home, w.ws = toolHome, toolHome+"/src/app"
	// Outside a sandbox, tools keep locks and caches there.
	w.tmpfsAt("/tmp")

	// Java takes the home from the account.
	accounts := w.dir + "/passwd"
	entry := fmt.Sprintf(":%d::", userID)
	w.write(accounts, strings.Replace(w.read("/etc/passwd"), entry+"/nonexistent", entry+toolHome, 1))
	w.must(unix.Mount(accounts, "/etc/passwd", "", unix.MS_BIND, ""))

	w.mkdir("~/.local/bin")
	programs, err := filepath.Glob(bin + "/cordon*")
	w.must(err)
	w.linkFiles(unmounted+"/.local/bin", programs...)
	for _, piece := range pieces {
		if !w.exists(filepath.Join(toolStore, piece+".installed")) {
			t.Fatalf("%s is not installed: run scripts/install-tools, with --all for the slow tests", piece)
		}
		w.linkFiles(unmounted, filepath.Join(toolStore, piece)+"/.")
	}
	w.env = []string{"HOME=" + w.home, "USER=tester", "SHELL=/bin/bash", "LANG=C.UTF-8", "TERM=dumb"}
	w.prependPath(w.path("~/.local/bin"), "/usr/bin", "/bin")
	w.mkdir(w.ws)
	w.host("git init -q")
	if slices.Contains(pieces, "ruby") {
		w.host("rbenv global $(ls ~/.rbenv/versions); rbenv rehash")
	}
	for _, piece := range pieces {
		for _, pattern := range toolPaths[piece] {
			folders, err := filepath.Glob(filepath.Join(w.home, pattern))
			w.must(err)
			w.prependPath(folders...)
		}
	}
	return w
}

// linkFiles puts hard links to the files and trees in a folder, or copies if that is on another disk.
func (w *toolWorld) linkFiles(folder string, sources ...string) {
	w.t.Helper()
	const script = `cp -al "$@" 2>/dev/null || cp -a --remove-destination "$@"`
	out, err := exec.Command("sh", append([]string{"-c", script, "sh", "-t", folder}, sources...)...).CombinedOutput()
	if err != nil {
		w.t.Fatalf("cp: %v\n%s", err, out)
	}
}

func (w *toolWorld) prependPath(folders ...string) {
	w.searchPath = slices.Concat(folders, w.searchPath)
	w.env = append(w.env, "PATH="+strings.Join(w.searchPath, ":"))
}

// watchHome returns a check that nothing in the home has changed, but for the workspace, cordon's own state and the
// files in except.
func (w *toolWorld) watchHome(except ...string) (unchanged func()) {
	w.t.Helper()
	w.mkdir("~/.local/state/cordon")
	w.must(os.Chmod(w.path("~/.local/state/cordon"), 0o700))
	before := w.describeHome()
	return func() {
		w.t.Helper()
		after := w.describeHome()
		both := maps.Clone(before)
		maps.Copy(both, after)
		for _, name := range except {
			delete(both, w.path(name))
			// Replacing a file changes its folder's time.
			delete(both, filepath.Dir(w.path(name)))
		}
		for _, path := range slices.Sorted(maps.Keys(both)) {
			if before[path] != after[path] {
				w.t.Errorf("the host's %s was %q, and is %q", path, before[path], after[path])
			}
		}
	}
}

// describeHome gives each file's mode, size and time, and its target or digest. The tools' own files are too many to
// read.
func (w *toolWorld) describeHome() map[string]string {
	w.t.Helper()
	files := map[string]string{}
	w.must(filepath.WalkDir(w.home, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if path == w.ws || path == w.path("~/.local/state/cordon") {
			return filepath.SkipDir
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		var content string
		switch {
		case info.Mode()&fs.ModeSymlink != 0:
			content, err = os.Readlink(path)
		case info.Mode().IsRegular() && !w.isInstalled(path):
			content = fmt.Sprintf("%x", sha256.Sum256([]byte(w.read(path))))
		}
		files[path] = fmt.Sprint(info.Mode(), " ", info.Size(), " ", info.ModTime().UnixNano(), " ", content)
		return err
	}))
	return files
}

func (w *toolWorld) isInstalled(path string) bool {
	return slices.ContainsFunc(w.pieces, func(piece string) bool {
		return w.exists(filepath.Join(toolStore, piece, strings.TrimPrefix(path, w.home)))
	})
}
