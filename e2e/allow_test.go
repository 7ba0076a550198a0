//go:build e2e

package e2e

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/cordon/cordon/profiles"
)

func TestAllowSavesAFixForTheProject(t *testing.T) {
	asEach(t, func(w *world) {
		w.write(".cordon.json", "{}")
		w.write("~/lib/file", "lib\n")
		w.env = append(w.env, "API_TOKEN=hunter2-hunter2")
		src, lib := w.at("src"), w.path("~/lib")
		const use = `touch ~/lib/new && [ -n "$API_TOKEN" ]`
		w.inside(use).fails()
		src.cordon("allow", "--write", "../../lib", "--env", "API_TOKEN").succeeds().
			prints("saved for " + w.ws + ": --write " + lib + " --env API_TOKEN\n")
		w.cordon("allow", "--write", "~/lib").succeeds().shows("already saved")
		w.inside(use).succeeds()
		w.inside("touch ~/lib/new", "-p", "read-only").fails()
		w.inside("touch ~/lib/new", "--read", lib).fails()
		w.at("~/other").inside("cat ~/lib/file").fails()
		src.cordon("check", "write", lib).exits(0).shows("saved by cordon allow")
		src.cordon("profile", "show").succeeds().shows("saved by cordon allow: --write " + lib)

		w.cordon("allow", "--read", "~/missing", "--git", "commit").refuses("does not exist")
		w.cordon("allow", "--env", "API_TOKEN=hunter2-hunter2").refuses("was not saved").lacks("hunter2")
		w.cordon("allow", "--engine", "host").refuses("cannot be saved")
		w.at("~").cordon("allow", "--git", "commit").refuses("only if you name it")
		w.cordon("allow").succeeds().prints("--write " + lib + "\n--env API_TOKEN\n")

		w.host("rm -r ~/lib")
		w.inside("true").exits(0).says("cordon allow --remove --write " + lib)
		w.cordon("allow", "--remove", "--write", lib).succeeds().shows("removed")
		w.inside("true").succeeds()
		w.cordon("allow", "--clear").succeeds()
		w.inside(`[ -n "$API_TOKEN" ]`).fails()
	})
}

func TestAllowFailsInsideASandbox(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	const allow = "cordon allow --git commit"
	for _, engine := range []profiles.Engine{profiles.EngineNamespaces, profiles.EngineLandlock, profiles.EngineRunc} {
		w.withEngine(engine).run(allow).refuses("inside a sandbox")
	}
	w.cordon("allow", "--list").succeeds().prints("")
	w.inside(allow, "--yolo").succeeds()
	w.cordon("allow", "--list").succeeds().prints("--git commit\n")
}

func TestASavedPortThatIsTakenStopsNoRun(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	w.must(err)
	t.Cleanup(func() { w.must(listener.Close()) })
	port := fmt.Sprint(listener.Addr().(*net.TCPAddr).Port)
	w.cordon("allow", "--publish", port).succeeds()
	w.inside("true").exits(0).says("cordon allow --remove --publish " + port)
	w.inside("true", "--publish", port).refuses("in use on the host")
}

func TestASessionFollowsWhatIsSaved(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	w.write("~/lib/file", "lib\n")
	t.Cleanup(func() { w.cordon("session", "stop", "s") })
	read := func() outcome { return w.inside("cat ~/lib/file", "--session", "s") }
	read().fails()
	job := strings.TrimSpace(w.inside("sleep 1000", "--session", "s", "--detach").exits(0).stdout)
	w.cordon("allow", "--read", "~/lib").succeeds()
	read().fails().says("only when nothing runs in it")
	w.cordon("job", "stop", job).exits(0)
	read().exits(0).prints("lib\n")
	w.cordon("allow", "--remove", "--read", "~/lib").succeeds()
	read().fails()
}
