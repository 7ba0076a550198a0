//go:build e2e

package e2e

import "testing"

func TestOnlyTheWorkspaceIsWritable(t *testing.T) {
	asEach(t, func(w *world) {
		w.write("~/lib/a", "old\n")
		w.inside("echo new >../lib/a").fails()
		w.letSee("~/lib")
		w.inside("echo new >a && cat ../lib/a").succeeds().prints("old\n")
		w.host("test -s a")
		for _, act := range []string{"echo new >../lib/a", "touch ../lib/b", "chmod 600 ../lib/a", "rm ../lib/a"} {
			w.inside(act).fails().says("Read-only file system")
			w.inside(act, "--write", "../lib").succeeds()
		}
	})
}
