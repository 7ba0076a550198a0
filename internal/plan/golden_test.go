package plan_test

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/plan"
)

var update = flag.Bool("update", false, "rewrite the files in testdata")

const (
	landlockWaivers = " waive=metadata,private-tmp,private-proc,kill-tree"
	inLandlock      = "engine=landlock waive=protect" + landlockWaivers
)

// goldenCase is one run. Its spec is in testdata/NAME.txt: whole, or as the lines that differ from base's.
type goldenCase struct {
	name, base     string
	profile, flags string
	adjust         func(*plan.Host)
}

var goldenCases = []goldenCase{
	{name: "workspace-write", profile: "workspace-write"},
	{name: "default", base: "workspace-write"},
	{name: "read-only", base: "default", profile: "read-only"},
	{name: "contained", base: "default", profile: "contained"},
	{name: "ci", base: "default", profile: "ci"},
	{name: "sealed", profile: "sealed"},
	{name: "danger-full-access", profile: "danger-full-access"},

	{name: "engine-namespaces", base: "default", flags: "engine=namespaces"},
	{name: "engine-runc", base: "default", flags: "engine=runc"},
	{name: "engine-crun", base: "engine-runc", flags: "engine=crun"},
	{name: "engine-runsc", base: "engine-runc", flags: "engine=runsc"},
	{name: "engine-runc-contained", base: "contained", profile: "contained", flags: "engine=runc"},
	{name: "engine-landlock", flags: inLandlock},
	{name: "engine-landlock-read-only", base: "engine-landlock", profile: "read-only", flags: inLandlock},
	{name: "engine-landlock-sealed", profile: "sealed", flags: inLandlock + " net=host"},
	{name: "engine-landlock-unwaived", flags: "engine=landlock"},
	{name: "engine-host-unwaived", flags: "engine=host"},

	{name: "git-commit", base: "default", flags: "git=commit"},
	{name: "git-write", base: "default", flags: "git=write"},
	{name: "net-allow", base: "default", flags: "allow-host=a.test deny-host=b.test host-port=5432 publish=8080"},
	{name: "net-open", base: "default", flags: "net=open"},
	{name: "net-host", base: "default", flags: "net=host"},
	{name: "seccomp-nested", base: "default", flags: "seccomp=nested"},
	{name: "seccomp-none", base: "default", flags: "seccomp=none"},
	{name: "limits", base: "default", flags: "memory=1GiB tmp-size=64MiB"},
	{name: "rules", base: "default", flags: "write=~/lib hide=**/*.pem protect=src expose=~/.ssh mount=$T/other:/data:rw"},
	{name: "staged", base: "default", adjust: staged},
	{name: "staged-commit", base: "staged", flags: "git=commit", adjust: staged},
	{name: "sealed-attached", base: "sealed", profile: "sealed", adjust: func(h *plan.Host) { h.Attached = true }},
	{name: "image", base: "sealed", profile: "sealed", flags: "image=base"},
	{name: "root", base: "default", adjust: func(h *plan.Host) { h.UID, h.GID = 0, 0 }},
	{name: "old-kernel", base: "default", flags: "waive=landlock", adjust: func(h *plan.Host) { h.LandlockABI = 0 }},
}

func staged(h *plan.Host) { h.StageName = h.Workspace }

// To accept a change, run go test ./internal/plan -update, and read the diff.
func TestGoldenSpecs(t *testing.T) {
	f := newFixture(t)
	described := map[string][]string{}
	for _, c := range goldenCases {
		profile, host := f.load(t, c.profile, c.flags)
		if c.adjust != nil {
			c.adjust(&host)
		}
		lines := f.describe(t, profile, host)
		described[c.name] = lines
		if c.base != "" {
			lines = append([]string{"as " + c.base + ", but:"}, changedLines(described[c.base], lines)...)
		}
		file := "testdata/" + c.name + ".txt"
		if *update {
			must(t, os.WriteFile(file, []byte(strings.Join(lines, "\n")+"\n"), 0o644))
		}
		golden, err := os.ReadFile(file)
		must(t, err)
		if want := strings.Split(strings.TrimSuffix(string(golden), "\n"), "\n"); !slices.Equal(lines, want) {
			t.Errorf("%s has changed:\n%s", file, strings.Join(changedLines(want, lines), "\n"))
		}
	}
}

// changedLines returns a shortest diff. A run of added lines follows the line before it, since order matters.
func changedLines(from, to []string) (diff []string) {
	// common[i][j] is the length of the longest subsequence that from[i:] and to[j:] share.
	common := make([][]int, len(from)+1)
	for i := len(from); i >= 0; i-- {
		common[i] = make([]int, len(to)+1)
		for j := len(to) - 1; j >= 0 && i < len(from); j-- {
			common[i][j] = max(common[i+1][j], common[i][j+1])
			if from[i] == to[j] {
				common[i][j] = common[i+1][j+1] + 1
			}
		}
	}
	var before []string
	for i, j := 0, 0; i < len(from) || j < len(to); {
		switch {
		case i < len(from) && j < len(to) && from[i] == to[j]:
			before = []string{"  " + from[i]}
			i, j = i+1, j+1
		case j == len(to) || i < len(from) && common[i+1][j] >= common[i][j+1]:
			diff, before = append(diff, "- "+from[i]), nil
			i++
		default:
			diff, before = append(append(diff, before...), "+ "+to[j]), nil
			j++
		}
	}
	return diff
}
