package engine

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/profiles"
)

func TestDocsHoldTheTable(t *testing.T) {
	var heads [families][]string
	for _, name := range BuiltIn {
		heads[familyOf(name)] = append(heads[familyOf(name)], "`"+string(name)+"`")
	}
	table := "| promise |"
	for _, head := range heads {
		table += " " + strings.Join(head, ", ") + " |"
	}
	table += "\n|" + strings.Repeat("---|", len(heads)+1) + "\n"
	for _, row := range Table {
		table += "| `" + string(row.Promise) + "` |"
		for _, cell := range row.cells {
			table += " " + cell.String() + " |"
		}
		table += "\n"
	}
	if page, err := os.ReadFile("../../../docs/engines.md"); err != nil || !strings.Contains(string(page), "\n\n"+table+"\n") {
		t.Errorf("docs/engines.md (%v) lacks this table:\n%s", err, table)
	}
}

// The machine that runs the tests has one kernel, so the others are tried here.
func TestWaiversByKernel(t *testing.T) {
	const always = "metadata,private-tmp,private-proc"
	for _, c := range []struct {
		engine  profiles.Engine
		network profiles.NetworkMode
		abi     int
		want    string
	}{
		{"auto", "none", 2, ""},
		{"auto", "none", 1, "landlock"},
		{"namespaces", "host", 5, "host-sockets"},
		{"crun", "host", 0, "landlock,host-sockets"},
		{"unheard-of", "open", 0, "landlock"},
		{"runsc", "host", 0, ""},
		{"gvisor", "none", 0, ""},
		{"landlock", "none", 9, always + ",kill-tree"},
		{"landlock", "host", 8, always + ",host-sockets,kill-tree"},
		{"landlock", "allow", 2, "files," + always + ",host-sockets,kill-tree,network"},
	} {
		profile := &profiles.Profile{Engine: c.engine, Network: c.network, Runtimes: map[string]string{"gvisor": "/opt/runsc", "unheard-of": "/opt/host"}}
		facts := Facts{Engine: For(profile), Profile: profile, ABI: c.abi}
		err := facts.Check()
		broken, _ := errors.AsType[Broken](err)
		if got := broken.join(","); got != c.want || err != nil && !strings.HasSuffix(fault.Fix(err), "--waive "+c.want) {
			t.Errorf("%+v: got %q, with the fix %q", c, got, fault.Fix(err))
		}
		profile.Waive = append(slices.Clone(broken), profiles.PromiseSeccomp)
		if facts.Check() != nil || !slices.Equal(facts.Unkept(), broken) {
			t.Errorf("%+v, once waived: %v, and %v not kept", c, facts.Check(), facts.Unkept())
		}
	}
}

func TestOnlyAutoDependsOnTheHost(t *testing.T) {
	for _, name := range append(slices.Clone(BuiltIn), profiles.EngineAuto) {
		with, without := name, name
		if name == profiles.EngineAuto {
			with, without = profiles.EngineNamespaces, profiles.EngineLandlock
		}
		profile := &profiles.Profile{Engine: name}
		if a, b := Resolve(profile, false), Resolve(profile, true); a.Name != with || b.Name != without ||
			a.Confined != b.Confined {
			t.Errorf("%s is %+v with namespaces, and %+v without", name, a, b)
		}
	}
}
