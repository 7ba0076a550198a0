package plan_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/store/state"
)

func TestAHostCommandHasNoPartThatASandboxCanWrite(t *testing.T) {
	f := newFixture(t)
	for name, content := range map[string]string{
		"$T/safe/vault": "#!/bin/sh\n", "$T/project/bin/vault": "", "$T/project/bin/only": "", "$T/granted/tool": "",
		"$T/earlier/tool": "", "$T/safe/venv": "#!" + f.top + "/project/bin/vault -u\n",
		"$T/safe/link": "-> ../project/bin/vault", "$T/project/out": "-> ../safe",
		"$T/state/writable-v1/" + state.Key(f.top+"/earlier"): f.top + "/earlier",
	} {
		f.create(t, name, content)
	}
	for _, name := range []string{"", "read-only"} {
		profile, host := f.load(t, name, "write=$T/granted")
		host.Env = strings.Fields(f.expand("PATH=.:bin::$T/project/bin:$T/project/out:$T/safe PYTHONPATH=/usr/lib:$T/project " +
			"NODE_OPTIONS=--require=$T/granted/tool VAULT_ADDR=https://vault.test PWD=$T/project"))
		planned, err := plan.Make(profile, host)
		must(t, err)
		c, err := planned.HostCommand([]string{"vault", "kv", "secret/a", "~/key"})
		if want := []string{"PATH=" + f.top + "/safe", "VAULT_ADDR=https://vault.test", "PWD=/"}; err != nil ||
			c.Path != f.top+"/safe/vault" || !slices.Equal(c.Env, want) || c.Args[3] != fixtureHome+"/key" {
			t.Errorf("got %q, %v", c, err)
		}
		for line, want := range map[string]string{
			"only": "can change $T/project/bin/only", "absent": "not on PATH", "./bin/vault": "is relative",
			"$T/project/bin/vault": "by way of $T/project", "$T/granted/tool": "by way of $T/granted",
			"$T/earlier/tool": "by way of $T/earlier", "link": "by way of $T/project", "$T/project/out/vault": "by way of $T/project",
			"$T/project/bin/../../safe/vault": "by way of $T/project", "venv": "can change $T/project/bin/vault",
			"vault|$T/project/get.py": "can change", "vault|--config=$T/granted/new": "can change",
			"vault|-c|cat <$T/project/key; true": "can change $T/project/key",
		} {
			if _, err := planned.HostCommand(strings.Split(f.expand(line), "|")); !strings.Contains(fmt.Sprint(err), f.expand(want)) {
				t.Errorf("%s: got %v, want %s", line, err, want)
			}
		}
	}
}
