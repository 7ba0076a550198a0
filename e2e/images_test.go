//go:build e2e

package e2e

import (
	"archive/tar"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestImageIsTheRootAndTheWorkspaceIsKept(t *testing.T) {
	asEach(t, func(w *world) {
		w.importRoot("tiny", tarFile("etc/shadow", "of the image\n"), tarEntry{tar.TypeDir, "var/shut", "", 0o500})
		w.write("~/diary", "private")
		w.env = append(w.env, "EDITOR=private")
		w.host("git init -q")
		w.onImage("tiny",
			`cat /etc/shadow; echo "$(id -u):$(id -g) $PWD $PROJECT_PATH $HOME $EDITOR"; ls -A ..; grep CapEff /proc/self/status
			echo made >made; touch /etc/passing /var/shut/file ~/file; stat -c %a / /tmp; test ! -e /usr/lib`).
			succeeds().prints(fmt.Sprintf(
			"of the image\n0:0 %s %[1]s /root \nws\nCapEff:\t0000000000000000\n755\n1777\n", w.ws))
		w.host("cat made; stat -c %u made").prints(fmt.Sprintf("made\n%d\n", w.uid))
		w.onImage("tiny", "test ! -e /etc/passing").succeeds()
		w.onImage("tiny", "touch .git/hooks/pre-commit").fails()
		w.onImage("tiny", "touch made", "-p", "read-only").fails()
		w.onImage("tiny", "touch /sys/file || touch /dev/file").fails()
		w.onImage("tiny", "echo staged >made; touch /etc/passing", "--stage").exits(0)
		w.cordon("diff").exits(0).shows("+staged").lacks("passing")
		w.host("cat made; find ~/.local/state/cordon/systems-v1 -name passing 2>/dev/null || :").prints("made\n")

		w.onImage("tiny", "cat "+w.path("~/diary")).fails()
		w.write("~/.ssh/key", "secret")
		w.onImage("tiny", "cd "+w.home+"; cat diary /mnt/one; cat .ssh/key || touch diary",
			"--read", "~", "--mount", "~/diary:/mnt/one").
			fails().prints("privateprivate")
	})
}

func TestImageRefusals(t *testing.T) {
	asEach(t, func(w *world) {
		w.onImage("tiny", "true").refuses("no image named tiny").says("cordon image pull")
		w.importRoot("tiny")
		w.onImage("tiny", "true").succeeds()
		w.onImage("tiny", "true", "--yolo").refuses("cannot use the image")
		w.onImage("tiny", "true", "--read", "/").refuses("the root is the image")
		record := w.read(imageStore + "/names/tiny")
		w.write(imageStore+"/names/tiny", strings.Replace(record, `"version":1`, `"version":2`, 1))
		w.onImage("tiny", "true").refuses("version 2")
		w.cordon("image", "remove", "tiny").refuses("version 2")
		w.write(imageStore+"/names/tiny", "{")
		w.onImage("tiny", "true").refuses("cordon image remove tiny")
		w.cordon("image", "remove", "../names/tiny").refuses("not an image's name")
		w.cordon("image", "remove", "tiny").succeeds()
		w.cordon("image", "remove", "tiny").refuses("no image named tiny")
		w.hasNoImage()
	})
}

func TestImageFakesOwnersAndGivesNoPrivilege(t *testing.T) {
	asEach(t, func(w *world) {
		w.importRoot("tiny")
		const chown = "touch /tmp/file; chown 7:7 /tmp/file; stat -c %u /tmp/file"
		w.inside("set -e; " + chown).fails()
		for _, filter := range []string{"default", "nested", "none"} {
			w.onImage("tiny", chown, "--seccomp", filter).succeeds().prints("0\n")
		}
		w.onImage("tiny", chown, "--explain").exits(0).lacks("chown")
		w.onImage("tiny", "chroot / id -u", "--seccomp", "none").fails()
	})
}

func TestImageReachesTheNetworkByThePolicy(t *testing.T) {
	asEach(t, func(w *world) {
		server := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, _ *http.Request) {
			_, _ = reply.Write([]byte("served"))
		}))
		defer server.Close()
		w.importRoot("tiny", tarSymlink("etc/resolv.conf", "/run/resolved/stub"))
		fetch := "wget -qO- " + server.URL
		w.onImage("tiny", fetch, "--home", "ada").fails()
		w.onImage("tiny", fetch+"; cat /etc/resolv.conf /etc/hosts", "--home", "ada",
			"--host-port", server.URL[strings.LastIndex(server.URL, ":")+1:]).
			succeeds().shows("servednameserver ").shows("localhost")
		w.onImage("tiny", "cat /etc/hosts", "--net", "none").succeeds().shows("localhost")
		w.onImage("tiny", "cat /etc/hosts", "--net", "host", "--waive", "host-sockets").
			succeeds().prints(w.read("/etc/hosts"))
	})
}

