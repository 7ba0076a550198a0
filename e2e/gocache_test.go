//go:build e2e

package e2e

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// standardCache is a Go build cache that starts with the standard library, which takes a minute of CPU to compile.
// Its entries serve any account and any GOROOT, unlike those of modules, whose keys hold their folders.
func standardCache() string { return base + "/go-cache" }

// makeStandardCache copies from the suite's own build cache the standard packages that the checkout uses.
// Where the programs were built elsewhere there is no such cache, and this one stays empty.
func makeStandardCache() error {
	if err := os.Mkdir(standardCache(), 0o755); err != nil {
		return err
	}
	if os.Getenv("CORDON_E2E_BIN") != "" || !mayRun("TestToolCordonTestsItself") && !mayRun("TestToolGoInstallInAHome") {
		return nil
	}
	used, err := goList("-deps", "-test", "-f", "{{if .Standard}}{{.ImportPath}}{{end}}", "../...")
	if err != nil {
		return err
	}
	built, err := goList(slices.Concat([]string{"-export", "-f", "{{with .Export}}{{$.BuildID}} {{.}}{{end}}"}, used)...)
	if err != nil {
		return err
	}
	for _, line := range built {
		// A build ID starts with the first bytes of the action's ID, which names the entry that leads to the archive.
		buildID, archive, _ := strings.Cut(line, " ")
		encoded, _, _ := strings.Cut(buildID, "/")
		action, _ := base64.RawURLEncoding.DecodeString(encoded)
		cache, start := filepath.Dir(filepath.Dir(archive)), hex.EncodeToString(action)
		entries, _ := filepath.Glob(fmt.Sprintf("%s/%.2s/%[2]s*-a", cache, start))
		if len(entries) != 1 {
			return fmt.Errorf("the build cache has %d entries for %s", len(entries), buildID)
		}
		for _, file := range []string{entries[0], archive} {
			if err := copyCacheFile(file, standardCache()+strings.TrimPrefix(file, cache)); err != nil {
				return err
			}
		}
	}
	return nil
}

func goList(args ...string) (lines []string, err error) {
	cmd := exec.Command("go", append([]string{"list", "-buildvcs=false"}, args...)...)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("go list: %w", err)
	}
	return strings.Split(strings.TrimSpace(string(out)), "\n"), nil
}

func copyCacheFile(from, to string) error {
	data, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(to), 0o755); err != nil {
		return err
	}
	return os.WriteFile(to, data, 0o644)
}

// copyStandardCache is a script that gives its home that cache.
func copyStandardCache() string {
	return "mkdir -p ~/.cache; cp -r " + standardCache() + " ~/.cache/go-build; "
}
