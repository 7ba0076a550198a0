//go:build e2e && guest

package e2e

import (
	"os"
	"slices"
	"testing"
)

// Ubuntu's kernel moves whoever makes a user namespace into an AppArmor profile that has no capability and no mount.
// Debian's has AppArmor but not that move. Under from_init it happens a moment later, when init is executed: the
// namespaces are made, and their first use fails. Under no_capability the fork itself fails.
const noCapabilityProfiles = `
profile no_capability flags=(attach_disconnected) { deny capability, network, signal, ptrace, unix, /{,**} rwlkmix, }
profile from_init flags=(attach_disconnected) {
	capability, network, signal, ptrace, unix, /{,**} rwlkm, /** px -> no_capability,
}
`

// likeUbuntu loads those profiles, and shows the test's thread Ubuntu's sysctl. It sets Yama's scope to Ubuntu's, for
// the whole guest.
func (w *world) likeUbuntu() {
	const scope = "/proc/sys/kernel/yama/ptrace_scope"
	before := w.read(scope)
	w.must(os.WriteFile(scope, []byte("1"), 0))
	w.t.Cleanup(func() { w.must(os.WriteFile(scope, []byte(before), 0)) })

	w.unshareMounts()
	w.mountAt("/sys/kernel/security", "securityfs", "securityfs", "")
	w.write("~/profiles", noCapabilityProfiles)
	root := *w
	root.uid = 0
	root.exec("apparmor_parser", "--replace", "--skip-cache", w.path("~/profiles")).exits(0)

	sysctls := w.dir + "/sysctls"
	for _, name := range []string{"/pid_max", "/random/boot_id", "/yama/ptrace_scope"} {
		w.write(sysctls+name, w.read("/proc/sys/kernel"+name))
	}
	w.write(sysctls+"/apparmor_restrict_unprivileged_userns", "1\n")
	w.mountAt("/proc/sys/kernel", "", sysctls, "")
}

// It is not parallel, because of Yama.
func TestGuestUnderAppArmorLikeUbuntus(t *testing.T) {
	w := newInterceptWorld(newWorld(t, userID))
	w.likeUbuntu()
	under := func(profile string, args ...string) outcome {
		t.Helper()
		return w.exec(append([]string{"aa-exec", "-p", profile, "--"}, args...)...)
	}
	const try = "unshare -U true && echo made; unshare -Urn true && echo used; :"
	w.host(try).prints("made\nused\n")
	under("no_capability", "sh", "-c", try).prints("made\n")
	under("from_init", "unshare", "-Urn", "cat", "/proc/self/attr/current").prints("no_capability (enforce)\n")

	for _, profile := range []string{"no_capability", "from_init"} {
		under(profile, "cordon", "--", "echo", "ran").refuses("AppArmor restricts them").
			says("apparmor_parser -r").says("fix: -p container").prints("")
		o := under(profile, "cordon", "-p", "container", "--json", "--", "echo", "ran").exits(0)
		result := o.decodeResult(o.stdout)
		o.check(result.Stdout == "ran\n" && slices.Equal(result.Enforced.Waived, containerWaivers), "those waivers alone")
	}

	// Under Yama the broker reads only its descendants, which an orphan must remain.
	const script = `echo second >file; echo x >.git/hooks/pre-commit; mkfifo "$TMPDIR/go"
		{ (setsid sh -c 'read -r _ <"$TMPDIR/go"; echo orphan >made; cat made' &); echo >"$TMPDIR/go"; } | cat
		echo temp >/tmp/own$$; cat /tmp/own$$; script -qec 'tty -s && echo terminal' /dev/null </dev/null
		` + sendKey + "https://api.test/ >&2; " + sendKey + "https://second.test/ >&2 || echo refused"
	w.host("git init -q; echo first >file")
	w.env = append(w.env, "KEY="+boundKey)
	under("from_init", "cordon", "-p", "container", "--undoable", "--secret", "KEY@api.test", "-c", script).
		exits(0).prints("orphan\ntemp\nterminal\r\nrefused\n")
	w.gotCredentials("api.test " + boundKey)
	w.host("cat file; cordon undo >&2; cat file; ls; ! test -e .git/hooks/pre-commit").prints("second\nfirst\nfile\n")
}