func TestImageChangesLastInAHomeUntilReset(t *testing.T) {
	asEach(t, func(w *world) {
		w.importRoot("tiny", tarFile("etc/old", "old\n"), tarFile("etc/gone", ""))
		w.importRoot("other")
		w.inHome("idle", "true", "--image", "tiny", "-w", ".").succeeds()
		w.inHome("ada", "echo new >/etc/old; rm /etc/gone; echo mine >notes; touch /tmp/passing",
			"--image", "tiny").succeeds()
		w.inHome("ada", "cat /etc/old notes; test ! -e /etc/gone; ls /tmp; echo more >>/etc/old", "--image", "tiny").
			succeeds().prints("new\nmine\n")
		w.inHome("ada", "cat /etc/old", "--image", "tiny").succeeds().prints("new\nmore\n")
		w.inHome("ada", "cat notes; test ! -e /etc/old", "--image", "other").succeeds().prints("mine\n")
		w.inHome("bob", "cat /etc/old /etc/gone", "--image", "tiny").succeeds().prints("old\n")
		// A run that changes nothing leaves nothing, not even a mount point.
		w.cordon("home", "list").succeeds().prints("ada                  packages in tiny\nbob\nidle\n")
		w.cordon("home", "reset", "ada").succeeds()
		w.inHome("ada", "cat /etc/old /etc/gone notes", "--image", "tiny").succeeds().prints("old\nmine\n")
	})
}

func TestImageRunsInOneHomeAtOnce(t *testing.T) {
	asEach(t, func(w *world) {
		w.importRoot("tiny")
		flags := []string{"--home", "ada", "--image", "tiny", "--net", "none"}
		run := func(script string) outcome { return w.inside("set -e; "+script, flags...).succeeds() }
		run("mkdir /opt; touch /opt/0")
		_, finishFirst := w.holdRun("touch /opt/1", "ls /opt", flags...)
		killed, _ := w.holdRun("touch /opt/2", "", flags...)
		run("touch /opt/3; rm /opt/0")
		run("ls /opt").prints("3\n")
		w.cordon("image", "remove", "tiny").refuses("in use")
		w.must(killed.Process.Kill())
		killed.wait()
		finishFirst().succeeds().prints("holding\n0\n1\n")
		run("ls /opt").prints("1\n2\n3\n")
	})
}

