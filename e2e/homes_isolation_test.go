//go:build e2e

package e2e

import (
	"archive/tar"
	"bytes"
	"testing"

	"github.com/cordon/cordon/profiles"
)

func TestHomeIsNotShownTheRepositoryAroundItsWorkspace(t *testing.T) {
	asEach(t, func(w *world) {
		w.host("git init -q; mkdir part; echo private >notes")
		w.inHome("ada", "cat ../notes", "-w", "part").fails()
		w.inHome("ada", "cat ../notes", "-w", "part", "--git", "commit").refuses("all of the repository").lacks("private")
		w.inHome("ada", "cat notes", "-w", ".", "--git", "commit").succeeds()
	})
}

func TestHomeIsCheckedByItsOwnFolders(t *testing.T) {
	asEach(t, func(w *world) {
		w.cordon("check", "--home", "ada", "run", "rm -rf *").exits(1).shows("home folder")
		w.cordon("check", "--home", "ada", "-w", ".", "run", "rm -rf *").exits(0)
		w.host("cd /; cordon check --home ada run 'rm -rf bin lib'")
	})
}

func TestHomeNeedsApprovalOnceItReachesOut(t *testing.T) {
	asEach(t, func(w *world) {
		s := w.namedSession("s")
		w.mkdir("~/lib")
		s.run("touch own", "--home", "ada", "--approval", "untrusted").succeeds()
		w.cordon("session", "allow", "s", "--write", w.home+"/lib").succeeds()
		s.run("touch " + w.home + "/lib/x").exits(126).says("needs approval")

		r := w.withEngine(profiles.EngineLandlock)
		r.waivers = append(r.waivers, "network")
		r.run("touch own", "--home", "ada", "--approval", "untrusted", "--net", "none").succeeds()
		r.run("touch own", "--home", "ada", "--approval", "untrusted").exits(126).says("needs approval")
		// With no broker, one host does not become the host's network.
		r.withNoBroker().run("true", "--session", "in-place").succeeds()
		w.cordon("session", "allow", "in-place", "a.test").refuses("would have no effect")
	})
}

func TestImageCutShortIsRefused(t *testing.T) {
	asEach(t, func(w *world) {
		var archive bytes.Buffer
		writer := tar.NewWriter(&archive)
		w.must(writer.WriteHeader(&tar.Header{Name: "etc/zeros", Mode: 0o644, Size: 1024}))
		_, err := writer.Write(make([]byte, 1024))
		w.write("cut.tar", archive.String())
		w.must(err, writer.Close())
		w.write("whole.tar", archive.String())
		w.cordon("image", "import", "cut.tar", "root").refuses("cut short")
		w.cordon("image", "import", "whole.tar", "root").exits(0)
	})
}

func TestToolRuntimeNeedsRoomUnderAProcessLimit(t *testing.T) {
	t.Parallel()
	r := newWorld(t, userID).withEngine(profiles.EngineRunc)
	r.run("true", "--processes", "5").refuses("--processes 32")
	r.run("true", "--processes", "32").succeeds()
}
