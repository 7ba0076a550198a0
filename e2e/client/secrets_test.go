package client_test

import (
	"strings"
	"testing"

	"github.com/cordon/cordon/nsjail"
	"github.com/cordon/cordon/profiles"
)

func TestABoundSecretComesWithEachCommand(t *testing.T) {
	const first, second = "ghp_FakeFirstKey0123456789", "ghp_FakeOtherKey0123456789"
	session := newSession(t, nsjail.Options{Flags: []profiles.Flag{nsjail.UseSecret("KEY", "api.test")}}, nsjail.Direct)
	echo := func(env ...string) string {
		cmd := session.Command(t.Context(), "sh", "-c", `echo "$KEY$OLD"`)
		cmd.Env, cmd.Flags = env, append(cmd.Flags, nsjail.KeepEnv("OLD"))
		return strings.TrimSpace(output(t, cmd, 0))
	}
	standIn, other := echo("KEY="+first), echo("KEY="+second)
	if len(standIn) != len(first) || !strings.HasPrefix(standIn, "ghp_") || standIn == first || standIn == other {
		t.Fatalf("the stand-ins are %q and %q", standIn, other)
	}
	if got := echo("KEY="+second, "OLD="+first); got != other+standIn {
		t.Fatalf("got %q, want %q and %q", got, other, standIn)
	}
}