func TestImageLayerThatACommandSpoiled(t *testing.T) {
	asEach(t, func(w *world) {
		w.importRoot("tiny", tarFile("etc/file", ""))
		w.write("~/victim/file", "safe\n")
		unchanged := w.snapshotHost("victim")
		// Where the next run needs its mount points and its resolver.
		w.inHome("ada", "ln -s "+w.path("~/victim")+" /srv; ln -s "+w.path("~/victim/file")+
			" /link; mv /link /etc/resolv.conf; rm /etc/hosts; mkdir /etc/hosts; "+
			"d=d/d/d/d/d/d/d/d/d/d; d=$d/$d/$d/$d/$d/$d; mkdir -p /$d/$d/$d/$d/$d; chmod 0 /d /etc /",
			"--image", "tiny").succeeds()
		w.inHome("ada",
			"touch made; grep -q nameserver /etc/resolv.conf; grep -q localhost /etc/hosts; chmod 700 /d; d=d/d/d/d/d/d/d/d/d/d; d=$d/$d/$d/$d/$d/$d; touch /$d/$d/$d/$d/$d/file",
			"--image", "tiny", "-w", ".").succeeds()
		w.inHome("ada", "find /d -name file", "--image", "tiny").succeeds().shows("d/file")
		w.cordon("home", "reset", "ada").succeeds()
		w.host("cd ~/.local/state/cordon/homes; ls -A . ada").prints(".:\nada\n\nada:\nfiles\nversion\n")
		unchanged()
	})
}

func TestImageReplacedOrRemovedUnderAHome(t *testing.T) {
	asEach(t, func(w *world) {
		w.importRoot("tiny", tarFile("version", "1\n"))
		w.inHome("ada", "touch /installed notes", "--image", "tiny").succeeds()
		w.inHome("bob", "true", "--image", "tiny").succeeds()
		w.cordon("image", "remove", "tiny").succeeds()
		w.hasNoImage()
		w.inHome("ada", "true", "--image", "tiny").refuses("no image named tiny")
		w.inHome("ada", "test -e notes").succeeds()
		w.importRoot("tiny", tarFile("version", "1\n"))
		_, finish := w.holdRun("test -e /installed", "cat /version", "--home", "ada", "--image", "tiny")

		w.importRoot("tiny", tarFile("version", "2\n"))
		finish().succeeds().prints("holding\n1\n")
		w.inHome("bob", "cat /version", "--image", "tiny").succeeds().prints("2\n")
		w.inHome("ada", "true", "--image", "tiny").refuses("was replaced").says("cordon home reset ada")
		w.cordon("home", "reset", "ada").succeeds()
		w.inHome("ada", "cat /version; test -e notes; test ! -e /installed", "--image", "tiny").succeeds().prints("2\n")
		w.cordon("image", "remove", "tiny").succeeds()
		w.hasNoImage()
	})
}

func TestImageOfASessionStays(t *testing.T) {
	asEach(t, func(w *world) {
		w.importRoot("tiny", tarFile("version", "1\n"))
		w.t.Cleanup(func() { w.cordon("session", "stop", "s") })
		w.inHome("ada", "touch /installed", "--image", "tiny", "--session", "s").succeeds()
		w.cordon("image", "remove", "tiny").refuses("in use")
		w.importRoot("tiny", tarFile("version", "2\n"))
		w.cordon("image", "remove", "tiny").succeeds()
		w.inside("chown 7 /installed && cat /version", "--session", "s").succeeds().prints("1\n")
		w.cordon("session", "stop", "s").exits(0)
		w.importRoot("tiny", tarFile("version", "1\n"))
		w.inHome("ada", "test -e /installed", "--image", "tiny").succeeds()
		w.cordon("home", "remove", "ada").succeeds()
	})
}

