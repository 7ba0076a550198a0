package client

import (
	"testing"
	"time"

	"github.com/cordon/cordon/internal/plan"
)

func TestASecretsCommandIsBoundedAndNeverQuoted(t *testing.T) {
	const value = "fake-value-0123"
	for _, c := range []struct {
		script, want string
		limit        time.Duration
	}{
		{`printf ' %s\r\n' "$V"; echo noise >&2`, value, time.Hour},
		{`cat; pwd`, "/", time.Hour},
		{`echo "$V"; echo "$V" >&2; exit 3`, "its command failed: exit status 3", time.Hour},
		{`echo; echo "$V" >&2`, "its command printed nothing", time.Hour},
		{`yes "$V"`, "its command printed more than 32768 bytes", time.Hour},
		{`echo "$V"; tail -f /dev/null | cat`, "its command did not end within 20ms", 20 * time.Millisecond},
	} {
		command := plan.HostCommand{Path: "/bin/sh", Args: []string{"sh", "-c", c.script}, Env: []string{"PATH=/usr/bin:/bin", "V=" + value}}
		got, err := readCommand(t.Context(), command, c.limit)
		if err != nil {
			got += err.Error()
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", c.script, got, c.want)
		}
	}
}
