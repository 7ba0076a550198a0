package layout

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// Their initialisers would run twice in every launch. cordon-proxy has them instead.
func TestALaunchLinksNoTLSOrHTTPStack(t *testing.T) {
	stacks := []string{"crypto/tls", "crypto/x509", "net/http", "golang.org/x/crypto/ssh"}
	for name, links := range map[string]bool{"cmd/cordon": false, "cmd/cordon-bwrap": false, "nsjail": false, "cmd/cordon-proxy": true} {
		out, err := exec.Command("go", "list", "-deps", module+name).Output()
		if err != nil {
			t.Fatal(err)
		}
		for _, stack := range stacks {
			if slices.Contains(strings.Fields(string(out)), stack) != links {
				t.Errorf("%s links %s: %t, want %t", name, stack, !links, links)
			}
		}
	}
}