// serveDebs makes a repository on loopback. Its package greet needs libgreet,
// has a file of another user's, and makes an account as services' packages do.
func (w *world) serveDebs() (port string) {
	w.t.Helper()
	const control = "Version: 1\nArchitecture: all\nMaintainer: Test <test@example.test>\nDescription: test\n"
	w.write("~/debs/libgreet/DEBIAN/control", "Package: libgreet\n"+control)
	w.write("~/debs/libgreet/usr/share/greet/text", "from apt\n")
	w.write("~/debs/greet/DEBIAN/control", "Package: greet\nDepends: libgreet\n"+control)
	w.write("~/debs/greet/DEBIAN/postinst",
		"#!/bin/sh -e\ngroupadd -r greeter\nuseradd -r -g greeter greeter\ninstall -d -o greeter -g greeter /var/lib/greet\nrm /etc/issue.net\n")
	w.write("~/debs/greet/usr/bin/greet", "#!/bin/sh\ncat /usr/share/greet/text\n")
	w.host(`cd ~/debs; chmod 755 greet/DEBIAN/postinst greet/usr/bin/greet; mkdir repo
		for p in greet libgreet; do dpkg-deb -b $p repo/$p.deb; cat $p/DEBIAN/control >>repo/Packages
			printf 'Filename: %s\nSize: %s\nSHA256: %s\n\n' $p.deb $(stat -c %s repo/$p.deb) $(sha256sum <repo/$p.deb | cut -c-64) >>repo/Packages
		done`)
	server := httptest.NewServer(http.FileServer(http.Dir(w.path("~/debs/repo"))))
	w.t.Cleanup(server.Close)
	port = server.URL[strings.LastIndex(server.URL, ":")+1:]
	w.write("~/debs/sources.list", "deb [trusted=yes] http://localhost:"+port+" ./\n")
	return port
}

func TestToolAptInADebianImage(t *testing.T) {
	asEach(t, func(w *world) {
		port := w.serveDebs()
		// With no other network, apt can reach only the test's repository.
		mirror := []string{
			"--net", "none", "--host-port", port, "--mount", w.path("~/debs/sources.list") + ":/etc/apt/sources.list",
		}
		w.cordon("image", "import", w.debianRoot(), "debian").succeeds()
		w.inHome("ada", "apt-get update; apt-get install -y greet", append(mirror, "--image", "debian")...).
			succeeds().lacks("W: ").lacks("warning")
		w.inHome("ada", "greet; dpkg --audit; id -gn greeter", "--image", "debian").succeeds().prints("from apt\ngreeter\n")
		w.inHome("bob", "greet", "--image", "debian").fails()
		w.inHome("ada", "apt-get purge -y greet; test ! -e /usr/bin/greet; test -e /usr/share/greet",
			"--image", "debian", "--net", "none").succeeds()
		w.cordon("home", "reset", "ada").succeeds()
		w.inHome("ada", "test ! -e /usr/share/greet", "--image", "debian").succeeds()

		build := func(args ...string) outcome {
			return w.cordon(append(append([]string{"image", "build"}, mirror...), args...)...)
		}
		pinned := "debian@" + w.images()[0].Digest
		build("--from", pinned, "broken", "no-such-package").refuses("not installed")
		w.write("packages", "\ufeff# what we need\r\n greet # says hello\r\n\r\n")
		build("--from", pinned, "--packages", "packages", "built").succeeds().shows("built sha256:")
		w.cordon("image", "remove", "debian").succeeds()
		if list := w.images(); len(list) != 1 || list[0].Source != pinned || fmt.Sprint(list[0].Packages) != "[greet]" {
			w.t.Errorf("the images are %+v", list)
		}
		w.onImage("built",
			"greet; dpkg --audit; test ! -e /etc/issue.net; test -e /etc/issue; test ! -e /cordon; ! grep localhost /etc/apt/sources.list").
			succeeds().prints("from apt\n")
		w.cordon("home", "list").succeeds().prints("ada\nbob\n")
	})
}

func TestImageIsToldFromTheHostInAnswers(t *testing.T) {
	asEach(t, func(w *world) {
		w.importRoot("tiny", tarFile("etc/passwd", ""))
		w.write("~/diary", "private")
		w.cordon("check", "--image", "tiny", "read", w.path("~/diary")).exits(1).shows("fix: --read " + w.path("~/diary"))
		w.cordon("check", "--image", "tiny", "read", "/bin/sh").exits(0)
		w.cordon("check", "--image", "tiny", "--home", "ada", "read", "/etc/group").exits(1)
		w.inHome("ada", "touch /etc/group", "--image", "tiny").succeeds()
		w.cordon("check", "--image", "tiny", "--home", "ada", "read", "/etc/group").exits(0)
		w.cordon("run", "--image", "tiny", "--", "git").exits(127).says("not found in the image tiny")
	})
}
