//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"
)

// startBus gives the world a session bus of its own, which starts no service.
func (w *world) startBus() {
	w.write("~/bus.conf", `<busconfig><type>session</type><listen>unix:path=`+w.dir+`/bus</listen>
		<policy context="default"><allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/></policy></busconfig>`)
	w.start(w.command("dbus-daemon", "--config-file", w.path("~/bus.conf"), "--nofork", "--print-address")).await("unix:")
	w.env = append(w.env, "DBUS_SESSION_BUS_ADDRESS=unix:path="+w.dir+"/bus")
}

// startKeyring starts GNOME Keyring on that bus; locked, if there is no password.
func (w *world) startKeyring(password string) (stop func()) {
	cmd := w.command("XDG_RUNTIME_DIR="+w.dir, "gnome-keyring-daemon", "--foreground", "--components=secrets")
	if password != "" {
		cmd.Args, cmd.Stdin = append(cmd.Args, "--unlock"), strings.NewReader(password)
	}
	daemon := w.start(cmd)
	await := func(there bool) {
		w.eventually(func() bool {
			return w.host("dbus-send --session --print-reply=literal --dest=org.freedesktop.DBus / org.freedesktop.DBus.NameHasOwner string:org.freedesktop.secrets").stdout == fmt.Sprintf("   boolean %v\n", there)
		}, daemon.stderr.String)
	}
	await(true)
	return func() {
		w.must(daemon.Process.Kill())
		daemon.wait()
		await(false)
	}
}

func TestToolKeyringHoldsTheKeyToTheSecrets(t *testing.T) {
	asEach(t, func(w *world) {
		w.startBus()
		stop := w.startKeyring("fake password")
		w.setSecret(fakeSecret, "KEY").succeeds()
		w.cordon("secret", "list", "--json").shows(`"key": "keyring"`)
		w.exec("grep", "-r", "AGE-SECRET-KEY", w.home).exits(1)
		const lookUp = "secret-tool lookup service cordon"
		w.host(lookUp).shows("AGE-SECRET-KEY")
		w.inside(lookUp, "--secret", "KEY").fails().lacks("AGE-SECRET-KEY")
		w.requireSecret("KEY", fakeSecret)

		stop()
		w.inside("true", "--secret", "KEY").refuses("there is none on this session's D-Bus")
		w.setSecret(fakeSecret, "OTHER").refuses("desktop keyring")
		w.inside("true").succeeds()

		// Nothing on this bus can ask for the password.
		stop = w.startKeyring("")
		w.inside("true", "--secret", "KEY").refuses("unlock the keyring")
		fresh := "echo fake-value | XDG_STATE_HOME=~/fresh cordon secret set KEY"
		w.exec("sh", "-c", fresh).refuses("cannot put the key").says("DBUS_SESSION_BUS_ADDRESS=disabled:")
		w.host("export DBUS_SESSION_BUS_ADDRESS=disabled:; " + fresh + "; grep -rc AGE-SECRET-KEY ~/fresh").
			shows("key.json:1")

		stop()
		w.startKeyring("fake password")
		w.requireSecret("KEY", fakeSecret)
		w.host("secret-tool clear service cordon")
		w.setSecret(fakeSecret, "OTHER").refuses("missing from the desktop keyring")
	})
}

func TestToolBusWithNoKeyringLeavesTheKeyInAFile(t *testing.T) {
	asEach(t, func(w *world) {
		w.startBus()
		w.setSecret(fakeSecret, "KEY").succeeds()
		w.cordon("secret", "list", "--json").shows(`"key": "file"`)
		w.requireSecret("KEY", fakeSecret)
	})
}
