//go:build e2e

package e2e

import "testing"

// cordon check predicts the sandbox's files, and a report looks at them.
func TestCheckAndReportsGiveOneRuleAndFix(t *testing.T) {
	asEach(t, func(w *world) {
		w.host("git init -q; mkdir ../lib ../data .vscode; touch ../lib/a ../data/x; ln -s ../lib/a link")
		flags := []string{"--mount", "../data:/mnt"}
		for _, target := range []string{
			"../lib/a", "../lib/new", "../lib/.envrc", "link", ".mcp.json", ".vscode/tasks.json", ".git/index", ".git/config", "/mnt/x",
		} {
			checked := w.cordon("check", flags[0], flags[1], "write", target).exits(1)
			r, o := w.reported("true >>"+target, flags...)
			o.check(len(r.Denials) == 1 && r.Denials[0].Fix != "", "one denial, with a fix")
			d := r.Denials[0]
			checked.shows("denied: write " + d.Target + "\nrule: " + d.Rule + "\nfix: " + d.Fix + "\n")
		}
	})
}
