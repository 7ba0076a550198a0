//go:build e2e

package e2e

import (
	"os"
	"testing"
)

const doctorSettings = "~/.config/cordon/settings.json"

// nameSecret makes a trusted project's file with one secret, which is given in JSON.
func (w *world) nameSecret(secret string) {
	w.t.Helper()
	w.write(".cordon.json", `{"secrets": [`+secret+`]}`)
	w.cordon("profile", "trust").succeeds()
}

// doctorAndRunRefuse requires both to stop with one cause and one fix.
func (w *world) doctorAndRunRefuse(cause, fix string) {
	w.t.Helper()
	w.inside("true").refuses(cause).says("fix: " + fix)
	w.cordon("doctor").exits(125).shows("failed   secret ").shows(cause).shows("fix: " + fix).shows("ok       sandbox ")
}

func (w *world) doctorAndRunPass(detail string) {
	w.t.Helper()
	w.inside("true").succeeds()
	w.cordon("doctor").succeeds().shows(detail).lacks(fakeSecret)
}

func TestDoctorFindsAMissingStoredSecret(t *testing.T) {
	asEach(t, func(w *world) {
		w.nameSecret(`{"name": "KEY"}`)
		w.env = append(w.env, "KEY="+fakeSecret) // a secret with no host never comes from there unasked
		w.mkdir("~/other")
		w.setSecret(fakeSecret, "KEY", "-w", w.path("~/other")).succeeds()
		w.doctorAndRunRefuse("there is no secret KEY", "cordon secret set KEY")
		w.setSecret(fakeSecret, "KEY", "-w", ".", "--host", "a.example.com").succeeds()
		w.doctorAndRunPass("KEY is stored")

		w.nameSecret(`{"name": "KEY", "hosts": ["b.example.com"]}`)
		w.doctorAndRunRefuse("cannot go to b.example.com", "leave that host out")
		w.nameSecret(`{"name": "KEY"}`)
		w.host("rm " + secretStore + "/key.json").succeeds()
		w.doctorAndRunRefuse("the key to the secrets is missing", "restore it")
	})
}

func TestDoctorFindsAMissingVariable(t *testing.T) {
	asEach(t, func(w *world) {
		w.nameSecret(`{"name": "KEY", "hosts": ["a.example.com"]}`)
		w.doctorAndRunRefuse("it is not stored, and its variable is not set", "export KEY, or run cordon secret set")
		w.nameSecret(`{"name": "KEY", "from": "env"}`)
		w.doctorAndRunRefuse("its variable is not set", "export KEY")
		w.env = append(w.env, "KEY=short")
		w.doctorAndRunRefuse("shorter than 8 bytes", "use a longer one")
		w.env = append(w.env, "KEY="+fakeSecret)
		w.doctorAndRunPass("KEY is in its variable")
	})
}

func TestDoctorFindsAMissingSecretCommand(t *testing.T) {
	asEach(t, func(w *world) {
		for _, program := range []string{"no-such-program", "/usr/bin/no-such-program"} {
			w.nameSecret(`{"name": "KEY", "from": {"command": ["` + program + `"]}}`)
			w.doctorAndRunRefuse("its command cannot be used", "install it")
		}
		w.nameSecret(`{"name": "KEY", "from": {"command": ["echo", "a-fake-value"]}}`)
		w.doctorAndRunPass("KEY comes from a command")
	})
}

func TestDoctorChecksTheSettingsBesideAnUntrustedProject(t *testing.T) {
	asEach(t, func(w *world) {
		w.write(".cordon.json", `{"secrets": [{"name": "OTHER"}]}`)
		w.write(doctorSettings, `{"secrets": [{"name": "KEY"}]}`)
		w.cordon("doctor").exits(125).shows("there is no secret KEY")
		w.setSecret(fakeSecret, "KEY", "-w", ".").succeeds()
		w.cordon("doctor").succeeds().shows("KEY is stored").shows("limited  secret ").shows("cordon profile trust")
	})
}

// The settings apply to doctor's own sandboxes too.
func TestDoctorFetchesNoSecret(t *testing.T) {
	asEach(t, func(w *world) {
		w.write(doctorSettings, `{"secrets": [
			{"name": "KEY", "hosts": ["a.example.com"], "from": {"command": ["sh", "-c", "touch ~/ran; echo a-fake-value"]}}]}`)
		w.cordon("doctor").succeeds().shows("KEY comes from a command")
		w.host("cd; cordon doctor").succeeds()
		w.host("test ! -e ~/ran").succeeds()
		w.inside("true").succeeds()
		w.host("rm ~/ran").succeeds()

		w.write(doctorSettings, `{"secrets": [{"name": "KEY"}]}`)
		w.setSecret(fakeSecret, "KEY").succeeds()
		mocked := w.path("~/mocked/cordon")
		w.write("~/mocked/cordon-secret", "#!/bin/sh\ntouch ~/ran\n")
		w.must(os.Chmod(mocked+"-secret", 0o755), os.Link(bin+"/cordon", mocked))
		w.host("~/mocked/cordon doctor; test ! -e ~/ran").succeeds().shows("KEY is stored")
		w.exec(mocked, "--", "true").refuses("cordon-secret failed")
		w.host("rm ~/ran ~/mocked/cordon-secret").succeeds()
		w.exec(mocked, "doctor").exits(125).shows("needs cordon-secret")
	})
}
