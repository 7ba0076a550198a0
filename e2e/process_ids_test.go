//go:build e2e

package e2e

import (
	"os"
	"strconv"
	"testing"
)

func TestFakerootChangesOwners(t *testing.T) {
	asEach(t, func(w *world) {
		const script = `fakeroot sh -ec 'touch g; chown root:root g; stat -c %u:%g g; chown 12:34 g; stat -c %u:%g g'`
		w.namedSession("")
		for _, flags := range [][]string{nil, {"-p", "ci"}, {"--session", "s"}, {"--engine", "runc"}} {
			w.inside(script, flags...).succeeds().prints("0:0\n12:34\n")
		}
		w.host("stat -c %u g").prints(strconv.Itoa(w.uid) + "\n")
		w.inside("unset FAKEROOTDONTTRYCHOWN; " + script).fails().says("Invalid argument")
	})
}

func TestToolDebianPackageBuildsWithFakeroot(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	const maintainer = "Test <test@example.test>"
	w.write("demo/debian/changelog",
		"demo (1) unstable; urgency=low\n\n  * First.\n\n -- "+maintainer+"  Mon, 01 Jan 2024 00:00:00 +0000\n")
	w.write("demo/debian/control", "Source: demo\nMaintainer: "+maintainer+"\nRules-Requires-Root: binary-targets\n\n"+
		"Package: demo\nArchitecture: all\nDescription: demo\n")
	w.writeProgram("demo/debian/rules", `#!/usr/bin/make -f
clean build:
binary:
	install -d -o root -g root debian/tmp/DEBIAN
	install -D -o root -g other -m 640 debian/control debian/tmp/etc/demo
	dpkg-gencontrol
	dpkg-deb --build debian/tmp ..
`)
	w.inside("cd demo && dpkg-buildpackage -b -d -us -uc -rfakeroot").succeeds()
	w.host("dpkg-deb --contents demo_1_all.deb | grep etc/demo").shows("-rw-r----- root/other")
}

// The manual's table of what unmapped ids change.
func TestOtherIDsAreUnmapped(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	w.letSee("~/theirs")
	w.write("mine", "")
	w.write("~/theirs", "by group\n")
	w.host("mkdir shared")
	member := func(args ...string) outcome {
		cmd := w.command(args...)
		cmd.SysProcAttr.Credential.Groups = []uint32{otherID}
		return w.start(cmd).wait()
	}
	member("sh", "-ec", "chgrp other shared mine; chmod g+s shared; setfacl -m g:other:r mine").succeeds()
	w.must(os.Chown(w.path("~/theirs"), otherID, otherID), os.Chmod(w.path("~/theirs"), 0o640))

	member("cordon", "-c", "id -G; stat -c %u:%g ~/theirs; cat ~/theirs").
		succeeds().prints("4242 65534\n65534:65534\nby group\n")
	w.inside("cat ~/theirs").fails()
	for _, act := range []string{"chgrp other new", "chown root new", "setfacl -m g:other:r new", "cp -a mine new"} {
		member("cordon", "-c", "touch new; "+act).fails().says("Invalid argument")
	}
	member("cordon", "-c", "touch shared/new; chgrp tester mine").succeeds()
	w.host("stat -c %G shared/new mine").prints("other\ntester\n")
}
