//go:build e2e

package e2e

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func TestMCPRefusesAnOversizedMessageAndGoesOn(t *testing.T) {
	t.Parallel()
	for _, version := range []string{mcpAsking, mcpRetrying} {
		w := newWorld(t, userID)
		a := w.agent(version)
		huge := toolArgs{"path": "huge", "content": strings.Repeat("a", 60<<20)}
		_, err := a.CallTool(t.Context(), &mcp.CallToolParams{Name: "write_file", Arguments: huge})
		if err == nil || !strings.Contains(err.Error(), "larger than 17 MiB") {
			t.Fatal(err)
		}
		a.hostLacks("huge")
		_, peak, _ := strings.Cut(w.read(fmt.Sprintf("/proc/%d/status", a.server.Process.Pid)), "VmHWM:")
		if kB, err := strconv.Atoi(strings.Fields(peak)[0]); err != nil || kB > 60<<10 {
			t.Errorf("the server grew to %d kB (%v)", kB, err)
		}
		largest := strings.Repeat("\n", 8<<20)
		a.write("largest", largest).exits(0)
		a.hostHas("largest", largest)
	}
}
