//go:build amd64 || arm64

package seccomp_test

import (
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/sandbox/spawn"
	"github.com/cordon/cordon/seccomp"
)

func init() { seccomp.LoadAsInitDoes = spawn.FilterProcess }

func TestLoadRefusesBadSizes(t *testing.T) {
	// Zeroed instructions never return, so the kernel would load none of these.
	for size, want := range map[int]string{0: "empty", 12: "inside an instruction", 8 * 4097: "at most 4096", 8 * 65537: "at most 4096"} {
		if _, err := spawn.FilterArg(make(seccomp.Program, size)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%d bytes: error %v, want one with %q", size, err, want)
		}
	}
}
