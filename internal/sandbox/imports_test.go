package sandbox

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/cordon/cordon/"

// Code that may hold capabilities imports only what is written here. Whatever is added must be audited with it,
// and is initialised before init can start.
var (
	ownImports = []string{
		"mounts", "netns", "seccomp", "internal/fault", "internal/forkinit", "internal/fsat", "internal/procfs",
		"internal/signals", "internal/wire",
	}
	otherImports = []string{
		"C", "bytes", "cmp", "context", "embed", "encoding/binary", "encoding/json", "errors", "fmt", "io", "io/fs", "iter", "maps",
		"math", "math/bits", "math/rand/v2", "net", "net/netip", "os", "os/signal", "path", "path/filepath", "runtime",
		"slices", "strconv", "strings", "sync", "sync/atomic", "syscall", "time", "unicode", "unicode/utf8", "unsafe",

		"github.com/google/nftables", "github.com/google/nftables/expr", "github.com/vishvananda/netlink", // netns
		"github.com/opencontainers/runtime-spec/specs-go", // oci
		"github.com/xrash/smetrics",                       // fault
		"golang.org/x/net/bpf",                            // seccomp
		"golang.org/x/sys/unix",
	}
)

// importers maps each import of the folder's packages, and of those in ownImports, to the packages that have it.
func importers(t *testing.T) map[string][]string {
	t.Helper()
	found := map[string][]string{}
	for _, cgo := range []string{"0", "1"} {
		args := []string{"list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./..."}
		for _, name := range ownImports {
			args = append(args, module+name)
		}
		cmd := exec.Command("go", args...)
		cmd.Env = append(cmd.Environ(), "CGO_ENABLED="+cgo)
		out, err := cmd.Output()
		if err != nil {
			t.Fatal(err)
		}
		for line := range strings.Lines(strings.ReplaceAll(string(out), module, "")) {
			paths := strings.Fields(line)
			for _, path := range paths[1:] {
				found[path] = append(found[path], paths[0])
			}
		}
	}
	return found
}

func TestSandboxImportsOnlyTheWrittenList(t *testing.T) {
	found, allowed := importers(t), slices.Concat(ownImports, otherImports)
	for path, by := range found {
		if !strings.HasPrefix(path, "internal/sandbox/") && !slices.Contains(allowed, path) {
			t.Errorf("%s imports %s, which is not on the list", by[0], path)
		}
	}
	for _, path := range allowed {
		if found[path] == nil {
			t.Errorf("nothing imports %s: take it off the list", path)
		}
	}
}
