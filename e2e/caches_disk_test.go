//go:build e2e

package e2e

import (
	"encoding/json"
	"testing"
	"time"
)

type listedCache struct {
	Project           string
	Bytes, StateBytes int64
	LastUsed          time.Time
	InUse             bool
}

func (w *world) listedCaches() []listedCache {
	w.t.Helper()
	var list struct {
		Version int
		Caches  []listedCache
	}
	listed := w.host("cordon cache list --json").succeeds()
	w.must(json.Unmarshal([]byte(listed.stdout), &list))
	listed.check(list.Version == 1, "version 1")
	return list.Caches
}

func TestCacheListAndClean(t *testing.T) {
	asEach(t, func(w *world) {
		w.host("cordon cache list; cordon cache clean").succeeds().prints(w.ws + " has no caches and no private home\n")
		unchanged := w.seedCaches(".npm")
		w.host("git init -q; mkdir sub ~/other ~/gone")
		const fill = "cd; mkdir -p .tool .npm/d; head -c 1M /dev/zero >.npm/d/a; head -c 2M /dev/zero >.tool/a; chmod 0 .npm/d"
		for _, dir := range []string{"~/gone", "~/other", "."} {
			w.inside(fill, "-w", w.path(dir)).succeeds()
		}
		w.inside("true", "-p", "read-only", "-w", w.path("~/other")).succeeds()
		list := w.listedCaches()
		if len(list) != 3 || list[0].Project != w.ws || list[2].Project != w.path("~/gone") || list[0].InUse ||
			list[0].Bytes>>20 != 3 || list[0].StateBytes>>20 != 2 || !list[0].LastUsed.After(list[1].LastUsed) {
			w.t.Fatalf("the list is %+v", list)
		}
		w.host("rmdir ~/gone; cordon cache clean ~/gone").succeeds().shows("removed the caches and the private home of " + w.path("~/gone"))

		_, finish := w.holdRun("true", "wc -c <~/.tool/a")
		w.host("cordon cache list").succeeds().shows("in use").shows("in all")
		w.exec("sh", "-c", "cd sub; cordon cache clean").exits(125).says("a sandbox is using the caches of " + w.ws)
		w.host("cordon cache clean --all").succeeds().shows("skipped " + w.ws).shows("private home of " + w.path("~/other"))
		finish().succeeds().shows("2097152")

		w.host("cd sub; cordon cache clean").succeeds().shows("private home of " + w.ws + " (3.")
		w.host("cordon cache list; find ~/.local/state/cordon/caches-v1 -mindepth 2").succeeds().prints("")
		w.inside("cd; ls .npm; ls .tool").fails().prints("seed\n")
		unchanged()
	})
}

func TestCachesAreHeldToTheirLimit(t *testing.T) {
	asEach(t, func(w *world) {
		w.seedCaches(".npm")
		// Every run counts for at least 1 MiB, so each is followed by a survey whatever else uses the disk.
		w.write("~/.config/cordon/settings.json", `{"filesystem": {"cacheLimit": "1MiB"}}`)
		w.host("cd; mkdir a b c")
		in := func(project, script string) outcome {
			w.t.Helper()
			return w.inside("cd; fill() { mkdir -p ${1%/*}; head -c $2 /dev/zero >$1; }; "+script, "-w", w.path("~/"+project))
		}
		holds := func(want string) {
			w.t.Helper()
			w.host(`cd ~/.local/state/cordon/caches-v1; find . -name '*.[abc]' -printf '%f\n' | sort | xargs`).prints(want + "\n")
		}
		in("a", "fill .npm/warm.a 150K; fill .cache/cold.a 150K; fill .agent/history.a 4K").succeeds()
		in("b", "fill .npm/warm.b 100K").succeeds()
		holds("cold.a history.a warm.a warm.b")
		in("c", "fill .npm/warm.c 400K").succeeds()
		holds("history.a warm.b warm.c")

		// One that passes the limit alone costs the others nothing.
		in("a", "fill .npm/huge.a 2M").exits(0).says("removed this project's private caches").says("cacheLimit")
		holds("history.a warm.b warm.c")
		in("a", "fill .agent/huge.a 2M").exits(0).says("this project's private home takes 2.")
		in("a", "rm .agent/huge.a").exits(0)
		in("b", "true").succeeds()
		holds("history.a warm.b warm.c")
		in("a", "fill .agent/huge.a 2M").exits(0)
		in("b", "true").exits(0).says("removed the private home of " + w.path("~/a"))
		holds("warm.b warm.c")
		w.host("test $(du -sk --exclude work ~/.local/state/cordon/caches-v1 | cut -f1) -le 1024")
	})
}
